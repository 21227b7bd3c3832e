"""Telling from a column's title what the column holds."""

import re
from collections.abc import Mapping, Sequence
from unicodedata import normalize

from fedta.support.units import unit_named
from fedta_hardware import InputError

TIME_WORDS = {"t", "ts", "time", "times", "timestamp", "timestamps", "datetime", "elapsed", "relative", "epoch"}
FILLERS = {"in", "stamp", "date", "unix", "utc", "event", "spike", "sample"}


def plain_name(title: str) -> str:
    """Return a column's title as lower-case words: `Time (µs)` becomes `time us`."""
    text = re.sub("[µμ\ufffd]s", "us", normalize("NFKC", re.sub("([a-z])([A-Z][a-z])", r"\1 \2", title)).lower())
    return " ".join(re.findall(r"[^\W_]+", text))


def is_time(title: str) -> bool:
    """Tell whether a title could name a time column."""
    return _time_rank(title) is not None


def unit_of(title: str) -> str | None:
    """Return the time unit that a title mentions, or None."""
    return next(filter(None, map(unit_named, plain_name(title).split())), None)


def time_column(titles: Sequence[str], where: object) -> int | None:
    """Return the index of the title that best names the time, or None if none does."""
    return best_column({n: _time_rank(title) for n, title in enumerate(titles)}, titles, "the time", where)


def best_column(ranks: Mapping[int, int | None], titles: Sequence[str], meaning: str, where: object) -> int | None:
    """Return the column with the lowest rank, or None if none has a rank. Refuse a tie, naming the `meaning`."""
    best = min((rank for rank in ranks.values() if rank is not None), default=-1)
    if len(found := [column for column, rank in ranks.items() if rank == best]) > 1:
        raise InputError(f"{where}: both {titles[found[0]]} and {titles[found[1]]} could be {meaning}. Rename one.")
    return found[0] if found else None


def _time_rank(title: str) -> int | None:
    """Rank a title as the name of a time column: lower is better, and None means that it is not one.

    A title without a unit ranks the same as a unit alone, since in `time,ms` each may hold a part of the time.
    """
    words = set(plain_name(title).split()) - FILLERS
    named, plain = bool(words & TIME_WORDS), all(map(unit_named, words - TIME_WORDS))
    if named and unit_of(title):
        return (0 if words & {"elapsed", "relative"} else 1) if plain else 3
    return 2 if words and plain and words != {"s"} else None
