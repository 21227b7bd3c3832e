"""Choosing the signals among the training recordings' columns, and finding how they behave without a fault."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.data.loader.label_leaks import label_leaks, labels_of
from fedta.data.loader.patterns import Tables, expanded, unlike_names
from fedta.data.repair import HELD_NS, HELD_ROWS, UNLIKELY, Rows
from fedta.data.spelling import natural_order
from fedta.encoders.signals import SignalEncoder
from fedta.encoders.units import accelerometer, felt_gravity, found_gravity, pieces
from fedta.readers import Recording
from fedta.readers.notes import listed
from fedta.readers.recording import Labels
from fedta.readers.signals import GIVES_LABEL
from fedta.readers.tables.columns import CONSTANT, NO_VALUES, may_be_signal
from fedta.readers.tables.headers import column_called, name_key, says_nothing
from fedta.readers.units import in_units, unit_called
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions


def with_columns(tables: Callable[[], Tables], reading: Reading, where: str) -> tuple[Reading, list[str]]:
    """Return the reading with its signals, their units and habits; and the columns left out for giving the label."""
    encoder, leaks = reading.encoder, list[str]()
    assert isinstance(encoder, SignalEncoder)
    if reading.role != "scoring":
        encoder = expanded(encoder, tables, reading.private)
    columns = encoder.columns or _common_columns(tables(), where)
    if not (encoder.columns or encoder.factor):  # another tool's network knows its inputs only by their places
        columns = tuple(sorted(columns, key=natural_order))  # so that devices agree
    examined = reading.check_signals and not reading.private and reading.role in ("run", "client")
    if examined:
        suspects = [name for name in columns if name not in (encoder.steady or ())]
        leaks = label_leaks(suspects, tables(), bool(reading.selection.background))
    if leaks and (encoder.columns or len(leaks) == len(columns)):
        raise InputError(
            f"{where}: {listed(leaks)} {GIVES_LABEL}, since its value follows from the class. A network would learn "
            "that, and not the sensors. Name only measured signals in data.columns. If it is a real switch, name it in "
            "data.steady."
        )
    columns = tuple(name for name in columns if name not in leaks)
    encoder, units = encoder.with_columns(columns), _units(columns, tables(), reading)
    if objection := encoder.settings_objection():
        raise InputError(f"data.encoder_settings.{objection}. The columns of {where} are {listed(list(columns))}.")
    if examined:
        encoder = _with_habits(encoder, ((file, in_units(one, columns, units)) for file, one in tables()))
    elif not reading.check_signals:
        encoder = replace(encoder, steady=columns, gravity=0.0)
    return replace(reading, encoder=encoder, options=replace(reading.options, units=units)), leaks


def _units(columns: tuple[str, ...], tables: Tables, reading: Reading) -> tuple[str, ...] | None:
    """Return each signal's unit: that of data.units, or else the first that a file states. None if no file does."""
    if stated := reading.options.units:
        return stated * len(columns) if len(stated) == 1 else stated
    units = [""] * len(columns)
    for _, recording in tables:
        for place, column in enumerate(recording.columns_of(columns) if any(recording.units) else ()):
            if not units[place] and unit_called(recording.units[column]):
                units[place] = recording.units[column]
        if all(units) or recording.lines is not None or reading.private:  # tables state none
            break
    return tuple(units) if any(units) else None


def public_columns(
    tested: Callable[[], Tables], private: Tables, reading: Reading, where: str
) -> tuple[tuple[str, ...], list[str]]:
    """Return a private run's signals, and the columns that are left out for giving the label.

    No private value may decide, so they follow from the test recordings or, without those, from one header.
    """
    leaks: list[str] = []
    if next(iter(tested()), None):
        columns = _common_columns(tested(), where)
        if reading.check_signals:
            leaks = label_leaks(list(columns), tested(), bool(reading.selection.background))
    else:
        columns = next((_named_as_signals(recording, reading.read_options) for _, recording in private), ())
    if not (signals := sorted((name for name in columns if name not in leaks), key=natural_order)):
        raise InputError(
            f"{where}: neither a header nor a test set tells which columns are signals, and under [privacy] their "
            "values must not. Name them in data.columns."
        )
    return tuple(signals), leaks


def _named_as_signals(recording: Recording, options: ReadOptions) -> tuple[str, ...]:
    """Return the columns whose headers suggest neither a clock, a counter nor a label. Unnamed ones might be any."""
    names = () if recording.named_by_rows else recording.names
    stated = {column_called(str(name), names) for name in (options.time_column, options.label_column) if name}
    others = [name for column, name in enumerate(names) if column not in stated and may_be_signal(name)]
    return () if all(map(says_nothing, others)) else tuple(others)


def _common_columns(tables: Tables, where: str) -> tuple[str, ...]:
    """Return the columns that most recordings have as signals, in the first recording's order and spelling."""
    votes, spellings, seen, count = defaultdict[str, list[bool]](list), dict[str, str](), Counter[str](), 0
    signals = []  # the headers of each recording's
    for _, recording in tables:
        count += 1
        headers = zip(recording.headers or recording.names, recording.names, strict=True)
        signals.append([header for header, name in headers if name not in recording.not_signals])
        keys = [name_key(name) if name.islower() or name.isdigit() else name for name in recording.names]
        for own, key in zip(recording.names, keys, strict=True):
            name, why = spellings.setdefault(key if keys.count(key) == 1 else own, own), recording.not_signals.get(own)
            seen[name] += 1
            if why not in (NO_VALUES, CONSTANT):
                votes[name].append(why is None)
    if not count:
        raise InputError(f"{where}: no training recording holds a sample")
    common = tuple(name for name, found in votes.items() if seen[name] > count / 2 and np.mean(found) >= 0.5)
    return common or unlike_names(signals, where)


def _with_habits(encoder: SignalEncoder, tables: Tables) -> SignalEncoder:
    """Fill in which columns are steady, and the size of gravity. Later data are judged by both.

    A column is steady if it holds a value in a twentieth of a class's recordings. Among many, one may be faulty.
    """
    if encoder.steady is not None and encoder.gravity is not None:
        return encoder
    holds, felt, axes = defaultdict(list), defaultdict(list), accelerometer(encoder.columns)
    for file, recording in tables:
        rows = Rows.of(recording, encoder.columns)
        holds[file.label].append([_holds(rows, column, encoder) for column in range(len(rows.values))])
        for label, piece in _labelled_pieces(file, recording) if axes else ():
            felt[label].append(felt_gravity(rows.values[axes, piece]))
    if encoder.steady is None:
        usual = np.zeros(len(encoder.columns), bool)
        for found in holds.values():
            usual |= np.sum(found, axis=0) >= max(len(found) / 20, min(2, len(found) / 3))
        encoder = replace(encoder, steady=tuple(compress(encoder.columns, usual)))
    return replace(encoder, gravity=found_gravity(encoder.columns, felt)) if encoder.gravity is None else encoder


def _labelled_pieces(file: RecordingFile, recording: Recording) -> Iterator[tuple[str, slice]]:
    """Yield a few pieces of each labelled span, or of a recording without labels, with the label."""
    labels = labels_of(file, recording.timing) or Labels(np.array([[0, recording.timing.duration_ns]]), np.array([""]))
    for label, (first, after) in zip(labels.names, np.searchsorted(recording.times_ns, labels.spans), strict=True):
        for piece in pieces(recording.times_ns[first:after], 7) if after > first else ():
            yield str(label), slice(first + piece.start, first + piece.stop)


def _holds(rows: Rows, column: int, encoder: SignalEncoder) -> bool:
    """Tell whether a column keeps one value for half as long as would count as stuck, and is not simply dead."""
    known = np.isfinite(rows.values[column])
    times_ns, values = rows.times_ns[known], rows.values[column, known]
    firsts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    if len(firsts) == 1 and not encoder.missing:
        offsets, scales = encoder.usual()
        return not abs(values[0] - offsets[column]) > UNLIKELY * scales[column]  # an offset may be NaN
    lengths = np.diff(firsts, append=len(values))
    lasting = (lengths >= HELD_ROWS / 2) & (times_ns[firsts + lengths - 1] - times_ns[firsts] >= HELD_NS / 2)
    return len(firsts) == 1 or bool(lasting.any())
