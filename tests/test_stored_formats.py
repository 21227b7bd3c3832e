"""What users stored with each release opens in this one."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization as pem

import fedta as api
from fedta.config import load_config
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.answer_ledger import read_answers
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.protocol.certificates import new_key
from fedta.remote.protocol.keys import Keys, read_invite
from fedta.remote.server import serve
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.folder import RunFolder
from fedta.runs.model_file import load_model
from fedta.runs.training_data import TrainingData
from fedta.sweep import jobs
from tests.support.direct_link import Link
from tests.support.networks import simulate_jobs

pytestmark = pytest.mark.usefixtures("stored")
from_1_1 = pytest.mark.parametrize("stored", ["format-2"], indirect=True)
from_1_2 = pytest.mark.parametrize("stored", ["format-3"], indirect=True)


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    folder = Path(__file__).parent / "fixtures" / getattr(request, "param", "format-1")
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "stored"))
    monkeypatch.setenv("FEDTA_CACHE", "cache")
    monkeypatch.setattr("fedta.targets.netx.run_jobs", simulate_jobs)


def all_entries(results):
    return results["resolutions"] + results["other_resolutions"]


@pytest.mark.parametrize("stored", ["format-1", "format-2", "format-3"], indirect=True)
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
    assert ("ε is not proven" in str(results["verdict"])) == (name == "private")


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


@from_1_1
def test_a_run_on_peoples_logs(fedta):
    run = api.load("finished")
    before = run.results
    page = run.report().read_text()
    assert before["comparison"] and before["verdict"]["summary"] in page and run.results == before
    (windowed,), (continuous,) = before["resolutions"], before["continuous"]
    for name, accuracy in (("r1", windowed["accuracy"]["quantized"]), ("r1-continuous", continuous["accuracy"])):
        done = fedta("simulate", f"finished/export/{name}.net", "--data", "logs", "--json")
        assert json.loads(done.stdout)["accuracy"] == accuracy > 0.8
    run.export(1)
    (again,) = run.results["resolutions"]
    assert again["accuracy"] == pytest.approx(windowed["accuracy"], abs=0.01) and again["test_in_training"] == 0
    assert TrainingData.read(Path("finished/fingerprints.npz"))


@from_1_1
def test_a_nir_graph_holds_the_runs_weights(fedta):
    nir, path = pytest.importorskip("nir"), "finished/export/r1.nir"
    stored = nir.read(path).nodes
    assert fedta("export", "finished", "--format", "nir").returncode == 0
    weighted = {name: node for name, node in nir.read(path).nodes.items() if hasattr(node, "weight")}
    assert len(weighted) >= 3
    for name, node in weighted.items():
        np.testing.assert_allclose(stored[name].weight, node.weight, atol=1e-5)


@from_1_1
def test_a_stopped_run_that_started_from_another(fedta):
    done = fedta("train", "stopped/config.toml", "--out", "stopped", "--resume")
    results = api.load("stopped").results
    assert "Resuming after round 1" in done.stderr and "Warning" not in done.stderr
    assert len(results["rounds"]) == 2 and results["started_from"]["run"] == "finished"


@from_1_1
def test_a_stopped_federation_with_corrections(monkeypatch):
    with ExitStack() as held:
        own = [ClientConfig(name=name, path=f"logs/{name}", dt=dt) for name, dt in (("a", "50ms"), ("b", "100ms"))]
        devices = [Device(c, Budget(Path("budget"), None), Path(f"device-{c.name}"), CPU, held) for c in own]
        monkeypatch.setattr(serve, "SuperLink", lambda _: Link(devices))
        hosting = serve.Hosting(None, None, 2, RoundPolicy(None, 60))
        served = serve.serve(load_config("served/config.toml"), RunFolder(Path("served")), hosting, resume=True)
    assert [list(entry.clients) for entry in served.rounds] == [["a", "b"]] * 2
    assert len(api.load("device-b").results["rounds"]) == 2


@from_1_1
def test_a_file_for_audio(fedta):
    pytest.importorskip("soundfile")
    assert fedta("simulate", "audio/r2.net", "--data", "audio/high.wav").stdout == "high\n"


@from_1_2
@pytest.mark.parametrize(
    ("name", "data"), [("finished", "logs"), ("bands", "hums"), ("rhythm", "beats"), ("audio", "tones")]
)
def test_each_encoder_gives_the_recorded_frames_and_spikes(fedta, name, data):
    if name == "audio":
        pytest.importorskip("soundfile")
    run = api.load(name)
    stored = json.loads(Path(name, "results.json").read_text())
    assert stored["verdict"]["status"] == run.results["verdict"]["status"] and run.report().is_file()
    (entry,) = stored["resolutions"]
    found = json.loads(fedta("simulate", f"{name}/export/r1.net", "--data", data, "--json").stdout)
    assert found["confusion"] == entry["confusion"]["quantized"] and found["accuracy"] > 0.8
    for layer, recorded in zip(found["counts"]["simulated"], entry["counts"]["simulated"], strict=True):
        assert layer == pytest.approx(recorded)
    # This compares each training sample's frames with their stored fingerprint.
    assert "has finished training" in fedta("train", f"{name}/config.toml", "--out", name, "--resume").stderr
    run.export(1)
    assert run.results["resolutions"][0]["accuracy"] == pytest.approx(entry["accuracy"], abs=0.03)


@from_1_2
def test_a_run_with_a_budget_and_a_c_export(fedta):
    run = api.load("finished")
    stored = run.results
    assert stored["budget"]["met"] and stored["forest"] and stored["c_exports"][0]["check"]["spikes"]
    done = fedta("simulate", "finished/export/r1-continuous.net", "--data", "logs", "--json")
    assert json.loads(done.stdout)["accuracy"] == stored["continuous"][0]["accuracy"]
    run.export(1)
    assert run.results["budget"] == pytest.approx(stored["budget"], rel=0.02)
    source = next(Path("finished/export/r1-c/src").glob("*.c"))
    source.write_text(source.read_text() + "\n")
    assert "src has changed" in str(run.results["verdict"]) and "src has changed" not in str(stored["verdict"])


@from_1_2
def test_a_stopped_run_goes_on_pruning_to_its_budget(fedta):
    done = fedta("run", "stopped/config.toml", "--out", "stopped", "--resume")
    results = api.load("stopped").results
    assert "Resuming after round 1" in done.stderr and len(results["rounds"]) == 3
    assert results["budget"]["most_bytes"] <= results["budget"]["size_bytes"] == 170


@from_1_2
@pytest.mark.parametrize(("name", "trains"), [("private", "readout"), ("dp-sgd", "all")])
def test_a_stopped_private_run_spends_only_the_rest_of_its_budget(fedta, name, trains):
    ledger = Path(name, "privacy/client-0.json")
    _, spent = read_answers(ledger)
    done = fedta("train", f"{name}/config.toml", "--out", name, "--resume")
    results = api.load(name).results
    assert "Resuming after round 1" in done.stderr and len(results["rounds"]) == 2
    assert results["privacy"]["trains"] == trains and 29 < results["privacy"]["epsilon"] <= 30
    assert spent and read_answers(ledger)[1][: len(spent)] == spent


@from_1_2
def test_a_run_that_protects_people():
    run = api.load("person")
    stored = json.loads(Path("person/results.json").read_text())
    assert run.results == stored and "each whole person is protected" in run.report().read_text()
    budget, answers = read_answers(Path("person/privacy/client-0.json"))
    assert budget == (30, 1e-5) and sum(answer.share for answer in answers) == pytest.approx(1)
    assert load_model(Path("person/model.safetensors")).model.config.unit == "person"
    run.export(1)
    assert run.results["resolutions"][0]["confusion"]["float"] == stored["resolutions"][0]["confusion"]["float"]


@from_1_2
@pytest.mark.parametrize("name", ["served", "served-private"])
def test_a_stopped_federation_with_masks(monkeypatch, name):
    asked, steps = set(), {"a": "50ms", "b": "50ms", "c": "100ms"}
    with ExitStack() as held:
        own = [ClientConfig(name=client, path=f"logs/{client}", dt=dt) for client, dt in steps.items()]
        devices = [
            Device(c, Budget(Path(name, f"budget-{c.name}"), None), Path(name, f"device-{c.name}"), CPU, held)
            for c in own
        ]
        monkeypatch.setattr(serve, "SuperLink", lambda _: Link(devices, lambda _, task: asked.add(task.kind)))
        hosting, folder = serve.Hosting(None, None, 3, RoundPolicy(None, 60)), RunFolder(Path(name, "server"))
        served = serve.serve(load_config(str(folder.config_file)), folder, hosting, resume=True)
    assert served.secure_aggregation and [sorted(entry.clients) for entry in served.rounds] == [[*steps]] * 2
    assert asked and "train" not in asked  # one has the last round's sum stored, and the other only asks
    device = api.load(f"{name}/device-c").results
    assert device["role"] == "device" and (name == "served" or 29 < device["privacy"]["epsilon"] <= 30)
