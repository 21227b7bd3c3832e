"""Our simulator against real Lava."""

from dataclasses import replace

import numpy as np
import pytest

from fedta_export import write_netx
from fedta_hardware import InputError
from fedta_sim import Frames, Simulator
from fedta_sim.lava import LavaError, LavaUnavailableError, install, run_lava, runner
from tests.networks import KINDS, random_case


def with_first_layer(network, **changes):
    return replace(network, layers=(replace(network.layers[0], **changes), *network.layers[1:]))


@pytest.mark.parametrize("kind", KINDS)
def test_spike_for_spike(lava, tmp_path, kind):
    network, frames = random_case(0, kind)
    write_netx(network, tmp_path / "a.net")
    theirs = run_lava(tmp_path / "a.net", frames)
    assert all(layer.counts.nnz for layer in theirs.spikes[:-1])
    assert not len(Simulator(network).run(frames).mismatches(theirs))

    weight = network.layers[0].weight.copy()
    busiest = theirs.spikes[0].channel_totals().argmax() if kind != "saturating" else 2
    weight[busiest, weight[busiest].argmax()] = -256
    assert len(Simulator(with_first_layer(network, weight=weight)).run(frames).mismatches(theirs))


def first_layer_states(network, frames):
    """The first sample's currents and voltages before any wrap, clip or reset."""
    layer, states = network.layers[0], []
    u = v = np.zeros(layer.outputs, np.int64)
    for counts in frames.sample(0):
        u = np.trunc(u * (1 - layer.neuron.current_decay / 4096)).astype(int) + 64 * (layer.weight @ counts)
        wrapped = (u + 2**23 - 1) % 2**24 - 2**23 + 1
        v = np.trunc(v * (1 - layer.neuron.voltage_decay / 4096)).astype(int) + wrapped + 64 * layer.bias
        states.append((u, v))
        u, v = wrapped, np.where(v > 64 * layer.neuron.threshold, 0, v.clip(1 - 2**23, 2**23 - 1))
    return np.moveaxis(states, 1, 0)


def test_the_cases_reach_their_corners():
    network, frames = random_case(0, "ties")
    assert (first_layer_states(network, frames)[1] == 64 * network.layers[0].neuron.threshold).any()
    network, frames = random_case(0, "saturating")
    currents, voltages = first_layer_states(network, frames)
    assert np.abs(currents).max() > 2**23 and voltages.min() < -(2**23)
    assert network.layers[0].bias.min() < 0 < network.layers[0].bias.max()


def test_a_wrong_shape_never_reaches_lava(tmp_path):
    write_netx(random_case(0, "plain")[0], tmp_path / "a.net")
    with pytest.raises(InputError, match="99 channels"):
        run_lava(tmp_path / "a.net", Frames.from_dense(np.ones((1, 3, 99), int)))


def test_a_run_past_its_limit_is_stopped(lava, tmp_path, monkeypatch):
    network, frames = random_case(0, "plain")
    write_netx(network, tmp_path / "a.net")
    monkeypatch.setattr(runner, "_time_limit_seconds", lambda *_: 0.05)
    with pytest.raises(LavaError, match="did not finish"):
        run_lava(tmp_path / "a.net", frames)


def test_a_failed_install_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDTA_CACHE", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(install, "_importable", lambda: False)
    with pytest.raises(LavaUnavailableError, match="could not be installed"):
        install.find_lava()
    assert not list(tmp_path.iterdir())
