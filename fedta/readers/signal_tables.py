"""Reading a table of sampled signals, which gives a recording for each of its people and trials."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedta.readers.joining import side_by_side
from fedta.readers.recording import GROUPS, NO_TIMES, Recording, TableSummary
from fedta.readers.tables.columns import check_not_windows, mixed_sensors, why_no_signal
from fedta.readers.tables.grouping import by_person, by_trial, person_column, stated_as, trial_columns
from fedta.readers.tables.headers import distinct_names
from fedta.readers.tables.labels import column_classes, label_column, labelled_spans
from fedta.readers.tables.long_tables import by_channel, channel_column, lone_value
from fedta.readers.tables.signal_times import RowTimes, timed_stretches
from fedta.readers.tables.table import Table, read_table
from fedta_hardware.read_options import ReadOptions


def read(path: Path, options: ReadOptions) -> list[Recording]:
    """Read a text table."""
    return from_table(read_table(path, options), options)


def from_table(table: Table | None, options: ReadOptions) -> list[Recording]:
    """Return a table's recordings. Each person's rows are read as if the table had no others."""
    if table is None:
        return [Recording.sampled(NO_TIMES, np.zeros((0, 0)), [])]
    if stated_as("label_column", table, options) is None:
        options = replace(options, label_column=None)
    people, trials = person_column(table, options), trial_columns(table, options)
    return [
        replace(recording, person=person)
        for person, rows in by_person(table, people, options)
        for recording in _of_one_person(rows, people, trials, options)
    ]


def _of_one_person(table: Table, people: int | None, trials: list[int], options: ReadOptions) -> list[Recording]:
    """Return a recording for each trial. In a long table, each channel is read by itself, and they are then joined."""
    table.labels, groups = label_column(table, options), {people, *trials}
    channels = channel_column(table, groups, options)
    if channels is None:
        check_not_windows(table, options)
        return list(_trials(table, groups, trials, options))
    groups.add(channels)
    sensors = {name: list(_trials(rows, groups, trials, options)) for name, rows in by_channel(table, channels).items()}
    if (value := lone_value(table, {*groups, table.labels})) is not None:  # the channel's name alone will do
        sensors = {name: [_only(value, one) for one in own] for name, own in sensors.items()}
    joined = side_by_side(sensors, options) if sensors else from_table(None, options)
    return [replace(recording, named_by_rows=True) for recording in joined]


def _trials(table: Table, groups: set[int | None], trials: list[int], options: ReadOptions) -> Iterator[Recording]:
    """Yield the trials that these columns name, and those that begin where the clock goes back."""
    found = [(name, *one) for name, rows in by_trial(table, trials) for one in timed_stretches(rows, options)]
    # A short trial says little of what a column is, so all rows decide together.
    _, longest, times = max(found, key=lambda one: len(one[1].lines))
    times = times._replace(order=slice(None)) if len(found) > 1 else times
    whole, not_signals = table if len(found) > 1 else longest, {}
    for column, name in enumerate(distinct_names(table.headers)):
        if why := GROUPS if column in groups else why_no_signal(whole, column, times):
            not_signals[name] = why
    notes = mixed_sensors(longest, groups)
    for name, rows, times in found:
        recording = _recording(rows, times, not_signals)
        yield replace(recording, trial=name, notes=recording.notes + notes)


def _recording(table: Table, times: RowTimes, not_signals: Mapping[str, str]) -> Recording:
    """Return all of a table's columns in order of time, with what is known of those that are no signals."""
    names, values, bad_cells = distinct_names(table.headers), table.values[:, times.order], {}
    for column, name in enumerate(names):
        if not_signals.get(name) == GROUPS:
            bad_cells[name] = f"{table.where}: {name} is {GROUPS}, and no signal. Leave it out of data.columns."
            values[column] = np.nan
        elif (text := np.isinf(table.values[column])).any():
            error = table.no_number(int(text.argmax()), column, ", or leave that column out of data.columns")
            bad_cells[name] = str(error)

    # A clock that is written as text has no unit.
    unit_ns = times.unit_ns if times.column is not None and not table.is_text(times.column) else None
    clock = table.headers[times.column] if times.column is not None and times.unit_ns else None
    values[np.isinf(values)] = np.nan
    recording = Recording.sampled(
        times.nanoseconds,
        values,
        names,
        headers=tuple(table.headers),
        not_signals=not_signals,
        bad_cells=bad_cells,
        notes=(*table.notes, *times.notes),
        source=str(table.path),
        lines=table.lines[times.order],
        table=TableSummary(str(table.path), table.layout.header_line, clock, unit_ns and unit_ns / 1e9),
    )
    timing = recording.timing._replace(origin_ns=times.origin_ns, unit_ns=unit_ns, start=times.start)
    if table.labels is not None:
        classes = column_classes(table, table.labels)
        timing = timing._replace(labels=labelled_spans(classes, times.order, times.nanoseconds, timing))
    return replace(recording, timing=timing)


def _only(column: int, recording: Recording) -> Recording:
    """Return a recording of one column without a header. Whatever its values are, it is a signal."""
    assert recording.values is not None
    name = recording.names[column]
    return replace(recording, values=recording.values[[column]], names=(name,), headers=("",), not_signals={})
