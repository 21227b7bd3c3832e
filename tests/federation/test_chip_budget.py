"""`export.energy` and `export.size`, judged by what the simulator and the fit check find in the written files."""

from itertools import product

import numpy as np
import pytest
import torch

import fedta
from fedta.config import load_config
from fedta.federation.allocation import Choices, allocate
from fedta.runs.model_file import load_model
from tests.runs.test_resuming import stopped

SHORT = {"federation.rounds": 3, "federation.local_epochs": 2, "federation.resolutions": [1, 2, 2]}
BOTH = SHORT | {"export.energy": "90 nJ", "export.size": "0.45kB"}


def model_of(run):
    return load_model(run.path / "model.safetensors").model


@pytest.fixture(scope="module")
def within(small_config, tmp_path_factory):
    return fedta.run(small_config, tmp_path_factory.mktemp("budget") / "run", settings=BOTH)


@pytest.mark.parametrize(
    ("key", "texts", "value"),
    [
        ("energy", ["20uJ", "20 µJ", "20μj", "0.02mJ", "20000 nJ", "2e-5 J", "0,02 mJ"], 2e-5),
        ("size", ["51.2kB", "51.2 KB", "50KiB", "51200 bytes", 51200], 51_200),
        ("size", ["none"], None),
    ],
)
def test_a_budget_is_read_as_people_type_it(key, texts, value):
    assert {getattr(load_config("demo", {f"export.{key}": text}).export, key) for text in texts} == {value}


@pytest.mark.parametrize("wrong", [{"export.energy": 20}, {"export.energy": "0uJ"}, {"export.size": "20uJ"}])
def test_a_budget_without_its_unit_is_refused(wrong):
    with pytest.raises(fedta.InputError, match="such as"):
        load_config("demo", wrong)


def test_the_allocation_is_the_best_one_where_a_layer_saves_nothing_at_first():
    kept = np.arange(100, 0, -1)
    # The first layer loses little, but saves only below 40 weights, as sparse rows do.
    layers = [
        Choices(kept, scale * np.log(100 / kept) ** 2, (sizes[0] - sizes)[:, None])
        for scale, sizes in ((1, np.minimum(120, 3.0 * kept)), (8, 1.0 * kept))
    ]
    for excess in (5, 60, 150):
        found = [100 - count for count in allocate(layers, np.array([excess]))]
        enough = [
            at for at in product(range(100), repeat=2) if layers[0].saved[at[0]] + layers[1].saved[at[1]] >= excess
        ]
        losses = {at: layers[0].loss[at[0]] + layers[1].loss[at[1]] for at in enough}
        assert losses[tuple(found)] <= 1.05 * min(losses.values())


def test_every_file_is_just_within_both_budgets(within):
    results, entries = within.results, within.results["resolutions"]
    joules = max(entry["energy"]["simulated_loihi"] for entry in entries)
    size = max(entry["fit"]["synapse_bytes"] for entry in entries)
    assert 75e-9 < joules <= 90e-9 and size <= 450 and {entry["weight_bits"] for entry in entries} == {4}
    assert min(entry["accuracy"]["quantized"] for entry in entries) > 0.9
    stated = {"energy_joules": 90e-9, "size_bytes": 450}
    assert results["budget"] == stated | {"most_joules": joules, "most_bytes": size, "met": True}
    assert results["rounds"][-1]["group"]["sample_joules"] == pytest.approx(joules, rel=0.05)
    assert (
        "The budget is met" in results["verdict"]["summary"] and "of 90 nJ" in (within.path / "report.html").read_text()
    )


def test_a_stopped_run_ends_with_the_same_weights(within, small_config, tmp_path, monkeypatch):
    stopped(small_config, tmp_path, BOTH, monkeypatch, after=2)
    resumed = fedta.run(small_config, tmp_path, settings=BOTH, resume=True, export=False)
    torch.testing.assert_close(model_of(resumed).parameters, model_of(within).parameters, rtol=0, atol=0)


def test_a_run_that_starts_from_it_keeps_the_budget(within, small_config, tmp_path):
    settings = SHORT | {"federation.rounds": 1, "federation.local_epochs": 1}
    results = fedta.run(small_config, tmp_path, settings=settings, start_from=within.path).results
    assert results["budget"]["energy_joules"] == 90e-9 and results["budget"]["met"]


def test_a_later_export_is_held_to_the_budget(small_config, tmp_path, fedta):
    settings = ["federation.rounds=2", "federation.resolutions=[2]", "export.energy=1uJ", "export.size=950"]
    done = fedta("run", small_config, "--out", tmp_path, *(f"--set={each}" for each in settings))
    model = load_model(tmp_path / "model.safetensors").model
    # 7 bits make it 288 × 7 + 384 × (7 + 6) + 48 × 7 bits, which is 918 bytes. So nothing need be pruned.
    assert "918 B of 950 B" in done.stdout and model.config.training.activity_penalty == 0
    assert all(model.parameters[name].all() for name in model.layout.prunable)
    done = fedta("export", tmp_path, "--set=export.weight_bits=8", "--set=export.energy=40nJ", "--strict")
    assert done.returncode == 1 and "Not ready: a check failed." in done.stdout
    assert "export.size allows 950 B" in done.stdout and "export.energy allows 40 nJ" in done.stdout


@pytest.mark.parametrize(
    ("setting", "least"),
    [
        ("export.energy=45nJ", "at least 5"),  # the updates alone are 43 neurons × 22 steps × 52 pJ = 49 nJ
        ("export.size=100B", "at least 116 B"),  # 24 × (4 + 12) + 16 × (4 + 12 + 6) + 48 × 4 bits
    ],
)
def test_an_impossible_budget_is_refused_before_training(small_config, tmp_path, fedta, setting, least):
    for command in (["check"], ["run", "--out", tmp_path / "run"]):
        done = fedta(*command, small_config, "--set", setting)
        assert done.returncode == 2 and least in " ".join(done.stderr.split()) and not (tmp_path / "run").exists()


def test_a_private_run_is_pruned_for_size_and_counts_no_events(small_config, tmp_path, any_noise, caplog):
    private = {"privacy.epsilon": 50, "privacy.trains": "all", "federation.rounds": 2, "federation.local_epochs": 1}
    results = fedta.run(small_config, tmp_path, settings=BOTH | private | {"federation.resolutions": [1]}).results
    assert 400 < results["budget"]["most_bytes"] <= 450 and "export.energy steers nothing" in caplog.text
    assert "sample_joules" not in (results["rounds"][-1].get("group") or {})


def test_the_estimator_prunes_a_conv_layer(arrays):
    images, labels = arrays["x_train"].reshape(90, 22, 1, 3, 4), arrays["y_train"]
    settings = {"model.conv": [{"channels": 4, "kernel": [2, 3]}]}
    model = fedta.SpikingClassifier(hidden=[8], rounds=3, epochs=2, energy="45nJ", settings=settings).fit(
        images, labels
    )
    assert 36e-9 < model.energy_joules_ < 45e-9 and not model.model_.parameters["hidden.0.synapses.weight"].all()
