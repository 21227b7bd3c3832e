"""Lists of events: from frames to a batch, to a coarser time step, and through wide synapses."""

import numpy as np
import pytest
import torch
from scipy import sparse

from fedta.config import load_config
from fedta.config.specs import network_spec
from fedta.data.batches import Batch, FrameSamples, sparse_counts
from fedta.kernels.dispatch import assert_agree
from fedta.kernels.linear import linear, wide
from fedta.kernels.linear.rows import from_sparse
from fedta.model.network import Network
from fedta_sim.frames import Frames, OverlappingFrames

CPU = torch.device("cpu")
SHAPE = 3, 101, 2101  # more than one block of steps, and of channels, and neither is whole


def events(count, ordered):
    """Random whole numbers. The first step is empty, and one place has more events than a block has rows."""
    generator = torch.Generator().manual_seed(0)
    indices = torch.stack(
        [torch.randint(low, high, (count,), generator=generator) for low, high in zip((0, 1, 0), SHAPE, strict=True)]
    )
    indices[:, : count // 50] = torch.tensor([[2], [100], [2100]])
    if ordered:
        indices = indices[:, (indices[0] * SHAPE[1] + indices[1]).argsort(stable=True)]
    return sparse_counts(indices, torch.randint(1, 5, (count,), generator=generator).float(), SHAPE)


CASES = pytest.mark.parametrize(("count", "ordered"), [(0, True), (40, False), (20_000, True), (20_000, False)])


@CASES
def test_events_are_listed_by_step_whatever_their_order(count, ordered):
    counts = events(count, ordered)
    starts, columns, values = from_sparse(counts)
    listed = sparse.csr_array((values, columns, starts), shape=(SHAPE[0] * SHAPE[1], SHAPE[2]))
    np.testing.assert_array_equal(listed.toarray(), counts.to_dense().flatten(0, 1))


@CASES
def test_the_wide_product(count, ordered):
    counts, weight = events(count, ordered), torch.randn(SHAPE[2], 70, requires_grad=True)
    assert wide.is_wide(counts)
    assert_agree(linear.form("cpu"), linear.form("reference"), (counts, weight, torch.tensor([101, 7, 101])))


def test_the_threads_shares_change_no_bit_of_the_wide_gradient(monkeypatch):
    weight, grads = torch.randn(SHAPE[2], 128, requires_grad=True), []
    for threads in (1, 4, 9):
        monkeypatch.setattr(wide, "get_num_threads", lambda threads=threads: threads)
        drive = wide.wide_product(events(20_000, True), weight)
        grads += torch.autograd.grad(drive, weight, drive)
    assert torch.equal(grads[0], grads[1]) and torch.equal(grads[0], grads[2])


@CASES
@pytest.mark.parametrize("factor", [2, 200])
def test_a_coarser_step_has_each_place_once(count, ordered, factor):
    counts, lengths = events(count, ordered), torch.full((3,), 101)
    listed, dense = (Batch(given, lengths, lengths).coarsened(factor).counts for given in (counts, counts.to_dense()))
    assert torch.equal(listed.to_dense(), dense) and len(listed._values()) == dense.count_nonzero()


@pytest.mark.parametrize(
    ("channels", "share", "is_listed"), [(2000, 0.15, True), (2000, 0.6, False), (50, 0.02, False)]
)
def test_only_large_and_sparse_samples_become_lists(channels, share, is_listed):
    rows = np.random.default_rng(0).poisson(share, (40, channels))
    apart = Frames.from_rows(rows, [20, 3, 17])
    for frames in (apart, OverlappingFrames(apart.counts, np.array([20, 0, 3]), np.full(3, 20))):
        expected = np.zeros((3, 20, channels))
        for sample, (start, length) in enumerate(zip(frames.starts, frames.lengths, strict=True)):
            expected[sample, :length] = rows[start : start + length]
        counts = next(FrameSamples(frames, np.arange(3), CPU).batches(torch.tensor([1, 2, 0]), 1)).counts
        assert counts.is_sparse == is_listed
        np.testing.assert_array_equal(counts.to_dense(), expected[[1, 2, 0]])


@pytest.mark.parametrize("neuron", ["reset-free", "loihi"])
def test_a_wide_layers_input_scale_acts_as_smaller_input(neuron):
    config = load_config("demo", {"model.hidden": [8], "model.neuron": neuron}).for_duration(10**9)
    layer, counts = Network(network_spec(config, SHAPE[2:], 3)).layers[0], events(20_000, True)
    results = []
    for scale, given in ((1 / 3, counts), (1.0, counts / 3)):
        layer.input_scale = scale
        drive = layer.receive(given, torch.tensor([101, 7, 101]), leaked=True)
        results.append([*drive, *torch.autograd.grad(drive, layer.synapses.weight, drive)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("side", [2, 4])
def test_a_pool_adds_up_events_as_it_does_dense_counts(side):
    config = load_config("demo", {"model.conv": [{"pool": side}]}).for_duration(10**9)
    pool, lengths = Network(network_spec(config, (2, 11, 14), 3)).layers[0], torch.tensor([5, 5, 5])
    counts = torch.poisson(torch.full((3, 5, 2 * 11 * 14), 0.2))
    assert torch.equal(*(pool.receive(given, lengths).values for given in (counts.to_sparse(), counts)))
