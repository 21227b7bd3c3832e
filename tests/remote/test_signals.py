"""Devices with one person's continuous logs each. They answer in this process."""

import json
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import fedta
from fedta import InputError
from fedta.config.load import load_config
from fedta.config.sections import ClientConfig
from fedta.encoders import restored
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.protocol.configs import shared_table
from fedta.remote.protocol.messages import Declined, Hello
from fedta.remote.server import serve as serving
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.folder import RunFolder
from fedta.stages.train import train
from fedta_export import read_netx
from tests.support.direct_link import Link
from tests.support.logs import CONTINUOUS, write_people

TABLE = {"data": CONTINUOUS, "model": {"hidden": [12]}, "federation": {"rounds": 2, "local_epochs": 6}}


def test_devices_agree_on_a_scale_and_one_only_tests(tmp_path, monkeypatch):
    monkeypatch.chdir(write_people(tmp_path, 3, files=3))
    monkeypatch.setenv("FEDTA_CACHE", "cache")
    clients = [{"name": f"p{n}", "path": str(tmp_path / f"p{n}"), "dt": "20ms"} for n in (1, 2, 3)]
    clients[2] |= {"dt": "40ms", "test_only": True}
    with ExitStack() as held:
        devices = [Device(ClientConfig(**c), Budget(tmp_path / "b", None), None, CPU, held) for c in clients]
        monkeypatch.setattr(serving, "SuperLink", lambda _: Link(devices))
        hosting = serving.Hosting(None, None, 3, RoundPolicy(None, 60))
        config = load_config(TABLE, {"federation.split": "person"})
        results = serving.serve(config, RunFolder(tmp_path / "server"), hosting, False)
    assert [list(record.clients) for record in results.rounds] == [["p1", "p2"]] * 2
    sizes = [{name: score.samples for name, score in entry.people.items()} for entry in results.entries]
    assert sizes == [{"p1": 15, "p2": 15}, {"p3": 45}] and results.entries[1].accuracy.quantized > 0.9
    (values,) = {restored(read_netx(path).encoding.encoder, path) for path in tmp_path.glob("**/*.net")}
    assert values.scales == pytest.approx([4.65] * 3, abs=0.11)
    fedta.run(TABLE | {"clients": clients}, "local", export=False)
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("local", "server")), rtol=0, atol=0)


@pytest.mark.parametrize("private", [{}, {"privacy.epsilon": 50, "privacy.repeatable": True}])
def test_masked_people_keep_their_scales_and_get_the_model_of_one_process(tmp_path, monkeypatch, private):
    monkeypatch.chdir(write_people(tmp_path, 4, files=2))
    monkeypatch.setattr("fedta.privacy.readout.algorithm.STEPS", 3)
    clients = [{"name": f"p{n}", "path": str(tmp_path / f"p{n}"), "dt": "20ms"} for n in (1, 2, 3, 4)]
    settings = private | {"data.classes": ["lie", "sit", "stand"], "data.hop": "400ms"}
    settings["federation.rounds"] = 1 if private else 2  # the second aligns by what was sent in the first
    told, about = [], Device.about
    monkeypatch.setattr(Device, "about", lambda *arguments: told.append(about(*arguments)) or told[-1])
    with ExitStack() as held:
        devices = [
            Device(ClientConfig(**c), Budget(tmp_path / "b" / c["name"], None), None, CPU, held) for c in clients
        ]
        link = Link(devices, lambda _, task: task.kind == "finish" and (Declined(reason="is busy"), {}))
        monkeypatch.setattr(serving, "SuperLink", lambda _: link)
        hosting = serving.Hosting(None, None, 4, RoundPolicy(None, 60))
        results = serving.serve(load_config(TABLE, settings), RunFolder(tmp_path / "server"), hosting, False)
    assert all((one.samples, one.signals) == (None, told[0].signals) for one in told[:4])
    assert not private or results.privacy.unit == "person"
    train(load_config(TABLE | {"clients": clients}, settings), RunFolder(tmp_path / "local"))
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("local", "server")), rtol=0, atol=0)


def test_devices_whose_files_state_other_units_agree_on_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(size=(3, 2, 300, 2))
    for device, (unit, size) in enumerate([("mV", 1), ("uV", 1000), ("V", 0.001)]):
        (folder := tmp_path / f"p{device}").mkdir()
        for label, values in zip("ab", noise[device], strict=True):
            sensors = [{"name": name, "units": unit} for name in ("emg1", "emg2")]
            payload = {"interval_ms": 20, "sensors": sensors, "values": (size * values).tolist()}
            (folder / f"{label}.1.json").write_text(json.dumps({"payload": payload}))
    clients = [{"name": f"p{n}", "path": str(tmp_path / f"p{n}"), "dt": "20ms"} for n in range(3)]
    data = {"source": "signals", "encoder": "value", "columns": ["emg*"], "window": "400ms", "dt": "20ms"}
    table = {"data": data, "model": {"hidden": [4]}, "federation": {"rounds": 1, "local_epochs": 1}}
    with ExitStack() as held:
        devices = [Device(ClientConfig(**c), Budget(tmp_path / c["name"], None), None, CPU, held) for c in clients]
        link = Link(devices, lambda _, task: task.kind == "finish" and (Declined(reason="is busy"), {}))
        monkeypatch.setattr(serving, "SuperLink", lambda _: link)
        hosting = serving.Hosting(None, None, 3, RoundPolicy(None, 60))
        serving.serve(load_config(table), folder := RunFolder(tmp_path / "server"), hosting, False)
    found = folder.read_config().data
    assert (found.columns, found.units) == (["emg1", "emg2"], ["mV", "mV"])
    assert found.scale == pytest.approx([1, 1], abs=0.15)
    train(load_config(table | {"clients": clients}), RunFolder(tmp_path / "local"))
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("local", "server")), rtol=0, atol=0)


def test_a_private_device_tells_nothing_of_its_values_or_labels(tmp_path):
    client = ClientConfig(name="p1", path=str(write_people(tmp_path, 1) / "p1"), dt="20ms")
    private = {"privacy.epsilon": 5, "data.scale": 3, "data.columns": ["ax", "ay", "az"]}
    with ExitStack() as held:
        device = Device(client, Budget(tmp_path / "budget", None), tmp_path / "run", CPU, held)
        with pytest.raises(InputError, match=r"needs data\.classes"):
            device.about(Hello(run="a" * 32, config=shared_table(load_config(TABLE, private))))
        config = load_config(TABLE, private | {"data.classes": ["run", "sit", "stand", "lie"]})
        about = device.about(Hello(run="a" * 32, config=shared_table(config)))
    encoder = about.signals.summary().encoder
    assert (encoder.offsets, encoder.scales, about.classes[0]) == ((0, 0, 0), (3, 3, 3), "run")
