"""Whole runs with the paper's neurons and methods, and what they cost."""

import json

import numpy as np
import pytest
import torch

from fedta.config import load_config
from fedta.config.specs import client_spec, network_spec, training_spec
from fedta.data.batches import FrameSamples
from fedta.federation.client import PlainClient
from fedta.model.network import Network
from fedta.model.statistics import statistics_at
from fedta.neurons import NEURONS
from fedta.runs.folder import RunFolder
from fedta.stages.train import train
from fedta.training.pool import TrainerPool
from fedta.training.trainer import Trainer
from fedta_sim import Frames

MS = 10**6
METHODS = [
    (neuron, rule, when)
    for neuron, entry in NEURONS.items()
    for rule in entry.rules
    for when in (["round"] if rule == "none" else ["round", "end"])
]


@pytest.mark.parametrize(("neuron", "rule", "when"), METHODS)
def test_every_pair_learns(small_config, tmp_path, neuron, rule, when):
    settings = {"model.neuron": neuron, "federation.adaptation": rule, "federation.adapt_when": when}
    settings |= {"federation.resolutions": [2, 2] if when == "end" else [1, 2], "federation.server_resolution": 1}
    settings |= {"federation.rounds": 2, "federation.local_epochs": 6}
    results = train(load_config(small_config, settings), RunFolder(tmp_path), "cpu")
    assert results.resolutions[1].accuracy.float >= 0.8


@pytest.mark.parametrize("neuron", NEURONS)
@pytest.mark.parametrize("training", [False, True])
def test_padding_changes_nothing(small_config, neuron, training):
    lengths = torch.tensor([9, 2, 14, 5])
    counts = torch.poisson(torch.full((4, 40, 12), 2.0), torch.Generator().manual_seed(0))
    counts *= (torch.arange(40) < lengths[:, None])[..., None]
    config = load_config(small_config, {"model.neuron": neuron, "model.dropout": 0.0}).for_duration(100 * MS)
    found = []
    for steps in (14, 40):
        torch.manual_seed(0)
        network = Network(network_spec(config, (12,), 3)).train(training)
        for layer in network.layers:
            layer.norm.shift.data += 2  # so that neurons go on firing in the padding
        found.append((*network(counts[:, :steps], lengths)[:2], network.snapshot()))
    assert found[0][1][1:].all() == NEURONS[neuron].spiking
    torch.testing.assert_close(*found)


@pytest.mark.parametrize(
    ("neuron", "macs", "additions"),
    [
        # 2 samples of 5 steps, 3 → 4 → 2. The 60 input events each add 4 weights. Every neuron fires at every
        # step, and each of the 40 spikes adds 2. The 6 neurons take one MAC a step.
        ("lif", 10 * 6, 60 * 4 + 40 * 2),
        # A neuron has 4 complex states of 10 MACs, and its output is multiplied by 2 weights.
        ("ssm", 10 * (4 * 40 + 4 * 2 + 2), 60 * 4),
    ],
)
def test_training_cost_on_paper(small_config, neuron, macs, additions):
    settings = {"model.neuron": neuron, "model.hidden": [4], "augment.gain": 0.0, "augment.time_stretch": 0.0}
    config = load_config(small_config, settings).for_duration(50 * MS)
    network = Network(network_spec(config, (3,), 2))
    samples = FrameSamples(Frames.from_dense(np.full((2, 5, 3), 2)), np.arange(2), torch.device("cpu"))
    state = network.snapshot() | {"hidden.0.norm.shift": torch.full((4,), 1000.0)}
    trainers = TrainerPool(lambda: Trainer(network, training_spec(config)))
    metrics = PlainClient(client_spec(config), 0, 10 * MS, samples, trainers=trainers).train(0, state).metrics
    passes = 3 * config.federation.local_epochs
    assert (metrics["macs"], metrics["additions"]) == (passes * macs, passes * additions)
    assert metrics["energy_joules"] * 1e12 == pytest.approx(passes * (3.2 * macs + 0.1 * additions))


def test_a_share_of_uneven_clients_each_round(small_config, tmp_path):
    federation = {"clients_each": 2, "participation": 0.5, "shard_sizes": [4, 1, 1, 1, 1, 1], "rounds": 6}
    settings = {f"federation.{key}": value for key, value in federation.items()} | {"training.coarser_views": 0.0}
    results = train(load_config(small_config, settings), RunFolder(tmp_path), "cpu").model_dump()
    drawn = [tuple(entry["clients"]) for entry in results["rounds"]]
    assert {len(names) for names in drawn} == {3} and len(set(drawn)) > 1
    clients, total = (results["training_cost"][key] for key in ("clients", "total"))
    assert [(client["resolution"], client["samples"]) for client in clients[:3]] == [(1, 36), (2, 9), (4, 9)]
    # The 22 steps become 22, 11 and 6, and each of the 43 neurons takes a MAC at each.
    steps = sum(client["rounds"] * client["samples"] * -(-22 // client["resolution"]) for client in clients)
    assert total["macs"] == 3 * 4 * 43 * steps


def test_statistics_between_two_steps_follow_a_power_law():
    names = "a.mean", "a.variance", "a.batches", "a.peak"
    known = {dt: dict(zip(names, torch.tensor([-0.5 * dt, 9 * dt**2, 5, 7 * dt]), strict=True)) for dt in (10, 40)}
    assert [float(value) for value in statistics_at(known, 30).values()] == pytest.approx([-15, 8100, 5, 210])
    assert statistics_at(known, 5) is known[10]


def test_calibration_mends_an_untrained_resolution(fedta, arrays, small_config, tmp_path):
    def export(*options):
        done = fedta("export", tmp_path / "run", "--resolution", 1, *options)
        assert done.returncode == 0, done.stderr
        entry = json.loads((tmp_path / "run/results.json").read_text())["other_resolutions"][0]
        return entry["accuracy"]["quantized"], entry["calibrated"], "--calibrate" in done.stderr

    fedta(
        "train",
        small_config,
        "--out",
        tmp_path / "run",
        "--set",
        "federation.resolutions=[11]",
        "--set",
        "model.neuron=loihi",
    )
    before, *flags = export()
    assert flags == [False, True]
    np.save(tmp_path / "unlabelled.npy", arrays["x_train"])
    after = export("--calibrate", tmp_path / "unlabelled.npy")
    assert after[0] >= max(0.8, before + 0.2) and after[1:] == (True, False)
    assert export() == after

    np.savez(tmp_path / "wrong.npz", x=arrays["x_train"][..., :5])
    done = fedta("export", tmp_path / "run", "--calibrate", tmp_path / "wrong.npz")
    assert done.returncode == 2 and "the network takes [12]" in done.stderr


def test_an_ssm_has_no_chip_stages(fedta, small_config, tmp_path):
    done = fedta("run", small_config, "--out", tmp_path, "--set", "model.neuron=ssm")
    assert done.returncode == 0 and "no form on the chip" in done.stderr and not (tmp_path / "export").exists()
    entry = json.loads((tmp_path / "results.json").read_text())["resolutions"][0]
    assert entry["accuracy"]["quantized"] is entry["lava"] is entry["energy"]["estimated_loihi"] is None
    done = fedta("export", tmp_path)
    assert done.returncode == 2 and "no form on the chip" in done.stderr
