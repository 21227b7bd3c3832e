"""A private run with nothing but ε in its config. Devices answer in this process, but in the last test."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tomlkit
import torch
from safetensors.torch import load_file

import fedta
from fedta import InputError, RunError
from fedta.config.load import load_config
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.privacy.mechanism import GRID_STEPS
from fedta.remote.device.answers import Device
from fedta.remote.device.own_data import own_reading
from fedta.remote.flower_link.superlink import Connection
from fedta.remote.protocol.configs import shared_table
from fedta.remote.protocol.messages import Answered, Declined, Hello, RunContext, Task
from fedta.remote.server import serve as serving
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.folder import RunFolder
from fedta.runs.migrate import stored_config
from fedta.runs.model import Model
from fedta.runs.model_file import model_parts, prefixed
from tests.support.direct_link import Link
from tests.support.logs import write_log

DATA = {"source": "signals", "label_column": "label", "window": "400ms", "dt": "20ms"}
TABLE = {"data": DATA, "federation": {"rounds": 2}, "privacy": {"epsilon": 50, "repeatable": True}}
STEPS = {"p1": "20ms", "p2": "20ms", "p3": "40ms"}
FAILED = Declined(reason="has failed"), {}


def client(name):
    return {"name": name, "path": str(Path(name).resolve()), "dt": STEPS[name]}


def answers(name):
    (path,) = Path(f"budget-{name}").glob("*.json")
    return json.loads(path.read_text())["answers"]


def assert_same_model(*runs):
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in runs), rtol=0, atol=0)


@pytest.fixture
def serve(site, monkeypatch):
    for number, name in enumerate(STEPS):
        for split, seconds in (("train", 20), ("test", 2)):
            write_log(Path(name, split, f"{name}-{split}.csv"), seconds=seconds, seed=10 * number + seconds)
    monkeypatch.setenv("FEDTA_CACHE", "cache")
    monkeypatch.setattr("fedta.privacy.readout.algorithm.STEPS", 8)

    def run(settings=None, meddle=lambda name, task: None, resume=False, late=None, total=None):
        """The device p3 joins at the question with the number `late`, if there is one."""
        with ExitStack() as held:
            devices = []
            for name in STEPS:
                own = ClientConfig(**client(name))
                reading = own_reading("own.toml", own, total) if total else None
                devices.append(
                    Device(own, Budget(Path(f"budget-{name}"), total), Path(f"{name}-run"), CPU, held, reading)
                )

            def watch(name, task):
                if late and task.number == late:
                    link.devices[Connection(2, 1, None)] = devices[2]
                return meddle(name, task)

            link = Link(devices[:2] if late else devices, watch)
            monkeypatch.setattr(serving, "SuperLink", lambda _: link)
            hosting = serving.Hosting(None, None, len(link.devices), RoundPolicy(None, 60))
            return serving.serve(load_config(TABLE, settings or {}), RunFolder(Path("server")), hosting, resume)

    Path("own.toml").write_text(tomlkit.dumps({"data": TABLE["data"]}))
    return run


@pytest.mark.parametrize("more", [{}, {"privacy.trains": "all", "model.hidden": [8], "federation.local_epochs": 1}])
def test_a_server_that_is_stopped_twice_gets_the_model_of_one_process(serve, any_noise, more):
    settings, stops = more | {"data.validation": 0.2}, [("p2", 1, 0), ("p3", None, 1)]

    def stop(name, task):
        if stops and stops[0] in ((name, task.number, task.rounds), (name, None, task.rounds)):
            stops.pop(0)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        serve(settings, stop)
    with pytest.raises(InputError, match="add --resume"):
        serve(settings)
    with pytest.raises(InputError, match="another config"):
        serve(settings | {"privacy.epsilon": 40}, resume=True)
    with pytest.raises(KeyboardInterrupt):
        serve(settings, stop, resume=True)
    served = serve(settings, resume=True)
    fedta.run(TABLE | {"clients": [client(name) for name in STEPS]}, "local", settings=settings, export=False)
    assert_same_model("server", "local")
    assert answers("p1") == json.loads(Path("local/privacy/client-0.json").read_text())["answers"]
    assert served.privacy.validation == RunFolder(Path("local")).read_results().privacy.validation is not None
    assert not Path("server/.sums").exists()


def test_devices_with_their_own_budgets_come_and_go(serve):
    """Neither a dropout nor a stop of the server after it costs the others anything."""
    trained = []

    def meddle(name, task):
        if task.question.get("kind") != "readout gradient":
            return None
        if name == "p1":
            trained.append(task.number)
            if len(trained) == 8:
                raise KeyboardInterrupt
        return name == "p2" and len(trained) == 6 and FAILED

    with pytest.raises(KeyboardInterrupt):
        serve({}, meddle, late=1, total=(40, 1e-5))
    results = serve({}, meddle, resume=True, total=(40, 1e-5))
    assert {one.name: one.steps for one in results.privacy.clients} == {"p1": 8, "p2": 7, "p3": 8}
    assert sum(results.privacy.clients[0].shares.values()) == pytest.approx(1)
    assert results.privacy.epsilon == pytest.approx(40) and {one.samples for one in results.privacy.clients} == {None}
    assert RunFolder(Path("p3-run")).read_results().entries[0].accuracy.quantized > 0.9


def test_unsound_answers_are_left_out(serve, caplog):
    def unsound(name, task):
        return name != "p1" and (Answered(deviation=1), {"total": torch.full((3,), torch.nan)})

    with pytest.raises(RunError, match=r"below their quorum.*p2 sent the wrong shape"):
        serve({"federation.secure_aggregation": False}, unsound)


class Asker:
    """A server that asks whatever it likes of a device with 30 samples and ε = 1."""

    def __init__(self, held, run="a" * 32, total=(1, 1e-5), **settings):
        own = ClientConfig(name="a", path=str(Path("a.npz").resolve()), dt="10ms")
        self.device = Device(own, Budget(Path("budget"), total), None, CPU, held)
        lax = {"privacy.epsilon": 100, "privacy.repeatable": True, "data.validation": 0.3}
        table = shared_table(load_config("3.toml", lax | settings).for_duration(220 * 10**6))
        self.about = self.device.about(Hello(run=run, config=table))
        layout = {"shape": (12,), "classes": ("0", "1", "2"), "steps_ns": [10**7], "server_dt_ns": 10**7}
        self.setting = RunContext(run=run, session=self.device.session, config=table, **layout)
        self.model = Model.initial(stored_config(table, "table"), (12,), ("0", "1", "2"), 220 * 10**6)

    def ask(self, share, asked=0, **fields):
        header, tensors = model_parts(self.model)
        question = {"kind": "count", "purpose": "counting", "share": share} | fields
        task = Task(kind="answer", setting=self.setting, rounds=0, model=header, question=question, number=asked)
        return self.device.work(task, prefixed("model", tensors))


def test_a_device_sizes_the_noise_and_keeps_the_count_itself(site):
    with ExitStack() as held:
        server = Asker(held)
        assert server.about.samples is None and not list(Path("budget").glob("*.json"))
        for fields in ({"sensitivity": 1e-9}, {"kind": "samples"}, {"share": -1}):
            with pytest.raises(InputError, match="server"):
                server.ask(**{"share": 0.01} | fields)
        counts = [server.ask(0.02, asked) for asked in range(49)]
        # For ε = 1 and δ = 1e-5, one count needs a deviation of 3.73 (Balle and Wang, 2018).
        assert 1 <= counts[0].record.deviation / (3.7306 / 0.02**0.5) < 1.002  # rounding needs a little more
        assert 0.4 < np.std([int(one.tensors["total"]) / GRID_STEPS for one in counts]) / 26.4 < 1.7  # but 1 in 10⁹
        assert server.ask(0.03, 49).record.cause == "budget"
        assert isinstance(server.ask(0.01, 49, kind="tally", classes=3).record, Declined)
    with ExitStack() as held:
        server = Asker(held)
        assert server.ask(0.02, 48).tensors["total"] == counts[-1].tensors["total"]
        assert server.ask(0.03, 49).record.cause == "budget"
        Path("budget", "a" * 32 + ".json").rename("lost")
    with ExitStack() as held, pytest.raises(InputError, match="unknown what a has spent"):
        Asker(held).ask(0.5)
    Path("lost").rename(Path("budget", "a" * 32 + ".json"))
    with ExitStack() as held, pytest.raises(InputError, match="another budget or schedule"):
        Asker(held, **{"privacy.trains": "all"})
    with ExitStack() as held, pytest.raises(InputError, match="have given ε = 1 and δ = 1e-05"):
        Asker(held, "b" * 32)
    with ExitStack() as held:
        assert Asker(held, "b" * 32, (3, 2e-5)).about.budget == (2, 1e-5)


def test_dp_sgd_leaves_no_budget_for_unplanned_questions(site, any_noise):
    with ExitStack() as held:
        assert Asker(held, **{"privacy.trains": "all"}).ask(0.01).record.cause == "budget"


def test_over_flower_a_server_gets_the_model_of_one_process(site):
    Path("private.toml").write_text("[privacy]\nepsilon = 50\nrepeatable = true\n[federation]\nrounds = 1\n")
    server, steps = site.serve("private.toml", "--insecure", "--clients", 2), {"a": "10ms", "b": "20ms"}
    join = "join", site.address, "--insecure", "--data-dt", "10ms"
    devices = [site.fedta(*join, "--name", name, "--data", f"{name}.npz", "--dt", dt) for name, dt in steps.items()]
    for process in (server, *devices):
        process.ends(0)
    clients = [{"name": name, "path": f"{name}.npz", "dt": dt, "data_dt": "10ms"} for name, dt in steps.items()]
    local = fedta.run("private.toml", "local", settings={"clients": clients}, export=False).results["privacy"]
    assert_same_model("server", "local")
    served = RunFolder(Path("server")).read_results().privacy
    assert [one.shares for one in served.clients] == [one["shares"] for one in local["clients"]]
