"""The `events` source: a folder with a file for each recording, or HDF5 files in SHD's layout."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedta.data import Reading, loader
from fedta.data.cache import file_stamp
from fedta.data.dataset import Dataset
from fedta.data.files.folders import RecordingFile
from fedta.data.public.shd import read_layout
from fedta.readers import Recording
from fedta.readers.events import from_arrays
from fedta_hardware import InputError

SPLIT = re.compile("(?<![a-z])(train|test)(?![a-z])")
HDF5 = (".h5", ".hdf5")


def load(path: Path, reading: Reading) -> Dataset:
    """Open the recordings in a folder, in one file, or in a pair of HDF5 files."""
    if not reading.selection.files and (files := _hdf5_files(path)):
        return _load_hdf5(path, files, reading)
    return loader.load(path, reading)


def _hdf5_files(path: Path) -> dict[str | None, Path]:
    """Return the HDF5 files at this path by split. A file named with `train` or `test` brings the other one along."""
    if path.is_dir():
        files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in HDF5)
        named = [file for file in files if _split_of(file) == "train"] or files
        if len(named) > 1:
            raise InputError(f"{path} holds {named[0].name} and {named[1].name}. Give the one to train on.")
        return _hdf5_files(named[0]) if named else {}
    if not (path.is_file() and path.suffix.lower() in HDF5):
        return {}
    pair = (file for file in path.parent.iterdir() if _without_split(file) == _without_split(path))
    return {_split_of(file): file for file in sorted(pair, reverse=True)} if _split_of(path) else {None: path}


def _split_of(file: Path) -> str | None:
    match = SPLIT.search(file.stem.lower())
    return match[1] if match else None


def _without_split(file: Path) -> str:
    return SPLIT.sub("/", file.name.lower())


def _load_hdf5(path: Path, files: dict[str | None, Path], reading: Reading) -> Dataset:
    recordings, classes = [], list[str]()
    in_seconds = replace(reading.read_options, time_unit=reading.options.time_unit or "s", time_column=None)

    def read(times: np.ndarray, units: np.ndarray, name: str) -> Recording:
        return from_arrays({"t": times, "x": units}, name, in_seconds)

    for split, file in files.items():
        (times, units, labels, names), stamp = read_layout(file), file_stamp(file)
        classes += names
        for n, label in enumerate(labels):
            name = f"{file}, recording {n}"
            reader = partial(read, times[n], units[n], name)
            recordings.append(RecordingFile(name, str(n), split, names[label], reader=reader, stamp=f"{stamp}:{n}"))
    if not recordings:
        raise InputError(f"{path} holds no recordings")
    return loader.load_recordings(str(path), recordings, reading, list(dict.fromkeys(classes)))
