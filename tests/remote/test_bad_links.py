"""Links that drop or crawl. The server and the devices are threads of this process, and talk through a relay."""

import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import Future, as_completed
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from threading import Lock, Thread
from time import sleep

import pytest
import torch
from safetensors.torch import load_file

from fedta.config import load_config
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.device.join import take_part
from fedta.remote.flower_link.superlink import SuperLink
from fedta.remote.protocol.address import Address
from fedta.remote.protocol.keys import Keys, read_invite
from fedta.remote.server.exchange import Exchange
from fedta.remote.server.federation import RemoteFederation, RoundPolicy
from fedta.remote.server.serve import Hosting, serve
from fedta.runs.folder import RunFolder
from fedta.stages.train import train
from tests.support.relay import Relay

PATIENCE_SECONDS = 180
QUICK = {"federation.rounds": 2, "federation.local_epochs": 1, "data.validation": 0}


def in_thread(function, *arguments):
    """Unlike an executor's, this thread lets pytest end if a lost message leaves it waiting for good."""
    ended = Future()

    def run():
        try:
            ended.set_result(function(*arguments))
        except Exception as error:
            ended.set_exception(error)

    Thread(target=run, daemon=True).start()
    return ended


@pytest.fixture
def tasks_done(monkeypatch):
    """Counts how often a device worked on each task."""
    done, work, one_at_a_time = Counter(), Device.work, Lock()

    def counted(self, task, tensors):
        with one_at_a_time:  # the kernels are not made for threads
            done[self.name, task.kind, task.rounds] += 1
            return work(self, task, tensors)

    monkeypatch.setattr(Device, "work", counted)
    return done


@pytest.fixture
def federate(site, monkeypatch, tasks_done):
    """Run a federation, with short time limits. `addresses` says where each device finds the server."""
    monkeypatch.setenv("FEDTA_CACHE", "cache")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name in ("flower_link.fleet_client.HOLD", "flower_link.gate.HOLD"):
        monkeypatch.setattr(f"fedta.remote.{name}_SECONDS", 0.3)
    for name in ("flower_link.fleet_client.SILENCE", "device.reach.SILENCE"):
        monkeypatch.setattr(f"fedta.remote.{name}_SECONDS", 0.1)

    def join(name, address, keys):
        client = ClientConfig(name=name, path=str(Path(f"{name}.npz").resolve()), dt="10ms")
        with ExitStack() as held:
            device = Device(client, Budget(Path(f"{name}-budget"), None), Path(name), CPU, held)
            take_part(device, address, keys and read_invite(Path(f"{name}.invite")), 60)

    def run(addresses, settings, keys=None, quorum=None, serve=serve):
        hosting = Hosting(Address.parse(site.address), keys, len(addresses), RoundPolicy(quorum, 3600))
        endings = []
        for name, address in addresses.items():
            if keys:
                keys.invite(name, Address.parse(address), Path(f"{name}.invite"))
            endings.append(in_thread(join, name, Address.parse(address), keys))
        server = in_thread(serve, load_config("3.toml", settings), RunFolder(Path("server")), hosting, False)
        for ended in as_completed([*endings, server], PATIENCE_SECONDS):
            ended.result()
        return server.result().model_dump()

    return run


def before_each_message(monkeypatch, action):
    send = SuperLink.send

    def sent(self, connection, record, tensors=None):
        action(record)
        return send(self, connection, record, tensors)

    monkeypatch.setattr(SuperLink, "send", sent)


@pytest.mark.parametrize("how", ["reset", "black hole"])
def test_a_cut_at_any_moment_loses_nothing_and_repeats_no_work(site, federate, tasks_done, monkeypatch, how):
    """Each kind of request is lost once on its way up, and once more as its response, for each kind of message."""
    lost, messages = set(), ["none"]

    def cut_the_held_poll(record):
        messages.append(record.kind)
        if record.kind == "train" and record.rounds == 1:
            sleep(0.1)
            relay.cut(how, 0.3)

    def cut_once(pipe, direction, data):
        if request := re.match(rb"POST /v1/fleet/([a-z-]+)", data):
            pipe.last_request = request[1].decode()
        elif data.startswith(b"GET"):
            pipe.last_request = None
        moment = "none" if pipe.last_request in signing_on else messages[-1], pipe.last_request, direction
        if moment in moments - lost:
            lost.add(moment)
            relay.cut(how, 0)

    requests, directions = ("pull-messages", "pull-object", "push-messages", "push-object"), ("up", "down")
    signing_on = "register-node", "activate-node"
    moments = {
        *product(["none"], signing_on, directions),
        *product(("hello", "train", "finish"), requests, directions),
        *product(["stop"], requests[:2], ["down"]),
    } - {(kind, "pull-messages", "up") for kind in ("hello", "train", "finish")}  # such a poll is sent before them
    before_each_message(monkeypatch, cut_the_held_poll)
    with Relay(site.address, watch=cut_once) as relay:
        results = federate({"a": relay.address}, QUICK)
    assert lost == moments and set(tasks_done.values()) == {1}
    assert results["resolutions"][0]["test_samples"] == 10
    clients = [{"name": "a", "path": "a.npz", "dt": "10ms"}]
    train(load_config("3.toml", QUICK | {"clients": clients}), RunFolder(Path("local")))
    served, local = (load_file(f"{run}/model.safetensors") for run in ("server", "local"))
    assert all(torch.equal(served[name], local[name]) for name in local)


def test_a_device_that_was_cut_off_past_the_deadline_gets_the_model(site, federate, tasks_done, monkeypatch):
    """The link of b swallows the task of the last round, and comes back only when the others are to finish."""
    run, finish = Exchange.run, RemoteFederation.finish

    def until_a_has_answered(self, peers, needed, seconds):
        run(self, [peer for peer in peers if peer.name == "a"], needed, seconds)
        run(self, [peer for peer in peers if peer.name == "b"], needed, 0.2)

    def cut_b_off(record):
        if record.kind == "train":
            relay.cut("black hole", 3600)

    def finish_with_the_link_back(*arguments):
        monkeypatch.setattr(Exchange, "run", run)
        relay.cut("reset", 0)
        return finish(*arguments)

    monkeypatch.setattr(Exchange, "run", until_a_has_answered)
    monkeypatch.setattr(RemoteFederation, "finish", finish_with_the_link_back)
    before_each_message(monkeypatch, cut_b_off)
    with Relay(site.address) as relay:
        results = federate({"a": site.address, "b": relay.address}, QUICK | {"federation.rounds": 1}, quorum=1)
    assert results["rounds"][0]["left_out"] == {"b": "missed the deadline of 0.2 s"}
    assert results["resolutions"][0]["test_samples"] == 20 and set(tasks_done.values()) == {1}


def test_a_server_that_stops_at_the_very_end_still_gets_the_scores(site, federate, monkeypatch, caplog):
    def disk_full(*_):
        raise OSError

    def stop_and_resume(config, folder, hosting, _):
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr("fedta.remote.server.serve.record_results", disk_full)
            serve(config, folder, hosting, False)
        caplog.clear()
        while "Waiting for the server" not in caplog.text:
            sleep(0.05)
        return serve(config, folder, hosting, True)

    caplog.set_level("INFO", "fedta")
    results = federate({"a": site.address}, QUICK, serve=stop_and_resume)
    assert results["resolutions"][0]["test_samples"] == 10


def test_an_upload_may_outlast_flowers_time_limits(site, federate, tasks_done, monkeypatch):
    """The update takes two seconds each way, and Flower's limits of 180 s and 305 s become one second."""
    monkeypatch.setattr("flwr.supercore.corestate.in_memory_corestate.OBJECT_PUSH_SESSION_TTL_SECONDS", 1)
    monkeypatch.setattr("flwr.superlink.routers.fleet.node_auth.TIMESTAMP_TOLERANCE", 1 - 5)
    settings = QUICK | {"federation.rounds": 1, "model.hidden": [104, 104]}

    def throttle_training(record):
        relay.rates = {"up": 28_000, "down": 28_000} if record.kind == "train" else {}

    before_each_message(monkeypatch, throttle_training)
    with Relay(site.address) as relay:
        results = federate({"a": relay.address}, settings, Keys(Path("keys")))
    assert results["rounds"][0]["received_bytes"] > 2 * 28_000 and set(tasks_done.values()) == {1}
    assert results["resolutions"][0]["test_samples"] == 10


def test_a_cut_loses_only_a_small_piece_of_an_update():
    program = (
        "from fedta.remote import require_flower; require_flower('This test'); from flwr.app import Array;"
        "print(len(Array('uint8', (1 << 20,), 'bytes', bytes(1 << 20)).slice_array()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "16"
