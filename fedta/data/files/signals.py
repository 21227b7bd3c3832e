"""The `signals` source: sampled sensors, with a table for each recording."""

import logging
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.encoders.delta import delta_modulate
from fedta.data.files.collect import EMPTY, RawEvents, collect, file_entry
from fedta.data.files.folders import cut_test, find_recordings
from fedta.data.files.numbers import numbers
from fedta.data.files.table import DATUM, SUFFIXES, Table, read_table
from fedta.data.files.times import Times, table_times
from fedta.data.files.titles import is_time, plain_name, time_column
from fedta.data.joined import natural_order
from fedta.data.limits import MAX_RECORDING_EVENTS, check_steps
from fedta_hardware import InputError
from fedta_hardware.inputs import DeltaEncoder

log = logging.getLogger(__name__)

NOT_SIGNALS = {
    "",
    "index",
    "unnamed 0",
    "id",
    "n",
    "no",
    "sample",
    "date",
    "label",
    "class",
    "activity",
    "subject",
    "user",
}
COUNTER = re.compile(r"time|stamp|epoch|elapsed|second|zeit|count|sample|packet|seq|frame|tick|row")
MOST_REPEATS = 0.4  # the share of rows that may repeat a time. Phones give a few samples the same one
THRESHOLD_SHARE = 0.25  # of a column's deviation within a recording
SURVEYED = 200  # recordings, at most, from which thresholds are found


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open a folder of sampled signals. Columns and thresholds that are unset are found from the training files."""
    assert path is not None
    encoder, found = reading.delta or DeltaEncoder(), find_recordings(path, SUFFIXES)
    if all(file.split != "test" for file in found):  # here, since test data must not choose a threshold
        splits = cut_test([file.key for file in found], [file.label for file in found], path)
        found = [file._replace(split=split) for file, split in zip(found, splits, strict=True)]
    if not (encoder.columns and encoder.thresholds):
        training = [file.path for file in found if file.split == "train"] or [file.path for file in found]
        encoder = _completed_encoder(encoder, training[:: -(-len(training) // SURVEYED)], reading)
    if len(encoder.thresholds) == 1:
        encoder = replace(encoder, thresholds=encoder.thresholds * len(encoder.columns))
    reading = replace(reading, delta=encoder, shape=(2, len(encoder.columns)))
    return collect(str(path), [file_entry(file, _read, reading) for file in found], reading)


def _read(path: Path, reading: Reading) -> RawEvents:
    """Read one table, and delta-modulate each of its signals."""
    assert reading.delta is not None
    if (table := _table(path, reading)) is None:
        return EMPTY
    (times_ns, notes), parts = _times(table, reading), []
    notes += _mixed_sensors(table)
    order = times_ns.argsort(stable=True)
    for channel, (name, threshold) in enumerate(zip(reading.delta.columns, reading.delta.thresholds, strict=True)):
        values = _values(table, name)[order]
        if not (known := np.isfinite(values)).all():
            notes = (*notes, "lack some values, which are bridged by a straight line")
        if known.any():
            with np.errstate(over="ignore"):
                if np.abs(np.diff(values[known])).sum() / threshold > MAX_RECORDING_EVENTS / len(reading.delta.columns):
                    raise InputError(
                        f"{path}: {name} would give millions of events at a threshold of {threshold:g}. "
                        "Raise data.threshold, or check that column's unit."
                    )
            times, rises = delta_modulate(times_ns[order][known], values[known], threshold)
            parts.append((times, np.full(len(times), channel), rises))
    times, channels, rises = map(np.concatenate, zip(*parts, strict=True)) if parts else [EMPTY.x] * 3
    return RawEvents(times, channels, p=rises, duration_ns=int(times_ns.max()) + 1, notes=tuple(dict.fromkeys(notes)))


def _mixed_sensors(table: Table) -> tuple[str, ...]:
    """Return a note if a column of text keeps changing between a few words, as when sensors take turns by row."""
    for title, cells in zip(table.header, table.columns, strict=True):
        changes = sum(before != after for before, after in pairwise(cells[:100]))
        if changes > 10 and len(words := set(cells[:100])) < 6 and not any(map(DATUM.match, words)):
            return (f"seem to mix the rows of several sensors, by the column {title}. Give each its own columns",)
    return ()


def _table(path: Path, reading: Reading) -> Table | None:
    """Read a table of signals. Return None if it has no rows."""
    tests = [lambda titles: len(titles) > 1 and any(map(is_time, titles))]
    if reading.delta and reading.delta.rate_hz:
        tests.append(lambda titles: not any(DATUM.match(title) for title in titles))
    wanted = "a header such as t,ax,ay,az. Without a time column, set data.rate_hz."
    table = read_table(path, *tests, wanted=wanted)
    return table if table and table.lines else None


def _times(table: Table, reading: Reading) -> Times:
    """Return the rows' times: from the time column if it is fine enough, and otherwise from the sample rate."""
    assert reading.delta is not None
    if (column := time_column(table.header, table.path)) is not None:
        times = table_times(table, column, reading, from_first=True)
        repeats = np.setdiff1d(np.arange(len(table.lines)), np.unique(times.nanoseconds, return_index=True)[1])
        if len(repeats) <= max(2, MOST_REPEATS * len(table.lines)):
            return times
        if not reading.delta.rate_hz:
            raise table.refusal(
                int(repeats[0]),
                column,
                f"and {len(repeats)} rows repeat a time like this. If the clock is too coarse, set data.rate_hz. "
                "If the rows are from several sensors, give each its own columns.",
            )
    assert reading.delta.rate_hz
    period_ns = 1e9 / reading.delta.rate_hz
    check_steps(len(table.lines) * period_ns, reading.dt_ns, table.path)
    return Times(np.rint(np.arange(len(table.lines)) * period_ns).astype(np.int64))


def _values(table: Table, name: str) -> np.ndarray:
    wanted = plain_name(name).replace(" ", "")
    found = [n for n, title in enumerate(table.header) if plain_name(title).replace(" ", "") == wanted]
    if len(found) != 1:
        raise InputError(f"{table.path} needs one column called {name}, and has {', '.join(table.header)}")
    return numbers(table, found[0], may_lack=True)


def _completed_encoder(encoder: DeltaEncoder, paths: list[Path], reading: Reading) -> DeltaEncoder:
    """Fill in the encoder's columns and thresholds, where they are unset, from these recordings."""
    columns, variances = encoder.columns, []
    for table in filter(None, (_table(path, reading) for path in paths)):
        columns = columns or _signal_columns(table)
        with np.errstate(all="ignore"):
            variances.append([_variance(_values(table, name)) for name in columns])
    if not variances:
        raise InputError(f"neither {paths[0]} nor any other training recording holds a sample")
    deviations = np.sqrt(np.mean(variances, axis=0))
    found = tuple(float(f"{THRESHOLD_SHARE * size:.2g}") if 0 < size < np.inf else 1.0 for size in deviations)
    return replace(encoder, columns=columns, thresholds=encoder.thresholds or found)


def _variance(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.var(known - known[0])) if len(known) else 0  # so that a constant has none, rounding or not


def _signal_columns(table: Table) -> tuple[str, ...]:
    """Return the names of the columns that hold signals, sorted so that their order in a file does not matter."""
    names, time = [], time_column(table.header, table.path)
    for column, (title, cells) in enumerate(zip(table.header, table.columns, strict=True)):
        numeric = any(DATUM.match(cell.strip()) and ":" not in cell for cell in cells)
        if not numeric or column == time or (name := plain_name(title)) in NOT_SIGNALS:
            continue
        # A second clock, or a counter, is told by its title and by never turning back.
        if COUNTER.search(name) and (np.diff(numbers(table, column, may_lack=True)) >= 0).all():
            log.info("%s counts or keeps time, so it is left out. Name it in data.columns to keep it.", title)
        else:
            names.append(name)
    if not names:
        raise InputError(f"{table.path} has no column of numbers besides the time")
    return tuple(sorted(names, key=natural_order))
