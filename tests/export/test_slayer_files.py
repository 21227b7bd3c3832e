"""Files that SLAYER wrote, against SLAYER and against Lava."""

import json

import h5py
import numpy as np
import pytest
import torch

from fedta.interop.slayer import import_slayer
from fedta_export import read_netx
from fedta_hardware import InputError
from fedta_sim import Frames, Simulator
from fedta_sim.lava.runner import LavaJob, run_jobs
from tests.support.slayer_files import SHAPE, neuron, random_file, write_blocks

pytestmark = pytest.mark.usefixtures("lava")


def test_our_simulator_gives_slayers_spikes(tmp_path, caplog):
    frames, (pool, conv, _, delayed, last) = random_file(0, tmp_path / "a.net")
    trace = Simulator(read_netx(tmp_path / "a.net", SHAPE)).run(frames)
    for ours, theirs in zip(trace.spikes, (pool, conv, delayed, last), strict=True):
        assert 0.01 < theirs.mean() < 0.95
        np.testing.assert_array_equal(ours.padded(np.float32), theirs)
    assert "layer/3: SLAYER delays this layer's output, but netx delays its input" in caplog.text


def test_where_netx_misreads_we_follow_lava(tmp_path):
    frames, theirs = random_file(0, tmp_path / "a.net", biased=True)
    network = read_netx(tmp_path / "a.net", SHAPE)
    ours = Simulator(network).run(frames)
    assert (ours.spikes[2].padded(np.float32) != theirs[3]).any()
    assert not len(ours.mismatches(run_jobs([LavaJob(tmp_path / "a.net", network, frames)])[0]))


def test_simulate_and_energy_take_the_file(fedta, tmp_path):
    frames, spikes = random_file(1, tmp_path / "a.net")
    labels = spikes[-1].sum(axis=1).argmax(axis=1)
    np.savez(tmp_path / "a.npz", x_test=frames.padded(np.uint8).reshape(4, 30, *SHAPE), y_test=labels)
    given = tmp_path / "a.net", "--data", tmp_path / "a.npz", "--json"
    result = json.loads(fedta("simulate", *given, "--backend", "lava").stdout)
    assert (result["predictions"], result["accuracy"], result["mismatches"]) == (labels.tolist(), 1, 0)
    assert result["counts"]["checked_lava"] == result["counts"]["simulated"]
    (entry,) = json.loads(fedta("energy", *given).stdout)["resolutions"]
    assert entry["energy"]["simulated_loihi"] == result["energy"]["simulated_loihi"] > 0
    assert "Simulated counts" in fedta("energy", *given[:-1]).stdout

    done = fedta("simulate", tmp_path / "a.net", "--data", "synthetic")
    assert done.returncode == 2 and "Give it with --dt" in done.stderr


def test_an_affine_layer_without_neurons_agrees_with_lava(tmp_path, caplog):
    cuba, rng = import_slayer().block.cuba, np.random.default_rng(0)
    torch.manual_seed(0)
    counts = rng.poisson(1, (2, 20, 6))
    blocks = [cuba.Dense(neuron(rng), 6, 9, weight_scale=5), cuba.Affine(neuron(rng), 9, 3, dynamics=False)]
    write_blocks(blocks, tmp_path / "a.net", torch.tensor(counts).float().movedim(1, -1))
    job = LavaJob(tmp_path / "a.net", read_netx(tmp_path / "a.net"), Frames.from_dense(counts))
    theirs = run_jobs([job])[0]
    assert theirs.readout.any() and not len(Simulator(job.network).run(job.frames).mismatches(theirs))
    assert "it has no neurons" in caplog.text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s, n: s.block.cuba.Conv(n, 2, 3, 3, delay=True), "conv layer with delays"),
        (lambda s, n: s.block.cuba.ConvT(n, 2, 3, 3), "the type 'convT'"),
        (lambda s, n: s.block.cuba.Unpool(n, 2), "the type 'unpool'"),
        (lambda s, n: s.block.cuba.Input(n), "input layer with neurons"),
        (lambda s, n: s.block.sigma_delta.Conv({"threshold": 1, "activation": torch.relu}, 2, 3, 3), "type 'SDNN'"),
    ],
)
def test_what_we_lack_is_refused_by_name(tmp_path, make, message):
    block = make(import_slayer(), neuron(np.random.default_rng(0)))
    write_blocks([block], tmp_path / "a.net", torch.ones(1, 2, 6, 8, 3))
    with pytest.raises(InputError, match=message):
        read_netx(tmp_path / "a.net", (2, 6, 8))


def test_an_input_of_another_shape_is_refused(tmp_path):
    random_file(0, tmp_path / "a.net")
    with pytest.raises(InputError, match=r"layer/0: an input of \[2, 14, 9\]"):
        read_netx(tmp_path / "a.net", (2, 14, 9))
    with h5py.File(tmp_path / "a.net", "r+") as file:
        file["layer/3/weight"][0, 0] = np.nan
    with pytest.raises(InputError, match="layer/3/weight holds NaN"):
        read_netx(tmp_path / "a.net", SHAPE)
