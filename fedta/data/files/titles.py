"""What a column's title means."""

import re
from collections.abc import Mapping, Sequence
from unicodedata import normalize

from fedta.support.units import unit_named
from fedta_hardware import InputError

TIME_WORDS = {"t", "ts", "time", "times", "timestamp", "timestamps", "datetime", "elapsed", "relative", "epoch"}
FILLERS = {"in", "stamp", "date", "unix", "utc", "event", "spike", "sample"}


def plain_name(title: str) -> str:
    """A column's title as lower-case words: `Time (µs)` is `time us`."""
    text = re.sub("[µμ\ufffd]s", "us", normalize("NFKC", re.sub("([a-z])([A-Z][a-z])", r"\1 \2", title)).lower())
    return " ".join(re.findall(r"[^\W_]+", text))


def is_time(title: str) -> bool:
    return _time_rank(title) is not None


def unit_of(title: str) -> str | None:
    return next(filter(None, map(unit_named, plain_name(title).split())), None)


def time_column(titles: Sequence[str], where: object) -> int | None:
    return best_column({n: _time_rank(title) for n, title in enumerate(titles)}, titles, "the time", where)


def best_column(ranks: Mapping[int, int | None], titles: Sequence[str], meaning: str, where: object) -> int | None:
    """The one of the lowest rank. Two of that rank are refused."""
    best = min((rank for rank in ranks.values() if rank is not None), default=-1)
    if len(found := [column for column, rank in ranks.items() if rank == best]) > 1:
        raise InputError(f"{where}: both {titles[found[0]]} and {titles[found[1]]} could be {meaning}. Rename one.")
    return found[0] if found else None


def _time_rank(title: str) -> int | None:
    """A title without a unit is no better than a unit alone: in `time,ms` each may hold a part of the time."""
    words = set(plain_name(title).split()) - FILLERS
    named, plain = bool(words & TIME_WORDS), all(map(unit_named, words - TIME_WORDS))
    if named and unit_of(title):
        return (0 if words & {"elapsed", "relative"} else 1) if plain else 3
    return 2 if words and plain and words != {"s"} else None
