"""Keeping private recordings out of the log, which tends to be stored and passed on with a run.

A note on a recording counts its faults and quotes its values, without noise. Only commands whose output is meant for
the data's owner show those of private recordings.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.readers.notes import Note

_FOR_THE_OWNER = ContextVar("for the owner", default=False)


@contextmanager
def for_the_owner() -> Iterator[None]:
    """Within the block, the log may tell of private recordings."""
    before = _FOR_THE_OWNER.set(True)
    try:
        yield
    finally:
        _FOR_THE_OWNER.reset(before)


def is_discreet(private: bool) -> bool:
    """Tell whether the log must say nothing of what the training recordings hold, given whether they are private."""
    return private and not _FOR_THE_OWNER.get()


def tellable(
    notes: Iterable[tuple[str, Note]], files: Sequence[RecordingFile], reading: Reading
) -> list[tuple[str, Note]]:
    """Return those of the notes, each with its recording's name, that may be logged."""
    paths = {file.path for file in files if file.split != "test"} if is_discreet(reading.private) else set()
    secret = {file.name for file in files if file.path in paths}  # a line's number counts the private rows above it
    return [(name, note) for name, note in notes if name not in secret]
