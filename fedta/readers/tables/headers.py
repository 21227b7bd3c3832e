"""Telling from a column's header what the column holds."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from unicodedata import normalize

from fedta.support.units import LONG_UNITS_NS, UNITS_NS, unit_named
from fedta_hardware import InputError
from fedta_hardware.read_options import NO_COLUMN, ReadOptions

TIME_WORDS = {"t", "ts", "time", "times", "timestamp", "timestamps", "datetime", "elapsed", "relative", "epoch"}
FILLERS = {"in", "stamp", "date", "unix", "utc", "event", "spike", "sample"}
LONG_UNITS = {"min": "min", "mins": "min", "minutes": "min", "h": "h", "hr": "h", "hrs": "h", "hours": "h"}
LABEL = re.compile("(label|class|activity|gesture|annotation|target|gt|groundtruth)(s|id|code|no|name)?")
NUMBER = "(id|no|nr|num|number|name|code|index|idx)"
PERSON = re.compile(f"(id)?(user|subject|subj|sub|participant|person|volunteer|patient|proband)s?{NUMBER}?")
TRIAL = re.compile(
    f"(trial|repetition|session|recording|experiment|file){NUMBER}?|(rep|run|take|exp|series){NUMBER}|rep"
)
PLACEHOLDER = re.compile(r"(?:col|column|field|var|unnamed|data|value|ch|channel)?\d*|[cfvx]\d+")
SIEMENS = re.compile(r"(?<![^\W_])[uµμmn]S(?![^\W_])")
PREFIXED = re.compile(r"(?:(?i:(milli|micro|nano))[ _-]?|(?<![a-z])([muµμn]))(?i:sec(?:ond)?s?)(?![a-z])")
# The number before a unit, as in `time (0.1 ms)`, `t [1/256 s]` or `t_10ms`.
FACTOR = re.compile(r"[(\[/] *[x×*]? *(\d[-\d.,/e^]*) *[^\W\d]+ *(?:[)\]]|$)|[_ ](\d{1,3})[a-zµμ]+$", re.IGNORECASE)
TWO_CLOCKS = "the time. Choose one with data.time_column."

# How well a header names a time column, from the best to the worst.
ELAPSED, TIME_AND_UNIT, TIME, WORDY, UNIT, MENTION = range(6)


def plain_name(header: str) -> str:
    """Return a column's header as lower-case words: `Time (µs)` becomes `time us`."""
    text = re.sub("[µμ]s", "us", normalize("NFKC", re.sub("([a-z])([A-Z][a-z])", r"\1 \2", header)).lower())
    return " ".join(re.findall(r"[^\W_]+", text))


def name_key(header: str) -> str:
    """Return what must agree for two headers to name the same column: `Acc X` and `acc_x` do."""
    return plain_name(header).replace(" ", "")


def distinct_names(headers: Sequence[str]) -> list[str]:
    """Return a name for each column: its plain name where that tells it from the others, and else its header.

    A column without a header is named by its place, and equal headers are numbered.
    """
    keys, alike, seen, names = Counter(map(name_key, headers)), Counter(headers), Counter[str](), []
    for place, header in enumerate(headers, start=1):
        seen[header] += 1
        if not header:
            names.append(f"column {place}")
        elif keys[name_key(header)] == 1:
            names.append(plain_name(header) or header)
        else:
            names.append(header if alike[header] == 1 else f"{header} {seen[header]}")
    return names


def time_rank(header: str) -> int | None:
    """Rank a header as the name of a time column: lower is better, and None means that it is not one."""
    words = set(_words(header)) - FILLERS
    plain, has_unit = all(unit_named(w) or w in LONG_UNITS for w in words - TIME_WORDS), unit_ns_of(header) is not None
    if words & TIME_WORDS and has_unit:
        return (ELAPSED if words & {"elapsed", "relative"} else TIME_AND_UNIT) if plain else WORDY
    if words & TIME_WORDS and plain:
        return TIME
    if words & TIME_WORDS:
        return MENTION if words & TIME_WORDS - {"t", "relative"} else None
    return (UNIT if plain else MENTION) if has_unit and words != {"s"} else None


def is_time(header: str) -> bool:
    """Tell whether a header says that its column holds times, and does not just mention time or a unit."""
    return time_rank(header) not in (None, UNIT, MENTION)


def is_label(header: str) -> bool:
    """Tell whether a header is one that people give to a column of classes, such as `activity_id` or `target`."""
    return bool(LABEL.fullmatch(name_key(header)))


def names_people(header: str) -> bool:
    """Tell whether a header is one that people give to a column of people, such as `subject` or `user_id`."""
    return bool(PERSON.fullmatch(name_key(header)))


def names_trials(header: str) -> bool:
    """Tell whether a header is one that people give to a column of trials, such as `repetition` or `run_id`."""
    return bool(TRIAL.fullmatch(name_key(header)))


def says_nothing(header: str) -> bool:
    """Tell whether a header is empty, or only tells its column from the others, as `V1` or `Column 2` do."""
    return bool(PLACEHOLDER.fullmatch(name_key(header)))


def unit_ns_of(header: str) -> float | None:
    """Return the time unit that a header gives, in nanoseconds, or None if it gives none."""
    words = _words(header)
    named = bool(TIME_WORDS.intersection(words))
    sizes = [UNITS_NS[unit] for unit in map(unit_named, words) if unit]
    sizes += [LONG_UNITS_NS[LONG_UNITS[word]] for word in words[-1:] if word in LONG_UNITS and named]
    if not sizes or (SIEMENS.search(header) and not named):
        return None
    if not (factor := FACTOR.search(header)):
        return sizes[0]
    with suppress(ValueError, ZeroDivisionError, OverflowError):
        number = re.sub(r"^10\^", "1e", (factor[1] or factor[2]).replace(",", "."))
        if len(number) < 12 and not re.search(r"e-?\d{3}", number, re.IGNORECASE):
            return float(Fraction(number) * sizes[0]) or None
    return None


def best_column(ranks: Mapping[int, int | None], headers: Sequence[str], where: object, meaning: str) -> int | None:
    """Return the column with the lowest rank, or None if none has a rank. Refuse a tie, naming the `meaning`."""
    best = min((rank for rank in ranks.values() if rank is not None), default=-1)
    found = [column for column, rank in ranks.items() if rank == best]
    if len(found) > 1:
        raise InputError(f"{where}: both {headers[found[0]]} and {headers[found[1]]} could be {meaning}")
    return found[0] if found else None


def column_called(name: str, headers: Sequence[str], by_place: bool = True) -> int | None:
    """Return the column that a user means by a header in any spelling, or by a place counted from 1."""
    for columns, wanted in zip(_columns_by_name(tuple(headers)), (name, name, name_key(name)), strict=True):
        if wanted in columns:
            return columns[wanted]
    return int(name) - 1 if by_place and re.fullmatch("[0-9]{1,9}", name) and 0 < int(name) <= len(headers) else None


@lru_cache(maxsize=8)  # a wide table is asked for each of its columns, and most files have the same headers
def _columns_by_name(headers: tuple[str, ...]) -> list[dict[str, int]]:
    """Return the columns by their distinct names, by their headers and by their keys, where just one has that name."""
    found = []
    for names in (distinct_names(headers), headers, [*map(name_key, headers)]):
        counts = Counter(names)
        found.append({name: column for column, name in enumerate(names) if counts[name] == 1})
    return found


def stated_column(headers: list[str], where: object, options: ReadOptions) -> int | None:
    """Return the column that data.time_column names, or None if it is unset or says that there is none."""
    if (name := options.time_column) in (None, NO_COLUMN):
        return None
    if (column := column_called(str(name), headers)) is None:
        raise InputError(f"{where} has no single column {name}. Set data.time_column to one of {', '.join(headers)}.")
    return column


def named_clock(headers: Sequence[str], options: ReadOptions) -> int | None:
    """Return the column that is stated as the time or whose header best names it, whatever its values are."""
    if options.time_column is not None:
        return None if options.time_column == NO_COLUMN else column_called(options.time_column, headers)
    ranks = [(rank, column) for column, header in enumerate(headers) if (rank := time_rank(header)) is not None]
    return min(ranks)[1] if ranks else None


def _words(header: str) -> list[str]:
    """Return a header's words without their leading digits, and with `mSec` or `milli seconds` as one word."""
    joined = PREFIXED.sub(lambda unit: f" {(unit[1] or unit[2]).lower().replace('micro', 'u')[0]}s ", header)
    return re.findall(r"[^\s\d]\S*", plain_name(joined))
