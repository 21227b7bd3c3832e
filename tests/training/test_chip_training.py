"""Training for the chip: few bits, learned delays, few spikes, and the paper's LIF converted."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from fedta.config import load_config
from fedta.kernels.axon import axon
from fedta.model.fold import fold_layers, fold_readout, train_quantized
from fedta.model.spec import QuantizationSpec
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_folded_network, to_integer_network
from fedta.runs.model_file import load_model
from fedta.stages.train import train
from fedta_export import read_netx
from fedta_hardware.quantize import quantize, quantize_readout, quantize_spiking
from fedta_sim import Frames, Simulator
from fedta_sim.score import score

MS = 10**6


def trained(small_config, path, **settings):
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    return train(load_config(small_config, settings), RunFolder(path), "cpu").model_dump()


@pytest.mark.parametrize("bits", [2, 5])
def test_training_sees_the_weights_that_are_exported(small_config, tmp_path, bits):
    trained(
        small_config, tmp_path, export__weight_bits=bits, model__neuron="loihi", model__current_time_constant="20ms"
    )
    model = load_model(tmp_path / "model.safetensors").model
    assert model.config.training.quantization_aware
    network = model.network_at(20 * MS)
    exported = [quantize_spiking(layer, bits) for layer in fold_layers(network, 96)]
    exported.append(quantize_readout(fold_readout(network, 11), bits))
    untouched = model.network_at(20 * MS)
    train_quantized(network, QuantizationSpec(bits, 96), 11)
    for block, other, layer in zip(untouched.blocks, network.blocks, exported, strict=True):
        unit = other.grid[0] * block.gain() * block.norm.settled()[0]
        seen = (block.synapses.weight + block.weight_error(*other.grid)) * unit - block.offset(
            block.synapses.weight * unit
        )
        shrink = other.grid[0] / layer.neuron.threshold if layer.neuron.fires else 1
        np.testing.assert_allclose(seen.detach().T, layer.weight * shrink, atol=0.01)
        assert len(np.unique(layer.weight)) <= 2**bits


def test_a_delay_learns_to_meet_its_target():
    steps = torch.arange(40.0)[None, :, None]
    bump, target = (torch.exp(-(((steps - centre) / 4) ** 2)) for centre in (10, 17))
    delay = torch.tensor([2.3], requires_grad=True)
    optimizer = torch.optim.Adam([delay], 0.1)
    for _ in range(150):
        (axon(bump, delay, 0) - target).square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    assert delay.round() == 7


def test_delays_move_only_when_learned_and_keep_their_range(small_config, tmp_path):
    delays = []
    for learn in (False, True):
        trained(small_config, tmp_path / str(learn), model__learn_delays=learn, training__delay_learning_rate=0.2)
        delays.append(
            load_model(tmp_path / str(learn) / "model.safetensors").model.parameters["hidden.0.delay_seconds"]
        )
    assert (delays[0] - delays[1]).abs().mean() > 0.002
    assert delays[1].min() >= 0 and delays[1].max() <= 0.0528 + 1e-8


def test_nothing_reaches_the_next_sample_through_the_delays(small_config, arrays, tmp_path):
    trained(small_config, tmp_path, model__hidden=[24, 16, 16], model__max_delay="100ms")
    model = load_model(tmp_path / "model.safetensors").model
    for layer in range(3):
        model.parameters[f"hidden.{layer}.norm.shift"] += 2  # these neurons would fire in silence
    simulator, frames = Simulator(to_integer_network(model, 10 * MS)), Frames.from_dense(arrays["x_test"])
    from_rest = simulator.run(frames)
    assert from_rest.spikes[1].counts.nnz and not len(simulator.run_back_to_back(frames).mismatches(from_rest))


def test_the_activity_penalty_saves_operations(small_config, tmp_path):
    operations = []
    for penalty in (0.0, 0.5):
        results = trained(small_config, tmp_path / str(penalty), training__activity_penalty=penalty)
        operations.append(
            sum(layer["synaptic_operations"] for layer in results["resolutions"][0]["counts"]["estimated"][1:])
        )
    assert operations[1] < 0.7 * operations[0]


@pytest.mark.parametrize("neuron", ["lif", "delta-lif"])
def test_the_papers_lif_is_converted(lava, fedta, small_config, tmp_path, neuron):
    trained(small_config, tmp_path, model__neuron=neuron)
    done = fedta("export", tmp_path, "--resolution", 2, "--set", "export.weight_bits=6")
    assert (
        done.returncode == 0 and "converting to a hard reset" in done.stderr and "only Lava's CPU model" in done.stderr
    )
    entry = json.loads((tmp_path / "results.json").read_text())["resolutions"][1]
    assert entry["conversion_loss"] == entry["accuracy"]["float"] - entry["accuracy"]["quantized"]
    assert entry["accuracy"]["quantized"] > 0.7 and entry["lava"]["mismatches"] == 0
    assert read_netx(tmp_path / "export/r2.net").layers[0].weight_bits == entry["weight_bits"] == 6
    assert fedta("export", tmp_path, "--set", "model.dropout=0.5").returncode == 2


def test_rare_loud_steps_get_room_in_the_synaptic_input(small_config, arrays, tmp_path):
    loud = {name: values.copy() for name, values in arrays.items()}
    loud["x_train"][:12, 5] = loud["x_test"][:2, 5] = 250
    np.savez(tmp_path / "loud.npz", **loud)
    trained(small_config, tmp_path / "run", data__path=str(tmp_path / "loud.npz"), model__neuron="loihi")
    model, frames = load_model(tmp_path / "run/model.safetensors").model, Frames.from_dense(loud["x_test"])
    for resolution in (1, 3, 4):
        folded, coarse = to_folded_network(model, resolution * 10 * MS), frames.coarsen(resolution)
        careless = replace(folded, layers=tuple(replace(layer, peak=None) for layer in folded.layers))
        assert score(quantize(careless), coarse).overflows[0].synaptic_input
        assert not score(quantize(folded), coarse).overflows[0].synaptic_input
