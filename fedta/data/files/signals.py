"""The `signals` source: sampled sensors, with a table for each recording."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset, TableSummary
from fedta.data.encoders.delta import delta_modulate
from fedta.data.files.collect import EMPTY, RawEvents, collect, file_entry
from fedta.data.files.folders import TABLES, cut_test, find_recordings
from fedta.data.files.outliers import isolated, sentinels
from fedta.data.files.signal_survey import completed_encoder, signal_columns
from fedta.data.limits import MAX_RECORDING_EVENTS
from fedta.data.notes import Note
from fedta.data.tables.columns import CLOCK, mixed_sensors, why_no_signal
from fedta.data.tables.signal_times import RowTimes, is_gap, rate_of, row_times
from fedta.data.tables.table import Table, read_table
from fedta.data.tables.titles import distinct_names
from fedta_hardware import InputError
from fedta_hardware.inputs import DeltaEncoder

SURVEYED = 200  # recordings, at most, from which columns and thresholds are found
HELD_BYTES = 64 << 20
SUSPECT, IMPOSSIBLE = 200, 10_000  # thresholds from a recording's median, beyond which an isolated value is so
LACKING = "lack some values, which are bridged by a straight line"
BRIDGED = "have sentinels or outliers, which are taken as missing and bridged"
FAR = "have values far from all others, which are kept"
FLAT = "have signals that never change, and so send no events"
COUNTING = "have a signal that rises by one in each row"
LEFT_OUT = "have columns that are left out"


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open a folder of sampled signals. Columns and thresholds that are unset are found from the training files."""
    assert path is not None
    encoder, found, dead = reading.delta or DeltaEncoder(), find_recordings(path, TABLES), tuple[str, ...]()
    if all(file.split != "test" for file in found):  # here, since test data must not choose a threshold
        splits = cut_test([file.key for file in found], [file.label for file in found], path)
        found = [file._replace(split=split) for file, split in zip(found, splits, strict=True)]
    chosen, held = bool(encoder.columns), dict[Path, tuple[Table, RowTimes]]()
    if not (encoder.columns and encoder.thresholds):
        training = [file.path for file in found if file.split == "train"] or [file.path for file in found]
        surveyed = _surveyed(training[:: -(-len(training) // SURVEYED)], reading, held)
        encoder, dead = completed_encoder(encoder, surveyed, {file.path: file.label for file in found}, path)
    if len(encoder.thresholds) == 1:
        encoder = replace(encoder, thresholds=encoder.thresholds * len(encoder.columns))
    reading = replace(reading, delta=encoder, shape=(2, len(encoder.columns)))
    entries = [file_entry(file, partial(_read, held=held), reading, chosen=chosen) for file in found]
    dataset = collect(str(path), entries, reading)
    held.clear()
    return replace(dataset, dead_columns=dead)


def _open(path: Path, reading: Reading) -> tuple[Table, RowTimes] | None:
    table = read_table(path, reading.table)
    return (table, row_times(table, reading)) if table else None


def _surveyed(
    paths: list[Path], reading: Reading, held: dict[Path, tuple[Table, RowTimes]]
) -> Iterator[tuple[Table, RowTimes]]:
    """Yield the tables that have rows, and keep the first ones in `held`, so that they are not parsed twice."""
    size = 0
    for path in paths:
        if opened := _open(path, reading):
            if size < HELD_BYTES:
                held[path], size = opened, size + path.stat().st_size
            yield opened


def _read(path: Path, reading: Reading, chosen: bool, held: dict[Path, tuple[Table, RowTimes]]) -> RawEvents:
    """Read one table, and delta-modulate each of its signals. `chosen` says that the user chose the columns."""
    assert reading.delta is not None
    if (opened := held.pop(path, None) or _open(path, reading)) is None:
        return EMPTY
    table, times = opened
    columns = signal_columns(table, reading.delta.columns)
    summary, notes, parts = _summary(table, times, columns), [*table.notes, *times.notes, *mixed_sensors(table)], []
    if left_out := tuple(f"{name} ({why})" for name, why in summary.left_out.items()):
        cure = "data.columns chooses the signals."
        notes.append(Note(LEFT_OUT, left_out, cure=cure, level=logging.INFO if chosen else logging.WARNING))
    for channel, (column, threshold) in enumerate(zip(columns, reading.delta.thresholds, strict=True)):
        values = _cleaned(table, column, threshold, notes)[times.order]
        known = slice(None) if np.isfinite(values).all() else np.isfinite(values)
        if len(values := values[known]):
            with np.errstate(over="ignore"):
                if np.abs(np.diff(values)).sum() / threshold > MAX_RECORDING_EVENTS / len(columns):
                    raise InputError(
                        f"{path}: {table.titles[column]} would give millions of events at a threshold of "
                        f"{threshold:g}. Raise data.threshold, or check that column's unit."
                    )
            event_times, rises = delta_modulate(times.nanoseconds[known], values, threshold)
            parts.append((event_times, np.full(len(rises), channel, np.int32), rises))
    duration_ns = int(times.nanoseconds[-1]) + 1
    del opened, table, times  # a day's table is large, and so are its events
    event_times, channels, rises = map(np.concatenate, zip(*parts, strict=True)) if parts else [EMPTY.x] * 3
    return RawEvents(event_times, channels, p=rises, duration_ns=duration_ns, notes=tuple(notes), table=summary)


def _cleaned(table: Table, column: int, threshold: float, notes: list[Note]) -> np.ndarray:
    """Return a signal with NaN for its sentinels and outliers, and add what the user should know to `notes`."""
    values = table.numbers(column, may_lack=True, cure=", or leave that column out of data.columns")
    title, lacking, wrong = table.titles[column], np.isnan(values), sentinels(values)
    suspect = isolated(np.where(wrong, np.nan, values) if wrong.any() else values)
    if suspect.any():
        distance = np.abs(values - np.nanmedian(values[~wrong])) / threshold
        wrong |= suspect & (distance > IMPOSSIBLE)
        suspect &= ~wrong & (distance > SUSPECT)
    for text, marked, cure in ((LACKING, lacking, ""), (BRIDGED, wrong, ""), (FAR, suspect, "Empty any wrong cell.")):
        if marked.any():
            subject = title if text == LACKING else f"{title} = {values[marked.argmax()]:g}"
            notes.append(Note(text, (subject,), int(table.lines[marked.argmax()]), cure))
    if len(values) >= 20 and values[1] - values[0] == 1 and (np.diff(values) == 1).all():
        notes.append(Note(COUNTING, (title,), cure="If it is a row number, leave it out of data.columns."))
    if len(values) > 1 and np.fmin.reduce(values) == np.fmax.reduce(values):
        notes.append(Note(FLAT, (title,), cure="If that is a fault, leave them out of data.columns."))
    return np.where(wrong, np.nan, values) if wrong.any() else values


def _summary(table: Table, times: RowTimes, used: list[int]) -> TableSummary:
    names, steps = distinct_names(table.titles), np.diff(times.nanoseconds)
    unused = sorted(set(range(len(names))) - set(used))
    reasons = {names[column]: why_no_signal(table, column, times) or "not among the signals" for column in unused}
    gaps = steps[is_gap(steps)]
    return TableSummary(
        file=str(table.path),
        header_line=table.layout.header_line,
        clock=None if times.column is None or times.unit_ns is None else table.titles[times.column],
        unit_seconds=None if not times.unit_ns or np.isinf(table.values[times.column, 0]) else times.unit_ns / 1e9,
        rate_hz=rate_of(times.nanoseconds) or None,
        gaps=len(gaps),
        longest_gap_seconds=int(gaps.max(initial=0)) / 1e9,
        columns=[names[column] for column in used],
        left_out={name: why for name, why in reasons.items() if why != CLOCK},
    )
