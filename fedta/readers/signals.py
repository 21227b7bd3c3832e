"""Choosing the signals among a recording's columns, whatever the format of its file."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from fedta.readers.notes import Note
from fedta.readers.recording import (
    IN_USE,
    NO_TIMES,
    Recording,
    TableSummary,
    Timing,
    is_gap,
    period_of,
    rate_of,
)
from fedta.readers.tables.headers import name_key
from fedta.readers.tables.labels import unused_labels
from fedta.readers.units import in_units
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

NO_ROWS = Note("hold no samples")
LEFT_OUT = "have columns that are left out"
GIVES_LABEL = "gives the label away"


def select(
    recording: Recording, names: Sequence[str], options: ReadOptions, private: bool = False, leaks: Collection[str] = ()
) -> Recording:
    """Return a recording of just these signals, with a summary and notes of what is left out.

    `leaks` are the columns that are left out because they give the label away.
    """
    if not len(recording.times_ns):
        values, timing = np.zeros((len(names), 0)), Timing(0, rows_ns=NO_TIMES)
        return replace(recording, values=values, names=tuple(names), timing=timing, notes=(NO_ROWS,))
    columns = recording.columns_of(names)
    used = [recording.names[column] for column in columns]
    for name in used:
        if name in recording.bad_cells and not private:  # a private cell must not decide whether the others are read
            raise InputError(recording.bad_cells[name])

    recording = in_units(recording, names, options.units)
    if recording.joined:
        recording = _on_own_rows(recording, columns)
    summary, notes = _summary(recording, used, leaks), list(recording.notes)
    if summary.left_out:
        reasons = tuple(f"{name} ({why})" for name, why in summary.left_out.items())
        level = logging.INFO if options.columns else logging.WARNING  # who chose the columns expects that
        notes.append(Note(LEFT_OUT, reasons, hint="data.columns chooses the signals.", level=level))
    headers = recording.headers or recording.names
    notes += unused_labels([header for n, header in enumerate(headers) if n not in columns], options)

    assert recording.values is not None
    values, timing = np.ascontiguousarray(recording.values[columns]), recording.timing
    if private:
        timing = timing._replace(rows_ns=np.unique(recording.times_ns[np.isfinite(values).any(axis=0)]))
    chosen = replace(recording, names=tuple(names), timing=timing, notes=tuple(notes), table=summary)
    return replace(chosen, headers=(), units=(), not_signals={}, bad_cells={}).with_values(values)


def _on_own_rows(recording: Recording, columns: list[int]) -> Recording:
    """Drop the rows that only other columns have, and take the period of the fastest signal for the recording's."""
    assert recording.values is not None
    known = np.isfinite(recording.values[columns])
    clocks = [recording.times_ns[own] for own in known if own.sum() > 1]
    if not clocks:
        return recording
    periods_ns, own = list(map(period_of, clocks)), known.any(axis=0)
    times_ns = recording.times_ns[own]
    end_ns = max(
        int(times_ns[-1]) + 1, *(int(clock[-1]) + period for clock, period in zip(clocks, periods_ns, strict=True))
    )
    end_ns = min(end_ns, int(recording.times_ns[-1]) + min(periods_ns))
    timing = recording.timing._replace(period_ns=min(periods_ns), duration_ns=end_ns, rows=len(times_ns))
    return replace(recording, times_ns=times_ns, values=recording.values[:, own], timing=timing)


def _summary(recording: Recording, used: list[str], leaks: Collection[str]) -> TableSummary:
    left_out, leak_keys = dict(recording.table.left_out if recording.table else {}), set(map(name_key, leaks))
    for name in recording.names:
        why = GIVES_LABEL if name_key(name) in leak_keys else recording.not_signals.get(name, "not among the signals")
        if name not in used and why not in IN_USE:
            left_out[name] = why
    times_ns = recording.times_ns
    if recording.joined and recording.values is not None:  # whose rows are uneven, so the fastest signal's count
        known = np.isfinite(recording.values[list(map(recording.names.index, used))])
        times_ns = times_ns[known[known.sum(axis=1).argmax()]]
    steps = np.diff(times_ns)
    gaps = steps[is_gap(steps) & ~np.isin(times_ns[1:], recording.timing.trial_starts)]
    return replace(
        recording.table or TableSummary(recording.source),
        columns=used,
        left_out=left_out,
        rate_hz=rate_of(times_ns) or None,
        gaps=len(gaps),
        longest_gap_seconds=int(gaps.max(initial=0)) / 1e9,
    )
