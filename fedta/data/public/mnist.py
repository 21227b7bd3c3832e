"""The `mnist` source: MNIST (LeCun, Cortes and Burges), in its IDX files, plain or gzipped."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.binning import from_images
from fedta.data.dataset import Dataset
from fedta.data.public.download import Download
from fedta.data.windows import Windows
from fedta_hardware import InputError

NAME = "MNIST"
SHAPE = (1, 28, 28)
CLASSES = tuple("0123456789")
SPLITS = ("train", "t10k")
DOWNLOADS = tuple(  # as in torchvision 0.28
    Download(name, f"https://ossci-datasets.s3.amazonaws.com/mnist/{name}", checksum)
    for name, checksum in (
        ("train-images-idx3-ubyte.gz", "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "md5:d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "md5:9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "md5:ec29112dd5afa0611ce80d1b7f02629c"),
    )
)
UNSIGNED_BYTES = b"\0\0\x08"


def holds_data(folder: Path) -> bool:
    """Tell whether the folder, or its `raw` folder, holds the images of either split."""
    return any(_find(folder, f"{split}-images") for split in SPLITS)


def load(folder: Path, reading: Reading) -> Dataset:
    """Open MNIST."""
    return Dataset(str(folder), SHAPE, CLASSES, *(_split(folder, split, reading) for split in SPLITS))


def _split(folder: Path, split: str, reading: Reading) -> Windows | None:
    images_file, labels_file = (_find(folder, f"{split}-{part}") for part in ("images", "labels"))
    if images_file is None:
        return None
    if labels_file is None:
        raise InputError(f"{folder} has {images_file.name}, and lacks {split}-labels-idx1-ubyte")
    images, labels = _read(images_file), _read(labels_file)
    if images.shape[1:] != SHAPE[1:] or labels.shape != images.shape[:1] or labels.max(initial=0) >= len(CLASSES):
        raise InputError(f"{images_file} and {labels_file.name} do not hold 28 × 28 images with one digit for each")
    pixels = images.reshape(len(images), np.prod(SHAPE))
    return from_images(pixels, labels.astype(np.int64), reading)


def _find(folder: Path, stem: str) -> Path | None:
    """Return the IDX file with this stem, plain rather than gzipped. Some unpackers write train-images.idx3-ubyte."""
    found = (file for place in (folder, folder / "raw") for file in sorted(place.glob(f"{stem}[-.]idx[13]-ubyte*")))
    return next((file for file in found if file.is_file() and file.name.endswith(("ubyte", ".gz"))), None)


def _read(path: Path) -> np.ndarray:
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
        if not raw.startswith(UNSIGNED_BYTES):
            raise ValueError("it has no IDX header")
        shape = np.frombuffer(raw, ">u4", raw[3], offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist()).copy()
    except (OSError, ValueError, EOFError, IndexError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error})") from None
