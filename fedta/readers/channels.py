"""Making one recording of a file's channels, which each have their own unit and sample rate."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from fedta.readers.annotations import OWN
from fedta.readers.column_patterns import matching
from fedta.readers.limits import MAX_LABELS, check_length, check_values
from fedta.readers.notes import Note, listed
from fedta.readers.recording import DAY_NS, LABELS_USED, Recording, TableSummary, WallTime, period_of
from fedta.readers.tables.headers import distinct_names
from fedta.readers.tables.labels import labelled_spans
from fedta_hardware import InputError
from fedta_hardware.read_options import NO_COLUMN, ReadOptions

OWN_RATE = "state a rate that differs from data.rate_hz, and their own wins"
TRUST_RATE = 'To trust data.rate_hz, set data.time_column = "none".'
NOT_CHOSEN = "not among the signals"


class Channel(NamedTuple):
    """One signal of a file."""

    header: str
    unit: str
    rate_hz: float
    values: np.ndarray  # with NaN where one is invalid
    samples: np.ndarray | None = None  # each value's place in time, counted in samples, if the signal has gaps


def named(path: Path, headers: Sequence[str], options: ReadOptions) -> list[str]:
    """Return the channels' names: their own or, if they have none or are to be replaced, data.column_names."""
    if not options.column_names or (any(headers) and not options.header):
        return [header or f"column {place}" for place, header in enumerate(headers, start=1)]
    if len(options.column_names) != len(headers):
        raise InputError(f"{path} has {len(headers)} channels, and data.column_names has {len(options.column_names)}.")
    return list(options.column_names)


def wanted(path: Path, headers: Sequence[str], options: ReadOptions) -> list[int]:
    """Return the channels that must be decoded, which are all until the signals are known."""
    if not headers:
        raise InputError(f"{path} holds no signal. Leave it out with data.files.")
    found = {} if options.one_sensor else {name: matching(name, headers) for name in options.columns}
    if lacking := [name for name, channels in found.items() if not channels]:
        if options.one_sensor:  # another file may have it
            return list(range(len(headers)))
        raise InputError(
            f"{path} has no channel called {lacking[0]}, and has {listed(list(headers))}. Name the signals that all "
            "files have in data.columns, or leave the file out with data.files."
        )
    if not found:
        return list(range(len(headers)))
    labels = matching(options.label_column, headers) if options.label_column else []
    return sorted({channel for channels in (*found.values(), labels) for channel in channels})


def settled_rate(path: Path, rate_hz: float, options: ReadOptions) -> tuple[float, tuple[Note, ...]]:
    """Return the rate of a file that states one, with a note if data.rate_hz differs. It counts as a clock does."""
    if options.rate_hz and options.time_column == NO_COLUMN:
        return options.rate_hz, ()
    if not 0 < rate_hz <= 1e9:
        raise InputError(f"{path} states a sample rate of {rate_hz:g} Hz, which is impossible. Export it again.")
    if options.rate_hz and not options.assumed_rate and abs(rate_hz / options.rate_hz - 1) > 0.001:
        return rate_hz, (Note(OWN_RATE, (f"{rate_hz:g} Hz",), hint=TRUST_RATE),)
    return rate_hz, ()


def recording_of(
    path: Path, channels: Sequence[Channel], options: ReadOptions, headers: Sequence[str] = ()
) -> Recording:
    """Join channels by time: there is a row for each time at which any has a sample, with NaN for those that have none.

    `headers` are those of all the file's channels, if only some were decoded.
    """
    fastest = max(channels, key=lambda channel: channel.rate_hz)
    rate_hz, notes = settled_rate(path, fastest.rate_hz, options)
    clocks = {}  # channels of one rate share their times
    for channel in channels:
        if (key := (channel.rate_hz, len(channel.values))) not in clocks:
            samples = np.arange(len(channel.values)) if channel.samples is None else channel.samples
            period_ns = 1e9 / channel.rate_hz * (fastest.rate_hz / rate_hz)
            check_length(samples.max(initial=0) * period_ns, options, path)
            clocks[key] = np.rint(samples * period_ns).astype(np.int64)
    times_ns = next(iter(clocks.values())) if len(clocks) == 1 else _union(list(clocks.values()))
    check_values(path, len(channels) * len(times_ns))
    rows = {key: slice(None) if len(clocks) == 1 else times_ns.searchsorted(own - 1) for key, own in clocks.items()}
    values = np.full((len(channels), len(times_ns)), np.nan)
    for column, channel in zip(values, channels, strict=True):
        column[rows[channel.rate_hz, len(channel.values)]] = channel.values
    values[np.isinf(values)] = np.nan

    own = [channel.header for channel in channels]
    left_out = dict.fromkeys(distinct_names([header for header in headers if header not in own]), NOT_CHOSEN)
    recording = Recording.sampled(times_ns, values, distinct_names(own), notes=notes, joined=len(clocks) > 1)
    units = tuple(channel.unit for channel in channels)
    table = TableSummary(str(path), left_out=left_out, own_rate=options.time_column != NO_COLUMN)
    recording = replace(recording, headers=tuple(own), units=units, table=table)
    return recording if options.label_column in (None, OWN) else _labelled_by_channel(path, recording, options)


def wall_time(day: datetime.date | None, time: datetime.time | None) -> WallTime | None:
    """Return the start that a file's header states."""
    if time is None:
        return None
    of_day_ns = ((time.hour * 60 + time.minute) * 60 + time.second) * 10**9 + time.microsecond * 1000
    days = (day - datetime.date(1970, 1, 1)).days if day else 0
    return WallTime(days * DAY_NS + of_day_ns, dated=bool(day))


def _labelled_by_channel(path: Path, recording: Recording, options: ReadOptions) -> Recording:
    """Take the labels from the channel that data.label_column names. They are whole numbers, but for calibration."""
    assert recording.values is not None
    found = matching(str(options.label_column), recording.headers)
    if len(found) != 1:
        if options.scoring or options.one_sensor:
            return recording
        raise InputError(
            f"{path} has no single channel {options.label_column}. Set data.label_column to one of "
            f'{listed(list(recording.headers))}, or to "{OWN}" for the file\'s own.'
        )
    known = np.isfinite(recording.values[found[0]])
    classes = pl.Series(np.rint(recording.values[found[0], known])).cast(pl.Int64, strict=False).cast(pl.String)
    if not 0 < classes.n_unique() <= MAX_LABELS or classes.has_nulls():
        raise InputError(f"{path}: {options.label_column} is no channel of up to {MAX_LABELS:,} whole-numbered labels.")
    times_ns = recording.times_ns[known]
    own = recording.timing._replace(period_ns=period_of(times_ns))
    timing = recording.timing._replace(labels=labelled_spans(classes, slice(None), times_ns, own))
    return replace(recording, timing=timing, not_signals={recording.names[found[0]]: LABELS_USED})


def _union(clocks: list[np.ndarray]) -> np.ndarray:
    """Return the times of all clocks in order. Two that differ by a nanosecond's rounding are one."""
    times_ns = np.sort(np.concatenate(clocks), stable=True)
    return np.asarray(times_ns[np.diff(times_ns, prepend=-2) > 1])
