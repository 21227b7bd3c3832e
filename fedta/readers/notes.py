"""Warnings about recordings. Each kind is given once, with a count, however many files and clients it concerns."""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import NamedTuple

log = logging.getLogger("fedta.data.notes")  # shown and held back with all else that is said about the data

MOST_NAMED = 8


class Note(NamedTuple):
    """Something that the user should know about how one recording was read."""

    text: str  # completes "These recordings ...", and is the same for all notes of a kind
    subjects: tuple[str, ...] = ()  # such as the columns that it concerns
    line: int | None = None
    hint: str = ""
    level: int = logging.WARNING


def summarised(notes: Iterable[tuple[str, Note]], total: int) -> list[tuple[int, str, str]]:
    """Merge the notes of each kind, given with their recordings' names. Return each kind's level, text and message."""
    kinds = defaultdict(list)
    for name, note in notes:
        kinds[note.text].append((name, note))
    messages = []
    for text, found in kinds.items():
        (name, first), count = found[0], len({name for name, _ in found})
        subjects = listed(list(dict.fromkeys(subject for _, note in found for subject in note.subjects)))
        place = name if first.line is None else f"{name}, line {first.line}"
        what = f"{text}: {subjects}" if subjects else text
        message = f"{count} of {total} recordings {what}. The first is {place}. {first.hint}"
        messages.append((first.level, text, message.strip()))
    return messages


def log_notes(name: str, summary: Iterable[tuple[int, str, str]]) -> None:
    """Log what `summarised` returned for the data set of this name."""
    for level, kind, message in summary:
        log.log(level, "%s: %s", name, message, extra={"kind": kind})


def listed(names: Sequence[str]) -> str:
    """Join the first few names, and count the rest."""
    first = ", ".join(names[:MOST_NAMED])
    return f"{first} and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else first


@contextmanager
def one_warning_of_a_kind() -> Iterator[None]:
    """Hold back what `fedta.data` logs within the block, and then log the first message of each kind with a count.

    A message's kind is its `extra={"kind": ...}`, or else its format string.
    """
    logger, recorder = logging.getLogger("fedta.data"), BufferingHandler(sys.maxsize)
    handlers, propagate = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [recorder], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        kinds = defaultdict[object, dict[str, int]](dict)
        for record in recorder.buffer:
            kinds[getattr(record, "kind", record.msg)][record.getMessage()] = record.levelno
        for messages in kinds.values():
            (first, level), *others = messages.items()
            more = f" The same holds for {len(others)} more of the clients' data sets." if others else ""
            log.log(level, "%s%s", first, more, extra={"kind": first})
