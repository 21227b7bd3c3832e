"""Reading times that are written as text, such as 2026-01-31 09:30:00.125, 9:30:00 PM or 59:30.1."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from fedta.readers.recording import DAY_NS, WallTime
from fedta.readers.tables.table import Table
from fedta_sim.frames import Indices

MINUTE_NS = 60 * 10**9
HOUR_NS = 60 * MINUTE_NS
# A time without its seconds. A column has few distinct ones, so they can be parsed one by one.
MINUTE = re.compile(
    r"(?P<day>.*?)[ T_]?(?P<hour>\d{1,2}):(?P<minute>\d{1,3}) ?(?P<half>[AaPp][Mm])? ?"
    r"(?:(?P<utc>Z|UTC|GMT)|[A-Z]{3,4})?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?(?: \d{4})?"
)
DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}")
# With a space for any separator, and three letters for a month's name. For a lone date, the first that fits is meant.
DATE_FORMATS = (
    *("%Y %m %d", "%Y %b %d", "%Y%m%d"),
    *(f"{order} {year}" for order in ("%m %d", "%d %m", "%b %d", "%d %b") for year in ("%y", "%Y")),
)
NO_PART = r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(at|of)\b|\B(st|nd|rd|th)\b"  # of a date, such as its weekday
ELAPSED_DAYS = re.compile(r"(\d{1,5}) days?,?|")  # as Python and pandas write a duration
NO_TIME = "which is not a time such as 12.5, 09:30:00.125 or 2026-01-31 09:30:00.125. Fix or delete that line."


class ClockText(NamedTuple):
    """A column's times, and the time after which such a clock starts again from zero, if it does."""

    nanoseconds: Indices  # from the midnight before the earliest
    period_ns: int | None
    dated: bool
    earliest: WallTime | None  # None for times that only elapse, such as 59:30.1, 25:00:00 or 2 days, 01:00:00


def is_clock_text(table: Table, column: int) -> bool:
    """Tell whether a column begins with a time of day, or with minutes and seconds."""
    return bool(re.search(r"(?<![\d:])\d{1,3}:\d\d(?::\d\d|[.,]\d|$)", next(filter(None, table.sample(column)), "")))


def clock_text(table: Table, column: int) -> ClockText:
    """Parse a column of times. A date that never changes may be one that cannot be read."""
    sample, header = table.sample(column), table.headers[column].lower()
    colons = 2 if re.search(r"\d:\d\d:\d\d", sample[0]) else 1
    # 09:30 may be hours and minutes, or minutes and seconds. A date, a fraction or the header tells which.
    has_seconds = colons == 2 or "mm:ss" in header or any(re.fullmatch(r"\d+:\d\d[.,]\d+", cell) for cell in sample)
    if not has_seconds and re.fullmatch(r"\d+:\d\d", sample[0]) and "hh:mm" not in header:
        raise table.refusal(0, column, "which may be hours or minutes. Add (hh:mm) or (mm:ss) to its header.")
    numbers, minutes, seconds = dict[str, int](), [], []
    for cells in _with_dates(table, column) if colons == 2 or not has_seconds else table.cells(column):
        if re.search(r"\d:\d\d:\d\d:\d{3}$", sample[0]):  # a colon before the milliseconds
            cells = cells.str.replace(r":(\d{3})$", ".$1")
        keys, within = _split(cells, colons) if has_seconds else (cells, np.zeros(len(cells)))
        distinct = keys.unique().to_list()
        known = [numbers.setdefault(key, len(numbers)) for key in distinct]
        minutes.append(keys.replace_strict(distinct, known, return_dtype=pl.Int32).to_numpy())
        seconds.append(within)
    places, within_ns = np.concatenate(minutes), np.concatenate(seconds) * 1e9
    matches = [MINUTE.fullmatch(key) if len(key) < 64 else None for key in numbers]
    unreadable = np.array([match is None or match["day"] == "-" for match in matches])
    wrong = unreadable[places] | ~(within_ns < MINUTE_NS + 1e9)  # a leap second is allowed, and NaN is not
    if wrong.any():
        raise table.refusal(int(wrong.argmax()), column, NO_TIME)
    found = [match for match in matches if match]
    dates = {match["day"] for match in found}
    if (days := _days(dates)) is None:
        cause = "and the dates in that column are unknown or could be read in two ways. Write them as 2026-01-31."
        raise table.refusal(0, column, cause)
    first_day = min(days.values())
    starts = np.array([(days[match["day"]] - first_day) * DAY_NS + _ns_of_day(match) for match in found])
    times = starts[places] + np.rint(within_ns).astype(np.int64)
    period_ns = None if dates != {""} else HOUR_NS if colons == 1 and has_seconds else DAY_NS
    dated = not all(map(ELAPSED_DAYS.fullmatch, dates))
    earliest = WallTime(first_day * DAY_NS + int(times.min()), dated, _zone_ns(found[places[times.argmin()]]))
    of_day = period_ns == DAY_NS and (times.max() < DAY_NS or earliest.zone_ns is not None)
    return ClockText(times, period_ns, dated, earliest if dated or of_day else None)


def _with_dates(table: Table, column: int) -> Iterator[pl.Series]:
    """Yield a column's times of day, each after its date if another column holds that."""
    dates = [n for n in range(len(table.headers)) if table.is_text(n) and DATE.fullmatch(table.sample(n)[0])]
    if not dates or not re.match(r"\d\d?:", table.sample(column)[0]):
        return table.cells(column)
    return (date + " " + time for date, time in zip(table.cells(dates[0]), table.cells(column), strict=True))


def _split(cells: pl.Series, colons: int) -> tuple[pl.Series, np.ndarray]:
    """Take the seconds out of each cell. Return what is left, and the seconds, which are NaN where there are none."""
    *before, last = cells.str.splitn(":", colons + 1).struct.unnest().fill_null("").get_columns()
    after = last.str.strip_chars_start("0123456789.,")
    seconds = last.str.strip_suffix(after).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return (before[0] + ":" + before[1] if colons == 2 else "0:" + before[0]) + after, seconds.to_numpy()


def _ns_of_day(match: re.Match[str]) -> int:
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    return hour * HOUR_NS + int(match["minute"]) * MINUTE_NS - (_zone_ns(match) or 0)


def _zone_ns(match: re.Match[str]) -> int | None:
    if not match["sign"]:
        return 0 if match["utc"] else None
    size = int(match["zone_hour"]) * HOUR_NS + int(match["zone_minute"] or 0) * MINUTE_NS
    return -size if match["sign"] == "-" else size


def _days(dates: Collection[str]) -> dict[str, int] | None:
    """Number the dates from 1970. Return None if they cannot be read, or can be in ways that differ.

    Of day first and month first, the one that leaves out no day between the dates is meant.
    """
    elapsed = [int(match[1] or 0) for match in map(ELAPSED_DAYS.fullmatch, dates) if match]
    readings = [np.array(elapsed)] if len(elapsed) == len(dates) else _readings(list(dates))
    if not readings:
        return dict.fromkeys(dates, 0) if len(dates) == 1 else None
    readings = [days for days in readings if np.ptp(days) < len(dates)] or readings
    if np.ptp(readings[0] - readings[-1]) or np.ptp(readings[0]) >= 36_500:
        return None
    return dict(zip(dates, readings[0].tolist(), strict=True))


def _readings(dates: list[str]) -> list[np.ndarray]:
    """Return the days since 1970 by each of the formats that fits all of the dates."""
    parts = pl.Series(dates).str.replace_all(NO_PART, " ").str.extract_all(r"\d+|[A-Za-z]+")
    text = parts.list.eval(pl.element().str.replace(r"^(\D{3}).*", "$1")).list.join(" ")
    if (parts.list.len() == 2).all():
        text += " 2000"  # any leap year will do
    dotted = re.match(r"\d\d?\.\d\d?\.", dates[0])  # as in 31.01.2026, which always has the day first
    formats = [form for form in DATE_FORMATS if not (dotted and form.startswith("%m"))]
    readings = text.to_frame().select(pl.first().str.to_date(form, strict=False).alias(form) for form in formats)
    # %Y also takes one or two digits, which would be a year of antiquity.
    return [days.to_physical().to_numpy() for days in readings if (days.dt.year() >= 1900).sum() == len(dates)]
