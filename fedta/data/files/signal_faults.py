"""Saying what is wrong with a recording's signals, once their encoder is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.data.files.graded import GradedFiles
from fedta.data.files.signal_files import Signals, is_private
from fedta.data.repair import SENTINEL, STUCK, Frozen, SignalEncoder, repaired
from fedta.encoders.delta import floods
from fedta.encoders.outliers import isolated
from fedta.encoders.units import UnitCheck, pieces
from fedta.readers.notes import Note, log_notes, summarised
from fedta_hardware import InputError
from fedta_hardware.inputs import LEVELS, DeltaEncoder, ScaledValues

FAR_THRESHOLDS = 200  # from a recording's median, beyond which an isolated value is named
OFTEN = 0.05
LACKING = "lack some values, which are bridged"
ABSENT = "have signals without any value, which send nothing"
BRIDGED = "have sentinels or outliers, which are taken as missing and bridged"
SILENCED = "have signals that are stuck far from their usual values, and send nothing"
FROZEN = "have a sensor that is frozen, where a timeline or a stream gives no class"
CLIPPED = "have signals that are often beyond the encoder's range, and are clipped"
FAR = "have values far from all others"
FLAT = "have signals that never change"


class Faults(NamedTuple):
    """What is wrong with a recording that is not refused."""

    notes: list[Note]
    frozen: Frozen
    units: UnitCheck


def examine_all(files: GradedFiles[Signals], reading: Reading) -> np.ndarray:
    """Log the recordings' faults, refuse a person in another unit, and mark the test samples that are frozen."""
    tested, notes, people = files.plan.splits["test"], [], dict[str | None, UnitCheck]()
    frozen = np.zeros(len(tested), bool)
    for index, recording in enumerate(files.recordings):
        faults = faults_of(recording, files.sampled(index), reading)
        notes += [(recording.name, note) for note in faults.notes]
        if people.setdefault(recording.person, faults.units) is not faults.units:
            people[recording.person].include(faults.units)
        if faults.frozen.marked.any():
            own = tested["recording"] == index
            frozen[own] = faults.frozen.spoils(np.c_[tested["start"], tested["end"]][own])
    for person, units in people.items():
        if fault := units.fault():
            whose = f" of {person}" if person else ""
            raise InputError(f"{files.name}, in many recordings{whose}: {fault}")
    log_notes(files.name, summarised(notes, len(files.recordings)))
    return frozen


def faults_of(recording: RecordingFile, signals: Signals, reading: Reading) -> Faults:
    """Examine a recording, and refuse it if it is in another unit."""
    encoder = reading.signal
    assert encoder is not None
    (times_ns, values), marks, frozen = repaired(signals.rows, encoder)
    units = UnitCheck(encoder)
    if not len(times_ns):
        return Faults([], frozen, units)
    if not is_private(recording, reading):  # private values must not decide whether a run goes on
        _check_events(recording, values, encoder)
        for piece in () if isinstance(encoder, ScaledValues) else pieces(times_ns):
            units.add(np.where(marks[:, piece], np.nan, values[:, piece]))
        if fault := units.fault():
            whose = f", a recording of {recording.person}" if recording.person else ""
            raise InputError(f"{recording.name}{whose}: {fault}")

    notes = []
    for column, (name, raw) in enumerate(zip(encoder.columns, signals.rows.values, strict=True)):
        lacking = np.isnan(raw)
        for text, marked, hint in (
            (ABSENT if lacking.all() else LACKING, lacking, ""),
            (BRIDGED, marks[column] & SENTINEL, ""),
            (SILENCED, marks[column] & STUCK, "If that is no fault, name them in data.steady."),
            *_far_values(values[column], column, encoder),
        ):
            if marked.any():
                row = marked.argmax()
                subject = name if marked is lacking or text in (CLIPPED, SILENCED) else f"{name} = {raw[row]:g}"
                notes.append(Note(text, (subject,), signals.line(int(row)), hint))
        if len(raw) > 1 and np.fmin.reduce(raw) == np.fmax.reduce(raw):
            notes.append(Note(FLAT, (name,), hint="If that is a fault, leave them out of data.columns."))
    if frozen.marked.any():
        hint = "If it only rests, train with its columns in data.steady."
        notes.append(Note(FROZEN, line=signals.line(int(frozen.marked.argmax())), hint=hint))
    return Faults(notes, frozen, units)


def _check_events(recording: RecordingFile, values: np.ndarray, encoder: SignalEncoder) -> None:
    """Refuse a threshold at which delta modulation would exhaust the memory."""
    if not isinstance(encoder, DeltaEncoder):
        return
    for name, threshold, signal in zip(encoder.columns, encoder.thresholds, values, strict=True):
        if floods(signal[np.isfinite(signal)], threshold, len(values)):
            raise InputError(
                f"{recording.name}: {name} would give millions of events at a threshold of {threshold:g}. Raise "
                "data.threshold, or check that column's unit."
            )


def _far_values(values: np.ndarray, column: int, encoder: SignalEncoder) -> Iterator[tuple[str, np.ndarray, str]]:
    """Yield a note's text, the rows that it concerns and its hint, if a column has values far from its others."""
    if isinstance(encoder, DeltaEncoder):
        if (far := isolated(values)).any():
            far &= np.abs(values - np.nanmedian(values)) > FAR_THRESHOLDS * encoder.thresholds[column]
            yield FAR, far, "Empty any wrong cell."
        return
    distances, top = values - encoder.offsets[column], encoder.scales[column] * encoder.top_level / LEVELS
    if max(np.sum(distances > top), np.sum(distances < -top)) > max(OFTEN * np.isfinite(values).sum(), 1):
        yield CLIPPED, np.abs(distances) > top, "Check their units, or set data.offset and data.scale."
    else:
        yield f"{FAR}, which are clipped", np.abs(distances) > 3 * top, "Empty any wrong cell."
