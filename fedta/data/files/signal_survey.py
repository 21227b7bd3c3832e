"""Choosing the signals and their thresholds from the training recordings, so that no single file decides."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fedta.data.files.outliers import far_larger, isolated, sentinels, unusual_in_class
from fedta.data.joined import natural_order
from fedta.data.notes import listed
from fedta.data.tables.columns import CONSTANT, NO_VALUES, why_no_signal
from fedta.data.tables.signal_times import RowTimes
from fedta.data.tables.table import Table
from fedta.data.tables.titles import distinct_names, name_key
from fedta_hardware import InputError

log = logging.getLogger(__name__)

Variances = dict[Path, tuple[float, ...]]  # of one signal in each recording: with its isolated values, and without
SURVEYED = 200  # recordings, at most, from which columns, thresholds and scales are found
THRESHOLD_SHARE = 0.25  # of a column's deviation within a recording
UNLIKE_VARIANCE = 100  # times that of the other recordings, at which a recording is taken to have another unit


def survey_columns(
    chosen: tuple[str, ...], recordings: Iterable[tuple[Table, RowTimes]], where: object, by_name: bool = True
) -> tuple[tuple[str, ...], dict[str, Variances]]:
    """Return the `chosen` columns or, without any, those that most recordings have as signals; and their variances.

    They are ordered `by_name`, so that devices agree, or else as in the first recording.
    """
    votes, spellings = defaultdict[str, list[bool]](list), dict[str, str]()
    variances, tables = defaultdict[str, Variances](dict), 0
    for table, times in recordings:
        path, tables = table.path, tables + 1
        names = chosen or distinct_names(table.titles)
        keys = [name_key(name) if name.islower() or name.isdigit() else name for name in names]
        for column, name, key in zip(signal_columns(table, names), names, keys, strict=True):
            name = spellings.setdefault(key if keys.count(key) == 1 else name, name)
            if (why := None if chosen else why_no_signal(table, column, times)) not in (NO_VALUES, CONSTANT):
                votes[name].append(why is None)
            variances[name][path] = _variances(table.values[column])
    if not tables:
        raise InputError(f"{where}: no training recording holds a sample")
    common = [name for name, found in votes.items() if len(variances[name]) > tables / 2 and np.mean(found) >= 0.5]
    if not (columns := chosen or tuple(sorted(common, key=natural_order) if by_name else common)):
        raise InputError(
            f"{where} has no column of numbers, besides times, labels and counters, that most recordings share. "
            "Name the signals in data.columns."
        )
    return columns, variances


def thresholds_of(
    columns: Sequence[str], variances: Mapping[str, Variances], labels: Mapping[Path, str | None]
) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """Return each signal's threshold for delta modulation, and the signals that never change."""
    deviations = {name: pooled_deviation(name, variances[name], labels) for name in columns}
    dead = tuple(name for name, size in deviations.items() if not 0 < size < np.inf)
    return tuple(1.0 if name in dead else float(f"{THRESHOLD_SHARE * deviations[name]:.2g}") for name in columns), dead


def signal_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Return the column of each of these signals, or refuse the table if it lacks one."""
    own = {name: column for column, name in enumerate(distinct_names(table.titles))}
    keys = defaultdict(list)
    for column, title in enumerate(table.titles):
        keys[name_key(title)].append(column)
    columns = []
    for name in names:
        alike = [own[name]] if name in own else keys[name_key(name)]
        if len(alike) != 1:
            raise InputError(
                f"{table.path}, line {table.layout.header_line or table.lines[0]}: it needs one column called {name}, "
                f"and has {listed(list(own))}. Name the signals that all files have in data.columns; or name this "
                "file's columns in data.column_names, with data.header = true if they replace its own."
            )
        columns += alike
    return columns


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
