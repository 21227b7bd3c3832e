"""What all formats of events share: finding the arrays or columns that are their coordinates, and checking those."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedta.readers.limits import MAX_CHANNELS
from fedta.readers.notes import Note
from fedta.readers.recording import NO_EVENTS, Coordinates, Recording, Timing
from fedta.readers.tables.headers import TWO_CLOCKS, best_column, is_time, plain_name, stated_column, time_rank
from fedta.readers.tables.times import array_times, unit_for, unknown_unit
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

CHANNELS = {"channel", "channels", "chan", "ch", "unit", "units", "neuron", "address", "addr"}
NAMES = {
    "x": {"x", "xs", "col", "column", *CHANNELS},
    "y": {"y", "ys", "row"},
    "p": {"p", "ps", "polarity", "pol", "on", "sign", "off"},
}
PLACES = {"pos", "position", "coord", "coordinate", "px", "pixel", "pixels"}
FILLERS = {"id", "index", "idx", "number", "no", "is", *PLACES}  # words that add nothing to an axis's name
OR_SIGNALS = 'For sampled values, such as an accelerometer\'s, set data.source = "signals".'


def from_arrays(
    arrays: Mapping[str, np.ndarray], where: object, options: ReadOptions, known: bool = False
) -> Recording:
    """Check named arrays of times and coordinates, and return them as a recording.

    `known` says that the names come from the file's format, so no setting applies. `where` names the data in messages.
    """
    names, columns = list(arrays), list(arrays.values())
    if known:
        options = replace(options, time_unit=None, time_column=None)
    time = stated_column(names, where, options)
    if time is None:
        time = best_column(dict(enumerate(map(time_rank, names))), names, where, TWO_CLOCKS)
    places = axis_columns(names, time, where)
    if time is None or "x" not in places:
        raise InputError(
            f"{where} has the fields {', '.join(names)}, and needs t and x, with y and p if there are any. "
            "data.time_column names another field as the time."
        )
    if len({np.shape(columns[column]) for column in (time, *places.values())}) > 1:
        raise InputError(f"{where}: its arrays {', '.join(names)} differ in length")
    if not columns[time].size:
        return NO_EVENTS
    if (unit := unit_for(names[time], options)) is None:
        raise unknown_unit(where, names[time])
    times, axes = array_times(columns[time], unit, where, options), {}
    for axis, column in places.items():
        values = columns[column]
        wrong = invalid(axis, values) if values.dtype.kind in "biuf" else np.ones(1, bool)
        if wrong.any():
            raise InputError(f"{where}, event {wrong.argmax() + 1}: {axis} is {values[wrong.argmax()]}, {rule(axis)}")
        axes[axis] = (values > 0 if axis == "p" else values).astype(np.int64)
    timing = event_timing(times.nanoseconds, float(columns[time].min()), unit.size_ns)
    notes = times.notes + unused_note(names, {time, *places.values()})
    events = Coordinates(axes["x"], axes.get("y"), axes.get("p"))
    return Recording(timing, times.nanoseconds, events=events, notes=notes, source=str(where))


def fields_of(events: np.ndarray) -> dict[str, np.ndarray]:
    """Return the fields of a structured array by name, each flattened."""
    return {name: np.ravel(events[name]) for name in events.dtype.names or ()}


def with_sensor(recording: Recording, sensor: tuple[int, ...] | None) -> Recording:
    """Return a recording of events whose sensor has this shape."""
    assert recording.events is not None
    return replace(recording, events=recording.events._replace(sensor=sensor))


def event_timing(times_ns: np.ndarray, first_tick: float, unit_ns: float) -> Timing:
    """Return the timing of events, which end with the last. The file's clock puts the first at `first_tick`."""
    return Timing(int(times_ns.max()) + 1, origin_ns=first_tick * unit_ns - int(times_ns.min()), unit_ns=unit_ns)


def axis_columns(names: Sequence[str], time: int | None, where: object) -> dict[str, int]:
    """Return the column of each of the axes x, y and p that there are."""
    ranks = {axis: {n: _rank(axis, name) for n, name in enumerate(names) if n != time} for axis in NAMES}
    if not any(plain_name(name).startswith("col") for name in names):  # then a row is only a row's number
        ranks["y"] = {n: rank for n, rank in ranks["y"].items() if "row" not in plain_name(names[n])}
    places = {axis: best_column(found, names, where, f"{axis}. Rename one.") for axis, found in ranks.items()}
    return {axis: column for axis, column in places.items() if column is not None}


def _rank(axis: str, name: str) -> int | None:
    """Rank a name for an axis: 0 if it is just that, 1 if it mentions the axis, and otherwise None."""
    words = set(plain_name(name).split()) - FILLERS
    if words and words <= NAMES[axis]:
        return 0
    return 1 if words & {axis, "polarity" if axis == "p" else axis} and not is_time(name) else None


def unused_note(names: Sequence[str], used: Collection[int | None]) -> tuple[Note, ...]:
    """Return a note that names the columns which are left out, if there are any."""
    unused = tuple(name or f"column {n + 1}" for n, name in enumerate(names) if n not in used)
    return (Note("have columns that are not used", unused),) if unused else ()


def invalid(axis: str, values: np.ndarray) -> np.ndarray:
    """Mark the values that this axis cannot have."""
    if axis == "p":
        return ~np.isin(values, (-1, 0, 1))
    values = values.astype(np.float64, copy=False)
    return ~((values >= 0) & (values < MAX_CHANNELS) & (values == np.rint(values)))


def rule(axis: str) -> str:
    """Return the end of a message that says which values this axis can have."""
    if axis == "p":
        return "and a polarity is 0 or 1, ±1, or true or false"
    return f"and must be a whole number from 0 to {MAX_CHANNELS - 1:,}. {OR_SIGNALS}"
