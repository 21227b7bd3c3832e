"""The `nmnist` source: N-MNIST (Orchard et al. 2015), in its own binary files."""

from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.public.camera import CameraEvents, camera_recordings
from fedta.data.public.download import Download, find_or_download

NAME = "NMNIST"
SHAPE = (2, 34, 34)
SPLITS = ("Train", "Test")
CLASSES = tuple("0123456789")
URL = "https://data.mendeley.com/public-files/datasets/468j46mzdv/files/{}/file_downloaded"
DOWNLOADS = (  # as in Tonic 1.7
    Download("train.zip", URL.format("39c25547-014b-4137-a934-9d29fa53c7a0"), "md5:20959b8e626244a1b502305a9e6e2031"),
    Download("test.zip", URL.format("05a4d654-7e03-4c15-bdfa-9bb2bcbea494"), "md5:69ca8762b2fe404d9b9bad1103e97832"),
)

# Read here and not through Tonic, so that the data set needs no extra.
RECORD = np.dtype([("x", "u1"), ("y", "u1"), ("high", "u1"), ("low", ">u2")])
OVERFLOW_Y, OVERFLOW_US = 240, 1 << 13  # a record with this y is not an event, and advances the clock


def holds_data(folder: Path) -> bool:
    """Tell whether the folder holds recordings under Train/ or Test/."""
    return any(_files(folder / split) for split in SPLITS)


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open N-MNIST, and download it if it is not there."""
    folder = find_or_download(path, NAME, holds_data, DOWNLOADS)
    train, test = (camera_recordings(_files(folder / split), read_recording, SHAPE) for split in SPLITS)
    return Dataset(str(folder), SHAPE, CLASSES, train, test)


def _files(split: Path) -> list[tuple[Path, int]]:
    return [(file, label) for label, name in enumerate(CLASSES) for file in split.glob(f"{name}/[!.]*.bin")]


def read_recording(path: Path) -> CameraEvents:
    """Decode one file in N-MNIST's format, which has five bytes for each event."""
    records = np.frombuffer(path.read_bytes(), RECORD)
    polarity, high = np.divmod(records["high"].astype(np.int64), 128)
    overflow = records["y"] == OVERFLOW_Y
    microseconds = (high << 16) + records["low"] + OVERFLOW_US * np.cumsum(overflow)
    real = ~overflow
    return microseconds[real] * 1000, polarity[real], records["y"][real], records["x"][real]
