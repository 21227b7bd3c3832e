"""Finding the signals, their clock and their rate among named arrays, as MATLAB's and NumPy's files hold them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fedta.readers.channels import Channel, recording_of, settled_rate
from fedta.readers.column_patterns import matching
from fedta.readers.limits import check_values
from fedta.readers.notes import listed
from fedta.readers.recording import Recording
from fedta.readers.signal_tables import from_table
from fedta.readers.tables.frames import TypedTable
from fedta.readers.tables.headers import is_label, is_time, name_key, unit_ns_of
from fedta.readers.tables.layout import MOST_COLUMNS
from fedta.support.units import UNITS_NS
from fedta_hardware import InputError
from fedta_hardware.read_options import NO_COLUMN, ReadOptions

SURE_RATE = r"(fs|sr|sfreq|srate|fsample|fsamp|samp(le|ling)?(rate|freq|frequency))(hz)?"
RATE = rf"({SURE_RATE}|(rate|frequency)(hz)?)"  # beside a sure name, these may be of a shaft or of the mains
CHANNEL_NAMES = re.compile(r"(ch|chan|channel|column|signal)s?(names?|labels?)?|labels?|names")
NUMBERS = "fiub"  # as kinds of NumPy's types
MATLAB_OBJECT = 0xDD000000  # begins the numbers that stand for a table, a datetime or a string
FEWEST_SAMPLES, LEAST_SHARE = 10, 0.02  # of the longest array's samples. A shorter array is a setting, and no signal


def from_variables(path: Path, stored: Mapping[str, Any], options: ReadOptions) -> list[Recording]:
    """Return the arrays that data.columns chooses or, without it, the one matrix or the vectors of one length."""
    variables = dict(_flattened(stored, ""))
    arrays = _arrays(path, variables, options)
    headers = {name: _headers(name, variables, arrays, options) for name in arrays}
    chosen = _chosen(path, arrays, headers, options)
    if len({len(arrays[name]) for name in chosen}) > 1:
        return [_at_own_rates(path, {name: arrays[name] for name in chosen}, headers, variables, options)]
    # Any vector of that length may be the clock, or name each row's label, person or trial.
    used = [name for name, array in arrays.items() if name in chosen or array.shape == (len(arrays[chosen[0]]), 1)]
    check_values(path, sum(arrays[name].size for name in used))
    columns = [
        pl.Series(header, values.astype(values.dtype.newbyteorder("=")))
        for name in used
        for header, values in zip(headers[name], arrays[name].T, strict=True)
    ]
    table = TypedTable(path, columns)
    if rate_hz := _rate(chosen[0], variables):
        rate_hz, table.notes = settled_rate(path, rate_hz, options)
        options = replace(options, rate_hz=rate_hz)
    if not (options.rate_hz or options.time_column or any(map(is_time, table.headers))):
        raise InputError(f"{path} holds neither a sample rate, such as fs, nor a time vector. Set data.rate_hz.")
    recordings = from_table(table, replace(options, time_unit=options.time_unit or _time_unit(table, options)))
    units = tuple(unit for name in used for unit in _units(variables, name, len(headers[name])))
    own_rate = bool(rate_hz) and options.time_column != NO_COLUMN
    return [
        replace(
            one,
            lines=None,
            units=() if one.named_by_rows else units,
            table=one.table and replace(one.table, own_rate=own_rate),
        )
        for one in recordings
    ]


def _at_own_rates(
    path: Path,
    arrays: dict[str, np.ndarray],
    headers: dict[str, list[str]],
    variables: dict[str, np.ndarray],
    options: ReadOptions,
) -> Recording:
    """Join arrays of different lengths by time, if the rates that the file states make them last equally long."""
    rates_hz = {name: _rate(name, variables) or np.nan for name in arrays}
    seconds = np.array([len(array) / rates_hz[name] for name, array in arrays.items()])
    if not seconds.min() > 0.9 * seconds.max():
        raise InputError(
            f"{path}: the signals differ in length: {_shapes(arrays)}. Choose arrays of one length with data.columns, "
            f"or store the rate of each beside it, as fs_{_field(next(iter(arrays)))}."
        )
    channels = [
        Channel(header, unit, rates_hz[name], values)
        for name, array in arrays.items()
        for header, unit, values in zip(headers[name], _units(variables, name, array.shape[1]), array.T, strict=True)
    ]
    return recording_of(path, channels, options)


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield the variables, with a struct's fields as rec.emg and the arrays in a cell as trials_1."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping):
        for field, own in value.items():
            yield from _flattened(own, f"{name}.{field}" if name else field)
    elif isinstance(value, list) and not all(isinstance(own, str) for own in value):
        for place, own in enumerate(value, start=1):
            yield from _flattened(own, f"{name}_{place}")
    elif isinstance(value, np.ndarray) and value.dtype == np.uint32 and value.size and value.flat[0] == MATLAB_OBJECT:
        return
    elif isinstance(value, list | str | int | float | np.ndarray | np.generic):
        yield name, np.squeeze(value)


def _arrays(path: Path, variables: dict[str, np.ndarray], options: ReadOptions) -> dict[str, np.ndarray]:
    """Return the variables that may be signals or labels, as [row, column]. Time runs along the longer axis."""
    arrays = {}
    for name, array in variables.items():
        if array.ndim in (1, 2) and array.size and array.dtype.kind in "fiubUMm":
            array = array.reshape(len(array), -1)
            named_axes = [size == len(options.column_names or ()) for size in array.shape]
            turned = named_axes[0] if sum(named_axes) == 1 else array.shape[1] > array.shape[0]
            arrays[name] = array.T if turned else array
    numeric = [array for array in arrays.values() if array.dtype.kind in NUMBERS and array.shape[1] <= MOST_COLUMNS]
    largest = max((array.size for array in numeric), default=0)
    in_blocks = any(array.ndim > 2 and array.size > largest for array in variables.values())
    if not largest or (in_blocks and not options.columns):
        raise InputError(
            f"{path} holds no vector or matrix of real numbers to take as signals, but {_shapes(variables)}. Save each "
            "recording as a matrix with a row for each time: in MATLAB, table2array makes one of a table. Ready-cut "
            "samples are for fedta.SpikingClassifier."
        )
    fewest = min(FEWEST_SAMPLES, max(map(len, numeric)))
    return {name: array for name, array in arrays.items() if len(array) >= fewest and array.shape[1] <= MOST_COLUMNS}


def _headers(
    name: str, variables: dict[str, np.ndarray], arrays: dict[str, np.ndarray], options: ReadOptions
) -> list[str]:
    """Return the names of an array's columns. A struct's name counts only where it is needed, or is asked for."""
    width, short = arrays[name].shape[1], _field(name)
    if options.column_names and len(options.column_names) == width and (width > 1 or len(arrays) == 1):
        return list(options.column_names)
    if width > 1 and (own := _texts(variables, name, CHANNEL_NAMES, width)):
        return own

    def numbered(stem: str) -> list[str]:
        if width == 1 and stem:
            return [stem]
        return [f"{stem}_{place}" if stem else f"column {place}" for place in range(1, width + 1)]

    asked = any(matching(one, numbered(name)) and not matching(one, numbered(short)) for one in options.columns)
    return numbered(name if asked or list(map(_field, arrays)).count(short) > 1 else short)


def _chosen(
    path: Path, arrays: dict[str, np.ndarray], headers: dict[str, list[str]], options: ReadOptions
) -> list[str]:
    """Return the arrays that hold the signals, or refuse the file if that is in doubt."""
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind in NUMBERS}
    owners = [(name, header) for name in numeric for header in headers[name]]
    found = {one: matching(one, [header for _, header in owners]) for one in options.columns}
    if found and all(found.values()):
        return list(dict.fromkeys(owners[column][0] for columns in found.values() for column in columns))
    if found and not options.one_sensor:  # the file of another sensor may have the others
        lacking = next(one for one, columns in found.items() if not columns)
        raise InputError(
            f"{path} has no array or column for {lacking}. It holds {_shapes(arrays)}. Name the signals in "
            "data.columns, where * stands for any text; data.column_names names the columns of a matrix."
        )
    shortest = LEAST_SHARE * max(map(len, numeric.values()))
    long = {name: array for name, array in numeric.items() if len(array) >= shortest}
    chosen = {name: array for name, array in long.items() if not _describes(headers[name], options)} or long
    shapes = {array.shape for array in chosen.values()}
    in_cells = any(re.search(r"_\d+\.", name) for name in chosen)  # which may be trials as well as channels
    if len(chosen) > 1 and (in_cells or len(shapes) > 1 or shapes.pop()[1] > 1):
        raise InputError(
            f"{path} holds several arrays that may be the signals: {_shapes(chosen)}. Choose among them with "
            f'data.columns, such as ["{next(iter(chosen))}"], where * stands for any text.'
        )
    return list(chosen)


def _describes(headers: list[str], options: ReadOptions) -> bool:
    """Tell whether an array is a vector of times, labels, people or trials, and so is no signal."""
    stated = (options.time_column, options.label_column, options.person_column, options.trial_column)
    is_stated = name_key(headers[0]) in {name_key(name) for name in stated if name}
    return len(headers) == 1 and (is_time(headers[0]) or is_label(headers[0]) or is_stated)


def _rate(signal: str, variables: dict[str, np.ndarray]) -> float | None:
    """Return the rate that the file states: the signal's own, such as fs_emg, or else that of its struct or file."""
    numbers = {name: float(own) for name, own in variables.items() if not own.ndim and own.dtype.kind in "fiu"}
    key = name_key(_field(signal))
    for pattern in (f"{key}{RATE}|{RATE}{key}", SURE_RATE, RATE):
        rates = {name: own for name, own in numbers.items() if re.fullmatch(pattern, name_key(_field(name)))}
        rates = {name: own for name, own in rates.items() if _struct(name) == _struct(signal)} or rates
        if len(set(rates.values())) == 1:
            return next(iter(rates.values()))
    return None


def _time_unit(table: TypedTable, options: ReadOptions) -> str | None:
    """Return the unit of a time vector: that which fits the rate or, as is MATLAB's custom, seconds for small steps."""
    clocks = [column for column, header in enumerate(table.headers) if is_time(header) and not unit_ns_of(header)]
    if not clocks or len(table.lines) < 2:
        return None
    step = np.median(np.diff(table.values[clocks[0], :1000]))
    if not options.rate_hz:
        return "s" if 0 < step <= 0.1 else None
    fits = (unit for unit, size_ns in UNITS_NS.items() if abs(step * size_ns * options.rate_hz / 1e9 - 1) < 0.05)
    return next(fits, None)


def _units(variables: dict[str, np.ndarray], signal: str, width: int) -> list[str]:
    """Return the unit of each of an array's columns, from a variable such as units or emg_unit."""
    called = re.compile(f"({name_key(_field(signal))})?units?")
    return _texts(variables, signal, called, width) or (_texts(variables, signal, called, 1) or [""]) * width


def _texts(variables: dict[str, np.ndarray], signal: str, called: re.Pattern[str], count: int) -> list[str]:
    """Return the texts of the variable beside a signal that is called so and has so many, or none."""
    for name, own in variables.items():
        fits = own.dtype.kind == "U" and own.size == count and _struct(name) == _struct(signal)
        if fits and called.fullmatch(name_key(_field(name))):
            return [text.strip() for text in own.ravel().tolist()]
    return []


def _field(name: str) -> str:
    return name.rpartition(".")[2]


def _struct(name: str) -> str:
    return name.rpartition(".")[0]


def _shapes(arrays: Mapping[str, np.ndarray]) -> str:
    sizes = {name: " × ".join(map(str, array.shape or (1,))) for name, array in arrays.items()}
    return listed([f"{name or 'an array'} ({size})" for name, size in sizes.items()]) or "nothing"
