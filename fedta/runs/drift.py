"""Drift as the results record it, and as the verdict judges it."""

import logging
from collections.abc import Sequence

from fedta.data.drift import Shift, shifts, shifts_from_usual
from fedta.data.people import names_of
from fedta.data.profile import Profile, sources_of
from fedta.data.windows import Windows
from fedta.encoders.base import Encoder
from fedta.encoders.signals import SignalEncoder
from fedta.readers.notes import listed
from fedta.runs.evidence import Evidence, findings
from fedta.runs.results import ContinuousEntry, Drift, ResolutionEntry, Results

log = logging.getLogger(__name__)

MAX_DRIFT_LOSS = 0.1  # of accuracy, from validation to test data that have drifted
MOST_NAMED = 4  # changes in a sentence
MOST_PEOPLE = 50  # who are each looked at alone


def drift_in(test: Windows, classes: Sequence[str], encoder: Encoder, train: Profile | None) -> list[Drift] | None:
    """Return how the test signals have drifted: as a whole, and in other columns for single people or clients.

    Without the profile of the training signals, only what the encoder knows of them can be used.
    """
    whole = Profile.of_test(test, classes)
    if not (whole and isinstance(encoder, SignalEncoder)):
        return None

    def recorded(shift: Shift, person: str | None = None) -> Drift:
        ignored = shift.kind == "offset" and not encoder.sends_offset(shift.column)
        about = {"column": encoder.columns[shift.column], "person": person, "reaches_network": not ignored}
        return Drift.model_validate(shift._asdict() | about)

    if not train:
        return list(map(recorded, shifts_from_usual(*encoder.usual(), whole)))
    found, sources = shifts(train, whole), sources_of(test)
    drifts, columns, names = list(map(recorded, found)), {shift.column for shift in found}, names_of(sources)
    for name in names if 1 < len(names) <= MOST_PEOPLE else ():
        if own := Profile.of_test(test.select(sources == name), classes):
            drifts += (recorded(shift, name) for shift in shifts(train, own) if shift.column not in columns)
    return drifts


def harmful_drift(entry: ResolutionEntry | ContinuousEntry, results: Results) -> list[Drift]:
    """Return the drift that reaches the network, where its data score near chance or far under validation."""
    evidence = Evidence.of(entry, results)
    if not (evidence and entry.drift):
        return []
    validated = [min(record.validation.values()) for record in results.rounds if record.validation]
    floor = validated[-1] - MAX_DRIFT_LOSS if validated else 0
    faults = findings(entry, evidence, results.classes)
    near_chance = any(fault.near_chance and fault.status == "failed" for fault in faults)
    # Validation may have gone by either measure.
    whole_is_low = near_chance or max(evidence.accuracy, evidence.balanced_accuracy) < floor
    groups = dict(entry.people or {})
    if isinstance(entry, ResolutionEntry):
        groups |= entry.clients or {}

    def is_low(person: str | None) -> bool:
        if person not in groups:
            return whole_is_low
        others = [score.accuracy for name, score in groups.items() if name != person]
        return groups[person].accuracy < min(others, default=0) - MAX_DRIFT_LOSS

    return [drift for drift in entry.drift if drift.reaches_network and is_low(drift.person)]


def harmless_drift(results: Results) -> str | None:
    """Name the drift of the whole test set that is no reason against the run."""
    entries: list[ResolutionEntry | ContinuousEntry] = [*results.entries, *(results.continuous or ())]
    harmful = [drift for entry in entries for drift in harmful_drift(entry, results)]
    drifts = {(each.column, each.kind): each for entry in entries for each in entry.drift or () if not each.person}
    harmless = [drift for drift in drifts.values() if drift not in harmful]
    if not harmless:
        return None
    remark = "The scores include that" if any(each.reaches_network for each in harmless) else "The encoder ignores that"
    return f"The test data have drifted from the training data: {described(harmless)}. {remark}."


def warn_of_drift(drifts: Sequence[Drift] | None) -> None:
    """Warn of the drift that reaches the network in the data as a whole. Single people often differ."""
    if felt := [drift for drift in drifts or () if drift.reaches_network and not drift.person]:
        log.warning("The test data have drifted from the training data: %s.", described(felt))


def described(drifts: Sequence[Drift]) -> str:
    """Say which columns have changed, how, and by how much."""
    parts = [_change(drift) + (f" for {drift.person}" if drift.person else "") + _spreads(drift) for drift in drifts]
    if len(parts) > MOST_NAMED:
        others = dict.fromkeys(drift.column for drift in drifts[MOST_NAMED:])
        parts[MOST_NAMED:] = [f"more has changed in {listed([*others])}"]
    return "; ".join(parts)


def _change(drift: Drift) -> str:
    column, change = drift.column, drift.change
    if drift.kind == "sign":
        return f"the sign of {column} is flipped"
    if drift.kind == "offset":
        return f"the offset of {column} is {'higher' if change > 0 else 'lower'} by {abs(change):.3g}"
    if drift.kind == "size":
        return f"the size of {column} is {change:.3g} times that in training"
    return f"the spectrum of {column} has its centre at {change:.3g} times the frequency"


def _spreads(drift: Drift) -> str:
    if drift.spreads is None or drift.kind == "sign":
        return ""
    return f" ({drift.spreads:,.0f} times the usual spread)"
