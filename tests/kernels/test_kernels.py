"""Every fast kernel against its reference: outputs and all gradients, at awkward sizes."""

import os
import subprocess
import sys
from math import prod

import numba
import numpy as np
import pytest
import torch
from numba import get_num_threads, set_num_threads

from fedta.kernels import (
    dispatch,
    fused_layer as fused_layer_package,
    leak,
    lif,
    moments as moments_package,
    normalise,
    rearrange,
    spike_rates,
    ssm,
    time_shares,
    warp,
)
from fedta.kernels.axon import axon
from fedta.kernels.conv import conv
from fedta.kernels.dispatch import Operation, assert_agree, checked_gpu_form
from fedta.kernels.fused_layer import fused_layer
from fedta.kernels.fused_layer.bits import Spikes
from fedta.kernels.linear import linear
from fedta.kernels.moments import moments
from fedta.kernels.rotate import rotate
from fedta.support.seeds import seeded
from fedta_hardware import Geometry

CPU = torch.device("cpu")
TRITON = torch.device("cuda") if torch.cuda.is_available() else CPU
SHAPES = [(1, 1, 1), (2, 9, 7), (3, 5, 131)]


@pytest.fixture(params=["cpu", "gpu"])
def form(request):
    if request.param == "gpu":
        pytest.importorskip("triton")
    torch.manual_seed(0)
    return request.param, TRITON if request.param == "gpu" else CPU


@pytest.mark.parametrize("shape", SHAPES)
def test_lif(form, shape):
    name, device = form
    for arguments in lif.examples(device, shape):
        assert_agree(lif.lif_scan.form(name), lif.lif_scan.form("reference"), arguments)


@pytest.mark.parametrize("mode", [lif.HARD_RESET, lif.SOFT_RESET, lif.NO_SPIKES])
def test_lif_on_long_strided_input(form, mode):
    name, device = form
    drive = (3 * torch.randn(101, 2, 5, device=device) + 1).requires_grad_().transpose(0, 1)
    alpha = torch.tensor([0.8], device=device, requires_grad=True).expand(5)
    gain, bias = (torch.rand(5, device=device).requires_grad_() for _ in range(2))
    assert 0 < lif.lif_scan(drive, alpha, gain, bias, lif.HARD_RESET).mean() < 1
    assert_agree(lif.lif_scan.form(name), lif.lif_scan.form("reference"), (drive, alpha, gain, bias, mode))


@pytest.mark.parametrize("shape", [*SHAPES, (2, 70, 3)])
def test_leak(form, shape):
    name, device = form
    for arguments in leak.examples(device, shape):
        assert_agree(leak.leak.form(name), leak.leak.form("reference"), arguments)


@pytest.mark.parametrize("shape", [*SHAPES, (2, 140, 3)])
def test_warp(form, shape):
    name, device = form
    for arguments in warp.examples(device, shape):
        assert_agree(warp.warp.form(name), warp.warp.form("reference"), arguments)


@pytest.mark.parametrize("shape", SHAPES)
def test_spike_rates(form, shape, monkeypatch):
    name, device = form
    if name == "gpu":  # which draws its dropout mask as the reference does
        monkeypatch.setattr(dispatch, "_fastest", lambda operation, device: operation.form("reference"))
    for arguments in spike_rates.examples(device, shape):
        assert_agree(spike_rates.spike_rates.form(name), spike_rates.spike_rates.form("reference"), arguments)


@pytest.mark.parametrize(("shape", "states"), list(zip(SHAPES, (1, 64, 3), strict=True)))
def test_ssm(form, shape, states):
    name, device = form
    for arguments in ssm.examples(device, shape, states):
        assert_agree(ssm.ssm_scan.form(name), ssm.ssm_scan.form("reference"), arguments)


@pytest.mark.parametrize("shape", [*SHAPES, (35, 3, 2), (1, 70, 3)])
def test_triton_norm_and_fused_layer(shape, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(dispatch, "_fastest", lambda operation, device: operation.form("reference"))
    cases = [(moments, arguments) for arguments in moments_package.examples(TRITON, shape)]
    cases += [
        (fused_layer, arguments) for arguments in fused_layer_package.examples(TRITON, (min(shape[0], 2), *shape[1:]))
    ]
    halves = (torch.arange(shape[2], device=TRITON) / 2).requires_grad_()  # torch rounds them to even numbers
    cases.append((fused_layer, (*cases[-1][1][:5], halves, *cases[-1][1][6:])))
    for operation, arguments in cases:
        assert_agree(operation.form("gpu"), operation.form("reference"), arguments)


@pytest.mark.parametrize(("batch", "channels"), [(2, 1), (35, 37)])
def test_normalise(form, batch, channels):
    name, device = form
    cases = [(normalise.normalise, arguments) for arguments in normalise.examples(device, 14 * channels)]
    cases += [(normalise.batch_norm, arguments) for arguments in normalise.batch_examples(device, batch, channels)]
    for operation, arguments in cases:
        assert_agree(operation.form(name), operation.form("reference"), arguments)


def test_the_norm_is_torchs():
    mean, variance, scale, shift, plain = normalise.examples(CPU)[0]
    drive, (a, b) = torch.randn(5, len(mean)), normalise.normalise(mean, variance, scale, shift, plain)
    expected = torch.nn.functional.batch_norm(drive, mean.detach(), variance.detach(), scale, shift)
    torch.testing.assert_close(a * drive + b, expected)
    expected = torch.nn.functional.batch_norm(drive, None, None, scale, shift, training=True)
    torch.testing.assert_close(normalise.batch_norm(drive[:, None], scale, shift, plain), expected)


def test_a_kernel_that_forgets_to_track_is_caught():
    def forgetful(*given):
        return normalise.normalise(*given[:4], given[4]._replace(running=None))

    with pytest.raises(AssertionError):
        assert_agree(forgetful, normalise.normalise.form("reference"), normalise.examples(CPU)[2])


@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 140, 1)])
def test_time_shares(form, shape):
    (name, device), operation = form, time_shares.time_shares
    for arguments in time_shares.examples(device, shape):
        assert_agree(operation.form(name), operation.form("reference"), arguments)


def test_the_reference_follows_its_equations():
    drive, half, zero = torch.full((1, 5, 1), 2.0), torch.tensor([0.5]), torch.zeros(1)
    scan = lif.lif_scan.form("reference")
    assert scan(drive, half, half, zero, lif.NO_SPIKES).flatten().tolist() == [1, 1.5, 1.75, 1.875, 1.9375]
    assert scan(drive, half, half, zero, lif.HARD_RESET).flatten().tolist() == [0, 1, 0, 1, 0]  # a tie is no spike
    assert scan(drive, half, half, zero, lif.SOFT_RESET).flatten().tolist() == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("shape", [*SHAPES, (5, 301, 33), (2, 7, 2101)])
@pytest.mark.parametrize("density", [0, 0.1, 0.9])
def test_linear(shape, density):
    torch.manual_seed(0)
    received = torch.randn(shape) * (torch.rand(shape) < density)
    weight = torch.randn(shape[2], 259, requires_grad=True)
    half = received.to_sparse() / 2
    doubled = torch.sparse_coo_tensor(
        half.indices().repeat(1, 2), half.values().repeat(2), shape, check_invariants=True
    )
    lengths = torch.randint(1, shape[1] + 1, shape[:1])
    for given in (doubled, received, received.clone().requires_grad_()):
        assert_agree(linear.form("cpu"), linear.form("reference"), (given, weight, lengths))


@pytest.mark.parametrize("shape", [*SHAPES, (5, 301, 33), (2, 7, 2101)])
@pytest.mark.parametrize("rates", [1, 7, 259])
def test_linear_with_a_leak(shape, rates):
    torch.manual_seed(0)
    received, weight = torch.randn(shape) * (torch.rand(shape) < 0.2), torch.randn(shape[2], 259, requires_grad=True)
    lengths, log_rate = torch.randint(1, shape[1] + 1, shape[:1]), torch.linspace(-2, 3, rates, requires_grad=True)

    def reference(received, weight, lengths, _, log_rate):
        return leak.leak.form("reference")(received @ weight, log_rate, lengths)

    assert_agree(linear.form("cpu"), reference, (received, weight, lengths, True, log_rate))


@pytest.mark.parametrize("seed", range(40))
def test_conv(seed):
    torch.manual_seed(seed)
    kernel, stride, padding, extra = (tuple(torch.randint(low, low + 5, (2,)).tolist()) for low in (1, 1, 0, 0))
    image = 1 + seed % 3, kernel[0] + 2 * extra[0], kernel[1] + 3 * extra[1]
    geometry, shape = Geometry(image, (1, 5, 16, 70)[seed % 4], kernel, stride, padding), (3, 7, prod(image))
    received = torch.randn(shape) * (torch.rand(shape) < (0.2, 0.2, 0.05, 0, 0.9)[seed % 5])
    weight = torch.randn(*geometry.weight_shape[1:], geometry.channels, requires_grad=True)
    for given in (received.to_sparse(), received, received.clone().requires_grad_()):
        assert_agree(conv.form("cpu"), conv.form("reference"), (given, weight, geometry))


@pytest.mark.parametrize("shape", SHAPES)
def test_rearrange(form, shape):
    (name, device), operation = form, rearrange.rearrange
    assert_agree(operation.form(name), operation.form("reference"), *rearrange.examples(device, shape))


def test_rotate():
    torch.manual_seed(0)
    sensors = torch.tensor([6, 0, 2, 3, 5, 4]), torch.randn(6), 0.5 + torch.rand(6)
    arguments = torch.randn(3, 5, 7), torch.tensor([5, 1, 3]), torch.randn(3, 3), 3 * torch.rand(3), *sensors
    assert_agree(rotate.form("cpu"), rotate.form("reference"), arguments)


def fused_layer_arguments(shape, outputs, mode, dropout, delayed):
    """Short binary fractions, so that there are ties at the threshold and at both ends of the surrogate."""
    torch.manual_seed(0)
    *neurons, _ = lif.examples(CPU, shape)[0]
    delay = (torch.rand(shape[2]) * shape[1]).requires_grad_() if delayed else None
    weight = torch.randn(shape[2], outputs, requires_grad=True)
    return *neurons, mode, delay, dropout, weight, torch.randint(1, shape[1] + 1, shape[:1])


def with_one_mask(function):
    def seeded(*arguments):
        torch.manual_seed(1)
        return function(*arguments)[:4]

    return seeded


@pytest.mark.parametrize(("shape", "outputs"), [*zip(SHAPES, (1, 20, 259), strict=True), ((4, 70, 128), 64)])
@pytest.mark.parametrize("mode", [lif.HARD_RESET, lif.SOFT_RESET])
@pytest.mark.parametrize(("dropout", "delayed"), [(0, False), (0.3, True)])
def test_fused_layer(shape, outputs, mode, dropout, delayed):
    arguments = fused_layer_arguments(shape, outputs, mode, dropout, delayed)
    assert_agree(with_one_mask(fused_layer.form("cpu")), with_one_mask(fused_layer.form("reference")), arguments)


def runs_arguments(shape, outputs, dropout, delayed):
    """Neurons without a state, whose drive holds for some steps, and which send to a layer with a leak."""
    drive, _, *rest = fused_layer_arguments(shape, outputs, lif.HARD_RESET, dropout, delayed)
    held = drive.detach().repeat_interleave(5, dim=1)[:, : shape[1]].requires_grad_()
    return held, None, *rest, True, torch.linspace(-2, 3, outputs, requires_grad=True)


@pytest.mark.parametrize(("shape", "outputs"), [*zip(SHAPES, (1, 20, 259), strict=True), ((9, 70, 128), 64)])
@pytest.mark.parametrize(("dropout", "delayed"), [(0, False), (0.3, True)])
def test_fused_layer_on_runs_of_spikes(shape, outputs, dropout, delayed):
    arguments = runs_arguments(shape, outputs, dropout, delayed)
    assert_agree(with_one_mask(fused_layer.form("cpu")), with_one_mask(fused_layer.form("reference")), arguments)


def test_a_run_of_spikes_takes_two_events_at_most():
    firing = [0b0111, 0b0111, 0b1110, 0b0001, 0b0001, 0b0001]  # two samples of three steps
    events, relative = Spikes(np.array(firing)[:, None], 2.0).changes(3)
    assert relative.tolist() == [False, True, True, False, True, True]
    assert events.starts.tolist() == [0, 3, 3, 5, 6, 6, 6]
    assert (events.columns.tolist(), events.values.tolist()) == ([0, 1, 2, 0, 3, 0], [2, 2, 2, -2, 2, 2])


def assert_one_thread_agrees_with_all():
    arguments = runs_arguments((5, 30, 70), 200, 0.2, True)
    before, results = get_num_threads(), {}
    leaves = [value for value in arguments if getattr(value, "requires_grad", False)]
    try:
        for count in (1, numba.config.NUMBA_NUM_THREADS):
            set_num_threads(count)
            outputs = with_one_mask(fused_layer)(*arguments)
            results[get_num_threads()] = [*outputs, *torch.autograd.grad(outputs, leaves, outputs)]
    finally:
        set_num_threads(before)
    assert len(results) == 2 and all(map(torch.equal, *results.values()))


def test_the_number_of_threads_changes_no_bit():
    if numba.config.NUMBA_NUM_THREADS > 1:
        assert_one_thread_agrees_with_all()
    else:  # numba cannot enlarge its pool of threads, so this takes a new process
        code = f"import runpy; runpy.run_path({__file__!r})['assert_one_thread_agrees_with_all']()"
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_NUM_THREADS": "3"}, check=True)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_moments(shape):
    torch.manual_seed(0)
    drive, lengths = (5 + torch.randn(shape)).requires_grad_(), torch.randint(1, shape[1] + 1, shape[:1])
    assert_agree(moments.form("cpu"), moments.form("reference"), (drive, lengths))
    valid = torch.cat([sample[:length] for sample, length in zip(drive, lengths, strict=True)])
    torch.testing.assert_close(moments(drive, lengths)[1:], (valid.mean(0), valid.var(0, correction=0)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dropout", [0, 0.3])
@pytest.mark.parametrize("delayed", [False, True])
def test_axon(shape, dropout, delayed):
    def kernel(output, delay):
        with seeded(output.device, 1, "dropout"):
            return axon(output, delay, dropout)

    torch.manual_seed(0)
    output = torch.randn(shape, requires_grad=True)
    delay = (torch.rand(shape[2]) * (shape[1] + 1)).requires_grad_() if delayed else None
    mask = kernel(torch.ones(shape), None)
    assert_agree(kernel, lambda output, delay: axon.form("reference")(output * mask, delay, 0), (output, delay))


def test_dropout_is_fair_and_fresh():
    torch.manual_seed(0)
    first, second = (axon(torch.ones(8, 100, 64), None, 0.25) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    for one, other in ((first, second), (first[1:], first[:-1]), (first[..., 1:], first[..., :-1])):
        assert ((one == 0) & (other == 0)).float().mean() == pytest.approx(1 / 16, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_held_dropout_silences_a_neuron_for_a_whole_sample(name):
    torch.manual_seed(0)
    sent = axon.form(name)(torch.ones(100, 9, 64), None, 0.25, True)
    assert torch.equal(sent, sent[:, :1].expand_as(sent)) and sent.mean() == pytest.approx(1, abs=0.03)
    assert ((sent[1:] == 0) & (sent[:-1] == 0)).float().mean() == pytest.approx(1 / 16, abs=0.015)


def test_a_gpu_kernel_is_checked_before_use(monkeypatch, caplog):
    gpu = pytest.importorskip("fedta.kernels.lif.gpu")
    operation = Operation("fedta.kernels.lif", "lif_scan", lambda device: lif.examples(device, (1, 4, 9)))
    with torch.no_grad():
        assert checked_gpu_form(operation, TRITON) is gpu.lif_scan
    assert not caplog.records

    reference = operation.form("reference")
    for broken in (lambda drive, *rest: reference(drive * 2 - drive.detach(), *rest), lambda *_: 1 / 0):
        monkeypatch.setattr(gpu, "lif_scan", broken)
        assert checked_gpu_form(operation, TRITON) is reference
    assert caplog.text.count("failed its check") == 2
