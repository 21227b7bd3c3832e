"""The tests that run on the pretend GPU. `test_pretend_gpu.py` starts them in a process of their own."""

import json
import os
import subprocess
import sys
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import gpu_check
import numpy as np
import pytest
import torch
from gpu_cases import (
    RUNS,
    check_failed_graph,
    check_kernels,
    check_precision,
    check_run,
    synthetic_frames,
    without_fallbacks,
)

import fedta
from fedta.config import load_config
from fedta.config.specs import network_spec, training_spec
from fedta.data.batches import Batch, FrameSamples
from fedta.model.network import Network
from fedta.model.statistics import align_norms, measure_statistics
from fedta.neurons import NEURONS
from fedta.stages.check import check
from fedta.training import trainer
from fedta_sim import Frames
from fedta_sim.frames import OverlappingFrames
from tests.gpu.pretend import DEVICE, pretending

import_module("fedta.stages.train")  # so that it is there to be patched

PYTHON_VALUES = count()


@pytest.fixture(scope="module", autouse=True)
def gpu():
    with pretending() as device:
        yield device


def new_trainer(device=DEVICE, channels=12, **settings):
    torch.manual_seed(0)
    config = load_config("demo", {"model.hidden": [8, 8]} | settings).for_duration(100 * 10**6)
    return trainer.Trainer(Network(network_spec(config, (channels,), 2)).to(device), training_spec(config))


def batch_of(steps=4, size=2, device=DEVICE):
    counts = torch.poisson(torch.ones(size, steps, 12), torch.Generator().manual_seed(steps))
    return Batch(*(part.to(device) for part in (counts, steps - torch.arange(size), torch.arange(size) % 2)))


def test_kernels_agree_with_their_references():
    check_kernels(DEVICE, (2, 5, 32))


def test_the_check_reports_a_run_that_learns_too_little(tmp_path):
    settings = synthetic_frames(tmp_path / "frames.npz", (4, 3, 12), 0.6) | {"data.validation": 0.0}
    settings |= {
        "model.hidden": [4],
        "federation.resolutions": [1],
        "federation.rounds": 1,
        "federation.local_epochs": 1,
    }
    outcomes = [gpu_check.attempt("", partial(gpu_check.trained, "demo", settings, least)) for least in (0, 2)]
    assert outcomes[0]["passed"] and list(outcomes[0]["accuracy"]) == [1] and "did not learn" in outcomes[1]["error"]


def test_every_neuron_has_a_run():
    assert set(NEURONS) <= set(RUNS)


@pytest.mark.parametrize("name", RUNS)
def test_graphs_and_resuming_change_no_bit(name, tmp_path, gpu):
    graphs_before, launches_before = gpu.graphs, gpu.launches.total()
    with torch.backends.flags(fp32_precision="tf32"):  # as a user's program may allow
        # Private samples are dealt to the clients by chance, so it takes more of them to give each two.
        check_run(name, tmp_path, samples=8 if name.startswith("private") else 4, steps=4)
    assert gpu.launches.total() > launches_before
    assert (gpu.graphs > graphs_before) == (not name.startswith("private"))


def test_a_step_gives_the_cpus_gradients():
    plain = "time_stretch", "channel_jitter", "channel_stretch", "gain", "channel_gain"
    settings = {f"augment.{key}": 0.0 for key in plain} | {"model.dropout": 0.0, "training.optimizer": "sgd"}
    ends = []
    for device in (DEVICE, torch.device("cpu")):
        learner = new_trainer(device, **settings, **{"model.learn_delays": True, "training.activity_penalty": 0.01})
        with without_fallbacks():
            steps = [learner.step(batch_of(8, 4, device), 0.3, factor) for factor in (1, 2)]
        ends.append(([step.events.cpu() for step in steps], learner.network.snapshot()))
    assert ends[0][0][0].min() > 0
    torch.testing.assert_close(*ends, rtol=1e-3, atol=1e-5)


def test_statistics_are_measured_at_a_finer_step_than_the_samples():
    network = new_trainer(DEVICE, **{"model.neuron": "loihi"}).network
    network.load(network.snapshot(), 10**7)
    samples = Mock(shuffled=lambda _: iter([batch_of()]))
    with without_fallbacks():
        found = measure_statistics(network, samples, 2, 2 * network.dt_ns, briefly=True)
    assert found["hidden.0.norm.variance"].any()


def test_check_times_a_step(tmp_path):
    settings = synthetic_frames(tmp_path / "frames.npz", (6, 4, 12), 0.6) | {"federation.resolutions": [1]}
    found = check(load_config("demo", settings | {"training.batch_size": 2}), "cuda")
    assert found.device == DEVICE.type and found.estimated_seconds > 0


@pytest.mark.parametrize("density", [0.004, 0.5])
def test_the_host_does_not_wait_within_an_epoch(density, gpu):
    counts = (np.random.default_rng(0).random((6, 4, 400)) < density) * 300  # too large to be kept as bytes
    samples, learner = FrameSamples(Frames.from_dense(counts), np.arange(6) % 2, DEVICE), new_trainer(channels=400)
    assert torch.cat([batch.counts for batch in samples.in_order(2)]).tolist() == counts.tolist()
    learner.step(next(samples.in_order(2)), 0.1)  # checking its graph does wait
    waits = gpu.waits
    for batch in samples.shuffled(2):
        learner.step(batch, 0.2)
    assert gpu.waits == waits


@pytest.mark.parametrize("source", ["signals", "bands", "audio"])
def test_windows_of_graded_input_train_without_a_wait(source, gpu):
    rows = np.random.default_rng(0).integers(-9 * (source == "signals"), 9, (12, 3))
    windows = OverlappingFrames(Frames.from_dense(rows[None]).counts, np.arange(6), np.full(6, 6))
    samples = FrameSamples(windows, np.arange(6) % 2, DEVICE, graded=True)
    assert next(samples.in_order(2)).counts.tolist() == [rows[:6].tolist(), rows[1:7].tolist()]
    settings = {"data.source": source, "augment.time_jitter": "10ms", "augment.cutmix": 0.5, "data.window": "60ms"}
    if source == "signals":
        settings |= {"data.columns": list("xyz"), "data.offset": 1, "data.scale": 2, "augment.rotation": 20}
    if source == "bands":
        bands = {"edges_hz": [5, 20, 40], "levels": ["whole"], "band_offsets_db": [0, 0], "lowest_rates_hz": [50]}
        settings |= {"data.source": "signals", "data.encoder": "bands", "data.columns": ["x"], "data.scale": 2}
        settings |= {"data.encoder_settings": bands, "augment.channel_jitter": 0.1}
    learner, graphs = new_trainer(channels=3, **settings), gpu.graphs
    with without_fallbacks():
        learner.step(next(samples.in_order(2)), 0.1, 2)
    waits = gpu.waits
    for batch in samples.shuffled(2):
        learner.step(batch, 0.2, 2)
    assert (gpu.waits, gpu.graphs) == (waits, graphs + 1)


@pytest.mark.parametrize(("neuron", "launches"), [("reset-free", 54), ("loihi", 70)])
def test_a_step_has_few_launches(gpu, neuron, launches):
    """docs/architecture.md states these numbers."""
    learner, batch = new_trainer(**{"model.neuron": neuron}), batch_of()
    align_norms(learner.network, [batch])
    with without_fallbacks():
        learner.step(batch, 0.1)
    gpu.launches.clear()
    learner.step(batch, 0.1)
    assert gpu.launches.total() <= launches, gpu.launches


def fail_with(plant, monkeypatch):
    augment = trainer.augment

    def planted(batch, *rest):
        plant(batch.counts)
        return augment(batch, *rest)

    monkeypatch.setattr(trainer, "augment", planted)
    with without_fallbacks():
        new_trainer().step(batch_of(), 0.1)


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        (lambda counts: counts.numpy(), "cannot be converted to NumPy"),
        (lambda counts: counts * torch.ones(12), "tensors on two devices"),
        (lambda counts: float(counts.sum()), "synchronizing CUDA operation"),
        (lambda counts: counts[counts > 0], "synchronizing CUDA operation"),
        (lambda counts: torch.ones(3).to(counts.device), "synchronizing CUDA operation"),
        (lambda counts: counts.add_(next(PYTHON_VALUES)), "differs from"),
    ],
)
def test_a_planted_fault_is_caught(plant, message, monkeypatch):
    with pytest.raises((TypeError, RuntimeError, AssertionError), match=message):
        fail_with(plant, monkeypatch)


def test_nothing_runs_in_tf32(tmp_path):
    assert check_precision(DEVICE, tmp_path, samples=4, steps=4) < 1e-5


@pytest.mark.parametrize("only_in_capture", [False, True])
def test_training_goes_on_after_a_failed_graph(gpu, only_in_capture):
    spoilt = gpu.spoilt_captures
    check_failed_graph(DEVICE, only_in_capture)
    assert gpu.spoilt_captures - spoilt == only_in_capture


def test_planted_sums_in_any_order_are_caught(tmp_path, monkeypatch):
    augment = trainer.augment

    def planted(batch, *rest):
        values = torch.linspace(0, 1e-3, 5000, device=DEVICE)
        total = values.new_zeros(1).scatter_add_(0, torch.zeros_like(values, dtype=torch.long), values)
        return augment(batch._replace(counts=batch.counts * total), *rest)

    monkeypatch.setattr(trainer, "augment", planted)
    with pytest.raises(AssertionError, match=r"changed|differs"):
        check_run("dp-lif", tmp_path, samples=4, steps=4)


def test_many_lengths_need_few_graphs(gpu, monkeypatch):
    shapes = set()

    def note(self, counts, *rest):
        shapes.add(counts.shape[1])
        return counts.sum(), counts.sum()

    monkeypatch.setattr(trainer.Trainer, "_learn", note)
    learner, graphs_before = new_trainer(), gpu.graphs
    learner.start_epoch(0, 1000)
    for steps in range(2, 1001, 7):
        batch = batch_of(steps)
        assert learner.step(batch, 0.1).loss == batch.counts.sum()
        assert min(shape for shape in shapes if shape >= steps) <= max(steps + 15, 1.25 * steps)
    assert gpu.graphs - graphs_before == len(shapes) == 20


def test_every_launch_compiles_without_spills(gpu, tmp_path):
    """This comes last, as it takes the launches of all other tests."""
    (tmp_path / "launches.json").write_text(json.dumps(list(gpu.triton_launches)), encoding="utf-8")
    command = [sys.executable, "-m", "tests.gpu.compile_launches", tmp_path / "launches.json"]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    compiled = json.loads(done.stdout)
    modules = Path(fedta.__file__).parent.glob("kernels/*/gpu.py")
    folders = {path.parent.name for path in modules if b"triton.jit" in path.read_bytes()}
    assert {entry["kernel"].split(".")[2] for entry in compiled} == folders
    assert not [entry for entry in compiled if entry["spilled_bytes"]]
