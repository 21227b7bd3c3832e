"""Samples without labels, on which batch-norm statistics are measured."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import FrameRecordings, Recordings
from fedta.data.files.frames import read_arrays, to_frames
from fedta.data.sources import check_shape, open_path
from fedta_hardware import InputError

ARRAYS = ("x", "x_train", "arr_0", "x_test")


def open_unlabelled(name: str, reading: Reading, shape: tuple[int, ...]) -> Recordings:
    """From an .npy or .npz file of frames, or from a data set. Training samples go before test samples."""
    path = Path(name)
    if not (path.is_file() and path.suffix.lower() in (".npy", ".npz")):
        dataset = open_path(name, replace(reading, shape=shape))
        check_shape(dataset.name, dataset.shape, shape)
        return dataset.train or dataset.split("test")
    arrays = read_arrays(path, ARRAYS)
    if not arrays:
        raise InputError(f"{path} holds no array called x, x_train or x_test")
    key, counts = next(iter(arrays.items()))
    frames = to_frames(counts, f"{path}: {key}")
    check_shape(name, counts.shape[2:], shape)
    return FrameRecordings(frames, np.zeros(len(frames), np.int64), reading.dt_ns)
