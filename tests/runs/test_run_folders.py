"""Run folders that move, lose files, or are exported again. Our simulator stands in for Lava."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fedta as api


@pytest.fixture(scope="module")
def moved(small_config, tmp_path_factory):
    first = shutil.copytree(small_config.parent, tmp_path_factory.mktemp("project") / "first")
    api.run(first / "small.toml", first / "run", export=False)
    return first.rename(first.with_name("moved"))


@pytest.fixture
def project(moved, tmp_path, monkeypatch):
    """A config, its data and its trained run, moved away from where they were."""
    monkeypatch.chdir(shutil.copytree(moved, tmp_path / "second"))


def results():
    return json.loads(Path("run/results.json").read_text())


def test_a_moved_run_is_checked_on_the_data_where_they_are_now(fedta, project):
    assert "overflow not checked" in fedta("export", "run").stdout
    assert "not at hand" in results()["resolutions"][0]["notes"][0]
    assert fedta("run", "small.toml", "--out", "run", "--resume").returncode == 0
    assert all(entry["lava"] and not entry["notes"] for entry in results()["resolutions"])


def test_new_limits_keep_what_was_simulated(fedta, project):
    fedta("export", "run", "--data", "frames.npz")
    before = results()["resolutions"][0]
    assert fedta("export", "run", "--set", "chip.axons=5").returncode == 0
    after = results()["resolutions"][0]
    assert before["fit"]["fits"] and not after["fit"]["fits"] and after["fit"]["simulated"]
    assert after | {"fit": None} == before | {"fit": None} and after["accuracy"]["quantized"]
    assert fedta("train", "small.toml", "--out", "run", "--resume").returncode == 0
    assert "axons = 5\n" in Path("run/config.toml").read_text()


def test_a_run_that_stopped_in_its_first_round_can_go_on(fedta, small_config, tmp_path):
    assert fedta("train", small_config, "--out", tmp_path).returncode == 0
    for name in ("model.safetensors", "results.json"):
        (tmp_path / name).unlink()
    assert fedta("train", small_config, "--out", tmp_path, "--resume").returncode == 0


def test_a_finished_model_is_not_trained_again(fedta, project, tmp_path):
    model, before = tmp_path / "second/run/model.safetensors", results()
    written = model.stat().st_mtime_ns
    model.with_name("results.json").unlink()
    assert fedta("train", "small.toml", "--out", "run", "--resume").returncode == 0
    assert model.stat().st_mtime_ns == written and results()["resolutions"] == before["resolutions"]


def test_finer_frames_score_a_fractional_resolution(fedta, project, arrays):
    np.savez("fine.npz", x_test=np.kron(arrays["x_test"][:9], [[1], [0]]), y_test=arrays["y_test"][:9])
    assert fedta("export", "run", "--resolution", 2.5, "--data", "fine.npz", "--data-dt", "5ms").returncode == 0
    (entry,) = results()["other_resolutions"]
    assert entry["test_samples"] == 9 and entry["accuracy"]["quantized"] > 0.8 and "fine.npz" in entry["notes"][0]


def test_silence_calibrates_nothing(fedta, project):
    np.save("zeros.npy", np.zeros((70, 22, 12), int))
    done = fedta("export", "run", "--resolution", 2, "--calibrate", "zeros.npy")
    assert done.returncode == 2 and "no events" in done.stderr


@pytest.mark.parametrize("options", [[], ["--resume"]])
def test_a_users_own_config_is_not_replaced(fedta, project, options):
    shutil.copy("small.toml", "config.toml")
    done = fedta("train", "config.toml", "--out", ".", *options)
    assert done.returncode == 2 and "would replace your config.toml" in done.stderr
