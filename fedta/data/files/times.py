"""Converting times in any unit, or from a clock, to nanoseconds since the recording began."""

import re
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from fedta.data import Reading
from fedta.data.files.numbers import floats, with_points
from fedta.data.files.table import Table
from fedta.data.files.titles import unit_of
from fedta.data.limits import check_steps
from fedta.support.units import UNITS_NS
from fedta_hardware import InputError
from fedta_sim.frames import Indices

# A first event later than this, and than the recording then lasts, was timed by a clock that ran before it.
OWN_CLOCK_NS = 10 * 10**9
DAY_NS = 86_400 * 10**9
CLOCK = re.compile(
    r"(?P<day>.*?)[ T]?(?P<hour>\d{1,2}):(?P<minute>\d\d):(?P<second>\d\d(?:[.,]\d{1,12})?) ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?",
    re.IGNORECASE,
)
SHIFTED = "have a clock that does not start with the recording, so their first event is time zero"


class Times(NamedTuple):
    """A recording's times, with notes for the user on how they were read."""

    nanoseconds: Indices
    notes: tuple[str, ...] = ()


def table_times(table: Table, column: int, reading: Reading, from_first: bool = False) -> Times:
    """Read a column of numbers or clock times. With `from_first`, the earliest time is always time zero."""
    cells = table.columns[column]
    if not cells:
        return Times(np.zeros(0, np.int64))
    if ":" in cells[0]:
        clock = _clock_ns(table, column)
        late = (first := min(clock)) > OWN_CLOCK_NS
        values = np.array([time - first * late for time in clock], np.float64)
        return _noted(array_times(values, "ns", table.path, reading, from_first, known=True), late and not from_first)
    unit, notes = chosen_unit(table.header[column], table.path, reading)
    values = floats(table, column, cells := with_points(table, column))
    # A float has too few digits for a fraction of a second since 1970.
    if late := bool(np.abs(values).max() > 2**50 / UNITS_NS[unit]):
        origin = Decimal(cells[int(values.argmin())].strip())
        values = np.array([float(Decimal(cell.strip()) - origin) for cell in cells])
    times = _noted(array_times(values, unit, table.path, reading, from_first), late and not from_first)
    return times._replace(notes=times.notes + notes)


def chosen_unit(title: str, where: object, reading: Reading) -> tuple[str, tuple[str, ...]]:
    """Return a time column's unit, from its title or else from the settings, with a note if the two differ."""
    in_title = unit_of(title)
    if (unit := in_title or reading.time_unit) is None:
        raise InputError(
            f'{where}: what is the unit of {title}? Set data.time_unit, or --time-unit, to "s", "ms" or "us"; '
            "or name the column like t_ms."
        )
    differs = reading.time_unit not in (None, unit)
    return unit, (f"give their times in {unit} by their header, which overrules the time unit that is set",) * differs


def array_times(
    values: np.ndarray, unit: str, where: object, reading: Reading, from_first: bool = False, known: bool = False
) -> Times:
    """Convert times in `unit` to nanoseconds. If they come from a clock that ran earlier, start at the earliest.

    With `from_first`, the earliest time is always time zero. `known` says that the unit is not in doubt, so that a
    refusal suggests no other.
    """
    if values.dtype.kind not in "iuf" or values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(f"{where} has times that are NaN, or are not numbers")
    if not len(values):
        return Times(np.zeros(0, np.int64))
    size, first, last = UNITS_NS[unit], values.min().item(), values.max().item()
    shifted = first < 0 or first > max(OWN_CLOCK_NS / size, last - first)
    origin = first if shifted or from_first else 0
    check_steps((last - origin) * size, reading.dt_ns, where, None if known else unit)
    if values.dtype.kind != "f":
        relative = (values - values.min() if origin and first > 0 else values.astype(np.int64) - origin).astype(
            np.int64
        )
        return _noted(Times(relative * size), shifted and not from_first)
    # A float stands for the decimal that it is nearest to: 0.03 in 32 bits is a little less, and would change its bin.
    error_ns = float(np.spacing(np.abs(values).max())) * size if values.dtype.itemsize > 2 else 0
    grain_ns = 10 ** np.ceil(np.log10(max(error_ns, 1)))
    relative = (values.astype(np.float64) - origin) * size
    grain_ns = grain_ns if grain_ns <= reading.dt_ns else 1
    return _noted(Times((np.rint(relative / grain_ns) * grain_ns).astype(np.int64)), shifted and not from_first)


def _noted(times: Times, shifted: bool) -> Times:
    return times._replace(notes=(SHIFTED,)) if shifted else times


def _clock_ns(table: Table, column: int) -> list[int]:
    """Parse clock times as nanoseconds. Only differences matter, so a date that never changes is not parsed."""
    matches = [CLOCK.fullmatch(cell.strip()) for cell in table.columns[column]]
    times, days = [], {match["day"] for match in matches if match}
    for row, match in enumerate(matches):
        if match is None:
            raise table.refusal(row, column, "which is not a time such as 12.5 or 2026-01-31 09:30:00.125")
        try:
            day = date.fromisoformat(match["day"].strip().replace("/", "-")).toordinal() if len(days) > 1 else 0
        except ValueError:
            raise table.refusal(
                row, column, "and its date could be read in two ways. Write it as 2026-01-31."
            ) from None
        hour = int(match["hour"]) % 12 + 12 * (match["half"].upper() == "PM") if match["half"] else int(match["hour"])
        zone = (60 * int(match["zone_hour"] or 0) + int(match["zone_minute"] or 0)) * (
            -1 if match["sign"] == "-" else 1
        )
        minutes = (24 * (day + (match["day"] not in ("", "0 days"))) + hour) * 60 + int(match["minute"]) - zone
        times.append(minutes * 60 * 10**9 + int(Decimal(match["second"].replace(",", ".")) * 10**9))
    if days == {""} and max(times) - min(times) > DAY_NS // 2:  # it passed midnight
        times = [time + DAY_NS * (time < DAY_NS // 2) for time in times]
    return times
