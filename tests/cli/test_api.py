"""The Python API, and the examples that show it."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

import fedta
from fedta.neurons import NEURONS, neuron_class
from fedta.nn import DeltaLif, DeltaSsm, Loihi, StandardLif, StandardSsm, adapt, register_neuron
from fedta.runs.folder import RunFolder
from fedta.stages.export import ExportOptions, export_unscored
from fedta.targets import target_named

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    before = dict(NEURONS)
    yield run
    NEURONS.clear()
    NEURONS.update(before)


def test_run_and_load(example, tmp_path):
    example("make_recordings.py", tmp_path / "recordings")
    printed = example("run_and_load.py", tmp_path / "recordings/door", tmp_path / "run")
    assert "r4.net\nout/0.csv is: out\n" in printed and printed.endswith("sensor 7: in\n")
    assert min(map(float, re.findall(r"([\d.]+)%", printed))) > 90


def test_own_model(example):
    printed = example("own_model.py")
    assert min(map(int, re.findall(r"(\d+)% right", printed))) > 95
    assert len(set(re.findall(r"constant of (\S+)", printed))) == 1


def test_a_new_neuron_learns_and_passes_lava(example, lava, tmp_path):
    example("new_neuron.py", tmp_path)
    entry = fedta.load(tmp_path).results["resolutions"][-1]
    assert entry["accuracy"]["float"] > 0.8 and entry["lava"]["mismatches"] == 0 and "conversion_loss" in entry
    assert entry["accuracy"]["quantized"] > 0.8


@pytest.mark.parametrize(("neuron", "warns"), [("mine", True), ("loihi", False)])
def test_a_nir_export_says_that_it_replaced_a_new_neuron(small_config, tmp_path, monkeypatch, caplog, neuron, warns):
    pytest.importorskip("nir")
    monkeypatch.setitem(NEURONS, "mine", NEURONS["loihi"]._replace(location=type("Mine", (Loihi,), {})))
    run = fedta.run(small_config, tmp_path, settings={"model.neuron": neuron, "federation.rounds": 1}, export=False)
    (graph,) = export_unscored(RunFolder(run.path), ExportOptions([1]), target_named("nir"))
    assert graph.is_file() and ("plain LIF neurons" in caplog.text) == warns
    assert ("trained mine model: it was converted to the chip's neuron" in caplog.text) == warns


def test_the_network_scores_as_the_run_did(small_config, arrays, tmp_path):
    run = fedta.run(small_config, tmp_path, settings={"federation.rounds": 1}, export=False)
    counts, network = torch.from_numpy(arrays["x_test"]), run.network(1)
    right = network(counts).argmax(1).numpy() == arrays["y_test"]
    assert right.mean() == run.results["resolutions"][0]["accuracy"]["float"]
    torch.testing.assert_close(network(counts, torch.full((30,), 9)), network(counts[:, :9]))
    for wrong, words in (
        (lambda: network(counts[0]), r"with 12 channels, and are \[22, 12\]"),
        (lambda: run.predict("a.csv", 1), r"r1\.net does not exist"),
        (lambda: fedta.load(tmp_path.parent), "is not a run folder"),
    ):
        with pytest.raises(fedta.InputError, match=words):
            wrong()


@pytest.mark.parametrize(
    "neuron", [Loihi(0.01, 0.05, 0.02), DeltaLif(5), StandardLif(5), DeltaSsm(5, 2), StandardSsm(5, 2)]
)
def test_a_neuron_adapts_there_and_back_in_any_model(neuron):
    torch.manual_seed(0)
    model, drive = torch.nn.Sequential(torch.nn.Linear(3, 5), neuron), torch.randn(2, 7, 3)
    model(10 * drive).sum().backward()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    assert model[0].weight.grad.isfinite().all() and model[0].weight.grad.any()
    assert any(not torch.equal(value, before[name]) for name, value in adapt(model, 2).state_dict().items())
    torch.testing.assert_close(dict(adapt(model, 0.5).state_dict()), before)


def test_rules_and_names_are_checked():
    assert all(neuron_class(name).rules == entry.rules for name, entry in NEURONS.items())
    for wrong, words in (
        (lambda: adapt(DeltaLif(1), 2, "euler"), "and not euler"),
        (lambda: register_neuron("lif", Loihi), "one of fedta's own neurons"),
        (lambda: register_neuron("new", DeltaSsm), r"needs a method decay\(\)"),
    ):
        with pytest.raises(fedta.InputError, match=words):
            wrong()
