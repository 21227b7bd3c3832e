"""Our NIR graphs in the importers of Norse and snnTorch themselves."""

import numpy as np
import pytest
import torch

import fedta as api

LOIHI = {"model.neuron": "loihi"}
CURRENT = LOIHI | {"model.current_time_constant": "30ms"}
CONV = {"model.conv": [{"channels": 3, "kernel": 2, "padding": 1}, {"pool": 2}], "model.hidden": [10]}
MODELS = {
    "reset-free": {},
    "reset-free conv": CONV,
    "loihi": LOIHI,
    "loihi, a decay for each neuron": LOIHI | {"model.decay": "neuron", "training.dynamics_learning_rate": 0.03},
    "a current stage": CURRENT,
    "a current stage, conv": CURRENT | CONV,
}


@pytest.fixture(scope="module")
def images(arrays, tmp_path_factory):
    shaped = {
        name: values.reshape(*values.shape[:2], 1, 3, 4) if "x_" in name else values for name, values in arrays.items()
    }
    np.savez(path := tmp_path_factory.mktemp("images") / "images.npz", **shaped)
    return path


@pytest.fixture(scope="module", params=MODELS)
def run(request, small_config, images, tmp_path_factory):
    settings = {"data.path": images, "model.max_delay": "0ms", "model.time_constant": "30ms"}
    settings |= {"federation.rounds": 1, "federation.resolutions": [1]} | MODELS[request.param]
    return api.run(small_config, tmp_path_factory.mktemp("run"), settings=settings, export=False)


def in_norse(graph):
    return pytest.importorskip("norse.torch").from_nir(graph, dt=graph.metadata["dt"])


def in_snntorch(graph):
    return pytest.importorskip("snntorch.import_nir").import_from_nir(graph)


@pytest.mark.parametrize(
    ("kind", "name", "importer"),
    [
        ("nir", "r1.nir", in_norse),
        ("nir-snntorch", "r1.snntorch.nir", in_snntorch),
        ("nir-snntorch", "r1.snntorch.nir", in_norse),
    ],
)
def test_the_importer_gives_our_logits(run, images, fedta, kind, name, importer):
    nir = pytest.importorskip("nir")
    assert fedta("export", run.path, "--format", kind).returncode == 0
    graph, counts = nir.read(run.path / "export" / name), torch.from_numpy(np.load(images)["x_test"]).float()
    shape, model, state, outputs = graph.nodes["input"].input_type["input"].tolist(), importer(graph), None, []
    with torch.no_grad():
        for step in counts.flatten(2).unflatten(2, shape).unbind(1):
            output, state = model(step, state) if state else model(step)
            outputs.append(output)
        ours = run.network(1)(counts)
    assert ours.std(0).min() > 0.05
    torch.testing.assert_close(torch.stack(outputs).mean(0), ours, atol=1e-3, rtol=1e-3)


def test_delays_are_named_as_the_reason(small_config, fedta, tmp_path):
    pytest.importorskip("nir")
    api.run(small_config, tmp_path, settings={"federation.rounds": 1, "federation.local_epochs": 1}, export=False)
    refused = fedta("export", tmp_path, "--format", "nir-snntorch")
    assert refused.returncode == 2 and "has delays" in refused.stderr and not (tmp_path / "export").exists()
    assert "has delays" in fedta("export", tmp_path, "--format", "nir").stderr
