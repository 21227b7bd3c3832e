"""Choosing the signals and their thresholds from the training recordings, so that no single file decides."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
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
from fedta_hardware.inputs import DeltaEncoder

log = logging.getLogger(__name__)

THRESHOLD_SHARE = 0.25  # of a column's deviation within a recording
UNLIKE_VARIANCE = 100  # times that of the other recordings, at which a recording is taken to have another unit


def completed_encoder(
    encoder: DeltaEncoder,
    recordings: Iterable[tuple[Table, RowTimes]],
    labels: Mapping[Path, str | None],
    where: object,
) -> tuple[DeltaEncoder, tuple[str, ...]]:
    """Fill in the encoder's columns and thresholds where they are unset. Also return the columns that never change."""
    votes, spellings = defaultdict[str, list[bool]](list), dict[str, str]()
    variances, tables = defaultdict[str, dict[Path, tuple[float, float]]](dict), 0
    for table, times in recordings:
        path, tables = table.path, tables + 1
        names = encoder.columns or distinct_names(table.titles)
        keys = [name_key(name) if name.islower() or name.isdigit() else name for name in names]
        for column, name, key in zip(signal_columns(table, names), names, keys, strict=True):
            name = spellings.setdefault(key if keys.count(key) == 1 else name, name)
            if (why := None if encoder.columns else why_no_signal(table, column, times)) not in (NO_VALUES, CONSTANT):
                votes[name].append(why is None)
            variances[name][path] = _variances(table.values[column])
    if not tables:
        raise InputError(f"{where}: no training recording holds a sample")
    common = [name for name, found in votes.items() if len(variances[name]) > tables / 2 and np.mean(found) >= 0.5]
    if not (columns := encoder.columns or tuple(sorted(common, key=natural_order))):
        raise InputError(
            f"{where} has no column of numbers, besides times, labels and counters, that most recordings share. "
            "Name the signals in data.columns."
        )
    deviations = {name: _deviation(name, variances[name], labels) for name in columns}
    dead = tuple(name for name, size in deviations.items() if not 0 < size < np.inf)
    found = tuple(1.0 if name in dead else float(f"{THRESHOLD_SHARE * deviations[name]:.2g}") for name in columns)
    return replace(encoder, columns=columns, thresholds=encoder.thresholds or found), dead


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


def _deviation(name: str, variances: dict[Path, tuple[float, float]], labels: Mapping[Path, str | None]) -> float:
    """Return a signal's deviation within a recording, leaving out what only a few recordings have."""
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
            "%s varies far more in %s than in the other recordings, so that file sets no threshold. Check its unit.",
            *(name, paths[unlike.argmax()]),
        )
    return float(np.sqrt(sizes[~unlike].mean()))
