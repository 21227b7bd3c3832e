"""Our simulator against real Lava."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from fedta.runs.results import ResolutionEntry
from fedta.stages.simulate import Measurer
from fedta_export import write_netx
from fedta_hardware import Geometry, InputError, Layer
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_hardware.target import LOIHI_2
from fedta_sim import Frames, Simulator, score
from fedta_sim.lava import LavaError, LavaUnavailableError, install, run_lava, runner
from fedta_sim.simulator import reset_interval
from tests.support.networks import KINDS, network_of, our_trace, random_case, random_job, run_in_pieces


def with_first_layer(network, **changes):
    return replace(network, layers=(replace(network.layers[0], **changes), *network.layers[1:]))


@pytest.fixture(scope="module")
def in_lava(lava, tmp_path_factory):
    jobs = [random_job(0, kind, tmp_path_factory.mktemp(kind)) for kind in KINDS]
    return {job.path.stem: (job, trace) for job, trace in zip(jobs, runner.run_jobs(jobs), strict=True)}


@pytest.mark.parametrize("name", [f"{kind}-0" for kind in KINDS])
def test_spike_for_spike(in_lava, name):
    job, theirs = in_lava[name]
    assert all(layer.counts.nnz for layer in theirs.spikes[:-1])
    assert not len(our_trace(job).mismatches(theirs))

    weight = job.network.layers[0].weight.copy()
    rows = weight.reshape(len(weight), -1)
    rates = theirs.spikes[0].counts.mean(0).reshape(len(rows), -1).mean(1)
    unsure = np.abs(rates - 0.3).argmin() if "sat" not in name else 2  # one that always fires would not notice
    delay = job.network.layers[0].delay
    rows[unsure, rows[unsure].argmax() if delay is None else delay[unsure].argmin()] -= 256
    assert len(our_trace(replace(job, network=with_first_layer(job.network, weight=weight))).mismatches(theirs))


@pytest.mark.parametrize("name", ["axonal-0", "synaptic-0", "conv-0"])
def test_a_run_in_pieces_equals_lavas_unbroken_run(in_lava, name):
    job, theirs = in_lava[name]
    ours, _ = run_in_pieces(Simulator(job.network), job.frames, np.random.default_rng(0), longest=5)
    assert not len(ours.mismatches(theirs))


def test_back_to_back_is_not_from_rest_and_can_go_in_pieces(in_lava, monkeypatch):
    job, theirs = in_lava["streamed-0"]
    assert len(Simulator(job.network).run(job.frames).mismatches(theirs))
    monkeypatch.setattr(runner, "PIECE_VALUES", 1)
    assert not len(runner.run_jobs([job])[0].mismatches(theirs))
    monkeypatch.setattr(score, "CHUNK_STATES", 1)
    assert score.predict_back_to_back(job.network, job.frames).tolist() == theirs.predictions(job.network).tolist()


def ends_in_a_conv(network):
    return network_of([network.layers[0], replace(network.layers[1], neuron=INTEGRATOR)])


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("streamed", lambda network: network),
        ("conv", ends_in_a_conv),
        ("plain", lambda network: network_of(network.layers[:-1])),  # its last layer fires
    ],
)
def test_the_chips_path_with_a_stand_in_for_intels_extension(lava, tmp_path, monkeypatch, kind, change):
    network, frames = random_case(0, kind)
    write_netx(network := change(network), path := tmp_path / "a.net")
    job = runner.LavaJob(path, network, frames)
    with pytest.raises(InputError, match="Intel's extension"):
        runner.run_on_chip(job)
    monkeypatch.setattr(runner, "_time_limit_seconds", lambda *_: 12)  # ten times this, on a chip
    monkeypatch.syspath_prepend(Path("tests/support/stand_in").absolute())
    steps, profile = runner.run_on_chip(job)
    measurer = Measurer(entry := ResolutionEntry.unmeasured(1, 10**7), network, LOIHI_2)
    measurer.compare_with_chip(job, steps)
    assert (entry.lava.samples, entry.lava.mismatches) == (4, 0) and steps.counts.nnz
    measurer.compare_with_chip(job, replace(steps, counts=2 * steps.counts))
    assert entry.lava.mismatches == 4
    assert profile["energy_joules"] == profile["seconds"] == pytest.approx(reset_interval(network, frames), 0.03)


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


def test_an_image_wider_than_an_int8(lava, tmp_path):
    geometry = Geometry((1, 3, 130), 1, (3, 3), padding=(0, 1))
    conv = Layer(np.full((1, 1, 3, 3), 2, np.int32), np.zeros(1, np.int32), INTEGRATOR, geometry=geometry)
    write_netx(network_of([conv]), tmp_path / "a.net")
    trace = run_lava(tmp_path / "a.net", Frames.from_dense(np.ones((1, 2, 390), int)))
    assert (trace.readout[0] // (2 * 2 * 64)).tolist() == [6, *[9] * 128, 6]


def test_a_crash_inside_lava_is_reported_at_once(lava, tmp_path):
    job = random_job(0, "plain", tmp_path)
    with h5py.File(job.path, "r+") as file:
        del file["layer/0/neuron/vDecay"]
        file["layer/0/neuron/vDecay"] = np.ones(99, np.int32)
    with pytest.raises(LavaError, match="could not be broadcast"):
        runner.run_jobs([job])


def test_a_failed_install_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDTA_CACHE", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(install, "_importable", lambda: False)
    with pytest.raises(LavaUnavailableError, match="could not be installed"):
        install.find_lava()
    assert not list(tmp_path.iterdir())
