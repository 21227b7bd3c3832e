"""Saying what is wrong with a recording's signals, once their encoder is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedta.data.files.folders import RecordingFile
from fedta.data.repair import SENTINEL, STUCK, Frozen, Rows, repaired
from fedta.encoders.bands import column_rates
from fedta.encoders.framing import FEWEST_SAMPLES
from fedta.encoders.outliers import isolated
from fedta.encoders.signals import SignalEncoder
from fedta.encoders.units import UnitCheck, pieces
from fedta.readers import Recording
from fedta.readers.notes import Note
from fedta.readers.recording import is_gap
from fedta_hardware import InputError
from fedta_hardware.inputs import LEVELS, TOP_LEVEL

FAR_SCALES = 50  # from a recording's median, beyond which an isolated value is named if the encoder does not clip it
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


def faults_of(file: RecordingFile, recording: Recording, encoder: SignalEncoder, may_refuse: bool) -> Faults:
    """Examine a recording, and if it `may_refuse`, do so with one in another unit."""
    rows, units = Rows.of(recording), UnitCheck(encoder)
    (times_ns, values), marks, frozen = repaired(rows, encoder)
    if not len(times_ns):
        return Faults([], frozen, units)
    if may_refuse:
        if objection := encoder.objection(values):
            raise InputError(f"{file.name}: {objection}")
        for piece in pieces(times_ns):
            units.add(np.where(marks[:, piece], np.nan, values[:, piece]))
        if fault := units.fault():
            whose = f", a recording of {file.person}" if file.person else ""
            raise InputError(f"{file.name}{whose}: {fault}")

    notes, (offsets, scales) = [], encoder.usual()
    for column, (name, raw) in enumerate(zip(encoder.columns, rows.values, strict=True)):
        lacking = _lacking(rows.times_ns, raw, recording.joined)
        for text, marked, hint in (
            (ABSENT if lacking.all() else LACKING, lacking, ""),
            (BRIDGED, marks[column] & SENTINEL, ""),
            (SILENCED, marks[column] & STUCK, "If that is no fault, name them in data.steady."),
            *_far_values(values[column], offsets[column], scales[column], encoder.clips),
        ):
            if marked.any():
                row = int(marked.argmax())
                subject = name if marked is lacking or text in (CLIPPED, SILENCED) else f"{name} = {raw[row]:g}"
                notes.append(Note(text, (subject,), recording.line(row), hint))
        if len(raw) > 1 and np.fmin.reduce(raw) == np.fmax.reduce(raw):
            notes.append(Note(FLAT, (name,), hint="If that is a fault, leave them out of data.columns."))
    if frozen.marked.any():
        hint = "If it only rests, train with its columns in data.steady."
        notes.append(Note(FROZEN, line=recording.line(int(frozen.marked.argmax())), hint=hint))
    return Faults(notes, frozen, units)


def check_rates(file: RecordingFile, recording: Recording, encoder: SignalEncoder) -> None:
    """Refuse a recording whose sample rate is lower than the encoder was trained for."""
    if not encoder.keeps_missing or len(recording.times_ns) < FEWEST_SAMPLES:
        return
    if objection := encoder.rate_objection(column_rates(recording.times_ns, Rows.of(recording).values)):
        raise InputError(f"{file.name}: {objection}")


def _lacking(times_ns: np.ndarray, values: np.ndarray, joined: bool) -> np.ndarray:
    """Mark the rows in which a signal lacks a value. Among several clocks' rows, only a gap in its own counts."""
    lacking, own = np.isnan(values), np.flatnonzero(~np.isnan(values))
    if joined and len(own):
        after_gap = np.zeros(len(values) + 1, bool)
        after_gap[own[:-1][is_gap(np.diff(times_ns[own]))] + 1] = True
        return lacking & after_gap[:-1]
    return lacking


def _far_values(values: np.ndarray, offset: float, scale: float, clips: bool) -> Iterator[tuple[str, np.ndarray, str]]:
    """Yield a note's text, the rows that it concerns and its hint, if a column has values far from its others."""
    if not clips:
        if (far := isolated(values)).any():
            yield FAR, far & (np.abs(values - np.nanmedian(values)) > FAR_SCALES * scale), "Empty any wrong cell."
        return
    distances, top = values - offset, scale * TOP_LEVEL / LEVELS
    if max(np.sum(distances > top), np.sum(distances < -top)) > max(OFTEN * np.isfinite(values).sum(), 1):
        yield CLIPPED, np.abs(distances) > top, "Check their units, or set data.offset and data.scale."
    else:
        yield f"{FAR}, which are clipped", np.abs(distances) > 3 * top, "Empty any wrong cell."
