"""Reading one file of events: a table, NumPy arrays, or a camera's own format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import lcm
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.files.collect import EMPTY, RawEvents
from fedta.data.files.folders import TABLES
from fedta.data.public import nmnist
from fedta.readers.arrays import read_arrays
from fedta.readers.cameras import read_camera_file
from fedta.readers.limits import MAX_CHANNELS
from fedta.readers.notes import Note
from fedta.readers.recording import TableSummary, Timing
from fedta.readers.tables.clock import (
    TWO_CLOCKS,
    clock_times,
    full_title,
    read_clock,
    stated_column,
    time_column,
    unwrapped,
)
from fedta.readers.tables.headers import best_column, distinct_names, is_time, plain_name, time_rank
from fedta.readers.tables.labels import column_classes, label_column, labelled_spans, unused_labels
from fedta.readers.tables.table import Table, read_table
from fedta.readers.tables.times import SHIFTED, array_times, private_hop_ns, unit_for, unknown_unit
from fedta_hardware import InputError
from fedta_hardware.read_options import GUESSED
from fedta_sim.frames import Indices

ARRAYS, CAMERAS = (".npy", ".npz"), (".aedat", ".aedat4", ".es", ".raw", ".dat")
SUFFIXES = (*TABLES, *ARRAYS, *CAMERAS, ".bin")
CAMERA_START_US = 100_000  # a sensor sends noise all the time, so a later first event means that its clock ran before
NAMES = {
    "x": {
        "x",
        "xs",
        "channel",
        "channels",
        "chan",
        "ch",
        "unit",
        "units",
        "neuron",
        "address",
        "addr",
        "col",
        "column",
    },
    "y": {"y", "ys", "row"},
    "p": {"p", "ps", "polarity", "pol", "on", "sign", "off"},
}
FILLERS = {
    "id",
    "index",
    "idx",
    "number",
    "no",
    "pos",
    "position",
    "coord",
    "coordinate",
    "px",
    "pixel",
    "pixels",
    "is",
}
POLARITIES = {"+": 1, "t": 1, "-": 0, "−": 0, "f": 0}  # besides numbers, and words such as true and off
NAME_THEM = 'Or name all columns in data.column_names, such as ["t_ms", "x"]; data.header = true replaces its titles'
OR_SIGNALS = 'For sampled values, such as an accelerometer\'s, set data.source = "signals".'


def read_events(path: Path, reading: Reading) -> RawEvents:
    """Read one recording, in the format that the file's suffix names."""
    suffix = path.suffix.lower()
    if not path.stat().st_size:
        return EMPTY
    if suffix in ARRAYS:
        return from_arrays(_named_arrays(path, reading.table.column_names), path, reading)
    if suffix in CAMERAS:
        return _from_camera(path, reading)
    if suffix == ".bin":
        try:
            times_ns, p, y, x = nmnist.read_recording(path)
        except ValueError:
            raise InputError(f"{path} is damaged, or is not in N-MNIST's format of five bytes an event") from None
        return from_arrays({"t_ns": times_ns, "x": x, "y": y, "p": p}, path, reading, known=True)
    table = read_table(path, reading.table)
    return _from_table(table, reading) if table else EMPTY


def from_arrays(arrays: Mapping[str, np.ndarray], where: object, reading: Reading, known: bool = False) -> RawEvents:
    """Check named arrays of times and coordinates, and return them as a recording.

    `known` says that the names come from the file's format, so no setting applies. `where` names the data in messages.
    """
    titles, reading = list(arrays), replace(reading, time_unit=None, table=GUESSED) if known else reading
    if (time := stated_column(titles, where, reading)) is None:
        time = best_column(dict(enumerate(map(time_rank, titles))), titles, where, TWO_CLOCKS)
    places = _axis_columns(titles, time, where)
    if time is None or "x" not in places:
        raise InputError(
            f"{where} has the fields {', '.join(titles)}, and needs t and x, with y and p if there are any. "
            "data.time_column names another field as the time."
        )
    if len({np.shape(arrays[titles[column]]) for column in (time, *places.values())}) > 1:
        raise InputError(f"{where}: its arrays {', '.join(titles)} differ in length")
    if not arrays[titles[time]].size:
        return EMPTY
    if (unit := unit_for(titles[time], reading)) is None:
        raise unknown_unit(where, titles[time])
    times, axes = array_times(arrays[titles[time]], unit, where, reading), {}
    for axis, column in places.items():
        values = arrays[titles[column]]
        wrong = _invalid(axis, values) if values.dtype.kind in "biuf" else np.ones(1, bool)
        if wrong.any():
            raise InputError(f"{where}, event {wrong.argmax() + 1}: {axis} is {values[wrong.argmax()]}, {_rule(axis)}")
        axes[axis] = (values > 0 if axis == "p" else values).astype(np.int64)
    notes = times.notes + _unused_note(titles, {time, *places.values()})
    timing = _timeline(times.nanoseconds, float(arrays[titles[time]].min()), unit.size_ns)
    return RawEvents(times.nanoseconds, axes["x"], axes.get("y"), axes.get("p"), notes=notes, timing=timing)


def fields_of(events: np.ndarray) -> dict[str, np.ndarray]:
    """Return the fields of a structured array by name, each flattened."""
    return {name: np.ravel(events[name]) for name in events.dtype.names or ()}


def _from_table(table: Table, reading: Reading) -> RawEvents:
    time, labels = time_column(table, reading), label_column(table, reading)
    places = _axis_columns([title * (n != labels) for n, title in enumerate(table.titles)], time, table.path)
    if time is None or "x" not in places:
        hint = "Name the time in data.time_column" if "x" in places else f"{OR_SIGNALS} {NAME_THEM}"
        raise InputError(
            f"{table.path}, line {table.layout.header_line or table.lines[0]}: it has the columns "
            f"{', '.join(table.titles[:10])}, and events need t and x, with y and p if there are any. {hint}."
        )
    axes: dict[str, Indices] = {}
    for axis, column in places.items():
        values = _polarities(table, column) if axis == "p" else table.numbers(column)
        if (wrong := _invalid(axis, values)).any():
            raise table.refusal(int(wrong.argmax()), column, _rule(axis))
        axes[axis] = (values > 0 if axis == "p" else values).astype(np.int32)
    clock, used = read_clock(table, time, reading), {time, labels, *places.values()}
    if not _listed_by_channel(clock.ticks, axes):
        clock = unwrapped(table, clock)
        if (row := _restart(clock.ticks)) is not None:
            cause = "so the clock starts again here. Split the file at that line, or sort it if it is one recording."
            raise table.refusal(row, time, cause)
    if clock.unit is None:
        raise unknown_unit(table.path, full_title(table, time))
    times, names = clock_times(table, clock, reading), distinct_names(table.titles)
    summary = TableSummary(
        file=str(table.path),
        header_line=table.layout.header_line,
        clock=table.titles[time],
        unit_seconds=None if np.isinf(table.values[time, 0]) else clock.unit.size_ns / 1e9,
        columns=[f"{names[column]} as {axis}" for axis, column in places.items()],
        left_out={name: "no time, coordinate or polarity" for n, name in enumerate(names) if n not in used},
    )
    notes = (
        table.notes + times.notes + _unused_note(table.titles, used) + unused_labels(list(summary.left_out), reading)
    )
    first = clock.ticks.min() if np.isinf(table.values[time, 0]) else table.values[time].min()
    timing = _timeline(times.nanoseconds, float(first), clock.unit.size_ns)._replace(start=times.start)
    if labels is not None:
        order = times.nanoseconds.argsort(stable=True)
        spans = labelled_spans(column_classes(table, labels), order, times.nanoseconds[order], timing.duration_ns)
        timing = timing._replace(labels=spans, rows_ns=times.nanoseconds[order] if reading.private else None)
    x, y, p = axes["x"], axes.get("y"), axes.get("p")
    return RawEvents(times.nanoseconds, x, y, p, notes=notes, table=summary, lines=table.lines, timing=timing)


def _timeline(times_ns: Indices, first_tick: float, unit_ns: float) -> Timing:
    """Return the timing of events, of which the file's clock puts the first at `first_tick`."""
    return Timing(int(times_ns.max()) + 1, origin_ns=first_tick * unit_ns - int(times_ns.min()), unit_ns=unit_ns)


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
    if np.isfinite(values := table.values[column]).all():
        return values
    signs = [cells.str.to_lowercase().replace_strict(POLARITIES, default=2).to_numpy() for cells in table.cells(column)]
    return np.where(np.isfinite(values), values, np.concatenate(signs))


def _named_arrays(path: Path, names: Sequence[str] | None) -> dict[str, np.ndarray]:
    arrays = read_arrays(path)
    structured = [array for array in arrays.values() if array.dtype.names]
    if len(structured) == 1:
        return fields_of(structured[0])
    if not structured and len(arrays) != 1:
        return {name: np.ravel(array) for name, array in arrays.items()}
    if structured or (rows := next(iter(arrays.values()))).ndim != 2:
        raise InputError(f"{path} needs one array with the fields t and x, as Tonic's have; or arrays of those names")
    if not names or len(set(names)) not in rows.shape:
        raise InputError(
            f"{path} holds an array of the shape {list(rows.shape)} without names. If each row is an event, name "
            'each of its columns in data.column_names, such as ["x", "y", "t_us", "p"].'
        )
    return dict(zip(names, rows.T if rows.shape[1] == len(names) else rows, strict=True))


def _from_camera(path: Path, reading: Reading) -> RawEvents:
    events, sensor = read_camera_file(path)
    first = int(events["t"].min()) if len(events) else 0
    late = bool(first > CAMERA_START_US)
    if hop_ns := private_hop_ns(reading):
        first -= first % (lcm(hop_ns, 1000) // 1000)
    arrays = {"t_us": events["t"] - first * late, "x": events["x"], "y": events["y"], "p": events["on"]}
    raw = from_arrays(arrays, path, reading, known=True)
    timing = raw.timing and raw.timing._replace(origin_ns=1e3 * float(first * late))
    return raw._replace(sensor=sensor, timing=timing, notes=raw.notes + (SHIFTED,) * late)


def _rank(axis: str, title: str) -> int | None:
    """Rank a title as the name of an axis: 0 if it is just that, 1 if it mentions the axis, and otherwise None."""
    words = set(plain_name(title).split()) - FILLERS
    if words and words <= NAMES[axis]:
        return 0
    return 1 if words & {axis, "polarity" if axis == "p" else axis} and not is_time(title) else None


def _axis_columns(titles: Sequence[str], time: int | None, where: object) -> dict[str, int]:
    """Return the column of each of the axes x, y and p that the titles have."""
    ranks = {axis: {n: _rank(axis, title) for n, title in enumerate(titles) if n != time} for axis in NAMES}
    if not any(plain_name(title).startswith("col") for title in titles):  # then a row is only a row's number
        ranks["y"] = {n: rank for n, rank in ranks["y"].items() if "row" not in plain_name(titles[n])}
    places = {axis: best_column(found, titles, where, f"{axis}. Rename one.") for axis, found in ranks.items()}
    return {axis: column for axis, column in places.items() if column is not None}


def _unused_note(titles: Sequence[str], used: Collection[int | None]) -> tuple[Note, ...]:
    """Return a note that names the columns which are left out, if there are any."""
    names = tuple(title or f"column {n + 1}" for n, title in enumerate(titles) if n not in used)
    return (Note("have columns that are not used", names),) if names else ()


def _invalid(axis: str, values: np.ndarray) -> np.ndarray:
    """Mark the values that this axis cannot have."""
    if axis == "p":
        return ~np.isin(values, (-1, 0, 1))
    values = values.astype(np.float64, copy=False)
    return ~((values >= 0) & (values < MAX_CHANNELS) & (values == np.rint(values)))


def _rule(axis: str) -> str:
    """Return the end of a message that says which values this axis can have."""
    if axis == "p":
        return "and a polarity is 0 or 1, ±1, or true or false"
    return f"and must be a whole number from 0 to {MAX_CHANNELS - 1:,}. {OR_SIGNALS}"
