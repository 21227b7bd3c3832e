"""Reading a text table of events."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedta.readers.events import OR_SIGNALS, axis_columns, event_timing, invalid, rule, unused_note
from fedta.readers.limits import MAX_CHANNELS
from fedta.readers.recording import NO_EVENTS, Coordinates, Recording, TableSummary
from fedta.readers.tables.clock import clock_times, full_header, read_clock, time_column, unwrapped
from fedta.readers.tables.grouping import by_person, person_column
from fedta.readers.tables.headers import distinct_names
from fedta.readers.tables.labels import column_classes, label_column, labelled_spans, unused_labels
from fedta.readers.tables.table import Table, read_table
from fedta.readers.tables.times import unknown_unit
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions
from fedta_sim.frames import Indices

POLARITIES = {"+": 1, "t": 1, "-": 0, "−": 0, "f": 0}  # besides numbers, and words such as true and off
NAME_THEM = 'Or name all columns in data.column_names, such as ["t_ms", "x"]; data.header = true replaces its own'


def read(path: Path, options: ReadOptions) -> list[Recording]:
    """Return each person's events, from a table that has a row for each event."""
    table = read_table(path, options)
    if table is None:
        return [NO_EVENTS]
    people = person_column(table, options)
    return [replace(_events(rows, people, options), person=name) for name, rows in by_person(table, people, options)]


def _events(table: Table, people: int | None, options: ReadOptions) -> Recording:
    path, time, labels = table.path, time_column(table, options), label_column(table, options)
    places = axis_columns(
        ["" if n in (labels, people) else header for n, header in enumerate(table.headers)], time, path
    )
    if time is None or "x" not in places:
        hint = "Name the time in data.time_column" if "x" in places else f"{OR_SIGNALS} {NAME_THEM}"
        raise InputError(
            f"{table.where}: it has the columns {', '.join(table.headers[:10])}, and events need t and x, with y and p "
            f"if there are any. {hint}."
        )
    axes = {axis: _axis(table, axis, column) for axis, column in places.items()}
    clock = read_clock(table, time, options)
    if not _listed_by_channel(clock.ticks, axes):
        clock = unwrapped(table, clock)
        if (row := _restart(clock.ticks)) is not None:
            cause = "so the clock starts again here. Split the file at that line, or sort it if it is one recording."
            raise table.refusal(row, time, cause)
    if clock.unit is None:
        raise unknown_unit(path, full_header(table, time))
    times, in_text = clock_times(table, clock, options), table.is_text(time)
    first = clock.ticks.min() if in_text else table.values[time].min()
    timing = event_timing(times.nanoseconds, float(first), clock.unit.size_ns)._replace(start=times.start)
    if labels is not None:
        order = times.nanoseconds.argsort(stable=True)
        spans = labelled_spans(column_classes(table, labels), order, times.nanoseconds[order], timing)
        timing = timing._replace(labels=spans, rows_ns=times.nanoseconds[order] if options.private else None)

    names, used = distinct_names(table.headers), {time, labels, people, *places.values()}
    summary = TableSummary(
        file=str(path),
        header_line=table.layout.header_line,
        clock=table.headers[time],
        unit_seconds=None if in_text else clock.unit.size_ns / 1e9,
        columns=[f"{names[column]} as {axis}" for axis, column in places.items()],
        left_out={name: "no time, coordinate or polarity" for n, name in enumerate(names) if n not in used},
    )
    notes = table.notes + times.notes + unused_note(table.headers, used) + unused_labels(summary.left_out, options)
    events = Coordinates(axes["x"], axes.get("y"), axes.get("p"))
    return Recording(timing, times.nanoseconds, events=events, notes=notes, lines=table.lines, table=summary)


def _axis(table: Table, axis: str, column: int) -> Indices:
    """Return a column of coordinates or polarities, or refuse its first cell that is none."""
    values = _polarities(table, column) if axis == "p" else table.numbers(column)
    if (wrong := invalid(axis, values)).any():
        raise table.refusal(int(wrong.argmax()), column, rule(axis))
    return (values > 0 if axis == "p" else values).astype(np.int32)


def _listed_by_channel(ticks: np.ndarray, axes: Mapping[str, Indices]) -> bool:
    """Tell whether the time goes back only where the events of a new channel, row or polarity begin."""
    if not (drops := ticks[1:] < ticks[:-1]).any():
        return False
    for group in (
        *axes.values(),
        np.ravel_multi_index(list(axes.values()), [MAX_CHANNELS, MAX_CHANNELS, 2][: len(axes)]),
    ):
        changes = group[1:] != group[:-1]
        if changes[drops].all() and changes.sum() + 1 == len(np.unique(group)) <= len(group) / 1.5:
            return True
    return False


def _restart(ticks: np.ndarray) -> int | None:
    """Return the row at which the clock starts again, or None. It shows as long runs in order that overlap far."""
    drops = np.flatnonzero(ticks[1:] < ticks[:-1]) + 1
    edges = [0, *drops.tolist(), len(ticks)] if len(drops) <= min(len(ticks) // 20, 100) else []
    for start, row, end in zip(edges, edges[1:], edges[2:], strict=False):
        runs_on = ticks[end - 1] - ticks[row] > (ticks[row - 1] - ticks[row]) / 20  # and is no burst that came late
        if runs_on and min(row - start, end - row) >= 10 and np.count_nonzero(ticks[:row] > ticks[row]) >= row / 4:
            return int(row)
    return None


def _polarities(table: Table, column: int) -> np.ndarray:
    """Return a column of polarities as numbers, with 2 for a cell that is no polarity."""
    values = table.values[column]
    if np.isfinite(values).all():
        return values
    signs = [cells.str.to_lowercase().replace_strict(POLARITIES, default=2).to_numpy() for cells in table.cells(column)]
    return np.where(np.isfinite(values), values, np.concatenate(signs))
