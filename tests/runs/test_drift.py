"""Test signals that differ from the training signals: the verdict and `simulate` name the column, and say how."""

import json

import numpy as np
import pytest

import fedta as api
from fedta.config.load import config_table, validate
from fedta.config.schema import Config
from fedta.data.profile import Profile
from fedta.runs.drift import drift_in
from fedta.stages.load import open_data

DATA = {"source": "signals", "files": "{person}/{label}.csv", "rate_hz": 100, "window": "400ms", "dt": "20ms"}
DATA |= {"encoder": "value", "test_people": ["p5", "p6"]}
SMALL = {"model": {"hidden": [16]}, "federation": {"rounds": 2, "local_epochs": 4, "resolutions": [1]}}


def write(root, change=lambda values: values, people=range(1, 7), seconds=(8, 8)):
    """The classes differ in the level of `a`, and in the size of `b`, which `c` follows. People differ by a tenth."""
    for person in people:
        rng = np.random.default_rng(person)
        for label, (level, size) in enumerate([(-1, 1), (1, 3)]):
            rows = 100 * (seconds[label] if person > 4 else 8)
            wave = size * rng.uniform(0.9, 1.1) * np.sin(np.arange(rows) * 2 * np.pi * 5 / 100)
            values = np.c_[np.full(rows, level + rng.normal(0, 0.1)), wave, 2 + wave] + rng.normal(0, 0.2, (rows, 3))
            (root / f"p{person}").mkdir(parents=True, exist_ok=True)
            values = change(values) if person > 4 else values
            np.savetxt(root / f"p{person}" / f"k{label}.csv", values, "%.4f", ",", header="a,b,c", comments="")
    return str(root)


def drift_of(data):
    dataset = open_data(validate(Config, *config_table({"data": data}, None)))
    profile = Profile.of_training(dataset.train, dataset.classes)
    return drift_in(dataset.test, dataset.classes, dataset.reading.encoder, profile)


def drifts(path):
    return [(each.column, each.kind, each.change) for each in drift_of(DATA | {"path": path})]


def faster(values):
    return np.c_[values[:, 0], np.tile(values[::2, 1], 2), values[:, 2]]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda values: values + np.array([0, 1.5, 0]), ("b", "offset", 1.5)),
        (lambda values: values * [1, 0.5, 1], ("b", "size", 0.5)),
        (lambda values: values * [1, 1, 2], ("c", "size", 2)),  # whose offset moves with the gain
        (lambda values: values * [-1, 1, 1], ("a", "sign", -1)),  # whose mean over both classes stays 0
        (lambda values: values * [1, 1, -1], ("c", "sign", -1)),  # and not `b`, whose correlation with it flips too
        (faster, ("b", "spectrum", 2)),
    ],
)
def test_a_change_is_named_with_its_size(tmp_path, change, expected):
    assert drifts(write(tmp_path, change)) == [(*expected[:2], pytest.approx(expected[2], rel=0.15))]


def test_an_offset_does_not_reach_a_network_that_gets_no_level(tmp_path):
    data = DATA | {"path": write(tmp_path, lambda values: values + np.array([2, 2, 0])), "encoder": "bands"}
    data["encoder_settings"] = {"levels": ["none", "whole", "whole"]}
    assert {each.column: each.reaches_network for each in drift_of(data)} == {"a": False, "b": True}


def test_what_a_lower_sample_rate_loses_is_no_drift(tmp_path):
    def opened(name, rate_hz, change):
        data = DATA | {"path": write(tmp_path / name, change), "rate_hz": rate_hz}
        return open_data(validate(Config, *config_table({"data": data}, None)))

    full = opened("full", 100, lambda values: values)
    half = opened("half", 50, lambda values: (values[::2] + values[1::2]) / 2)
    profile = Profile.of_training(full.train, full.classes)
    assert drift_in(half.test, half.classes, full.reading.encoder, profile) == []


def test_another_mix_of_classes_is_no_drift(tmp_path):
    assert drifts(write(tmp_path, seconds=(1, 30))) == []


@pytest.fixture(scope="module")
def shifted(tmp_path_factory):
    """A run whose test people have an offset that makes one class look like the other."""
    folder = tmp_path_factory.mktemp("drift")
    data = DATA | {"path": write(folder / "data", lambda values: values + np.array([4, 0, 0])), "columns": ["a"]}
    return api.run(SMALL | {"data": data, "training": {"batch_size": 10}}, folder / "run")


def test_drift_fails_a_run_only_with_low_scores(shifted, fedta, tmp_path):
    verdict = shifted.results["verdict"]
    assert verdict["status"] == "failed" and "the offset of a is higher by" in verdict["reasons"][0]
    assert shifted.results["resolutions"][0]["drift"][0]["change"] == pytest.approx(4, abs=0.2)

    louder = write(tmp_path / "louder", lambda values: values * 2, people=(5, 6), seconds=(16, 16))
    fedta("export", shifted.path, "--data", louder)
    verdict = shifted.results["verdict"]
    assert not any("drift" in reason for reason in verdict["reasons"]) and "the size of a is" in verdict["summary"]


def test_simulate_knows_more_of_a_file_that_is_in_its_run(shifted, fedta, tmp_path):
    file, copy = shifted.path / "export" / "r1.net", tmp_path / "copy.net"
    copy.write_bytes(file.read_bytes())

    def columns(network, offset):
        data = write(tmp_path / f"by{offset}", lambda values: values + offset, people=(5, 6))
        return [
            each["column"] for each in json.loads(fedta("simulate", network, "--data", data, "--json").stdout)["drift"]
        ]

    assert [columns(file, 0), columns(file, 2), columns(copy, 2), columns(copy, 6)] == [[], ["a"], [], ["a"]]


@pytest.mark.usefixtures("any_noise")
def test_private_signals_are_not_profiled(tmp_path, monkeypatch):
    monkeypatch.setattr(Profile, "of_training", lambda *_: pytest.fail("the training signals were looked at"))
    data = DATA | {"path": write(tmp_path / "data", lambda values: values + 4), "scale": 1}
    run = api.run({"data": data, "privacy": {"epsilon": 50}} | SMALL, tmp_path / "run", export=False)
    assert "drift" not in json.dumps(run.results)
