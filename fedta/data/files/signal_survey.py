"""Finding from the training recordings what an encoder of signals leaves unset, so that no single file decides."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from fedta.data.files.folders import RecordingFile
from fedta.data.files.label_leaks import label_leaks
from fedta.data.files.signal_files import SignalFiles, rows_of
from fedta.data.joined import natural_order
from fedta.data.repair import HELD_NS, HELD_ROWS, THRESHOLD_SHARE, UNLIKELY, Rows, SignalEncoder
from fedta.encoders.outliers import far_larger, isolated, sentinels, unusual_in_class
from fedta.encoders.units import accelerometer, felt_gravity, found_gravity, pieces
from fedta.readers import Recording
from fedta.readers.notes import listed
from fedta.readers.signals import GIVES_LABEL
from fedta.readers.tables.columns import CONSTANT, NO_VALUES
from fedta.readers.tables.headers import name_key
from fedta_hardware import InputError
from fedta_hardware.inputs import DeltaEncoder, ScaledValues, ValueEncoder

log = logging.getLogger(__name__)

Variances = dict[Path, tuple[float, ...]]  # of one signal in each recording: with its isolated values, and without
SURVEYED = 200  # recordings, at most, from which columns, thresholds and scales are found
UNLIKE_VARIANCE = 100  # times that of the other recordings, at which a recording is taken to have another unit


def surveyed(
    encoder: SignalEncoder, recordings: Sequence[RecordingFile], files: SignalFiles, where: object
) -> tuple[SignalEncoder, tuple[str, ...]]:
    """Return the encoder with all filled in but its offsets and scales, and the signals that give no threshold."""
    chosen = [one for one in recordings if one.trains] or list(recordings)  # test data must choose nothing
    chosen, reading = chosen[:: -(-len(chosen) // SURVEYED)], files.reading
    trains = reading.role in ("run", "client") and not reading.private
    columns, variances, dead = encoder.columns, dict[str, Variances](), tuple[str, ...]()
    if not columns or (isinstance(encoder, DeltaEncoder) and not encoder.thresholds):
        by_name = not isinstance(encoder, ScaledValues)  # another tool's network knows its inputs only by their places
        columns, variances = _survey_columns(columns, files.peek_all(one.path for one in chosen), where, by_name)
    if trains:
        files.leaks = label_leaks([name for name in columns if name not in (encoder.steady or ())], chosen, files)
        if files.leaks and (files.chosen or len(files.leaks) == len(columns)):
            raise InputError(
                f"{where}: {listed(files.leaks)} {GIVES_LABEL}, since its value follows from the class. A network "
                "would learn that, and not the sensors. Name only measured signals in data.columns. If it is a real "
                "switch, name it in data.steady."
            )
        columns = tuple(name for name in columns if name not in files.leaks)

    if isinstance(encoder, ValueEncoder):
        offsets = encoder.offsets or ((0.0,) if encoder.scales else ())
        encoder = replace(encoder, offsets=_each(offsets, columns), scales=_each(encoder.scales, columns))
    elif encoder.thresholds:
        encoder = replace(encoder, thresholds=_each(encoder.thresholds, columns))
    else:
        thresholds, dead = _thresholds(columns, variances, {one.path: one.label for one in recordings})
        encoder = replace(encoder, thresholds=thresholds)
    encoder = replace(encoder, columns=columns)
    if isinstance(encoder, ScaledValues):  # its input goes in as it is
        return replace(encoder, steady=columns, gravity=0), dead
    return (_with_habits(encoder, chosen, files) if trains else encoder), dead


def _each(values: tuple[float, ...], columns: Sequence[str]) -> tuple[float, ...]:
    """Repeat a single number for each column."""
    return values * len(columns) if len(values) == 1 else values


def _with_habits(encoder: SignalEncoder, recordings: Sequence[RecordingFile], files: SignalFiles) -> SignalEncoder:
    """Fill in which columns are steady, and the size of gravity. Later data are judged by both.

    A column is steady if it holds a value in a twentieth of a class's recordings. Among many, one may be faulty.
    """
    if encoder.steady is not None and encoder.gravity is not None:
        return encoder
    holds, felt, axes = defaultdict(list), [], accelerometer(encoder.columns)
    for recording in recordings:
        if opened := files.peek(recording.path):
            rows = rows_of(opened, encoder.columns)
            holds[recording.label].append([_holds(rows, column, encoder) for column in range(len(rows.values))])
            felt.append(np.median([felt_gravity(rows.values[axes, piece]) for piece in pieces(rows.times_ns, 7)]))
    if encoder.steady is None:
        usual = np.zeros(len(encoder.columns), bool)
        for found in holds.values():
            usual |= np.sum(found, axis=0) >= max(len(found) / 20, min(2, len(found) / 3))
        encoder = replace(encoder, steady=tuple(compress(encoder.columns, usual)))
    return replace(encoder, gravity=found_gravity(encoder.columns, felt)) if encoder.gravity is None else encoder


def _holds(rows: Rows, column: int, encoder: SignalEncoder) -> bool:
    """Tell whether a column keeps one value for half as long as would count as stuck, and is not simply dead."""
    known = np.isfinite(rows.values[column])
    times_ns, values = rows.times_ns[known], rows.values[column, known]
    firsts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    if len(firsts) == 1 and isinstance(encoder, ValueEncoder) and encoder.scales:
        return bool(abs(values[0] - encoder.offsets[column]) <= UNLIKELY * encoder.scales[column])
    lengths = np.diff(firsts, append=len(values))
    lasting = (lengths >= HELD_ROWS / 2) & (times_ns[firsts + lengths - 1] - times_ns[firsts] >= HELD_NS / 2)
    return len(firsts) == 1 or bool(lasting.any())


def _survey_columns(
    chosen: tuple[str, ...], recordings: Iterable[Recording], where: object, by_name: bool
) -> tuple[tuple[str, ...], dict[str, Variances]]:
    """Return the `chosen` columns or, without any, those that most recordings have as signals; and their variances.

    They are ordered `by_name`, so that devices agree, or else as in the first recording.
    """
    votes, spellings = defaultdict[str, list[bool]](list), dict[str, str]()
    variances, tables = defaultdict[str, Variances](dict), 0
    for recording in recordings:
        path, tables = Path(recording.source), tables + 1
        names = chosen or recording.names
        keys = [name_key(name) if name.islower() or name.isdigit() else name for name in names]
        for values, name, key in zip(rows_of(recording, names).values, names, keys, strict=True):
            why = None if chosen else recording.not_signals.get(name)
            name = spellings.setdefault(key if keys.count(key) == 1 else name, name)
            if why not in (NO_VALUES, CONSTANT):
                votes[name].append(why is None)
            variances[name][path] = _variances(values)
    if not tables:
        raise InputError(f"{where}: no training recording holds a sample")
    common = [name for name, found in votes.items() if len(variances[name]) > tables / 2 and np.mean(found) >= 0.5]
    if not (columns := chosen or tuple(sorted(common, key=natural_order) if by_name else common)):
        raise InputError(
            f"{where} has no column of numbers, besides times, labels and counters, that most recordings share. "
            "Name the signals in data.columns."
        )
    return columns, variances


def _thresholds(
    columns: Sequence[str], variances: Mapping[str, Variances], labels: Mapping[Path, str | None]
) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """Return each signal's threshold for delta modulation, and the signals that never change."""
    deviations = {name: pooled_deviation(name, variances[name], labels) for name in columns}
    dead = tuple(name for name, size in deviations.items() if not 0 < size < np.inf)
    return tuple(1.0 if name in dead else float(f"{THRESHOLD_SHARE * deviations[name]:.2g}") for name in columns), dead


def _variances(values: np.ndarray) -> tuple[float, float]:
    """Return a signal's variance with its isolated values and without them. It is NaN if there are no values."""
    with np.errstate(all="ignore"):
        known = values[np.isfinite(values)]
        if not len(known) or not len(known := known[~sentinels(known)]):
            return np.nan, np.nan
        whole, usual = (np.var(part - part[0]) for part in (known, known[~isolated(known)]))  # 0 for a constant
    return float(whole), float(usual)


def pooled_deviation(name: str, variances: Variances, labels: Mapping[Path, str | None]) -> float:
    """Return the root of a signal's mean variance over the recordings, leaving out what only a few recordings have."""
    paths = [path for path, (whole, _) in variances.items() if not np.isnan(whole)]
    if not paths:
        return 0.0
    whole, usual = np.array([variances[path] for path in paths]).T
    classes = [labels[path] for path in paths]
    sizes = np.asarray(
        np.where(unusual_in_class(whole > 2 * usual, classes) & (whole > 4 * np.median(whole)), usual, whole)
    )
    if (unlike := far_larger(sizes, classes, UNLIKE_VARIANCE)).any():
        log.warning(
            "%s varies far more in %s than in the other recordings, so that file sets no scale. Check its unit.",
            *(name, paths[unlike.argmax()]),
        )
    return float(np.sqrt(sizes[~unlike].mean()))
