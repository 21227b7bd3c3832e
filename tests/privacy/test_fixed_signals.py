"""The fixed layers for signals: what their rates tell apart, and what they cost."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from fedta.config import load_config
from fedta.config.specs import network_spec
from fedta.model.fixed import common_axes_of, signals
from fedta.model.global_model import initial_network
from fedta_hardware.inputs import LEVELS

STEPS, DT_NS = 48, 20_000_000
TIME = np.arange(STEPS) / STEPS


def fixed_network(shape):
    encoder = "delta" if len(shape) == 2 else "value"
    config = load_config("activity", {"data.path": "unread", "data.encoder": encoder})
    config = config.changed("model", batch_norm=False, **signals.settings(shape, STEPS * DT_NS, DT_NS, True))
    network = initial_network(network_spec(config.for_duration(STEPS * DT_NS), shape, 2)).eval()
    signals.fill(network)
    return network


@torch.no_grad()
def rates(network, values, resolution=1):
    """Encode standardised values [sample, step, column] as the network's encoder would, and return their rates."""
    by_step = len(values), STEPS // resolution, resolution, -1
    if network.spec.graded:
        frames = np.rint(LEVELS * values.reshape(by_step).mean(2))
    else:
        moves = np.diff(np.rint(4 * values), axis=1, prepend=np.rint(4 * values[:, :1]))
        frames = np.concatenate([-moves, moves], axis=2).clip(min=0).reshape(by_step).sum(2)
    with network.coarser(resolution):
        lengths = torch.full((len(frames),), frames.shape[1])
        return network.mean_rates(torch.tensor(frames, dtype=torch.float32), lengths).numpy()


def circles(direction, random):
    """Two columns that circle. Both directions give the same values, in another order."""
    angle = 2 * np.pi * (1.5 * direction * TIME + random.random((30, 1)))
    return np.stack([np.cos(angle), np.sin(angle)], axis=2)


def rhythms(kind, random):
    return np.sin(2 * np.pi * ((2 + kind) * TIME + random.random((30, 1))))[..., None]


def one_of_many(kind, random):
    values = random.normal(size=(30, STEPS, 30)) / 2
    values[..., 17] += kind / 2
    return values


@pytest.mark.parametrize(("shape", "draw"), [((2,), circles), ((2, 2), circles), ((1,), rhythms), ((30,), one_of_many)])
def test_class_means_of_one_resolution_tell_patterns_apart_at_others(shape, draw):
    network, random = fixed_network(shape), np.random.default_rng(0)
    first, second = (rates(network, draw(kind, random), 2).mean(0) for kind in (1, -1))
    for resolution in (1, 4):
        for kind in (1, -1):
            found = rates(network, draw(kind, random), resolution)
            assert np.mean(kind * (found - (first + second) / 2) @ (first - second) > 0) >= 0.9


@pytest.mark.parametrize("columns", [1, 6, 12, 13, 300])
def test_energy_stays_within_twice_that_of_a_plain_network(columns):
    network = fixed_network((columns,))
    values = lfilter([0.44], [1, -0.9], np.random.default_rng(0).normal(size=(4, STEPS, columns)), axis=1)
    frames, lengths = torch.tensor(np.rint(LEVELS * values), dtype=torch.float32), torch.full((4,), STEPS)
    coding = network.layers[0]
    with torch.no_grad():
        spikes = coding.output(coding.receive(frames, lengths), lengths).mean((0, 1)).numpy()
    first, second = (layer.synapses.weight.count_nonzero(1).numpy() for layer in network.layers)
    last, classes = rates(network, values).mean(0), 5
    operations = first.sum() + spikes @ second + last.sum() * classes
    picojoules = 23.6 * operations + 52 * (len(spikes) + len(last)) + 29 * (spikes.sum() + last.sum())
    # A plain network of 2 × 64 neurons, which fire in a quarter of the steps.
    assert picojoules < 2 * (23.6 * (64 * columns + 16 * (64 + classes)) + 52 * 128 + 29 * 32)


@pytest.mark.parametrize("shape", [(6,), (2, 6)], ids=str)
def test_silence_fires_nothing_and_no_seed_changes_the_layers(shape):
    network = fixed_network(shape)
    assert not rates(network, np.zeros((1, STEPS, 6))).any()
    other = initial_network(network.spec, seed=1)
    signals.fill(other)
    torch.testing.assert_close(other.hidden.state_dict(), network.hidden.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(2,), (2, 2)], ids=str)
def test_shrinking_the_common_axes_makes_order_stand_out_against_offset_and_size(shape):
    network, random = fixed_network(shape), np.random.default_rng(0)
    sizes, offsets = random.uniform(0.5, 2, (30, 1, 1)), random.normal(0, 0.7, (30, 1, 2))
    found = np.stack([rates(network, sizes * circles(direction, random) + offsets) for direction in (1, -1)])
    axes = signals.common_axes(network).axes
    before, after = (x.mean(1).var(0).sum() / x.var(1).sum() for x in (found, found - found @ axes @ axes.T))
    assert after > 1.3 * before


def test_the_design_knows_no_directions_of_layers_that_were_trained():
    network = fixed_network((2,))
    axes = common_axes_of(network).axes
    assert axes.shape == (network.layers[1].synapses.outputs, 2 * signals.COMMON_DIRECTIONS)
    np.testing.assert_array_equal(common_axes_of(network).axes, axes)
    assert common_axes_of(initial_network(network.spec).eval()) is None
