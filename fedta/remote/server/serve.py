"""`fedta serve`: wait for the devices, run the rounds, and hand out the result."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from uuid import uuid4

from fedta.config import Config
from fedta.config.specs import privacy_of
from fedta.data.durations import Durations, overall, warn_if_unlike
from fedta.data.spelling import respelled
from fedta.federation.rounds import Checkpoint, run_rounds
from fedta.remote.flower_link.superlink import SuperLink
from fedta.remote.protocol.address import Address
from fedta.remote.protocol.configs import NOT_SHARED, shared_table, with_clients
from fedta.remote.protocol.keys import Keys
from fedta.remote.protocol.messages import DeviceInfo
from fedta.remote.server.exchange import GRACE_SECONDS
from fedta.remote.server.federation import RemoteFederation, RoundPolicy
from fedta.remote.server.pooling import server_results
from fedta.remote.server.roster import DataLayout, Peer, Roster, client_config
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model
from fedta.runs.model_file import load_checkpoint, save_checkpoint, save_model
from fedta.runs.results import Origin, Results
from fedta.runs.verdict import record_results
from fedta.stages.fit import chosen_model, cross_validate, offsets_for, plan_fitting, save_start, with_frozen_statistics
from fedta.stages.load import with_agreed_encoder
from fedta.stages.prepare import check_network
from fedta.stages.start import NEEDS_FROM, earlier_model, origin_of, started_from, stored_start, with_inherited_classes
from fedta.stages.training_data import earlier_training
from fedta_hardware import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hosting:
    """Where the server listens, whom it admits and how long it waits. Without `keys` it admits anyone."""

    address: Address
    keys: Keys | None
    clients: int  # how many to wait for before the first round
    rules: RoundPolicy


def serve(config: Config, folder: RunFolder, hosting: Hosting, resume: bool, start: Path | None = None) -> Results:
    """Run or resume a federation as its server, and return the results that it writes to `folder`.

    A new run takes its first model from the run `start`, if there is one. Its config must then be `inheriting`.
    """
    resume = resume and (folder.checkpoint_file.is_file() or folder.results_file.is_file())
    if not resume:
        folder.check_free()
        if config.training.freeze_statistics and not start:
            raise InputError(NEEDS_FROM)
    elif not folder.checkpoint_file.is_file():
        folder.check_same(config, folder.read_config(), NOT_SHARED)
        log.info("%s has finished.", folder.path)
        return folder.read_results()
    link = SuperLink(hosting.keys)
    with link.listening(hosting.address), folder.held():
        log.info("Listening at %s, %s.", hosting.address, "for invited devices" if hosting.keys else "for anyone")
        if hosting.keys and not hosting.keys.guests():
            log.warning("Nobody is invited yet. Run `fedta invite NAME` in this folder.")
        last, federation = (
            _resume(config, folder, link, hosting) if resume else _begin(config, folder, link, hosting, start)
        )
        last, origin = _trained(last, federation, folder)
        model = federation.with_newcomers(last.model)
        reports = federation.finish(model, origin)
        temperatures = [report.temperature for report in reports.values() if report.temperature]
        model = replace(model, temperature=median(temperatures) if temperatures else model.temperature)
        folder.write_config(model.config)
        save_model(folder.model_file, model)
        members = {name: peer.about for name, peer in federation.roster.peers.items()}
        results = server_results(model, last.history, members, reports, folder)
        results.record_origin(origin, federation.notes.get("earlier_people", ()))
        record_results(folder, results)
        folder.checkpoint_file.unlink()
        federation.roster.dismiss()
    return results


Start = tuple[Checkpoint[Model], RemoteFederation]


def _trained(
    last: Checkpoint[Model], federation: RemoteFederation, folder: RunFolder
) -> tuple[Checkpoint[Model], Origin | None]:
    """Run the rounds that remain, and return the last with the model that the run keeps, and what it started from."""
    save = partial(save_checkpoint, folder, federation)
    if not folder.start_file.is_file():
        return run_rounds(federation.spec, federation, last, save), None
    first, origin = stored_start(folder, last.model.config)
    cross_validate(federation, first, origin, folder)
    last = run_rounds(federation.spec, federation, last, save, offsets_for(origin))
    return replace(last, model=chosen_model(federation, first, last.model, origin, folder)), origin


def _begin(given: Config, folder: RunFolder, link: SuperLink, hosting: Hosting, start: Path | None) -> Start:
    """Wait for the first devices, and build the initial model for their data."""
    earlier = earlier_model(start) if start else None
    roster = Roster(link, uuid4().hex, given)
    log.info("Waiting for %d client%s.", hosting.clients, "s" if hosting.clients > 1 else "")
    roster.poll_until(lambda: len(roster.ready()) >= hosting.clients and bool(roster.trainers()))
    members, trainers = ([peer.about for peer in peers] for peers in (roster.ready(), roster.trainers()))
    named = DataLayout.of(given, members).classes
    if earlier:
        given = with_inherited_classes(given, named, earlier)
    roster.layout = layout = DataLayout.of(given, members)
    if len(layout.classes) < 2:
        raise InputError("the devices have one class between them. List all classes in data.classes.")
    durations = [Durations(about.dt_ns, about.typical_ns, about.longest_ns) for about in trainers]
    warn_if_unlike(durations)
    typical_ns, longest_ns = overall(durations)
    roster.typical_ns = typical_ns
    given = with_agreed_encoder(given, {one.name: one.signals.summary() for one in trainers if one.signals})
    roster.config = with_clients(shared_table(given), [*map(client_config, members)]).for_duration(typical_ns)
    check_network(roster.config, layout.shape)
    model = Model.initial(roster.config, layout.shape, layout.classes, longest_ns, typical_ns)
    notes: dict[str, Any] = {"run": roster.run, "first_clients": len(trainers)}
    if start and earlier:
        present = _present_classes(RemoteFederation(roster, hosting.rules, model, notes), model, named)
        samples = sum(about.samples for about in trainers)
        roster.config = with_frozen_statistics(roster.config, earlier, present, samples)
        model = started_from(replace(model, config=roster.config), earlier, str(start))
        save_start(folder, model, origin_of(start, earlier, plan_fitting(roster.config, earlier, present, samples)))
        notes["earlier_people"] = [*earlier_training(RunFolder(start)).people]
    else:
        folder.start_file.unlink(missing_ok=True)  # of a run that was stopped before it began
    federation = RemoteFederation(roster, hosting.rules, model, notes)
    # Saved now, so that devices find the same run after a stop in its first round.
    save_checkpoint(folder, federation, Checkpoint(model))
    folder.write_config(model.config)
    return Checkpoint(model), federation


def _present_classes(federation: RemoteFederation, model: Model, named: Sequence[str]) -> list[str]:
    """Return the classes that the devices have training samples of. Private ones tell only which they have `named`."""
    if privacy_of(model.config).secret:
        return respelled(named, model.classes)
    counts = federation.class_counts(model)
    return [name for name, count in zip(model.classes, counts, strict=True) if count]


def _resume(given: Config, folder: RunFolder, link: SuperLink, hosting: Hosting) -> Start:
    """Load the checkpoint, and wait for its devices to return."""
    last, _, notes = load_checkpoint(folder)
    model = last.model
    if "run" not in notes:
        raise InputError(f"{folder.path} began in one process. Go on with `fedta run --resume`.")
    folder.check_same(given, model.config, NOT_SHARED)
    folder.write_config(model.config)
    roster = Roster(link, notes["run"], model.config)
    roster.layout, roster.typical_ns = DataLayout(model.shape, model.classes), model.typical_ns
    for member in notes["members"]:  # the encoder is fitted by now, so their signals no longer matter
        roster.peers[member["name"]] = Peer(DeviceInfo.model_validate(member | {"signals": None}))
    federation = RemoteFederation(roster, hosting.rules, model, notes)
    log.info("Resuming after round %d. Waiting for %s.", model.rounds, ", ".join(roster.peers))
    # After the last round, devices that have their files may have stopped waiting.
    if model.rounds < model.config.federation.rounds:
        roster.poll_until(lambda: len(roster.trainers()) >= federation.quorum)
    roster.poll_until(lambda: len(roster.ready()) == len(roster.peers), GRACE_SECONDS)
    return last, federation
