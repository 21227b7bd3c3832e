"""Converting times in any unit to nanoseconds since the recording began."""

from logging import INFO
from typing import NamedTuple

import numpy as np

from fedta.readers.limits import check_length
from fedta.readers.notes import Note
from fedta.readers.recording import WallTime
from fedta.readers.tables.headers import unit_ns_of
from fedta.support.units import UNITS_NS
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions
from fedta_sim.frames import Indices

# A first event later than this, and than the recording then lasts, was timed by a clock that ran before it.
OWN_CLOCK_NS = 10 * 10**9
UNIX_SECONDS, LONGEST_UNIX_STEP_NS = (1.1e9, 4.1e9), 2.1e8  # the years 2005 to 2099, and 5 Hz
SHIFTED = Note("have a clock that does not start with the recording, so their first event is time zero")
OVERRULED = Note("give another time unit in their header than the one that is set, and the header wins")


class Unit(NamedTuple):
    """The unit of a file's times."""

    size_ns: float
    setting: str | None = None  # its name, where it comes from data.time_unit and so may be wrong
    notes: tuple[Note, ...] = ()


class Times(NamedTuple):
    """A recording's times, with notes for the user on how they were read."""

    nanoseconds: Indices
    notes: tuple[Note, ...] = ()
    start: WallTime | None = None  # time zero, on a clock that shows the time of day


def unit_for(header: str, options: ReadOptions) -> Unit | None:
    """Return a time column's unit, from its header or else from the settings. Return None if neither gives one."""
    size_ns, set_ns = unit_ns_of(header), UNITS_NS.get(options.time_unit or "")
    if size_ns is None:
        return Unit(set_ns, options.time_unit) if set_ns else None
    return Unit(size_ns, notes=() if set_ns in (None, size_ns) else (OVERRULED,))


def unix_unit(ticks: np.ndarray, header: str) -> Unit | None:
    """Return the unit of a signal's clock if it is Unix time: in one unit alone it is a date and has usual steps.

    A clock that counts from a device's start can reach such numbers too, but its steps would then last many seconds.
    """
    steps = np.abs(np.diff(ticks[:1000]))
    if not steps.any():
        return None
    for name, size_ns in UNITS_NS.items():
        is_date = UNIX_SECONDS[0] < ticks.min() * size_ns / 1e9 and ticks.max() * size_ns / 1e9 < UNIX_SECONDS[1]
        if is_date and np.quantile(steps, 0.75) * size_ns <= LONGEST_UNIX_STEP_NS:
            return Unit(size_ns, notes=(Note("have a clock in Unix time", (f"{header} in {name}",), level=INFO),))
    return None


def unknown_unit(where: object, header: str, otherwise: str = "") -> InputError:
    """Return the error for a time column that has no unit."""
    return InputError(
        f'{where}: what is the unit of {header}? Set data.time_unit, or --time-unit, to "s", "ms", "us" or "ns"; '
        f"or name the column like t_ms.{otherwise}"
    )


def array_times(values: np.ndarray, unit: Unit, where: object, options: ReadOptions, from_first: bool = False) -> Times:
    """Convert times in `unit` to nanoseconds. If they come from a clock that ran earlier, start at the earliest.

    With `from_first`, the earliest time is always time zero.
    """
    if values.dtype.kind not in "iuf" or values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(f"{where} has times that are NaN, or are not numbers")
    if not len(values):
        return Times(np.zeros(0, np.int64))
    size, first, last = unit.size_ns, values.min().item(), values.max().item()
    shifted = first < 0 or first > max(OWN_CLOCK_NS / size, last - first)
    origin = first if shifted or from_first else 0
    notes = (*unit.notes, SHIFTED) if shifted and not from_first else unit.notes
    hop_ns = options.private_hop_ns
    if origin and hop_ns and not from_first:
        origin -= origin % (int(hop_ns / size) if hop_ns % size == 0 else hop_ns / size)
    check_length((last - origin) * size, options, where, unit.setting)
    if values.dtype.kind != "f" and isinstance(origin, int):
        relative = values - values.dtype.type(origin) if origin > 0 else values.astype(np.int64) - origin
        scaled = relative.astype(np.int64) * int(size) if size == int(size) else np.rint(relative * size)
        return Times(scaled.astype(np.int64, copy=False), notes)
    # A float stands for the decimal that it is nearest to: 0.03 in 32 bits is a little less, and would change its bin.
    error_ns = float(np.spacing(values.dtype.type(max(-first, last)))) * size if values.dtype.itemsize > 2 else 0
    grain_ns = 10 ** np.ceil(np.log10(max(error_ns, 1)))
    grain_ns = grain_ns if grain_ns <= options.dt_ns else 1
    grains = np.subtract(values, origin, dtype=np.float64)
    grains *= size / grain_ns
    times = np.rint(grains, out=grains).astype(np.int64)
    times *= int(grain_ns)
    return Times(times, notes)
