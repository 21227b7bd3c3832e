"""What users stored with each release opens in this one."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as pem

import fedta as api
from fedta.config import load_config
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.protocol.certificates import new_key
from fedta.remote.protocol.keys import Keys, read_invite
from fedta.remote.server import serve
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.folder import RunFolder
from fedta.stages import simulate as simulate_stage
from fedta.sweep import jobs
from tests.support.direct_link import Link
from tests.support.networks import simulate_jobs

pytestmark = pytest.mark.usefixtures("stored")


@pytest.fixture(params=sorted(Path(__file__).parent.glob("fixtures/format-*")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    monkeypatch.setenv("FEDTA_CACHE", "cache")
    monkeypatch.setattr(simulate_stage, "run_jobs", simulate_jobs)


def all_entries(results):
    return results["resolutions"] + results["other_resolutions"]


def test_stored_results_are_read_and_written_whole():
    folder = RunFolder(Path("finished"))
    stored = json.loads(folder.results_file.read_text())
    assert api.load("finished").results == stored
    folder.write_results(folder.read_results())
    assert json.loads(folder.results_file.read_text()) == stored


def test_keys_that_a_later_release_adds_are_kept():
    folder = RunFolder(Path("finished"))
    stored = json.loads(folder.results_file.read_text())
    entry = stored["resolutions"][0]
    for part in (stored, entry, entry["accuracy"]):
        part["later"] = [1]
    folder.results_file.write_text(json.dumps(stored))
    assert api.load("finished").results == stored


def test_a_finished_run(fedta):
    run = api.load("finished")
    before = all_entries(run.results)
    assert run.report().read_text().count("data:image/png") == 2 and fedta("energy", "finished").returncode == 0
    for entry in before:
        done = fedta("simulate", f"finished/export/r{entry['resolution']}.net", "--data", "synthetic", "--json")
        assert json.loads(done.stdout)["accuracy"] == entry["accuracy"]["quantized"] > 0.8
        run.export(entry["resolution"])
    for entry, again in zip(before, all_entries(run.results), strict=True):
        assert again["accuracy"] == pytest.approx(entry["accuracy"], abs=0.01)
        assert again["calibrated"] == (entry["resolution"] == 3)


@pytest.mark.parametrize("name", ["stopped", "private"])
def test_a_stopped_run(fedta, name):
    done = fedta("train", f"{name}/config.toml", "--out", name, "--resume")
    results = api.load(name).results
    assert "Resuming after round 1" in done.stderr and len(results["rounds"]) == 2
    assert name == "stopped" or 14.9 < results["privacy"]["epsilon"] <= 15


def test_a_stopped_federation(monkeypatch):
    with ExitStack() as held:
        own = ClientConfig(name="watch", path="synthetic", dt="25ms")
        device = Device(own, Budget(Path("budget"), (8, 1e-5)), Path("device"), CPU, held)
        monkeypatch.setattr(serve, "SuperLink", lambda _: Link([device]))
        hosting = serve.Hosting(None, None, 1, RoundPolicy(None, 60))
        served = serve.serve(load_config("served/config.toml"), RunFolder(Path("served")), hosting, resume=True)
    for results in (served.model_dump(), api.load("device").results):
        assert len(results["rounds"]) == 2 and 7.9 < results["privacy"]["epsilon"] <= 8


def test_an_invite():
    key = new_key().private_bytes(pem.Encoding.PEM, pem.PrivateFormat.OpenSSH, pem.NoEncryption()).decode()
    Path("a.invite").write_text(json.dumps(json.loads(Path("keys/invite-without-key.json").read_text()) | {"key": key}))
    assert [guest.name for guest in Keys(Path("keys")).guests()] == [read_invite(Path("a.invite")).name] == ["watch"]


def test_a_sweep(fedta, monkeypatch):
    (run,) = Path("sweep/runs").iterdir()
    monkeypatch.setattr(jobs, "VERSION", RunFolder(run).read_results().environment.fedta)
    command = "sweep", "sweep.toml", "--out", "sweep", "--set", "model.neuron=loihi"  # the default neuron then
    done = fedta(*command)
    assert done.returncode == 0 and "0 are to do" in done.stderr
    monkeypatch.setattr(jobs, "VERSION", "99")
    assert "waiting" in fedta(*command, "--shard", "2/2").stdout


def test_a_file_for_signals(fedta):
    assert fedta("simulate", "signals/r2.5.net", "--data", "signals/run.csv").stdout == "run\n"
