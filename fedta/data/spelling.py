"""Telling which names are one class or one person, however they are spelled."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from unicodedata import normalize

from fedta_hardware import InputError

WORD = re.compile(r"[^\W\d_]{2,}")


def caseless(name: str) -> str:
    """Return what all spellings of a name share, whatever their case, surrounding blanks and Unicode form."""
    return normalize("NFC", name.casefold()).strip()


def caseless_words(name: str) -> str:
    """Do as `caseless`, but leave a letter that stands alone. `a` and `A` are often two classes."""
    return WORD.sub(lambda word: word[0].casefold(), normalize("NFC", name)).strip()


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that compares the numbers in a name by value, so that 2 comes before 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]{1,18})", name.casefold()))], name


def respelled(names: Iterable[str], known: Collection[str]) -> list[str]:
    """Return each name as it is spelled among the `known` ones. It stays if it fits none of them, or several."""
    ways = [(key, _grouped(known, key)) for key in (str, caseless_words, caseless)]
    spelled = []
    for name in names:
        fitting = next((groups[key(name)] for key, groups in ways if key(name) in groups), [])
        spelled.append(fitting[0] if len(fitting) == 1 else name)
    return spelled


def person_names(names: Iterable[str], stated: Collection[str]) -> dict[str, str]:
    """Give all spellings of a person's name the same one, which is the `stated` one if there is any."""
    distinct = sorted(set(names))
    usual = {caseless(name): name for name in (*distinct, *stated)}
    return {name: usual[caseless(name)] for name in distinct}


def distinct_classes(places: Sequence[Collection[str]], where: str) -> list[str]:
    """Return one spelling for each class, which is the last. Refuse labels that may be one class or two.

    Each of the `places` has labels that stand side by side, as in one file. Words such as `Walk` and `walk` are one
    class, unless they share a place. Letters such as `a` and `A` are two, provided that some such pair does.
    """
    for place in places:
        _refuse_twins({normalize("NFC", name).strip() for name in place}, caseless_words, where)
    classes = list({caseless_words(name): name for place in places for name in sorted(place)}.values())
    if all(len(_grouped(place, caseless)) == len(_grouped(place, caseless_words)) for place in places):
        _refuse_twins(classes, caseless, where)
    return classes


def _refuse_twins(names: Collection[str], key: Callable[[str], str], where: str) -> None:
    for first, *others in _grouped(names, key).values():
        if others:
            raise InputError(
                f"{where}: the labels {first!r} and {others[0]!r} may be one class or two. List the classes in "
                "data.classes: with one of these spellings to merge them, or with both to keep them apart."
            )


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in sorted(set(names)):
        groups[key(name)].append(name)
    return groups
