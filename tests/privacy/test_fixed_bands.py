"""The fixed layer for rows of channels, and its synapses with a delay each."""

import numpy as np
import pytest
import torch

from fedta.config import Config
from fedta.kernels.delayed import delayed
from fedta.model.fixed import bands, common_axes_of
from fedta.stages.fixed_model import first_model
from fedta_hardware.folded import FoldedLayer
from fedta_hardware.quantize import quantize_spiking

STEPS, DT_NS = 48, 10_000_000


@pytest.mark.parametrize("form", ["reference", "cpu"])
def test_each_synapse_delivers_after_its_own_delay(form):
    random = np.random.default_rng(0)
    values, steps = random.normal(size=(11, 7, 5)), random.integers(10, size=(5, 3))  # some outlast the samples
    weight, expected = random.normal(size=(5, 3)) * (random.random((5, 3)) < 0.7), np.zeros((11, 7 + 10, 3))
    for (source, target), delay in np.ndenumerate(steps):
        expected[:, delay : delay + 7, target] += weight[source, target] * values[..., source]
    found = delayed.form(form)(torch.tensor(values).float(), torch.tensor(weight).float(), torch.tensor(steps).int(), 9)
    np.testing.assert_allclose(found, expected[:, :7], atol=1e-5)


def sweeps(direction, shape, random):
    """A bump that crosses the row. Both directions give each channel the same number of events."""
    middles = 0.5 + direction * np.linspace(-0.4, 0.4, STEPS)[:, None] + random.normal(0, 0.02, (20, 1, 1))
    row = 4 * np.exp(-(((np.linspace(0, 1, shape[-1]) - middles) / 0.1) ** 2))
    return random.poisson(np.tile(row, np.prod(shape[:-1], dtype=int))).astype(np.float32)


@pytest.mark.parametrize("shape", [(16,), (50,), (2, 20)], ids=str)
def test_rates_tell_the_order_of_events_at_any_resolution(shape, monkeypatch):
    monkeypatch.setattr(bands, "FOR_COUNTS", bands.FOR_COUNTS._replace(neurons=128))
    config = Config.model_validate({"privacy": {"epsilon": 8}}).for_duration(STEPS * DT_NS)
    model, random = first_model(config, shape, ("up", "down"), STEPS * DT_NS), np.random.default_rng(0)

    @torch.no_grad()
    def rates(direction, resolution):
        counts = torch.from_numpy(sweeps(direction, shape, random)).unflatten(1, (-1, resolution)).sum(2)
        return model.network_at(resolution * DT_NS).mean_rates(counts, torch.full((20,), STEPS // resolution))

    up, down = (rates(direction, 2).mean(0) for direction in (1, -1))
    for resolution in (1, 4):
        for direction in (1, -1):
            assert (direction * (rates(direction, resolution) - (up + down) / 2) @ (up - down) > 0).all()


def test_a_louder_spectrum_gives_the_same_drive_once_the_delays_have_passed():
    config = Config.model_validate({"data": {"source": "audio"}, "privacy": {"epsilon": 8}}).for_duration(10**9)
    (layer,) = first_model(config, (40,), ("a", "b"), 10**9).network_at(DT_NS).layers
    levels = torch.from_numpy(np.random.default_rng(0).integers(30, size=(1, 60, 40))).float()
    quiet, loud = (layer.receive(levels + added, torch.tensor([60])).values[:, 49:] for added in (0, 10))
    assert quiet.abs().mean() > 0.05
    subtracts = (layer.synapses.weight < 0).any(0)
    assert subtracts.float().mean() > 0.85
    torch.testing.assert_close(quiet[..., subtracts], loud[..., subtracts], atol=1e-4, rtol=0)


def test_weights_of_one_size_lose_nothing_to_tight_headroom():
    random = np.random.default_rng(0)
    weight = random.choice([-1, 0, 1], (20, 30)) * random.uniform(0.5, 2, (20, 1))
    peak = np.full(20, 5000.0)  # which leaves the weights two to six steps of the grid
    layer = quantize_spiking(FoldedLayer(weight, np.full(20, -199.0), np.zeros(1), np.zeros(1), peak=peak))
    sizes, thresholds = np.abs(layer.weight).max(1), layer.neuron.fields["vThMant"] - layer.bias
    assert sizes.max() < 16
    np.testing.assert_allclose(thresholds / sizes, 200 / np.abs(weight).max(1), rtol=2e-3)


def test_the_common_axes_are_the_same_each_time(monkeypatch):
    monkeypatch.setattr(bands, "FOR_COUNTS", bands.FOR_COUNTS._replace(neurons=32))
    config = Config.model_validate({"privacy": {"epsilon": 8}}).for_duration(8 * DT_NS)
    network = first_model(config, (6,), ("up", "down"), 8 * DT_NS).network_at(DT_NS)
    np.testing.assert_array_equal(common_axes_of(network).axes, common_axes_of(network).axes)
