"""Turning the patterns of data.columns into signals, each of which is one column in every recording."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from fedta.data.files.folders import RecordingFile
from fedta.data.spelling import natural_order
from fedta.encoders.signals import SignalEncoder
from fedta.readers import Recording
from fedta.readers.column_patterns import matching
from fedta.readers.notes import listed
from fedta.readers.recording import IN_USE
from fedta.readers.tables.columns import COUNTS, LABEL, TEXT
from fedta_hardware import InputError

Tables = Iterable[tuple[RecordingFile, Recording]]


def expanded(encoder: SignalEncoder, tables: Callable[[], Tables], private: bool) -> SignalEncoder:
    """Return the encoder with each pattern that fits several columns replaced by those.

    One that fits a single column stays, since that may have another name in each file. Of private recordings, only
    the first one's header counts.
    """
    first = next((recording for _, recording in tables()), None) if encoder.columns else None
    if first is None:
        return encoder
    no_signals = IN_USE if private else (*IN_USE, COUNTS, LABEL, TEXT)
    groups = [
        _signals_of(name, islice(tables(), 1 if private else None), no_signals)
        if len(matching(name, first.headers or first.names, first.names)) > 1
        else [name]
        for name in encoder.columns
    ]
    places = dict[str, int]()  # of each signal, the first entry that names it
    for place, group in enumerate(groups):
        places |= {name: place for name in group if name not in places}
    stated = [field for field in encoder.per_column if len(getattr(encoder, field)) == len(groups)]
    repeated: dict[str, Any] = {field: tuple(getattr(encoder, field)[n] for n in places.values()) for field in stated}
    return replace(encoder, columns=tuple(places), **repeated)


def unlike_names(signals: Sequence[Sequence[str]], where: str) -> tuple[str, ...]:
    """Return a pattern for recordings that each have one signal under a name of their own, or else refuse them."""
    patterns = Counter(_without_number(header) for headers in signals for header in headers)
    if all(len(headers) == 1 for headers in signals):
        return tuple(patterns) if len(patterns) == 1 else ("*",)
    shared = [pattern for pattern, count in patterns.items() if count > len(signals) / 2]
    if shared:
        raise InputError(
            f"{where}: the recordings have several arrays or columns that may be the signals, under names that differ: "
            f'the first has {listed(list(signals[0]))}. Choose with data.columns, such as ["{shared[0]}"].'
        )
    raise InputError(
        f"{where} has no column of numbers, besides times, labels and counters, that most recordings share. "
        "Name the signals in data.columns."
    )


def _signals_of(pattern: str, tables: Tables, no_signals: Sequence[str]) -> list[str]:
    """Return the columns that a pattern fits in most recordings, as names or, if those differ, as patterns."""
    names, patterns, count = Counter[str](), Counter[str](), 0
    for _, recording in tables:
        headers, count = recording.headers or recording.names, count + 1
        fitting = matching(pattern, headers, recording.names)
        columns = [column for column in fitting if recording.not_signals.get(recording.names[column]) not in no_signals]
        names.update(recording.names[column] for column in columns)
        patterns.update({_without_number(headers[column]) for column in columns})
    shared = [[name for name, own in found.items() if own > count / 2] for found in (names, patterns)]
    return sorted(shared[0] or shared[1], key=natural_order) or [pattern]


def _without_number(header: str) -> str:
    """Return a name with * for its first number, which tells the file apart in names such as X105_DE_time."""
    return re.sub(r"\d+", "*", header, count=1)
