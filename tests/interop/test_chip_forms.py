"""One trained model in all its forms: float, integer, Lava, SLAYER, Norse and NIR."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch

from fedta import InputError, to_norse, to_slayer
from fedta.config import load_config
from fedta.model.fixed import bands
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta.stages.export import ExportOptions, export_netx
from fedta.stages.train import train
from fedta_export import read_netx
from fedta_sim import Frames, Simulator
from fedta_sim.lava.process import lava_environment
from tests.support.outside import slayer_input

MS, SHAPE = 10**6, (2, 9, 14)
CONV = [{"channels": 3, "kernel": [3, 2], "stride": [1, 2], "padding": [1, 0]}, {"pool": [2, 3]}]
MODELS = {
    "dense": {},
    "row": {"model.receptive_field": 0.5, "model.channel_delay": "40ms"},
    "conv": {
        "model.conv": CONV,
        "model.neuron": "loihi",
        "model.current_time_constant": "15ms",
        "model.learn_delays": True,
    },
    "conv alone": {"model.conv": [{"channels": 4, "kernel": 3, "stride": 2}], "model.hidden": []},
    "varied": {
        "model.conv": [{"pool": 2}, {"channels": 3, "kernel": 3}],
        "model.decay": "neuron",
        "training.dynamics_learning_rate": 0.03,
    },
    "private": {"privacy.epsilon": 100, "privacy.repeatable": True, "model.neuron": "reset-free"},
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Three classes, each a bright patch in a place of its own."""
    rng, arrays = np.random.default_rng(0), {}
    for split, size in (("train", 90), ("test", 12)):
        labels, rate = np.arange(size) % 3, np.full((size, 20, *SHAPE), 0.05)
        for sample, label in enumerate(labels):
            rate[sample, 3:15, label % 2, 2 * label : 2 * label + 4, 4 * label : 4 * label + 3] = 0.9
        arrays |= {f"x_{split}": rng.poisson(rate).astype(np.uint8), f"y_{split}": labels}
    np.savez(path := tmp_path_factory.mktemp("images") / "images.npz", **arrays)
    return path


@pytest.fixture(scope="module", params=MODELS)
def run(request, small_config, images, tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp(request.param))
    settings = {"data.path": str(images), "model.time_constant": "40ms", "model.max_delay": "80ms"}
    if request.param == "row":
        arrays = {name: x.reshape(*x.shape[:2], -1) if x.ndim > 1 else x for name, x in np.load(images).items()}
        np.savez(path := tmp_path_factory.mktemp("rows") / "rows.npz", **arrays)
        settings["data.path"] = str(path)
    with pytest.MonkeyPatch.context() as patch:  # for a small layer with a delay for each synapse
        patch.setattr("fedta.model.fixed.images", bands)
        patch.setattr(bands, "FOR_COUNTS", bands.FOR_COUNTS._replace(neurons=48, thresholds=(0.3, 2)))
        train(load_config(small_config, settings | MODELS[request.param]), folder, "cpu")
    return folder


@pytest.fixture(scope="module")
def frames(images):
    return Frames.from_dense(np.load(images)["x_test"]).coarsen(2)


def spikes_of(modules, call):
    """Each module's outputs during `call`, and its result."""
    seen = [[] for _ in modules]
    for module, outputs in zip(modules, seen, strict=True):
        module.register_forward_hook(lambda _, __, output, outputs=outputs: outputs.append(output))
    with torch.no_grad():
        return seen, call()


def float_run(run, frames):
    network = load_model(run.model_file).model.network_at(20 * MS)
    counts, lengths = torch.from_numpy(frames.padded(np.float32)), torch.from_numpy(frames.lengths)
    seen, output = spikes_of([layer.norm for layer in network.layers], lambda: network(counts, lengths))
    with torch.no_grad():  # the fused kernel keeps its spikes to itself
        spikes = [layer.neuron.after_norm(*outputs[0]) for layer, outputs in zip(network.layers, seen, strict=True)]
    assert all(0.005 < fired.mean() < 0.8 for fired in spikes)
    return spikes, output.logits


def test_the_integer_network_fires_like_the_float_one(run, frames):
    spikes, _ = float_run(run, frames)
    trace = Simulator(to_integer_network(load_model(run.model_file).model, 20 * MS)).run(frames)
    for theirs, ours in zip(spikes, trace.spikes, strict=False):
        assert np.corrcoef(theirs.flatten(), ours.padded(np.float32).ravel())[0, 1] > 0.8


def test_the_export_fits_and_stock_lava_runs_it(lava, run, images, frames):
    entry = export_netx(run, ExportOptions([2])).resolutions[1].model_dump()
    assert entry["lava"] == {"samples": 8, "mismatches": 0} and entry["accuracy"]["quantized"] >= 0.9
    assert entry["counts"]["checked_lava"] == entry["counts"]["checked"]
    varied = load_config(run.config_file).decay == "neuron"
    assert {problem["limit"] for problem in entry["fit"]["problems"]} == ({"population"} if varied else set())
    if varied:
        return
    no_fedta = "sys.modules.update(dict.fromkeys(['fedta', 'fedta_sim', 'fedta_export', 'fedta_hardware']))"
    code = f"import runpy, sys; {no_fedta}; runpy.run_path('examples/stock_lava.py', run_name='__main__')"
    command = [sys.executable, "-c", code, run.export_file(2), images, "5"]
    done = subprocess.run(command, env=lava_environment(), capture_output=True, text=True, timeout=300)
    network = read_netx(run.export_file(2))
    assert done.stdout.split() == [str(n) for n in Simulator(network).run(frames).predictions(network)[:5]], done.stderr


def test_slayer_gives_our_simulators_spikes_and_can_train_on(lava, run, frames):
    if run.read_config().privacy:
        with pytest.raises(InputError, match="a delay for each synapse, which SLAYER lacks"):
            to_slayer(run.path, 2)
        return
    network, blocks = to_integer_network(load_model(run.model_file).model, 20 * MS), to_slayer(run.path, 2)
    trace, counts = Simulator(network).run(frames), slayer_input(network, frames)
    assert {type(block).__module__ for block in blocks[-3:]} == {"lava.lib.dl.slayer.block.cuba"}
    seen, voltage = spikes_of(
        [block.neuron for block in blocks[:-1] if hasattr(block, "neuron")], lambda: blocks(counts)
    )
    for (theirs,), ours in zip(seen, trace.spikes[:-1], strict=True):
        np.testing.assert_array_equal(theirs.flatten(1, -2).transpose(1, 2), ours.padded(np.float32))
    np.testing.assert_array_equal(voltage[..., -1] * blocks[-1].neuron.s_scale, trace.readout)

    blocks(counts)[..., -1].square().sum().backward()
    assert all(block.synapse.weight.grad.any() for block in blocks if hasattr(block, "synapse"))


def run_in_steps(model, frames, shape):
    outputs, state = [], None
    for step in torch.from_numpy(frames.padded(np.float32)).unflatten(2, shape).unbind(1):
        output, state = model(step, state)
        outputs.append(output)
    return torch.stack(outputs, dim=1)


def test_norse_gives_the_float_models_spikes(run, frames):
    norse = pytest.importorskip("norse.torch")
    (spikes, logits), model = float_run(run, frames), to_norse(run.path, 2)
    cells = [module for module in model if isinstance(module, norse.LIFBoxCell)]
    seen, outputs = spikes_of(cells, lambda: run_in_steps(model, frames, load_model(run.model_file).model.shape))
    for steps, ours in zip(seen, spikes, strict=True):
        assert torch.equal(torch.stack([fired.flatten(1) for fired, _ in steps], dim=1), ours)
    torch.testing.assert_close(outputs.mean(1), logits, atol=1e-4, rtol=1e-4)


def test_nir_reads_the_file_back_and_its_equations_give_the_logits(fedta, run, frames):
    nir = pytest.importorskip("nir")
    assert fedta("export", run.path, "--resolution", 2, "--format", "nir").returncode == 0
    graph = nir.read(run.export_file(2, "nir"))
    dt, shape = graph.metadata["dt"], graph.nodes["input"].input_type["input"].tolist()
    assert (dt, json.loads(graph.metadata["classes"])) == (0.02, ["0", "1", "2"])

    @cache
    def output_of(name):
        if name == "input":
            return torch.from_numpy(frames.padded(np.float32)).unflatten(2, shape)
        received = sum(output_of(source) for source, target in graph.edges if target == name)
        return received if name == "output" else euler(nir, graph.nodes[name], received, dt)

    torch.testing.assert_close(output_of("output").mean(1), float_run(run, frames)[1], atol=1e-4, rtol=1e-4)


def euler(nir, node, x, dt):
    """A node's published equation, over [batch, time, ...]."""
    p = {key: torch.tensor(value) for key, value in vars(node).items() if isinstance(value, np.ndarray)}
    if isinstance(node, nir.Linear):
        return x @ p["weight"].T
    if isinstance(node, nir.Affine):
        return x @ p["weight"].T + p["bias"]
    if isinstance(node, nir.Conv2d):
        sizes = (tuple(map(int, size)) for size in (node.stride, node.padding, node.dilation))
        return torch.conv2d(x.flatten(0, 1), p["weight"], p["bias"], *sizes).unflatten(0, x.shape[:2])
    if isinstance(node, nir.Flatten):
        return x.flatten(2)
    if isinstance(node, nir.Delay):
        source = torch.arange(x.shape[1])[:, None] - (p["delay"] / dt).round().long()
        return x.gather(1, source.clamp(min=0).expand_as(x)) * (source >= 0)
    current, voltage, spikes = 0, 0, []
    for step in x.unbind(1):
        current = current + dt / p["tau_syn"] * (p["w_in"] * step - current) if "tau_syn" in p else step
        voltage = voltage + dt / p.get("tau", p.get("tau_mem")) * (p["v_leak"] - voltage + p["r"] * current)
        spikes.append(voltage > p["v_threshold"])
        voltage = torch.where(spikes[-1], p["v_reset"], voltage)
    return torch.stack(spikes, dim=1).float()


def test_a_conv_that_does_not_suit_the_data_is_named(small_config, images, tmp_path):
    for path, message in ((images, "block 2 .* larger than its input"), (small_config.with_name("frames.npz"), "y, x")):
        config = load_config(small_config, {"data.path": str(path), "model.conv": [{"pool": 4}, {"pool": 4}]})
        with pytest.raises(InputError, match=message):
            train(config, RunFolder(tmp_path), "cpu")
    assert not list(tmp_path.iterdir())
