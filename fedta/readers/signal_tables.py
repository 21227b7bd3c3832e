"""Reading a text table of sampled signals."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fedta.readers.recording import NO_TIMES, Recording, TableSummary
from fedta.readers.tables.columns import mixed_sensors, why_no_signal
from fedta.readers.tables.headers import distinct_names
from fedta.readers.tables.labels import column_classes, label_column, labelled_spans
from fedta.readers.tables.signal_times import row_times
from fedta.readers.tables.table import Table, read_table
from fedta_hardware.read_options import ReadOptions


def read(path: Path, options: ReadOptions) -> Recording:
    """Read a text table."""
    return from_table(read_table(path, options), options)


def from_table(table: Table | None, options: ReadOptions) -> Recording:
    """Return all of a table's columns in order of time, with what is known of those that are no signals."""
    if table is None:
        return Recording.sampled(NO_TIMES, np.zeros((0, 0)), [])
    table.labels = label_column(table, options)
    times, names = row_times(table, options), distinct_names(table.headers)
    not_signals, bad_cells = {}, {}
    for column, name in enumerate(names):
        if why := why_no_signal(table, column, times):
            not_signals[name] = why
        if (text := np.isinf(table.values[column])).any():
            error = table.no_number(int(text.argmax()), column, ", or leave that column out of data.columns")
            bad_cells[name] = str(error)

    # A clock that is written as text has no unit.
    unit_ns = times.unit_ns if times.column is not None and not table.is_text(times.column) else None
    clock = table.headers[times.column] if times.column is not None and times.unit_ns else None
    notes, values = (*table.notes, *times.notes, *mixed_sensors(table)), table.values[:, times.order]
    values[np.isinf(values)] = np.nan
    recording = Recording.sampled(
        times.nanoseconds,
        values,
        names,
        headers=tuple(table.headers),
        not_signals=not_signals,
        bad_cells=bad_cells,
        notes=notes,
        lines=table.lines[times.order],
        table=TableSummary(str(table.path), table.layout.header_line, clock, unit_ns and unit_ns / 1e9),
    )
    timing = recording.timing._replace(origin_ns=times.origin_ns, unit_ns=unit_ns, start=times.start)
    if table.labels is not None:
        classes = column_classes(table, table.labels)
        timing = timing._replace(labels=labelled_spans(classes, times.order, times.nanoseconds, timing))
    return replace(recording, timing=timing)
