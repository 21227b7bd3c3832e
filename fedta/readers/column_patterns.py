"""Finding the columns that an entry of data.columns means. It is a name, or a pattern with *, ? or [0-9]."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from fedta.readers.tables.headers import distinct_names, name_key


def is_pattern(name: str) -> bool:
    """Tell whether a name has a wildcard. It may still be the name of a column."""
    return bool(re.search(r"[*?]|\[.+\]", name))


def matching(name: str, headers: Sequence[str], names: Sequence[str] = ()) -> list[int]:
    """Return the columns that a name or a pattern means. One that is called just so comes before any pattern.

    The name of a matrix means all its columns, which are numbered as emg_1 and emg_2 are.
    """
    names, lowered, keys = _spellings(tuple(headers), tuple(names))
    if name in names:
        return [names.index(name)]
    same = [column for column, header in enumerate(lowered) if header == name.lower()]
    if same:
        return [column for column in same if headers[column] == name] or same

    def fitting(pattern: str) -> list[int]:
        return [column for column, header in enumerate(lowered) if fnmatchcase(header, pattern.lower())]

    if is_pattern(name) and (found := fitting(name)):
        return found
    key = "".join(part if part in "*?" else name_key(part) for part in re.split(r"([*?])", name))
    found = [column for column, own in enumerate(keys) if fnmatchcase(own, key)]
    return found or [column for column in range(len(names)) if _is_numbered(lowered[column], name.lower())]


def stand_for(entries: Sequence[str], columns: Sequence[str]) -> bool:
    """Tell whether these entries of data.columns mean just these signals, in any spelling and order."""
    found = [matching(entry, columns) for entry in entries]
    return all(found) and len({column for own in found for column in own}) == len(columns)


def _is_numbered(header: str, pattern: str) -> bool:
    parts = re.fullmatch(r"(.+)[ _]\d+", header)
    return bool(parts and fnmatchcase(parts[1], pattern))


@lru_cache(maxsize=8)  # a wide table is asked for each of its columns, and most files have the same headers
def _spellings(headers: tuple[str, ...], names: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
    own = list(names) or distinct_names(headers)
    return own, [header.lower() for header in headers], [name_key(name) for name in own]
