"""The `dvs-gesture` source: DVS128 Gesture (Amir et al. 2017), as Tonic's .npy files."""

from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.public.camera import CameraEvents, camera_recordings
from fedta.data.public.download import Download

NAME = "DVSGesture"
SHAPE = (2, 128, 128)
SPLITS = ("ibmGestureTrain", "ibmGestureTest")
CLASSES = (
    *("hand clapping", "right hand wave", "left hand wave", "right arm clockwise", "right arm counter-clockwise"),
    *("left arm clockwise", "left arm counter-clockwise", "arm roll", "air drums", "air guitar", "other gestures"),
)
HOST = "https://figshare.com/ndownloader/files"
DOWNLOADS = (  # as in Tonic 1.7
    Download("ibmGestureTrain.tar.gz", f"{HOST}/38022171", "md5:3a8f0d4120a166bac7591f77409cb105"),
    Download("ibmGestureTest.tar.gz", f"{HOST}/38020584", "md5:56070e45dadaa85fff82e0fbfbc06de5"),
)


def holds_data(folder: Path) -> bool:
    """Tell whether the folder holds the folder of either split."""
    return any((folder / split).is_dir() for split in SPLITS)


def load(folder: Path, reading: Reading) -> Dataset:
    """Open DVS128 Gesture."""
    train, test = (camera_recordings(_files(folder / split), _read, SHAPE) for split in SPLITS)
    return Dataset(str(folder), SHAPE, CLASSES, train, test)


def _files(split: Path) -> list[tuple[Path, int]]:
    return [(file, label) for label in range(len(CLASSES)) for file in split.glob(f"*/{label}.npy")]


def _read(path: Path) -> CameraEvents:
    with path.open("rb") as file:
        events = np.lib.format.read_array(file)
    if events.shape[1:] != (4,):
        raise ValueError(f"its shape is {list(events.shape)}, and not [event, 4]")
    x, y, polarity, milliseconds = events.astype(np.float64).T
    return milliseconds * 1e6, polarity, y, x
