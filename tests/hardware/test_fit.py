from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from fedta_hardware import Cuba, Layer
from fedta_hardware.fit import check_fit
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_hardware.placement import place
from fedta_hardware.target import Target
from fedta_sim import Frames
from fedta_sim.score import score
from tests.support.networks import network_of, random_case, random_conv


def dense(inputs, outputs, **changes):
    weight = np.resize(np.array([254, -256], np.int32), (outputs, inputs))
    return replace(Layer(weight, np.zeros(outputs, np.int32), Cuba(4096, 100, 500)), **changes)


def fit_of(layers, frames=None, **limits):
    network, chip = network_of(layers), Target(**limits)
    overflows = None if frames is None else score(network, Frames.from_dense(frames)).overflows
    return check_fit(network, place(network, chip), chip, overflows)


def test_cores_counted_on_paper():
    # 357 neurons of 140 bytes fill a core. With delays a neuron takes 512 × 14 bits: 31 join the second core,
    # and the other 481 go 55 to a core. The readout's 10,240 bytes fit beside the last 41.
    layers = [dense(140, 512), dense(512, 512, delay=np.ones((512, 512), np.int32)), dense(512, 20)]
    assert np.bincount(place(network_of(layers)).cores[1]).tolist() == [0, 31, *[55] * 8, 41]
    fit = fit_of(layers)
    assert (fit.fits, fit.cores, fit.chips, fit.neurons) == (True, 11, 1, 1044)
    assert fit.synapse_bytes == 140 * 512 + 512 * 896 + 512 * 20
    assert fit_of([replace(layer, weight=layer.weight // 32 * 32) for layer in layers]).cores == 8


@pytest.mark.parametrize(
    ("layer", "limits", "broken"),
    [
        (dense(2, 2, weight=np.array([[255, -256], [1, 1]], np.int32)), {}, ["weight"]),
        (dense(2, 2, bias=np.array([0, 4096], np.int32)), {}, ["bias"]),
        (dense(2, 2, neuron=Cuba(0, 4096, 1 << 17)), {}, ["vThMant", "vDecay", "iDecay"]),
        (dense(2, 2, neuron=Cuba(4096, (1, 2), 5)), {}, ["population"]),
        (dense(32768, 130), {}, ["axons", "cores"]),
        (dense(32768, 130), {"axons": 40_000, "chips": 2}, []),
        (dense(100, 2), {"synapse_bytes": 99}, ["synapse_bytes"]),
    ],
)
def test_each_limit_is_named(layer, limits, broken):
    fit = fit_of([layer], **limits)
    assert [problem.limit for problem in fit.problems] == broken and fit.fits == (not broken)


@pytest.mark.parametrize(
    ("neuron", "counts", "broken"),
    [
        (INTEGRATOR, [1, 1], []),
        (Cuba(4096, 4095, 5), [130, 0], ["synaptic_input"]),
        (Cuba(1, 4095, 5), [100, 0], ["current"]),
        (INTEGRATOR, [0, 100], ["voltage"]),
        (INTEGRATOR, [100, 0], ["voltage"]),
    ],
)
def test_overflow_in_simulation_is_named(neuron, counts, broken):
    fit = fit_of([dense(2, 1, neuron=neuron)], np.tile(counts, (1, 8, 1)))
    assert [problem.limit for problem in fit.problems] == broken


@pytest.mark.parametrize("seed", range(3))
def test_no_core_is_overfilled(seed):
    network, _ = random_case(seed, "conv")
    placement = place(network, Target(neurons=7, axons=max(25, network.layers[2].inputs), populations=1))
    assert np.bincount(np.concatenate(placement.cores)).max() <= 7
    assert sum(len(set(cores)) for cores in placement.cores) == len(placement.usage)
    for core in set(placement.cores[0]):
        sources = network.layers[0].synapses[:, placement.cores[0] == core].nonzero()[0]
        assert len(set(sources)) == placement.usage[core, 2] <= max(25, network.layers[2].inputs)


@given(st.integers(0, 10_000))
def test_a_convs_matrix_is_pytorchs_conv(seed):
    rng = np.random.default_rng(seed)
    layer, image = random_conv(rng, (2, 6, 9), pool=False), rng.integers(0, 5, (2, 6, 9))
    geometry = layer.geometry

    def conv(image, weight):
        sizes = geometry.stride, geometry.padding, geometry.dilation, geometry.groups
        return torch.nn.functional.conv2d(torch.tensor(image).double(), torch.tensor(weight).double(), None, *sizes)

    np.testing.assert_array_equal((image.ravel() @ layer.synapses).reshape(layer.shape), conv(image, layer.weight))
    assert layer.connections == conv(np.ones_like(image), np.ones_like(layer.weight)).sum()
