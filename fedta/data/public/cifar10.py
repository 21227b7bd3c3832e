"""The `cifar10` source: CIFAR-10 (Krizhevsky, 2009), in its binary or its Python version."""

import pickle
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fedta.data import Reading
from fedta.data.binning import from_images
from fedta.data.dataset import Dataset
from fedta.data.public.download import Download
from fedta.data.windows import Windows
from fedta_hardware import InputError

NAME = "CIFAR10"
SHAPE = (3, 32, 32)
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
SPLITS = ("data_batch_[1-5]", "test_batch")
ARCHIVE = "cifar-10-binary.tar.gz"
DOWNLOADS = (Download(ARCHIVE, f"https://www.cs.toronto.edu/~kriz/{ARCHIVE}", "md5:c32a1d4ab5d03f1284b67883e8d87530"),)
PLACES = (".", "cifar-10-batches-bin", "cifar-10-batches-py")


class _ArraysOnly(pickle.Unpickler):
    """An unpickler that builds only arrays. The Python version is a pickle, which could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {("numpy", "ndarray"), ("numpy", "dtype"), ("numpy.core.multiarray", "_reconstruct")}
        allowed |= {("numpy.core.numeric", "_frombuffer"), ("_codecs", "encode")}
        if (module.replace("._core", ".core"), name) not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and may hold only arrays")
        return super().find_class(module.replace(".core", "._core"), name)


def holds_data(folder: Path) -> bool:
    """Tell whether the folder holds a batch of either version."""
    return any(_files(folder, split) for split in SPLITS)


def load(folder: Path, reading: Reading) -> Dataset:
    """Open CIFAR-10."""
    return Dataset(str(folder), SHAPE, CLASSES, *(_split(_files(folder, split), reading) for split in SPLITS))


def _files(folder: Path, split: str) -> list[Path]:
    versions = (sorted((folder / place).glob(split + suffix)) for place in PLACES for suffix in (".bin", ""))
    return next(filter(None, versions), [])


def _split(files: list[Path], reading: Reading) -> Windows | None:
    if not files:
        return None
    pixels, labels = map(np.concatenate, zip(*map(_read, files), strict=True))
    return from_images(pixels, labels, reading)


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        if path.suffix == ".bin":
            records = np.frombuffer(path.read_bytes(), np.uint8).reshape(-1, 1 + prod(SHAPE))
            pixels, labels = records[:, 1:], records[:, 0]
        else:
            with path.open("rb") as file:
                stored = _ArraysOnly(file, encoding="latin1").load()
            pixels, labels = (np.asarray(stored.get(key, stored.get(key.encode()))) for key in ("data", "labels"))
        if pixels.dtype != np.uint8 or pixels.shape != (len(labels), prod(SHAPE)):
            raise ValueError("it needs 3,072 bytes and a label for each image")
        if not len(labels) or not np.isin(labels, range(len(CLASSES))).all():
            raise ValueError("it needs labels from 0 to 9")
        return pixels, labels.astype(np.int64)
    except (OSError, ValueError, TypeError, EOFError, LookupError, AttributeError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is damaged ({error})") from None
