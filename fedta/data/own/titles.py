"""What a column's title means."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from fedta.units import unit_named
from fedta_hardware import InputError

TIME_WORDS = {"t", "ts", "time", "times", "timestamp", "timestamps", "datetime", "elapsed", "epoch"}
FILLERS = {"in", "stamp", "date", "unix", "utc", "event", "spike", "sample"}


def plain_name(title: str) -> str:
    """A column's title as lower-case words: `Time (µs)` is `time us`."""
    text = re.sub("[µμ\ufffd]s", "us", normalize("NFKC", re.sub("([a-z])([A-Z][a-z])", r"\1 \2", title)).lower())
    return " ".join(re.findall(r"[^\W_]+", text))


def is_time(title: str) -> bool:
    words = set(plain_name(title).split()) - FILLERS
    return bool(words) and all(map(unit_named, words - TIME_WORDS)) and words != {"s"}


def unit_of(title: str) -> str | None:
    return next(filter(None, map(unit_named, plain_name(title).split())), None)


def time_column(titles: Sequence[str], where: object) -> int | None:
    """Of several, the one that gives its unit."""
    found = [n for n, title in enumerate(titles) if is_time(title)]
    if len(found := [n for n in found if unit_of(titles[n])] or found) > 1:
        raise InputError(f"{where}: both {titles[found[0]]} and {titles[found[1]]} could be the time. Rename one.")
    return found[0] if found else None
