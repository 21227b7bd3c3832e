"""Secure aggregation between a server and its devices, which answer in this process."""

import json
import shutil
from collections import Counter
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fedta import InputError, RunError
from fedta.config import load_config
from fedta.config.sections import ClientConfig
from fedta.federation import local
from fedta.federation.client import PlainClient
from fedta.federation.questions import summed
from fedta.federation.sums import Sheet
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.device.folder import LastRound
from fedta.remote.device.identity import Identity
from fedta.remote.protocol.messages import Declined, DeviceInfo, Ready, Stepped, bytes_in
from fedta.remote.server import serve as serving
from fedta.remote.server.federation import RoundPolicy
from fedta.remote.server.roster import Roster
from fedta.remote.server.sums import Sums
from fedta.runs.folder import RunFolder
from fedta.secure import Group
from fedta.secure.device_state import DeviceState
from fedta.secure.masks import from_packed, to_signed
from fedta.secure.messages import MaskReply, unpack
from fedta.stages.train import train
from tests.support.direct_link import Link

TABLE = {
    "data": {"classes": ["0", "1", "2"], "duration": "220ms", "validation": 0.0},
    "model": {"hidden": [32]},
    "federation": {"rounds": 1, "local_epochs": 1, "refit_readout": False},
    "training": {"class_weights": {}},  # or the classes would be counted in a sum before the first round
}
PRIVATE = {"privacy.epsilon": 50, "privacy.repeatable": True}
METHODS = {"plain": {}, "DP-SGD": PRIVATE | {"privacy.trains": "all"}, "readout": PRIVATE}
FAILED = Declined(reason="has failed"), {}
WEIGHT = "readout.synapses.weight"


class Devices:
    """Devices named d00, d01, ..., each with a part of the frames."""

    def __init__(self, arrays, monkeypatch, size, settings):
        self.names, self.settings, self.monkeypatch = [f"d{n:02}" for n in range(size)], settings, monkeypatch
        for number, name in enumerate(self.names):
            own = slice(number, None, 16) if size > 3 else slice(number, 30 + 10 * number, 3)
            np.savez(name, **arrays | {key: arrays[key][own] for key in ("x_train", "y_train")})
        self.clients = [{"name": name, "path": str(Path(f"{name}.npz").resolve()), "dt": "10ms"} for name in self.names]
        self.received, self.task, self.finishing = [], None, ()

    def name_people(self, *people):
        """Say whose the samples of each device are."""
        for name, person in zip(self.names, people, strict=True):
            own = dict(np.load(f"{name}.npz"))
            np.savez(name, **own, person_train=np.resize(person, len(own["y_train"])))

    def serve(self, meddle=lambda name, stage: None, quorum=None, totals=None, identities=None, is_slow=None):
        """Run or resume with devices that have just started. `meddle` may answer for one, at "task" or at a step."""

        def in_task(name, task):
            self.task = task
            if task.kind == "finish" and name not in self.finishing:  # exporting would take most of the time
                return FAILED
            return meddle(name, "task")

        def recorded(call):
            if is_slow and is_slow(link.devices[call.connection].name, call.payload.record):
                return None
            reply = Link.reply(link, call)
            self.received.append((link.devices[call.connection].name, call.payload.record, reply))
            return reply

        with ExitStack() as held:
            devices = [
                Device(
                    ClientConfig(**own),
                    Budget(Path("budgets", name), (totals or {}).get(name)),
                    Path(name),
                    CPU,
                    held,
                    identity=(identities or {}).get(name),
                )
                for name, own in zip(self.names, self.clients, strict=True)
            ]
            link = Link(devices, in_task, lambda name, step: meddle(name, step.stage))
            link.reply = recorded
            self.monkeypatch.setattr(serving, "SuperLink", lambda _: link)
            hosting = serving.Hosting(None, None, len(devices), RoundPolicy(quorum, 1 if is_slow else 60))
            return serving.serve(load_config(TABLE, self.settings), RunFolder(Path("server")), hosting, resume=True)

    def assert_model_of_one_process(self):
        train(load_config(TABLE, self.settings | {"clients": self.clients}), RunFolder(Path("local")))
        served, alone = (load_file(f"{run}/model.safetensors") for run in ("server", "local"))
        torch.testing.assert_close(served, alone, rtol=0, atol=0)

    def assert_spent_as_one_process(self):
        for number, name in enumerate(self.names):
            alone = json.loads(Path(f"local/privacy/client-{number}.json").read_text())
            assert [ledger(name).get(key) for key in ("answers", "steps")] == [alone.get("answers"), alone.get("steps")]

    def sent_at(self, stage):
        """Return the name, the step and the reply, for each step of this stage that a device took."""
        return [one for one in self.received if isinstance(one[2].record, Stepped) and one[1].stage == stage]

    def is_training(self):
        return self.task.kind == "train" or self.task.question.get("kind") == "readout gradient"


def ledger(name):
    (path,) = Path("budgets", name).glob("*.json")
    return json.loads(path.read_text())


@pytest.fixture
def devices(site, arrays, monkeypatch, any_noise):
    monkeypatch.setenv("FEDTA_CACHE", "cache")
    monkeypatch.setattr("fedta.privacy.readout.algorithm.STEPS", 5)
    return lambda size, settings: Devices(arrays, monkeypatch, size, settings)


def test_the_server_receives_nothing_like_an_update_and_gets_their_mean(devices, monkeypatch):
    vectors, encode = [], Sheet.encode
    monkeypatch.setattr(Sheet, "encode", lambda *arguments: vectors.append(encode(*arguments)) or vectors[-1])
    group = devices(3, {"federation.aggregator": "fedavg", "data.validation": 0.2, "model.hidden": [200]})
    results = group.serve()

    for _, _, (record, tensors) in group.received:
        assert isinstance(record, DeviceInfo | Ready | Stepped | Declined) and tensors.keys() <= {"bytes"}
        assert getattr(record, "samples", None) is None
    masked = [bytes_in(reply.tensors) for _, _, reply in group.sent_at("mask")]
    longest_other = max(
        len(bytes_in(reply.tensors)) for *_, reply in group.received if bytes_in(reply.tensors) not in masked
    )
    assert len(masked) == 9 and longest_other < 1000  # three devices train, measure and validate
    for message, vector in product(masked[:3], vectors[:3]):
        seen = to_signed(from_packed(unpack(message, MaskReply).masked))[:-1]
        for shown in (np.asarray, np.sign, lambda values: values % 256):
            assert abs(np.corrcoef(shown(seen), shown(vector))[0, 1]) < 6 / len(vector) ** 0.5 < 0.1

    rounds = [LastRound.read(Path(name, "round.safetensors")).answer for name in group.names]
    mean = np.average([one.state[WEIGHT].double() for one in rounds], axis=0, weights=[one.samples for one in rounds])
    assert np.abs(rounds[0].state[WEIGHT].numpy() - mean).max() > 1e-3
    np.testing.assert_allclose(load_file("server/model.safetensors")[f"parameters/{WEIGHT}"], mean, rtol=0, atol=4e-6)
    assert results.secure_aggregation and results.rounds[0].clients == {name: {} for name in group.names}


@pytest.mark.parametrize("method", METHODS)
def test_three_of_sixteen_drop_out_at_each_stage_in_turn(devices, monkeypatch, method):
    group = devices(16, METHODS[method] | {"federation.rounds": 5})
    # By round, the stage at which each device drops out. Only a dropout calls for `confirm`.
    drops = [
        dict.fromkeys(("d00", "d07", "d15"), "task"),
        dict.fromkeys(("d01", "d02", "d03"), "share"),
        dict.fromkeys(("d04", "d07", "d14"), "mask"),
        {"d05": "mask", "d06": "confirm", "d08": "confirm"},
        dict.fromkeys(("d00", "d09", "d10"), "unmask"),
    ]
    missing = [{name for name, stage in one.items() if stage not in ("confirm", "unmask")} for one in drops]

    def meddle(name, stage):
        return group.is_training() and drops[group.task.rounds].get(name) == stage and FAILED

    results = group.serve(meddle)
    assert [set(record.left_out) for record in results.rounds] == missing
    if method == "DP-SGD":  # the verdict and --from need the noised sizes
        assert all(client.samples == ledger(client.name)["plan"]["size"] for client in results.privacy.clients)

    if method == "readout":  # those who have the vectors of a group of 16 have added the noise for that
        ask = local.LocalFederation.ask

        def ask_the_rest(federation, model, question, everyone=False):
            if question.as_record()[0]["kind"] != "readout gradient":
                return ask(federation, model, question, everyone)
            rest = [one for one in federation.clients if one.name not in missing[model.rounds]]
            return summed(one.answer(question, model, Group(16 if model.rounds else 13)) for one in rest)

        monkeypatch.setattr(local.LocalFederation, "ask", ask_the_rest)
    else:  # those who dropped out of the sum had trained, which their optimisers remember

        def drawn(_, index, clients):
            return [one for one in clients if index or one.name not in missing[0]]

        def arrived(model, answers):
            return (answer for answer in answers if answer[0].name not in missing[model.rounds])

        monkeypatch.setattr(local, "participants", drawn)
        monkeypatch.setattr(local, "checked", arrived)
    group.assert_model_of_one_process()


@pytest.mark.parametrize("method", METHODS)
def test_all_are_killed_at_each_stage_and_lose_nothing(devices, method):
    group, stops = (
        devices(4, METHODS[method] | {"federation.rounds": 2}),
        ["task", "share", "mask", "confirm", "unmask"],
    )

    def meddle(name, stage):
        """Stop when two have answered. The stage `confirm` needs a dropout."""
        if stops and name == "d02" and group.is_training() and stage == stops[0]:
            stops.pop(0)
            raise KeyboardInterrupt
        return stops[:1] == ["confirm"] and group.is_training() and (name, stage) == ("d03", "mask") and FAILED

    while stops:
        with pytest.raises(KeyboardInterrupt):
            group.serve(meddle)
    group.serve()
    group.assert_model_of_one_process()
    if method != "plain":
        group.assert_spent_as_one_process()
    assert not Path("server/.sums").exists()


def test_an_attempt_with_too_few_survivors_is_never_unmasked_and_costs_nothing(devices, caplog):
    group = devices(5, PRIVATE)
    group.serve(lambda name, stage: group.is_training() and name > "d02" and stage == "mask" and FAILED)
    helped = [(name, step.number) for name, step, _ in group.sent_at("unmask")]
    assert "starts again, with nothing unmasked" in caplog.text and len(helped) == len(set(helped))
    assert len(group.sent_at("mask")) == len(helped) + 5 * 2 * 3  # for each gradient, two attempts by three devices
    gradients = [one for one in ledger("d00")["answers"] if one["group"] == 3]
    assert sum(one["times"] for one in gradients) == 5 and {one["honest"] for one in gradients} == {1}
    assert sum(one["share"] * one["times"] for one in ledger("d00")["answers"]) == pytest.approx(1)


@pytest.mark.parametrize("failing", ["mask", "unmask"])
def test_a_sum_that_too_few_are_left_to_finish_drops_its_round(devices, caplog, failing):
    group = devices(5, {"federation.rounds": 2})

    def meddle(name, stage):
        return (group.task.rounds, stage) == (0, failing) and name > "d01" and FAILED

    results = group.serve(meddle, quorum=2)
    assert [len(record.clients) for record in results.rounds] == [0, 5] and "A sum is lost" in caplog.text
    assert {(task.rounds, task.number) for _, task, _ in group.received if task.kind == "train"} == {(0, 0), (1, 1)}


def test_a_sum_that_is_lost_again_and_again_stops_the_run_before_it_drains_the_budget(devices):
    group = devices(4, PRIVATE)
    with pytest.raises(RunError, match="lost 3 times in a row"):
        group.serve(lambda name, stage: stage == "unmask" and name > "d01" and FAILED)
    assert sum(one.get("times", 1) for one in ledger("d00")["answers"]) == 3
    assert len(group.serve().rounds[0].clients) == 4


def test_a_late_vector_is_in_no_sum(devices, monkeypatch):
    group = devices(4, {"federation.rounds": 2})

    def is_slow(name, request):
        """The first vector of d03 arrives once the others are helping to unmask."""
        return (name, getattr(request, "stage", None)) == ("d03", "mask") and not group.sent_at("unmask")

    first, second = group.serve(is_slow=is_slow).rounds
    assert "missed the deadline" in first.left_out["d03"] and len(second.clients) == 4
    assert ("d03", 0) in [(name, step.number) for name, step, _ in group.sent_at("mask")]
    checked = local.checked
    monkeypatch.setattr(local, "checked", lambda model, sent: list(checked(model, sent))[: 4 if model.rounds else 3])
    group.assert_model_of_one_process()


def test_a_masked_run_goes_on_masked_with_two_devices_and_stops_with_one(devices):
    group = devices(3, {"federation.rounds": 3})
    with pytest.raises(RunError, match=r"round 3 is below its quorum, with 1 of 2.*never unmasked"):
        group.serve(lambda name, stage: int(name[1:]) < group.task.rounds and FAILED, quorum=1)
    assert Counter(step.number for _, step, _ in group.sent_at("mask")) == {0: 3, 1: 2}
    assert {type(reply.record) for *_, reply in group.received} == {DeviceInfo, Ready, Stepped, Declined}


@pytest.mark.parametrize(("value", "reason"), [(torch.nan, "turned NaN"), (1e30, "too large")])
def test_a_device_keeps_an_unsound_update_out_of_the_sum(devices, monkeypatch, value, reason):
    honest = PlainClient.train

    def unsound(client, *arguments):
        update = honest(client, *arguments)
        if client.name == "d01":
            update.state[WEIGHT][0, 0] = value
        return update

    monkeypatch.setattr(PlainClient, "train", unsound)
    (record,) = devices(3, {}).serve().rounds
    assert list(record.clients) == ["d00", "d02"] and reason in record.left_out["d01"]


def test_an_answer_that_was_masked_is_not_given_again_for_free_without_a_mask(devices):
    group = devices(4, PRIVATE)

    def meddle(name, stage):
        if stage == "unmask":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        group.serve(meddle)
    (paid,) = ledger("d00")["answers"]
    shutil.move("server/.sums/0.safetensors", "withheld")
    group.monkeypatch.setattr(Sums, "masked", False)
    with pytest.raises(KeyboardInterrupt):
        group.serve(lambda name, stage: group.task.number and meddle(name, "unmask"))
    assert [one["share"] for one in ledger("d00")["answers"]] == [paid["share"]] * 2


def test_a_finished_device_keeps_no_answer_that_lacks_noise(devices):
    group = devices(4, {"privacy.epsilon": 50})
    group.name_people("ann", "bo", "cy", "di")
    group.finishing = ["d00"]
    assert group.serve().privacy.unit == "person"
    for name, finished in (("d00", True), ("d01", False)):
        state = unpack(Path(name, "masks.bin").read_bytes(), DeviceState)
        assert state.opened and (state.attempt is None) == finished
        assert load_file(f"{name}/answer.safetensors")["total"].any() != finished
    assert RunFolder(Path("d00")).read_results().training_people == ["ann"]


def test_a_protected_person_cannot_join_with_a_second_device(devices, monkeypatch):
    group = devices(3, {"privacy.epsilon": 50, "privacy.unit": "person"})
    group.name_people("ann", "bo", "Ann")

    def refuse(roster, connection, who, objection):
        raise InputError(objection)

    monkeypatch.setattr(Roster, "_refuse", refuse)
    with pytest.raises(InputError, match=r"the same person as d0[02]"):
        group.serve()


def test_a_device_refuses_to_protect_people_of_whom_only_some_are_named(devices):
    group = devices(3, {"privacy.epsilon": 50, "privacy.unit": "person"})
    group.name_people(["ann", ""], "bo", "cy")
    with pytest.raises(InputError, match="the person of each training sample, or of none"):
        group.serve()


def pinned(names):
    Path("peers.txt").write_text("".join(f"{name} {Identity.of(name).public}\n" for name in names))
    return {name: Identity.of(name, Path("peers.txt")) for name in names}


def test_a_device_with_its_own_budget_shares_the_noise_only_with_peers_that_it_has_pinned(devices):
    group = devices(6, {"privacy.epsilon": 50})
    identities = pinned(group.names) | {"d01": Identity.of("d01")}
    group.serve(totals=dict.fromkeys(("d00", "d01"), (50, 1e-5)), identities=identities)
    deviations = {name: reply.record.deviation for name, _, reply in group.sent_at("mask")}
    assert deviations["d00"] == pytest.approx(deviations["d02"]) == deviations["d01"] / 2  # four are trusted


def test_a_device_with_peers_refuses_strangers_small_groups_and_unmasked_sums(devices):
    group = devices(6, {"federation.rounds": 2})
    identities = pinned(group.names)
    with pytest.raises(RunError, match="d00 refuses a step: the group has a device that is not in the file"):
        group.serve(identities=identities | {"d05": Identity()})
    with pytest.raises(RunError, match="the group has 4 members, and this device needs 5"):
        group.serve(lambda name, stage: name > "d03" and FAILED, identities=identities)
    assert not group.sent_at("mask")
    with pytest.raises(InputError, match="sends only masked sums"):
        group.serve(lambda name, stage: setattr(group.task, "member", None), identities=identities)

    for text, words in (("a b\n", "line 1, is not"), (f"d00 {identities['d00'].public}", "at least 3")):
        Path("bad.txt").write_text(text)
        with pytest.raises(InputError, match=words):
            Identity.of("d00", Path("bad.txt"))
    with pytest.raises(InputError, match="lacks this device's own line"):
        Identity.of("other", Path("peers.txt"))
