"""Making one recording of several: sensors side by side on one clock, and trials one after another."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from fedta.readers.limits import check_length, check_values
from fedta.readers.recording import GAP_NS, GAP_SAMPLES, IN_USE, Labels, Recording, Timing
from fedta.readers.tables.headers import distinct_names, name_key
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

SAME_RATE = 0.02  # the share by which the rates of two sensors may differ, if they are to share their rows
SECOND_NS = 10**9


def side_by_side(sensors: Mapping[str, Sequence[Recording]], options: ReadOptions) -> list[Recording]:
    """Join each sensor's recordings with the others' of the same person and trial. Its name leads its columns'."""
    trials = defaultdict[tuple[str | None, str], dict[str, list[Recording]]](dict)
    for sensor, recordings in sensors.items():
        for recording in recordings:
            if len(recording.times_ns):
                trials[recording.person, recording.trial].setdefault(sensor, []).append(recording)
    joined = []
    for own in trials.values():
        (first, usual), *others = own.items()
        for sensor, recordings in others:
            if len(recordings) != len(usual):
                raise InputError(
                    f"{_place(usual[0])}: {first} has {len(usual)} trials, and {sensor} has {len(recordings)}, so they "
                    "cannot be joined. Name each row's trial in a column, and give that as data.trial_column."
                )
        joined += [_by_time(dict(zip(own, one, strict=True)), options) for one in zip(*own.values(), strict=True)]
    return joined or list(next(iter(sensors.values())))


def _by_time(sensors: Mapping[str, Recording], options: ReadOptions) -> Recording:
    """Join recordings of the same time. There is a row for each time of any, with NaN for those that lack it."""
    parts = list(sensors.values())
    leads_ns = _leads(parts)
    clocks = [part.times_ns + lead_ns for part, lead_ns in zip(parts, leads_ns, strict=True)]
    _check_simultaneous(sensors, clocks)
    first = int(np.argmin(leads_ns))
    if not options.private:  # a private value must not move into another sample
        for number, part in enumerate(parts):
            alike = (n for n in (first, *range(number)) if _have_one_rate(part.timing, parts[n].timing))
            clocks[number] = _on_rows(clocks[number], clocks[next(alike, number)], part.timing.period_ns)
    own_rows = all(np.array_equal(clock, clocks[0]) for clock in clocks)
    times_ns = clocks[0] if own_rows else np.unique(np.concatenate(clocks))

    kept = [_measured(part) for part in parts]
    check_values(parts[0].source, sum(map(len, kept)) * len(times_ns))
    blocks = []
    for part, clock, columns in zip(parts, clocks, kept, strict=True):
        assert part.values is not None
        blocks.append(np.full((len(columns), len(times_ns)), np.nan))
        blocks[-1][:, slice(None) if own_rows else times_ns.searchsorted(clock)] = part.values[columns]
    owners = [(sensor, part, n) for (sensor, part), columns in zip(sensors.items(), kept, strict=True) for n in columns]
    joined = Recording.sampled(times_ns, np.concatenate(blocks), **_described(owners), joined=not own_rows)

    own = parts[first].timing
    timing = joined.timing._replace(origin_ns=own.origin_ns, unit_ns=own.unit_ns, start=own.start)
    for part, lead_ns in zip(parts, leads_ns, strict=True):
        if part.timing.label_names and not timing.label_names:
            labels, points = part.timing.labels, part.timing.points
            labels = labels and labels._replace(spans=labels.spans + lead_ns)
            points = points and points._replace(times=points.times + lead_ns)
            timing = timing._replace(labels=labels, points=points, annotated=part.timing.annotated)
            if labels and lead_ns < part.timing.period_ns and labels.spans[0, 0] == lead_ns:
                labels.spans[0, 0] = 0
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    same = {key: getattr(parts[0], key) for key in ("source", "table", "person", "trial")}
    return replace(joined, timing=timing, notes=notes, named_by_rows=any(one.named_by_rows for one in parts), **same)


def _leads(parts: Sequence[Recording]) -> list[int]:
    """Return by how much each recording begins after the earliest, by their own clocks."""
    starts = [part.timing.start for part in parts]
    origins = [start.nanoseconds for start in starts if start] if all(starts) else [p.timing.origin_ns for p in parts]
    return [round(origin - min(origins)) for origin in origins]


def _check_simultaneous(sensors: Mapping[str, Recording], clocks: Sequence[np.ndarray]) -> None:
    """Refuse sensors that never ran at the same time, or whose rates are unknown and must differ."""
    names, parts = list(sensors), list(sensors.values())
    longest = max(range(len(parts)), key=lambda number: parts[number].timing.duration_ns)
    usual, where = parts[longest], _place(parts[0])
    for name, part, clock in zip(names, parts, clocks, strict=True):
        if len(clock) > 1 and (clock[0] > clocks[longest][-1] or clock[-1] < clocks[longest][0]):
            raise InputError(
                f"{where}: {name} begins {(clock[0] - clocks[longest][0]) / 1e9:+.4g} s after {names[longest]}, so "
                "they share no time to be joined by. Give them one clock, or choose one sensor with data.files."
            )
        by_rate = all(one.lines is not None and one.table and not one.table.clock for one in (part, usual))
        if by_rate and len(clock) < 0.9 * len(usual.times_ns):
            raise InputError(
                f"{where}: {name} has {len(clock):,} rows and {names[longest]} has {len(usual.times_ns):,}, so one "
                "data.rate_hz cannot hold for both. Give each a time column with a unit."
            )


def _have_one_rate(one: Timing, other: Timing) -> bool:
    return abs(one.period_ns / other.period_ns - 1) <= SAME_RATE


def _on_rows(times_ns: np.ndarray, rows_ns: np.ndarray, period_ns: int) -> np.ndarray:
    """Move each time to the nearest of these rows, which go on evenly at both ends, unless it is a sample away.

    Sensors of one rate then share their rows, and the recording has that rate.
    """
    if np.array_equal(times_ns, rows_ns):
        return times_ns
    before = np.arange(rows_ns[0] - period_ns, max(times_ns[0] - period_ns, -1), -period_ns)[::-1]
    rows_ns = np.r_[before, rows_ns, np.arange(rows_ns[-1] + period_ns, times_ns[-1] + period_ns, period_ns)]
    nearest = rows_ns[np.searchsorted((rows_ns[1:] + rows_ns[:-1]) // 2, times_ns)]
    return np.maximum.accumulate(np.where(np.abs(nearest - times_ns) < period_ns, nearest, times_ns))


def _measured(part: Recording) -> list[int]:
    """Return the columns that say more than where a row belongs."""
    return [n for n, name in enumerate(part.names) if part.not_signals.get(name) not in IN_USE]


def _described(owners: Sequence[tuple[str, Recording, int]]) -> dict[str, Any]:
    """Return what a joined recording says of its columns, given each one's sensor, recording and place in that."""
    own = [(sensor, (part.headers or part.names)[column]) for sensor, part, column in owners]
    headers = [
        header if name_key(header).startswith(name_key(name)[:3]) else f"{name} {header}" for name, header in own
    ]
    if len(set(map(name_key, headers))) < len(headers):
        headers = [f"{sensor} {header}" for sensor, header in own]
    headers = [header.strip() for header in headers]
    names = distinct_names(headers)
    columns = [(name, part, part.names[column]) for name, (_, part, column) in zip(names, owners, strict=True)]
    units = tuple(part.units[column] if part.units else "" for _, part, column in owners)
    return {
        "names": names,
        "headers": tuple(headers),
        "units": units if any(units) else (),
        "not_signals": {name: part.not_signals[own] for name, part, own in columns if own in part.not_signals},
        "bad_cells": {name: part.bad_cells[own] for name, part, own in columns if own in part.bad_cells},
    }


def as_one(recordings: Sequence[Recording], options: ReadOptions) -> Recording:
    """Return one person's trials as one recording, with a long gap between each two so that no window spans them."""
    first = recordings[0]
    if len(recordings) == 1:
        return first
    if other := next((one for one in recordings if one.person != first.person), None):
        raise InputError(
            f"{first.source} holds several people, such as {first.person} and {other.person}, and is taken for one's. "
            'Name their column in data.person_column, without {person} in data.files; or set that to "none".'
        )
    if not options.cuts:
        raise InputError(
            f"{_place(recordings[1])}: another trial begins here, so the file is not one sample. Cut it into samples "
            'with data.window, or set data.trial_column = "none".'
        )
    placed = sorted(zip(_starts(recordings, options), recordings, strict=True), key=lambda pair: pair[0])
    check_length(placed[-1][0] + placed[-1][1].timing.duration_ns, options, first.source)
    columns = {name: (one, column) for one in recordings for column, name in enumerate(one.names)}
    times_ns = np.concatenate([start + one.times_ns for start, one in placed])
    values, row = np.full((len(columns), len(times_ns)), np.nan), 0
    for _, one in placed:
        values[list(map(list(columns).index, one.names)), row : row + len(one.times_ns)] = one.values
        row += len(one.times_ns)

    timing, labelled = placed[0][1].timing, [(start, own) for start, one in placed if (own := one.timing.labels)]
    spans, names = [start + own.spans for start, own in labelled], [own.names for _, own in labelled]
    timing = timing._replace(
        duration_ns=placed[-1][0] + placed[-1][1].timing.duration_ns,
        period_ns=max(recordings, key=lambda one: len(one.times_ns)).timing.period_ns,
        rows=len(times_ns),
        labels=Labels(np.concatenate(spans), np.concatenate(names)) if labelled else None,
        trial_starts=np.array([start for start, _ in placed[1:]]),
    )
    return replace(
        first,
        timing=timing,
        times_ns=times_ns,
        names=tuple(columns),
        headers=tuple((one.headers or one.names)[column] for one, column in columns.values()),
        units=first.units if first.names == tuple(columns) else (),
        joined=any(one.joined for one in recordings),
        bad_cells={name: error for one in reversed(recordings) for name, error in one.bad_cells.items()},
        notes=tuple(dict.fromkeys(note for one in recordings for note in one.notes)),
        lines=None if first.lines is None else np.concatenate([np.asarray(one.lines) for _, one in placed]),
    ).with_values(values)


def _starts(trials: Sequence[Recording], options: ReadOptions) -> list[int]:
    """Return where each trial begins. Intervals need the file's own clock, and a timeline keeps it if it runs on."""
    leads_ns = _leads(trials)
    order = sorted(range(len(trials)), key=leads_ns.__getitem__) if options.labelled_elsewhere else range(len(trials))
    overlapping = [b for a, b in pairwise(order) if leads_ns[b] <= leads_ns[a] + trials[a].times_ns[-1]]
    if overlapping and options.labelled_elsewhere:
        raise InputError(
            f"{_place(trials[overlapping[0]])}: another trial begins here at a time that the file has had, so an "
            'interval could mean either. Use data.label_column, or set data.trial_column = "none".'
        )
    if not overlapping and (options.labelled_elsewhere or options.timeline):
        return leads_ns
    starts, grid_ns = [0], options.private_hop_ns or SECOND_NS  # private windows lie on a grid
    for trial in trials[:-1]:
        gap_ns = 2 * max(GAP_NS, GAP_SAMPLES * trial.timing.period_ns)
        starts.append(-(-(starts[-1] + trial.timing.duration_ns + gap_ns) // grid_ns) * grid_ns)
    return starts


def _place(recording: Recording) -> str:
    return recording.source if recording.lines is None else f"{recording.source}, line {recording.lines.min()}"
