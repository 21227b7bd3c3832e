"""The `cifar10-dvs` source: CIFAR10-DVS (Li et al. 2017), as its own .aedat files or Tonic's .aedat4 files."""

from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.public.camera import CameraEvents, camera_recordings
from fedta.data.public.cifar10 import CLASSES
from fedta.data.public.download import Download
from fedta.readers.cameras import aedat_2_records, read_camera_file

NAME = "CIFAR10DVS"
SHAPE = (2, 128, 128)
TEST_ONE_IN = 10  # it has no split of its own, so the last tenth of each class is the test set, as is usual
DOWNLOADS = (  # as in Tonic 1.7
    Download(
        "CIFAR10DVS.zip",
        "https://figshare.com/ndownloader/files/38023437",
        "md5:ce3a4a0682dc0943703bd8f749a7701c",
        inner_archives=tuple(f"{name}.zip" for name in CLASSES),
    ),
)


def holds_data(folder: Path) -> bool:
    """Tell whether the folder holds a class's folder with camera files."""
    return any(_files(folder / name) for name in CLASSES)


def load(folder: Path, reading: Reading) -> Dataset:
    """Open CIFAR10-DVS, and cut its test split off each class."""
    train, test = [], []
    for label, name in enumerate(CLASSES):
        files = [(file, label) for file in _files(folder / name)]
        kept = len(files) - min(-(-len(files) // TEST_ONE_IN), len(files) - 1)
        train += files[:kept]
        test += files[kept:]
    return Dataset(str(folder), SHAPE, CLASSES, *(camera_recordings(split, _read, SHAPE) for split in (train, test)))


def _files(folder: Path) -> list[Path]:
    """List a class's files in the order of their numbers, which have no leading zeros."""
    found = list(folder.glob("[!.]*.aedat4")) or list(folder.glob("[!.]*.aedat"))
    return sorted(found, key=lambda file: (len(file.name), file.name))


def _read(path: Path) -> CameraEvents:
    """Read one recording. The camera's clock does not start with it, so time zero is the first event."""
    microseconds, *place = _read_version_4(path) if path.suffix == ".aedat4" else _read_version_2(path)
    times_ns = microseconds.astype(np.int64) * 1000
    return times_ns - (times_ns.min() if len(times_ns) else 0), place[0], place[1], place[2]


def _read_version_2(path: Path) -> CameraEvents:
    _, records = aedat_2_records(path)
    address = records["address"].astype(np.int64)
    # The camera lay on its side, and its polarity bit is 0 for ON.
    return records["microseconds"], 1 - (address & 1), 127 - (address >> 1 & 127), 127 - (address >> 8 & 127)


def _read_version_4(path: Path) -> CameraEvents:
    events, _ = read_camera_file(path)
    return events["t"], events["on"], events["y"], events["x"]
