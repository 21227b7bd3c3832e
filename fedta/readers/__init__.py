"""Reading files into recordings. Readers only read: they do not cut, split or encode.

To add a file format, write one module with a function `read(path, options)`:

    # fedta/readers/raw16.py
    import numpy as np

    from fedta.readers import Recording


    def read(path, options):  # three 16-bit signals, at 50 Hz
        values = np.fromfile(path, "<i2").reshape(-1, 3).T
        return Recording.sampled(20_000_000 * np.arange(values.shape[1]), values, ["x", "y", "z"])

Then add a line to `FORMATS` below, after which such files are found in folders, trained on and simulated:

    Format("signals", (".raw16",), "fedta.readers.raw16"),
"""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from fedta.readers.damage import check_not_binary, check_not_pointer, head_of
from fedta.readers.joining import as_one, side_by_side
from fedta.readers.recording import NO_EVENTS, Recording
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

__all__ = [
    "FORMATS",
    "Format",
    "ReadOptions",
    "Recording",
    "read",
    "read_all",
    "read_sensors",
    "suffixes",
    "wfdb_header",
]


class Format(NamedTuple):
    """A file format. One suffix may have a reader for each kind of recording."""

    kind: str  # "events", "signals" or "audio"
    suffixes: tuple[str, ...]
    module: str  # which has the function `read`, and is imported when it is needed


FORMATS = [  # the first of a kind also reads any file with an unknown suffix
    Format("events", (".csv", ".tsv"), "fedta.readers.event_tables"),
    Format("events", (".npy", ".npz"), "fedta.readers.arrays"),
    Format("events", (".aedat", ".aedat4", ".es", ".raw", ".dat"), "fedta.readers.cameras"),
    Format("events", (".bin",), "fedta.readers.nmnist"),
    Format("signals", (".csv", ".tsv"), "fedta.readers.signal_tables"),
    Format("signals", (".parquet", ".pq"), "fedta.readers.parquet"),
    Format("signals", (".xlsx",), "fedta.readers.excel"),
    Format("signals", (".edf", ".bdf"), "fedta.readers.edf"),
    Format("signals", (".hea",), "fedta.readers.wfdb_records"),
    Format("signals", (".mat",), "fedta.readers.matlab"),
    Format("signals", (".npy", ".npz"), "fedta.readers.numpy_signals"),
    Format("signals", (".json", ".cbor"), "fedta.readers.edge_impulse"),
    Format("signals", (".wav",), "fedta.readers.wav_signals"),
    Format("audio", (".wav", ".flac"), "fedta.readers.audio"),
]


def suffixes(kind: str) -> tuple[str, ...]:
    """Return the suffixes of the files that can hold this kind of recording."""
    return tuple(suffix for entry in FORMATS if entry.kind == kind for suffix in entry.suffixes)


def wfdb_header(path: Path) -> Path | None:
    """Return the WFDB header that this file is, or that names it as a signal file."""
    header = path.with_suffix(".hea")
    return header if header.is_file() and (path == header or path.name.encode() in head_of(header)) else None


def read(path: Path, options: ReadOptions) -> Recording:
    """Read a file as one recording."""
    return as_one(read_all(path, options), options)


def read_sensors(files: Mapping[str, Path], options: ReadOptions) -> list[Recording]:
    """Read the file of each sensor, and join them by time."""
    sensors = {}
    for sensor, path in files.items():
        own = [name.removeprefix(sensor).strip() for name in options.columns]  # as the file itself calls them
        sensors[sensor] = read_all(path, replace(options, columns=tuple(filter(None, own)), one_sensor=True))
    return side_by_side(sensors, options)


def read_all(path: Path, options: ReadOptions) -> list[Recording]:
    """Read a file's recordings, of the kind that the options name and in the format that its suffix names."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if options.kind == "events" and not path.stat().st_size:  # in any format, it is a silent sensor's
        return [NO_EVENTS]
    check_not_pointer(path)
    suffix = ".hea" if options.kind == "signals" and wfdb_header(path) else path.suffix.lower()
    formats = [entry for entry in FORMATS if entry.kind == options.kind]
    chosen = next((entry for entry in formats if suffix in entry.suffixes), formats[0])
    if options.kind == "signals" and chosen == formats[0]:
        check_not_binary(path)
    found = import_module(chosen.module).read(path, options)  # a table may hold several people or trials
    return [replace(one, source=str(path)) for one in (found if isinstance(found, list) else [found])]
