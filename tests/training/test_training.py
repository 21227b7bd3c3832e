from copy import deepcopy

import numpy as np
import pytest
import torch

from fedta.config import load_config
from fedta.config.specs import network_spec, training_spec
from fedta.data import Reading
from fedta.data.batches import Batch
from fedta.data.sources import open_path
from fedta.federation.client import PlainClient
from fedta.model.network import Network
from fedta.neurons import NEURONS
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta.stages.train import train
from fedta.training.trainer import Trainer
from fedta_hardware.errors import RunError
from fedta_sim import Frames, Simulator

MS = 10**6


@pytest.fixture(scope="module")
def trained(small_config, tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("trained"))
    train(load_config(small_config), folder, "cpu")
    return folder


def test_one_seed_gives_one_result(trained, small_config, tmp_path):
    for seed in (0, 1):
        torch.manual_seed(99)
        train(load_config(small_config, {"seed": seed}), RunFolder(tmp_path / str(seed)), "cpu")
    assert (tmp_path / "0/model.safetensors").read_bytes() == trained.model_file.read_bytes()
    ours, other = (load_model(tmp_path / seed / "model.safetensors").model.parameters for seed in "01")
    assert not torch.equal(ours["readout.synapses.weight"], other["readout.synapses.weight"])


def test_nan_keeps_the_last_good_round_and_resuming_is_exact(trained, small_config, tmp_path, monkeypatch):
    honest = PlainClient.train

    def poisoned(self, round_index, state):
        if round_index == 2 and self.index == 1:
            state = state | {"readout.norm.shift": torch.full((3,), torch.nan)}
        return honest(self, round_index, state)

    folder = RunFolder(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(RunError, match="client 1 turned NaN in round 3"):
        patch.setattr(PlainClient, "train", poisoned)
        train(load_config(small_config), folder, "cpu")
    assert load_model(folder.model_file).model.rounds == 2

    assert len(train(load_config(folder.config_file), folder, "cpu", resume=True).rounds) == 3
    assert folder.model_file.read_bytes() == trained.model_file.read_bytes()


@pytest.mark.parametrize("resolution", [1, 2, 4])
def test_the_integer_network_fires_like_the_float_one(trained, arrays, resolution):
    model = load_model(trained.model_file).model
    frames = Frames.from_dense(arrays["x_test"]).coarsen(resolution)
    output = model.network_at(resolution * 10 * MS)(
        torch.from_numpy(frames.padded(np.float32)), torch.from_numpy(frames.lengths)
    )
    trace = Simulator(to_integer_network(model, resolution * 10 * MS)).run(frames)
    assert output.events[1:].min() > 20
    assert [layer.counts.nnz for layer in trace.spikes] == pytest.approx([*output.events[1:].tolist(), 0], rel=0.05)
    logits = output.logits.detach().numpy()
    assert np.corrcoef((logits - logits.mean(1, keepdims=True)).ravel(), trace.readout.ravel())[0, 1] > 0.97


def test_a_finer_export_clamps_delays_and_warns(trained, caplog):
    assert to_integer_network(load_model(trained.model_file).model, MS // 2).layers[1].delay.max() == 62
    assert "clamped" in caplog.text


@pytest.mark.parametrize("neuron", NEURONS)
def test_a_step_stays_on_its_device_and_never_waits_for_it(neuron, monkeypatch):
    """The meta device has no values, so reading one, or mixing in a CPU tensor, raises."""
    monkeypatch.setenv("FEDTA_CUDA_GRAPHS", "0")
    config, meta = load_config("paper-shd", {"model.neuron": neuron}).for_duration(220 * MS), torch.device("meta")
    trainer = Trainer(Network(network_spec(config, (12,), 3)).to(meta), training_spec(config))
    trainer.optimizer.step = lambda: None  # the fused AdamW has no meta form
    whole = torch.ones(4, dtype=torch.long, device=meta)
    assert trainer.step(Batch(torch.ones(4, 5, 12, device=meta), whole, whole), 0.5).loss.device == meta


@pytest.mark.parametrize("neuron", ["reset-free", "loihi"])
def test_the_kernels_together_give_the_gradients_of_plain_layers(neuron):
    """In float64 every operation runs its reference. The plain layers also keep each leak apart from its synapses."""
    settings = {"model.hidden": [70, 20, 9], "model.neuron": neuron, "model.dropout": 0.0, "model.learn_delays": True}
    torch.manual_seed(0)
    network = Network(network_spec(load_config("demo", settings).for_duration(230 * MS), (12,), 3))
    plain, counts, lengths = (
        deepcopy(network).double(),
        torch.poisson(torch.full((4, 23, 12), 0.3)),
        23 - torch.arange(4),
    )
    for layer in plain.layers:
        layer.fused_leak = lambda: None
    results = []
    for model, given in ((network, counts), (plain, counts.double())):
        logits, events, _ = model(given, lengths)
        loss = logits[torch.arange(4), torch.tensor([0, 1, 2, 0])].sum() + 1e-3 * events.sum()
        results.append([logits, events, *torch.autograd.grad(loss, list(model.parameters()))])
    assert results[0][1].min() > 50
    for found, expected in zip(*results, strict=True):
        torch.testing.assert_close(
            found.double(), expected, rtol=0, atol=1e-4 * float(expected.detach().abs().max()) + 1e-6
        )


def test_the_demo_needs_timing(tmp_path):
    dataset, rng, arrays = open_path("synthetic", Reading(10 * MS)), np.random.default_rng(0), {}
    for split in ("train", "test"):
        samples = dataset.split(split).frames(10 * MS).padded(np.uint8)
        arrays |= {
            f"x_{split}": [rng.permutation(sample) for sample in samples],
            f"y_{split}": dataset.split(split).labels,
        }
    np.savez(tmp_path / "shuffled.npz", **arrays)
    config = load_config("demo", {"data.source": "frames", "data.path": str(tmp_path / "shuffled.npz")})
    results = train(config, RunFolder(tmp_path / "run"), "cpu")
    assert all(entry.accuracy.float < 0.16 for entry in results.resolutions)
