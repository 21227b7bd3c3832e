"""Reading one file of events: a table, NumPy arrays, or a camera's own format."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.files import table as tables
from fedta.data.files.collect import EMPTY, RawEvents
from fedta.data.files.frames import read_arrays
from fedta.data.files.numbers import numbers
from fedta.data.files.table import Table, read_table
from fedta.data.files.times import array_times, chosen_unit, table_times
from fedta.data.files.titles import best_column, is_time, plain_name, time_column
from fedta.data.limits import MAX_CHANNELS
from fedta.data.public import nmnist
from fedta.data.public.camera import read_camera_file
from fedta_hardware import InputError
from fedta_sim.frames import Indices

ARRAYS, CAMERAS = (".npy", ".npz"), (".aedat4", ".es", ".raw", ".dat")
SUFFIXES = (*tables.SUFFIXES, *ARRAYS, *CAMERAS, ".bin")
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
POLARITIES = dict.fromkeys(("1", "+1", "+", "true", "t", "on", "yes", "wahr", "vrai", "verdadero"), 1)
POLARITIES |= dict.fromkeys(("0", "-1", "-", "false", "f", "off", "no", "falsch", "faux", "falso"), 0)
OR_SIGNALS = 'For sampled values, such as an accelerometer\'s, set data.source = "signals".'


def read_events(path: Path, reading: Reading) -> RawEvents:
    """Read one recording, in the format that the file's suffix names."""
    suffix = path.suffix.lower()
    if not path.stat().st_size:
        return EMPTY
    if suffix in ARRAYS:
        return from_arrays(_named_arrays(path), path, reading)
    if suffix in CAMERAS:
        return _from_camera(path, reading)
    if suffix == ".bin":
        try:
            times_ns, p, y, x = nmnist.read_recording(path)
        except ValueError:
            raise InputError(f"{path} is damaged, or is not in N-MNIST's format of five bytes an event") from None
        return from_arrays({"t_ns": times_ns, "x": x, "y": y, "p": p}, path, reading, known=True)
    table = read_table(path, _is_header, wanted=f"a header such as t,x or t,x,y,p. {OR_SIGNALS}")
    return _from_table(table, reading) if table else EMPTY


def from_arrays(arrays: Mapping[str, np.ndarray], where: object, reading: Reading, known: bool = False) -> RawEvents:
    """Check named arrays of times and coordinates, and return them as a recording.

    `known` says that the name of the time array gives its unit for certain. `where` names the data in messages.
    """
    titles = list(arrays)
    time, places = time_column(titles, where), _axis_columns(titles, where)
    if time is None or "x" not in places:
        raise InputError(
            f"{where} has the fields {', '.join(titles)}, and needs t and x, with y and p if there are any"
        )
    if len({np.shape(arrays[titles[column]]) for column in (time, *places.values())}) > 1:
        raise InputError(f"{where}: its arrays {', '.join(titles)} differ in length")
    if not arrays[titles[time]].size:
        return EMPTY
    unit, notes = chosen_unit(titles[time], where, reading)
    times, axes = array_times(arrays[titles[time]], unit, where, reading, known=known), {}
    for axis, column in places.items():
        values = arrays[titles[column]]
        wrong = _invalid(axis, values) if values.dtype.kind in "biuf" else np.ones(1, bool)
        if wrong.any():
            raise InputError(f"{where}, event {wrong.argmax() + 1}: {axis} is {values[wrong.argmax()]}, {_rule(axis)}")
        axes[axis] = (values > 0 if axis == "p" else values).astype(np.int64)
    return RawEvents(
        times.nanoseconds,
        axes["x"],
        axes.get("y"),
        axes.get("p"),
        notes=times.notes + notes * (not known) + _unused_note(titles, {time, *places.values()}),
    )


def fields_of(events: np.ndarray) -> dict[str, np.ndarray]:
    """Return the fields of a structured array by name, each flattened."""
    return {name: np.ravel(events[name]) for name in events.dtype.names or ()}


def _from_table(table: Table, reading: Reading) -> RawEvents:
    axes: dict[str, Indices] = {}
    for axis, column in (places := _axis_columns(table.header, table.path)).items():
        values = _polarities(table, column) if axis == "p" else numbers(table, column)
        if (wrong := _invalid(axis, values)).any():
            raise table.refusal(int(wrong.argmax()), column, _rule(axis))
        axes[axis] = values.astype(np.int64)
    time = time_column(table.header, table.path)
    assert time is not None
    times = table_times(table, time, reading)
    return RawEvents(
        times.nanoseconds,
        axes["x"],
        axes.get("y"),
        axes.get("p"),
        notes=times.notes + _unused_note(table.header, {time, *places.values()}),
    )


def _polarities(table: Table, column: int) -> np.ndarray:
    """Return a column of polarities as 0 and 1, with 2 for a cell that is neither."""

    def value(cell: str) -> int:
        text = cell.strip().lower().replace("−", "-").replace(",", ".")
        return POLARITIES.get(text.rstrip("0").removesuffix(".") if "." in text else text, 2)

    values = {cell: value(cell) for cell in set(table.columns[column])}
    return np.array([values[cell] for cell in table.columns[column]], np.int64)


def _named_arrays(path: Path) -> dict[str, np.ndarray]:
    arrays = read_arrays(path)
    structured = [array for array in arrays.values() if array.dtype.names]
    if len(structured) == 1:
        return fields_of(structured[0])
    if structured or len(arrays) == 1:
        raise InputError(f"{path} needs one array with the fields t and x, as Tonic's have; or arrays of those names")
    return {name: np.ravel(array) for name, array in arrays.items()}


def _from_camera(path: Path, reading: Reading) -> RawEvents:
    events, sensor = read_camera_file(path)
    arrays = {"t_us": events["t"], "x": events["x"], "y": events["y"], "p": events["on"]}
    return from_arrays(arrays, path, reading, known=True)._replace(sensor=sensor)


def _is_header(titles: list[str]) -> bool:
    return any(map(is_time, titles)) and any(_rank("x", title) is not None for title in titles)


def _rank(axis: str, title: str) -> int | None:
    """Rank a title as the name of an axis: 0 if it is just that, 1 if it mentions the axis, and otherwise None."""
    words = set(plain_name(title).split()) - FILLERS
    if words and words <= NAMES[axis]:
        return 0
    return 1 if words & {axis, "polarity" if axis == "p" else axis} and not is_time(title) else None


def _axis_columns(titles: Sequence[str], where: object) -> dict[str, int]:
    """Return the column of each of the axes x, y and p that the titles have."""
    ranks = {axis: {n: _rank(axis, title) for n, title in enumerate(titles)} for axis in NAMES}
    if not any(plain_name(title).startswith("col") for title in titles):  # then a row is only a row's number
        ranks["y"] = {n: rank for n, rank in ranks["y"].items() if "row" not in plain_name(titles[n])}
    places = {axis: best_column(column_ranks, titles, axis, where) for axis, column_ranks in ranks.items()}
    return {axis: column for axis, column in places.items() if column is not None}


def _unused_note(titles: Sequence[str], used: Collection[int]) -> tuple[str, ...]:
    """Return a note that names the columns which are left out, if there are any."""
    names = [title for n, title in enumerate(titles) if n not in used and set(plain_name(title).split()) - FILLERS]
    return (f"have columns that are not used: {', '.join(names[:5])}",) if names else ()


def _invalid(axis: str, values: np.ndarray) -> np.ndarray:
    """Mark the values that this axis cannot have."""
    if axis == "p":
        return ~np.isin(values, (-1, 0, 1))
    values = values.astype(np.float64)
    return ~((values >= 0) & (values < MAX_CHANNELS) & (values == np.rint(values)))


def _rule(axis: str) -> str:
    """Return the end of a message that says which values this axis can have."""
    if axis == "p":
        return "and a polarity is 0 or 1, ±1, or true or false"
    return f"and must be a whole number from 0 to {MAX_CHANNELS - 1:,}. {OR_SIGNALS}"
