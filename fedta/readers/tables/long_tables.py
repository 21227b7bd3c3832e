"""Recognising a long table, which has a row for each channel or sensor and time, and taking it apart."""

import re
from collections.abc import Collection

import numpy as np

from fedta.readers.tables.clock_text import DATE, is_clock_text
from fedta.readers.tables.columns import jumps_with, may_be_signal
from fedta.readers.tables.grouping import stated_as, unclaimed
from fedta.readers.tables.headers import is_label, name_key, named_clock, plain_name
from fedta.readers.tables.parts import Part, grouped, named_rows
from fedta.readers.tables.table import Table
from fedta_hardware.read_options import ReadOptions
from fedta_sim.frames import Indices

ENDING = "(id|no|name|type|index)?"
CHANNEL = re.compile(f"(variable|channel|chan|sensor|axis|signal|electrode|lead|quantity|metric|dim|dimension){ENDING}")
KIND = re.compile(f"(kind|type|name|key|field|tag|feature|parameter|measurement){ENDING}")  # of anything
SOURCE = re.compile(f"id|(device|node|imu){ENDING}")  # whose rows may also be one recording after another
VALUE = re.compile("(sensor|signal)?(values?|val|reading)")
MOST_CHANNELS = 1024
LONGEST_TURN = 100  # rows, on average, of a channel that takes turns with others
LEAST_TURNS = 10


def channel_column(table: Table, taken: Collection[int | None], options: ReadOptions) -> int | None:
    """Return the column that names each row's channel, or None if the table has a column for each.

    `taken` are the columns of its people and trials. Of a private table, only the headers count.
    """
    if options.channel_column:
        return stated_as("channel_column", table, options)
    free = [column for column in unclaimed(table, options) if column not in taken]
    keys = {column: name_key(table.headers[column]) for column in free}
    named = [column for column in free if CHANNEL.fullmatch(keys[column]) or KIND.fullmatch(keys[column])]
    if options.private:
        return named[0] if named and any(map(VALUE.fullmatch, keys.values())) else None
    others = [n for n in free if n not in named and (SOURCE.fullmatch(keys[n]) or _holds_words(table, n))]
    return next((column for column in (*named, *others) if _names_channels(table, column, taken, options)), None)


def by_channel(table: Table, column: int) -> dict[str, Table]:
    """Return the rows of each channel. A number alone would be taken for a column's place, so it gets the header."""
    whole, header = Part.whole(table), plain_name(table.headers[column])
    names, numbers = named_rows(whole, column)
    if len(names) > MOST_CHANNELS:
        raise table.refusal(0, column, f"and that column names {len(names):,} channels. Check data.channel_column.")
    parts = zip(names, grouped(numbers), strict=True)
    return {f"{header} {name}" if name.isdigit() else name: Part(whole, rows) for name, rows in parts if name}


def lone_value(table: Table, taken: Collection[int | None]) -> int | None:
    """Return the column that holds every channel's values, unless the headers show several, such as x, y and z."""
    keys = {column: name_key(header) for column, header in enumerate(table.headers) if column not in taken}
    found = [column for column, key in keys.items() if VALUE.fullmatch(key)]
    found = found or [n for n, key in keys.items() if may_be_signal(table.headers[n]) and key not in ("unit", "units")]
    return found[0] if len(found) == 1 else None


def _holds_words(table: Table, column: int) -> bool:
    if not table.is_text(column) or is_label(table.headers[column]):
        return False
    return not (is_clock_text(table, column) or DATE.fullmatch(table.sample(column)[0]))


def _names_channels(table: Table, column: int, taken: Collection[int | None], options: ReadOptions) -> bool:
    """Tell whether the rows that a column names alike are channels of one recording, and not states or trials."""
    if (np.nan_to_num(table.values[column]) % 1).any():
        return False
    (names, numbers), clock = named_rows(table, column), named_clock(table.headers, options)
    if not 2 <= len(set(names) - {""}) <= min(MOST_CHANNELS, len(numbers) / 2):
        return False
    others = {*taken, table.labels, column, clock}
    signals = [n for n in range(len(table.headers)) if n not in others and may_be_signal(table.headers[n])]
    if not any(np.ptp(numbers[known]) for n in signals if (known := np.isfinite(table.values[n])).any()):
        return False  # each has its own columns already

    key, value = name_key(table.headers[column]), lone_value(table, others)
    named = bool(CHANNEL.fullmatch(key)) or (value is not None and bool(KIND.fullmatch(key)))
    named |= value is not None and bool(VALUE.fullmatch(name_key(table.headers[value]))) and table.is_text(column)
    changes, times = np.flatnonzero(np.diff(numbers)), None if clock is None else _ordinals(table, clock)
    turns = len(changes) >= max(LEAST_TURNS, (len(numbers) - np.bincount(numbers).max()) / LONGEST_TURN)
    if turns and (named and table.is_text(column)):
        return True
    if turns and times is not None and _share_times(times, numbers):
        return True
    if turns and any(jumps_with(numbers[:1000], table.values[n, :1000]) for n in signals):
        return True
    # One channel after another, as pandas melts a table.
    if times is None:
        return named and np.ptp(np.bincount(numbers)) == 0
    if np.mean(times[changes + 1] < times[changes]) < 0.5:
        return False
    if not named and value is not None and not SOURCE.fullmatch(key) and not options.trial_column:
        header = table.headers[column]
        raise table.refusal(
            int(changes[0]) + 1,
            column,
            f'and the clock goes back with it. Set data.channel_column = "{header}" if it names the channels of one '
            f'recording, or data.trial_column = "{header}" if it names trials.',
        )
    return named


def _ordinals(table: Table, clock: int) -> np.ndarray:
    """Return numbers that are in the order of a clock's times. Times that are text mostly sort as text does."""
    if not table.is_text(clock):
        return np.asarray(table.values[clock])
    return next(Part.whole(table).cells(clock)).rank("dense").to_numpy()


def _share_times(times: np.ndarray, numbers: Indices) -> bool:
    """Tell whether a row mostly has the time of the row above where the name changes, and seldom elsewhere."""
    repeats, changes = times[1:] == times[:-1], numbers[1:] != numbers[:-1]
    own = np.concatenate([times[rows][1:] == times[rows][:-1] for rows in grouped(numbers)])
    return bool(repeats[changes].mean() > 0.4 and own.mean() < 0.1)
