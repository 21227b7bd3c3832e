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
    ],
)
def test_what_we_lack_is_refused_by_name(tmp_path, make, message):
    block = make(import_slayer(), neuron(np.random.default_rng(0)))
    write_blocks([block], tmp_path / "a.net", torch.ones(1, 2, 6, 8, 3))
    with pytest.raises(InputError, match=message):
        read_netx(tmp_path / "a.net", (2, 6, 8))


def test_slayers_sigma_delta_network_gives_slayers_values(tmp_path):
    slayer, rng = import_slayer(), np.random.default_rng(0)
    settings = {"threshold": 0.05, "tau_grad": 0.5, "scale_grad": 1, "activation": torch.relu, "shared_param": True}
    torch.manual_seed(0)
    kinds = slayer.block.sigma_delta
    options = {"weight_scale": 2, "delay_shift": False}
    blocks = [
        kinds.Input(settings, delay_shift=False),
        kinds.Dense(settings, 6, 12, **options),
        kinds.Output(settings, 12, 2, weight_scale=2),
    ]
    values = np.cumsum(rng.integers(-12, 13, (1, 30, 6)), axis=1)
    write_blocks(blocks, tmp_path / "a.net", inputs := torch.tensor(values / 64).float().movedim(1, -1))
    ours = Simulator(read_netx(tmp_path / "a.net")).run(Frames.from_dense(values), history=True).history / 2**18
    theirs = torch.nn.Sequential(*blocks)(inputs)[0].T.detach().numpy()
    assert np.abs(theirs).max() > 0.5 and np.abs(ours - theirs).max() < 0.1


def test_an_input_of_another_shape_is_refused(tmp_path):
    random_file(0, tmp_path / "a.net")
    with pytest.raises(InputError, match=r"layer/0: an input of \[2, 14, 9\]"):
        read_netx(tmp_path / "a.net", (2, 14, 9))
    with h5py.File(tmp_path / "a.net", "r+") as file:
        file["layer/3/weight"][0, 0] = np.nan
    with pytest.raises(InputError, match="layer/3/weight holds NaN"):
        read_netx(tmp_path / "a.net", SHAPE)
