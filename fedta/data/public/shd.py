"""The `shd` source: Spiking Heidelberg Digits (Cramer et al. 2020), five channels summed into one."""

from pathlib import Path

import h5py
import numpy as np

from fedta.data import Reading
from fedta.data.binning import Events, from_events
from fedta.data.cache import file_stamp
from fedta.data.dataset import Dataset
from fedta.data.public.download import Download
from fedta.data.windows import Windows
from fedta_hardware import InputError

NAME = "SHD"
UNITS, MERGED = 700, 5
CHANNELS = UNITS // MERGED
SPLITS = ("train", "test")
HOST = "https://zenkelab.org/datasets"
DOWNLOADS = (  # as in Tonic 1.7
    Download("shd_train.h5.zip", f"{HOST}/shd_train.h5.zip", "md5:f3252aeb598ac776c1b526422d90eecb"),
    Download("shd_test.h5.zip", f"{HOST}/shd_test.h5.zip", "md5:1503a5064faa34311c398fb0a1ed0a6f"),
)


def holds_data(folder: Path) -> bool:
    """Tell whether the folder holds shd_train.h5 or shd_test.h5."""
    return any((folder / f"shd_{split}.h5").is_file() for split in SPLITS)


def load(folder: Path, reading: Reading) -> Dataset:
    """Open SHD."""
    files = (folder / f"shd_{split}.h5" for split in SPLITS)
    (train, classes), (test, test_classes) = (_read(file) if file.is_file() else (None, ()) for file in files)
    return Dataset(str(folder), (CHANNELS,), test_classes or classes, train, test)


def read_layout(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...]]:
    """Read an HDF5 file in SHD's layout. Return each recording's times, units and label, and the class names.

    If the file has no class names, its labels serve as names.
    """
    try:
        with h5py.File(path, "r") as file:
            times, units, labels = (file[name][()] for name in ("spikes/times", "spikes/units", "labels"))
            if "extra/keys" in file:
                labels, classes = labels.astype(np.int64), tuple(file["extra/keys"].asstr("utf-8")[()])
            else:
                names, labels = np.unique(labels, return_inverse=True)
                classes = tuple(name.decode() if isinstance(name, bytes) else str(name) for name in names.tolist())
            matching = len(times) == len(units) == len(labels) and np.isin(labels, range(len(classes))).all()
    except (OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not in SHD's layout ({error})") from None
    if not matching:
        raise InputError(f"{path}: its labels do not match its recordings and class names")
    return times, units, labels, classes


def _read(path: Path) -> tuple[Windows, tuple[str, ...]]:
    times, units, labels, classes = read_layout(path)

    def read(index: int) -> Events:
        seconds = times[index].astype(np.float64)  # they are float16, which would overflow below
        channels = units[index].astype(np.int64)
        if len(seconds) != len(channels) or not ((seconds >= 0) & (seconds < 1e9)).all():
            raise InputError(f"{path}: recording {index} has times that are missing, negative or NaN")
        if not ((channels >= 0) & (channels < UNITS)).all():
            raise InputError(f"{path}: recording {index} has a unit outside 0 to {UNITS - 1}")
        return Events(np.rint(seconds * 1e9).astype(np.int64), channels // MERGED)

    stamp = file_stamp(path)
    return from_events(read, labels, CHANNELS, lambda index: f"{stamp}:{index}"), classes
