"""`fedta serve`: wait for the devices, run the rounds, and hand out the result."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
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
from fedta.remote.server.estimates import with_estimates, with_summed_encoder
from fedta.remote.server.exchange import GRACE_SECONDS
from fedta.remote.server.federation import RemoteFederation, RoundPolicy
from fedta.remote.server.journal import Journal
from fedta.remote.server.pooling import server_results
from fedta.remote.server.roster import DataLayout, Peer, Roster, client_config
from fedta.remote.server.sums import Sums
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model
from fedta.runs.model_file import load_checkpoint, save_checkpoint, save_model
from fedta.runs.results import Origin, Results
from fedta.runs.verdict import record_results
from fedta.secure import Group
from fedta.stages.balance import with_class_weights
from fedta.stages.chip_budget import plan_sentence, planned
from fedta.stages.fit import (
    chosen_model,
    cross_validate,
    offsets_for,
    plan_fitting,
    save_start,
    with_frozen_statistics,
    with_plain_labels,
)
from fedta.stages.fixed_model import first_model, log_unused, with_structure_of
from fedta.stages.load import with_agreed_encoder, with_units
from fedta.stages.prepare import NOISED_VALIDATION, check_network
from fedta.stages.start import NEEDS_FROM, earlier_model, origin_of, started_from, stored_start, with_inherited_classes
from fedta.stages.training_data import earlier_training
from fedta_hardware.errors import InputError, RunError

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
    journal, stored = Journal(folder), folder.checkpoint_file.is_file() or folder.results_file.is_file()
    stopped_run = None if stored else journal.run_to_continue(config, resume)
    if not (resume and stored):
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
        if stored:
            last, federation = _resume(config, folder, link, hosting)
        else:
            if not stopped_run:
                journal.remove()
            last, federation = _begin(Roster(link, stopped_run or uuid4().hex, config), folder, hosting, start)
        last, origin = _trained(last, federation, folder)
        model = federation.with_newcomers(last.model)
        reports = federation.finish(model, origin)
        temperatures = [report.temperature for report in reports.values() if report.temperature]
        model = replace(model, temperature=median(temperatures) if temperatures else model.temperature)
        folder.write_config(model.config)
        save_model(folder.model_file, model)
        members = {name: peer.about for name, peer in federation.roster.peers.items()}
        results = server_results(model, last, members, reports, folder)
        results.secure_aggregation = federation.notes.get("masked_throughout", False)
        results.record_origin(origin, federation.notes.get("earlier_people", ()))
        record_results(folder, results)
        folder.checkpoint_file.unlink()
        journal.remove()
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


def _begin(roster: Roster, folder: RunFolder, hosting: Hosting, start: Path | None) -> Start:
    """Wait for the first devices, and build the initial model for their data."""
    earlier = earlier_model(start) if start else None
    stated = roster.config  # the devices' config no longer tells which keys are unset
    weights = stated.training.class_weights
    sums = Sums(roster, Journal(folder), hosting.rules.deadline_seconds)
    log_unused(roster.config)
    members, named = _first_members(sums, hosting, earlier)
    trainers, layout = [about for about in members if about.trains], roster.layout
    assert layout is not None
    durations = [
        Durations(about.dt_ns, about.typical_ns, about.longest_ns)
        for about in trainers
        if about.typical_ns and about.longest_ns
    ]
    if not durations:
        raise RunError("all devices that train have gone. The answers so far are saved. Go on with --resume.")
    warn_if_unlike(durations)
    typical_ns, longest_ns = overall(durations)
    row = {key: getattr(stated.model, key) for key in ("receptive_field", "channel_delay")}
    config = roster.config.changed("model", **row).for_duration(typical_ns)
    data = layout.shape, layout.classes, longest_ns, typical_ns
    notes: dict[str, Any] = {"run": roster.run, "first_clients": len(trainers)}
    notes["masked_throughout"] = roster.expects_masks and sums.masked
    if config.trains != "readout":
        check_network(config, layout.shape)

    @cache
    def class_sizes() -> list[int]:
        fresh = Model.initial(roster.config.for_duration(typical_ns), *data)
        return RemoteFederation(sums, hosting.rules, fresh, notes).class_counts(fresh).long().tolist()

    config = with_class_weights(config.changed("training", class_weights=weights), layout.classes, class_sizes)
    reach = partial(RemoteFederation, sums, hosting.rules, notes=notes)
    if start and earlier:
        if config.trains == "readout":
            config, counts = with_structure_of(config, earlier.config), None
        else:
            present, counted = _present_classes(config, layout.classes, named, class_sizes)
            samples = counted or sum(about.samples or 0 for about in trainers)
            config = with_plain_labels(with_frozen_statistics(config, earlier, present, samples), earlier, present)
            counts = present, samples
        model = planned(started_from(Model.initial(config, *data), earlier, str(start)), stated, reach)
        fitting = plan_fitting(model.config, earlier, *counts) if counts else None
        save_start(folder, model, origin_of(start, earlier, fitting))
        notes["earlier_people"] = [*earlier_training(RunFolder(start)).people]
    else:
        model = planned(first_model(config, *data), stated, reach)
        folder.start_file.unlink(missing_ok=True)  # of a run that was stopped before it began
    if plan := plan_sentence(model.config):
        log.info("%s", plan)
    roster.config, roster.typical_ns = model.config, typical_ns
    federation = RemoteFederation(sums, hosting.rules, model, notes)
    # Saved now, so that devices find the same run after a stop in its first round.
    save_checkpoint(folder, federation, Checkpoint(model))
    folder.write_config(model.config)
    return Checkpoint(model), federation


def _first_members(sums: Sums, hosting: Hosting, earlier: Model | None) -> tuple[list[DeviceInfo], tuple[str, ...]]:
    """Wait for the first devices, and give the roster the layout, the encoder and the estimates for their data.

    Return the devices, and the classes that they named before they got those of the `earlier` model.
    """
    roster, rules = sums.roster, hosting.rules
    config, roster.preliminary = roster.config, privacy_of(roster.config).secret
    roster.expects_masks = config.federation.secure_aggregation and Group(hosting.clients).masked
    log.info("Waiting for %d client%s.", hosting.clients, "s" if hosting.clients > 1 else "")
    roster.poll_until(lambda: len(roster.ready()) >= hosting.clients and bool(roster.trainers()))
    given, units = config, [peer.about.units for peer in roster.ready() if peer.about.units]
    config = with_units(config, next(iter(units), None))
    if len(set(units)) > 1:  # some must convert their signals before they describe them
        roster.greet_again(config, rules.deadline_seconds)
    peers = roster.ready()
    members, trainers = [peer.about for peer in peers], [peer.about for peer in roster.trainers()]
    named = DataLayout.of(config, members).classes
    if earlier and config.trains != "readout":
        config = with_inherited_classes(config, named, earlier)
    roster.layout = DataLayout.of(config, members)
    if len(roster.layout.classes) < 2:
        raise InputError("the devices have one class between them. List all classes in data.classes.")
    untested = not any(about.tests for about in members)
    if config.privacy and config.data.validation is None and untested and any(about.validates for about in trainers):
        config = config.changed("data", validation=NOISED_VALIDATION)
    if config.trains == "readout" and config.privacy and not config.privacy.unit and _are_people(trainers):
        config = config.changed("privacy", unit="person")
    roster.config = with_clients(shared_table(config), [*map(client_config, members)])
    sums.journal.begin(roster.run, given)
    _log_masking(sums, len(trainers))
    quorum = min(rules.quorum or len(trainers) // 2 + 1, len(trainers))
    if roster.expects_masks and not sums.masked and not roster.preliminary:  # some only test, so the rest must tell
        roster.greet_again(roster.config, rules.deadline_seconds)
    summaries = {one.name: one.about.signals.summary() for one in peers if one.about.signals and one.about.trains}
    if summaries and roster.expects_masks and sums.masked and not roster.preliminary:
        columns = next(iter(summaries.values())).encoder.columns
        roster.config = with_summed_encoder(roster.config, columns, sums, quorum)
    else:
        roster.config = with_agreed_encoder(roster.config, summaries)
    found = with_estimates(roster.config, sums, quorum) if roster.preliminary else roster.config
    # The devices' config states every default, but those of an encoder that the data have chosen are others.
    own = config.with_encoder(found.encoder) if found.encoder.kind != config.encoder.kind else found
    for section, keys in found.encoder.defaults.items():
        found = found.changed(section, **{key: getattr(getattr(own, section), key) for key in keys})
    roster.config, roster.layout = found, roster.layout.for_encoder(found)
    if roster.preliminary:
        roster.preliminary = False
        roster.greet_again(found, rules.deadline_seconds)
    return [peer.about for peer in peers], named


def _are_people(trainers: Sequence[DeviceInfo]) -> bool:
    """Tell whether the data of each device are of one named person, and of another than the others'."""
    return len({about.person for about in trainers if about.person}) == len(trainers)


def _log_masking(sums: Sums, trainers: int) -> None:
    if sums.masked:
        log.info("Sums are masked, so the server sees no single device's update.")
    elif sums.roster.config.federation.secure_aggregation:
        log.warning("Masks need 3 devices that train. With %d, the server sees what each one sends.", trainers)


def _present_classes(
    config: Config, classes: Sequence[str], named: Sequence[str], count: Callable[[], Sequence[int]]
) -> tuple[list[str], int]:
    """Return the classes that the devices have training samples of, and the number of those samples.

    Private devices tell only which classes they have `named`, and count nothing.
    """
    if privacy_of(config).secret:
        return respelled(named, classes), 0
    sizes = count()
    return [name for name, size in zip(classes, sizes, strict=True) if size], sum(sizes)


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
    sums = Sums(roster, Journal(folder), hosting.rules.deadline_seconds, notes.get("shares", ()))
    federation = RemoteFederation(sums, hosting.rules, model, notes)
    log.info("Resuming after round %d. Waiting for %s.", model.rounds, ", ".join(roster.peers))
    # After the last round, devices that have their files may have stopped waiting.
    if model.rounds < model.config.federation.rounds:
        roster.poll_until(lambda: len(roster.trainers()) >= federation.quorum)
    roster.poll_until(lambda: len(roster.ready()) == len(roster.peers), GRACE_SECONDS)
    return last, federation
