"""The server's choices in a round. Devices answer in this process, through a stand-in for the SuperLink."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fedta import RunError
from fedta.config import load_config
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.protocol.messages import Declined, Trained
from fedta.remote.server import serve as serving
from fedta.remote.server.federation import RemoteFederation, RoundPolicy
from fedta.runs.folder import RunFolder
from fedta.stages.train import train
from tests.support.direct_link import Link


@pytest.fixture
def serve(site, monkeypatch):
    monkeypatch.setenv("FEDTA_CACHE", "cache")

    def run(settings, meddle=lambda name, task: None, names="abc", resume=False):
        with ExitStack() as held:
            tables = (ClientConfig(name=name, path=str(Path(f"{name}.npz").resolve()), dt="10ms") for name in names)
            link = Link([Device(client, Budget(Path(client.name), None), None, CPU, held) for client in tables], meddle)
            monkeypatch.setattr(serving, "SuperLink", lambda _: link)
            monkeypatch.setattr(serving, "GRACE_SECONDS", 1)
            hosting = serving.Hosting(None, None, len(names), RoundPolicy(None, 60))
            return serving.serve(
                load_config("3.toml", settings), RunFolder(Path("server")), hosting, resume
            ).model_dump()

    return run


def test_a_device_that_was_not_drawn_steps_in(serve):
    def failing(name, task):
        return (name, task.kind) == ("a", "train") and (Declined(reason="has failed"), {})

    rounds = serve({"federation.participation": 0.67}, failing)["rounds"]
    assert [list(entry["clients"]) for entry in rounds] == [["b", "c"]] * 3
    assert {"a": "has failed"} in [entry["left_out"] for entry in rounds]


def test_a_device_cannot_outweigh_the_size_that_it_stated(serve, monkeypatch):
    honest, weights = Device.work, []

    def boasting(device, task, tensors):
        record, sent = honest(device, task, tensors)
        if isinstance(record, Trained) and device.name == "a":
            weights.append(record.weight)
            record.weight *= 1000
        return record, sent

    monkeypatch.setattr(Device, "work", boasting)
    serve({"federation.rounds": 1}, names="ab")
    clients = [{"name": name, "path": f"{name}.npz", "dt": "10ms"} for name in "ab"]
    train(load_config("3.toml", {"federation.rounds": 1, "clients": clients}), RunFolder(Path("local")))
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("server", "local")), rtol=0, atol=0)
    assert weights


def test_masked_devices_meet_a_budget_with_the_weights_of_one_process(serve):
    settings = {"federation.rounds": 2, "federation.local_epochs": 1, "export.energy": "90nJ", "export.size": 800}
    results = serve(settings)
    clients = [{"name": name, "path": f"{name}.npz", "dt": "10ms"} for name in "abc"]
    train(load_config("3.toml", settings | {"clients": clients}), RunFolder(Path("local")))
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("server", "local")), rtol=0, atol=0)
    assert results["secure_aggregation"] and results["budget"]["met"] and results["budget"]["most_joules"] > 70e-9


def test_a_task_that_reached_a_replaced_process_is_sent_again(serve):
    strays = [(Declined(reason="has joined twice", cause="other session"), {})]
    rounds = serve({}, lambda name, task: strays and strays.pop(), names="ab")["rounds"]
    assert not strays and not any(entry["left_out"] for entry in rounds)


def test_spent_budgets_end_the_run_with_its_last_model(serve, any_noise):
    def spent(name, task):
        return (name, task.kind, task.rounds) == ("a", "train", 2) and (Declined(reason="spent", cause="budget"), {})

    results = serve({"privacy.epsilon": 50, "privacy.trains": "all"}, spent, names="ab")
    assert len(results["rounds"]) == 2 and "ended after round 2" in results["privacy"]["notes"][0]
    assert [client["steps"] for client in results["privacy"]["clients"]] == [18, 27]
    assert results["resolutions"][0]["accuracy"]["float"] is None and Path("server/export/r1.net").is_file()


def test_after_the_last_round_a_server_needs_no_devices(serve, monkeypatch, caplog):
    def stopped(*_):
        raise RunError("stopped")

    with monkeypatch.context() as patch, pytest.raises(RunError):
        patch.setattr(RemoteFederation, "finish", stopped)
        serve({})
    results = serve({}, names="a", resume=True)
    assert results["resolutions"][0]["test_samples"] == 10 and "b has gone. If it lacks its file" in caplog.text


def test_an_aggregator_with_a_state_resumes_and_equals_the_run_in_one_process(serve, momentum):
    def interrupt(name, task):
        if task.kind == "train" and task.rounds == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        serve(momentum, interrupt)
    serve(momentum, resume=True)
    clients = [{"name": name, "path": f"{name}.npz", "dt": "10ms"} for name in "abc"]
    train(load_config("3.toml", momentum | {"clients": clients}), RunFolder(Path("local")))
    served, local = (load_file(f"{run}/model.safetensors") for run in ("server", "local"))
    assert served.keys() == local.keys() and all(torch.equal(served[name], local[name]) for name in local)


@pytest.fixture
def skewed(site, arrays):
    """Each device lacks another class."""
    for label, name in enumerate("abc"):
        kept = arrays["y_train"] != label
        np.savez(name, **arrays | {key: arrays[key][kept] for key in ("x_train", "y_train")})
    return {"federation.local_epochs": 1, "federation.participation": 0.67, "federation.align_statistics": True}


def test_the_refitted_readout_resumes_and_equals_the_run_in_one_process(serve, skewed):
    asked = []

    def interrupt(name, task):
        asked.append(task.kind)
        if asked.count("rates") == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        serve(skewed, interrupt)
    serve(skewed, resume=True)
    clients = [{"name": name, "path": f"{name}.npz", "dt": "10ms"} for name in "abc"]
    train(load_config("3.toml", skewed | {"clients": clients}), RunFolder(Path("local")))
    served, local = (load_file(f"{run}/model.safetensors") for run in ("server", "local"))
    assert all(torch.equal(served[name], local[name]) for name in local)


def test_an_unsound_summary_is_left_out_of_the_readout(serve, skewed, caplog):
    def unsound(name, task):
        shares = torch.tensor([torch.nan] * 3 if name == "a" else [1.0])
        return task.kind == "classes" and name != "c" and (Trained(weight=1, metrics={}), {"classes/shares": shares})

    assert len(serve(skewed | {"federation.secure_aggregation": False}, unsound)["rounds"]) == 3
    assert "readout leaves out a, which turned NaN" in caplog.text and "b, which sent the wrong shape" in caplog.text


def test_a_class_that_left_with_its_device_is_not_forgotten(serve, arrays, caplog):
    for label, name in enumerate("abc"):
        kept = arrays["y_train"] == label
        np.savez(name, **arrays | {key: arrays[key][kept] for key in ("x_train", "y_train")})
    serve({}, lambda name, task: (name, task.kind) == ("c", "rates") and (Declined(reason="has failed"), {}))
    assert (
        "would forget" in caplog.text and load_file("server/model.safetensors")["parameters/readout.norm.scale"].all()
    )


@pytest.mark.parametrize("names", ["ab", "abc"])  # without masks, and with them
def test_devices_weigh_a_rare_class_as_one_process_does(serve, arrays, names):
    for name in names:  # only the first has any of the class
        kept = arrays["y_train"] != 0
        kept[np.flatnonzero(~kept)[: 4 * (name == "a")]] = True
        np.savez(name, **arrays | {key: arrays[key][kept] for key in ("x_train", "y_train")})
    settings = {"federation.rounds": 1, "federation.local_epochs": 1}
    served = serve(settings, names=names)["rounds"][0]["group"]
    clients = [{"name": name, "path": f"{name}.npz", "dt": "10ms"} for name in names]
    local = train(load_config("3.toml", settings | {"clients": clients}), RunFolder(Path("local"))).rounds[0].group
    assert served["macro_f1"] == local["macro_f1"]
    assert RunFolder(Path("server")).read_config().training.class_weights["0"] > 3
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("server", "local")), rtol=0, atol=0)
