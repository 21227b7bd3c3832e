"""The commands, as a user runs them."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from fedta_sim import Simulator
from fedta_sim.lava import LavaUnavailableError


@pytest.fixture(scope="module")
def demo(lava, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = subprocess.run([sys.executable, "-m", "fedta", "run", "demo"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("8/8 exact") == 3 and "Round 6/6" in done.stderr
    return folder / "runs" / "demo"


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_demo_keeps_its_promises(demo):
    files = sorted(path.relative_to(demo).as_posix() for path in demo.rglob("*.*"))
    for_each = (f"{kind}/r{r}.{suffix}" for kind, suffix in (("export", "net"), ("rasters", "npz")) for r in (1, 2, 4))
    assert files == sorted(
        ["config.toml", "fingerprints.npz", "model.safetensors", "report.html", "results.json", *for_each]
    )
    results = results_of(demo)
    assert results["format"] == 2 and results["train_seconds"] > 0
    assert [(entry["resolution"], entry["dt_seconds"]) for entry in results["resolutions"]] == [
        (1, 0.01),
        (2, 0.02),
        (4, 0.04),
    ]
    for entry in results["resolutions"]:
        assert min(entry["accuracy"].values()) >= 0.9
        assert entry["lava"] == {"samples": 8, "mismatches": 0}
        assert entry["fit"]["fits"] and abs(entry["accuracy"]["back_to_back"] - entry["accuracy"]["quantized"]) <= 0.005
        energy = entry["energy"]
        assert energy["simulated_45nm"] < min(energy["dense_45nm"], energy["simulated_loihi"])
        for table in ("45nm", "loihi"):
            assert energy[f"estimated_{table}"] / energy[f"simulated_{table}"] == pytest.approx(1, abs=0.05)


def test_simulate_and_energy_repeat_the_runs_figures(demo, fedta):
    entry = results_of(demo)["resolutions"][2]
    simulate = "simulate", demo / "export/r4.net", "--data", "synthetic", "--json"
    fast = json.loads(fedta(*simulate).stdout)
    assert (fast["accuracy"], len(fast["predictions"])) == (entry["accuracy"]["quantized"], 400)
    lava = json.loads(fedta(*simulate, "--backend", "lava", "--samples", 3).stdout)
    assert (lava["predictions"], lava["mismatches"]) == (fast["predictions"][:3], 0)
    assert json.loads(fedta("energy", demo, "--json").stdout)["resolutions"][2]["energy"] == entry["energy"]
    assert "modelled" in fedta("energy", demo).stdout


def test_energy_by_other_rules(demo, fedta, tmp_path):
    (tmp_path / "costs.toml").write_text("synaptic_operation_pj = 2")
    report = json.loads(fedta("energy", demo, "--costs", tmp_path / "costs.toml", "--input", "graded", "--json").stdout)
    stored, entry = results_of(demo)["resolutions"][2], report["resolutions"][2]
    operations = [layer["synaptic_operations"] for layer in stored["counts"]["simulated_graded"]]
    assert [layer["synapse"] * 1e12 / 2 for layer in entry["layers"]["simulated_custom"]] == pytest.approx(operations)
    assert entry["energy"]["simulated_custom"] * 1e12 == pytest.approx(2 * sum(operations))
    assert entry["energy"]["simulated_loihi"] < stored["energy"]["simulated_loihi"]
    gap, energy = entry["gap"], entry["energy"]
    assert gap["counts"] * gap["prices"] == pytest.approx(energy["simulated_loihi"] / energy["estimated_45nm"])


def test_a_smaller_chip_and_no_chip(demo, fedta, tmp_path):
    simulate = "simulate", demo / "export/r4.net", "--data", "synthetic"
    (tmp_path / "chip.toml").write_text("[chip]\ncores = 2\nneurons = 32")
    assert "takes 5 cores, and there are 2" in fedta(*simulate, "--chip", tmp_path / "chip.toml").stderr
    assert_refused(fedta(*simulate, "--backend", "loihi"), "Intel's extension")


def test_simulating_imports_no_torch(demo):
    code = "import sys; sys.modules['torch'] = None; from fedta.cli import main; main()"
    command = [sys.executable, "-c", code, "simulate", demo / "export/r1.net", "--data", "synthetic"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.startswith("Accuracy"), done.stderr


@pytest.fixture
def moved(fedta, small_config, tmp_path):
    """A run trained elsewhere, whose data are no longer where it had them."""
    shutil.copytree(small_config.parent, tmp_path / "there")
    assert fedta("train", tmp_path / "there/small.toml", "--out", tmp_path / "run").returncode == 0
    shutil.rmtree(tmp_path / "there")
    return tmp_path / "run"


def test_train_then_export_on_another_machine(fedta, moved, small_config, arrays, tmp_path):
    assert results_of(moved)["resolutions"][0]["accuracy"]["quantized"] is None and not (moved / "export").exists()
    assert "not scored or checked" in fedta("export", moved, "--resolution", 2.5).stderr
    assert (moved / "export/r2.5.net").is_file()

    assert fedta("export", moved, "--resolution", 2, "--data", small_config.with_name("frames.npz")).returncode == 0
    entry = results_of(moved)["resolutions"][1]
    assert entry["lava"]["samples"] == 8 and entry["accuracy"]["quantized"] > 0.8

    np.savez(tmp_path / "coarse.npz", x_test=arrays["x_test"].reshape(30, 11, 2, 12).sum(2), y_test=arrays["y_test"])
    done = fedta("simulate", moved / "export/r2.net", "--data", tmp_path / "coarse.npz", "--data-dt", "20ms", "--json")
    assert json.loads(done.stdout)["counts"]["simulated"] == entry["counts"]["simulated"]
    done = fedta("simulate", moved / "export/r2.5.net", "--data", tmp_path / "coarse.npz")
    assert done.returncode == 2 and "cannot be split" in done.stderr


def test_without_lava_the_run_says_so(fedta, small_config, tmp_path, monkeypatch):
    def unavailable(*_):
        raise LavaUnavailableError("no index")

    monkeypatch.setattr("fedta.targets.netx.run_jobs", unavailable)
    done = fedta("run", small_config, "--out", tmp_path, "--set", "federation.rounds=1")
    assert done.returncode == 0 and "not checked in Lava. no index" in done.stderr
    assert [entry["lava"] for entry in results_of(tmp_path)["resolutions"]] == [None] * 3


def test_a_disagreement_with_lava_fails_the_run(fedta, small_config, tmp_path, monkeypatch):
    def off_by_one(jobs):
        trace = Simulator(jobs[0].network).run(jobs[0].frames)
        return [replace(trace, readout=trace.readout + 1)]

    monkeypatch.setattr("fedta.targets.netx.run_jobs", off_by_one)
    done = fedta("run", small_config, "--out", tmp_path, "--set", "federation.rounds=1")
    assert done.returncode == 1 and "Lava disagrees" in done.stderr
    assert results_of(tmp_path)["resolutions"][0]["lava"] == {"samples": 8, "mismatches": 8}


def assert_refused(done, message):
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "federation.round=3"], "unknown key federation.round"),
        (["--set", "federation.resolutions=[1.5]"], "whole number"),
        (["--set", 'data.path=""'], "data.path is missing"),
        (["--set", "data.path=missing.npz"], "missing.npz: no such file"),
        (["--set", f"data.path={__file__}"], "is damaged, or is no .npz"),
        (["--set", f"federation.resolutions={[1] * 50}"], "too few for 50 clients"),
        (["--device", "cuda"], "--device cuda"),
    ],
)
def test_bad_input_stops_before_anything_is_written(fedta, small_config, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_refused(fedta("run", small_config, "--out", tmp_path / "run", *options), message)
    assert not list(tmp_path.iterdir())


def test_a_run_is_never_overwritten(fedta, moved, small_config):
    before = (moved / "model.safetensors").read_bytes()
    assert_refused(fedta("train", small_config, "--out", moved), "already holds a run")
    assert_refused(fedta("train", small_config, "--out", moved, "--resume", "--set", "seed=1"), "seed = 0, not 1")
    assert fedta("train", small_config, "--out", moved, "--resume").returncode == 0
    assert (moved / "model.safetensors").read_bytes() == before


def test_damaged_runs_are_named(fedta, moved, tmp_path):
    assert_refused(fedta("energy", tmp_path), "not a run folder")
    assert_refused(fedta("export", moved, "--resolution", -1), "positive")
    (moved / "model.safetensors").write_bytes((moved / "model.safetensors").read_bytes()[:-9])
    assert_refused(fedta("export", moved), "model.safetensors is damaged")
    (moved / "results.json").write_text("{")
    assert_refused(fedta("energy", moved), "results.json is damaged")
