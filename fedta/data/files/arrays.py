"""Arrays without labels that are a network's input as they stand, with a row for each time step."""

from math import prod
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.binning import from_frames
from fedta.data.dataset import Dataset
from fedta.data.files.frames import to_frames
from fedta.readers.arrays import read_arrays

NAMES = ("x_test", "x", "arr_0")  # the first that a file holds is used
EVENT_COLUMNS = 4  # a table with no more columns than this may be a list of events


def input_array(path: Path, reading: Reading, shape: tuple[int, ...] | None, classifies: bool) -> Dataset | None:
    """Open an .npy or .npz file of [step, ...] or [sample, step, ...]. Return None if it holds something else.

    `shape` is that of the network's input, if the file records it. A network that `classifies` uses any labels.
    """
    if path.suffix.lower() not in (".npy", ".npz") or not path.is_file() or reading.table.column_names:
        return None
    arrays = read_arrays(path, (*NAMES, "y_test", "t"))
    name = next((name for name in NAMES if name in arrays), None)
    if name is None or "t" in arrays or (classifies and "y_test" in arrays):
        return None
    values = arrays[name]
    if values.dtype.names or (values.ndim < 3 and values.shape[-1:] <= (EVENT_COLUMNS,) and not reading.encoder.factor):
        return None
    ends = [values.shape[-3:]] if shape is None else [shape, (prod(shape),), *[()] * (prod(shape) == 1)]
    step = next((end for end in ends if values.shape[values.ndim - len(end) :] == end), values.shape[1:])
    leading = values.shape[: values.ndim - len(step)]
    if len(leading) > 2:
        step, leading = values.shape[2:], values.shape[:2]
    values = values.reshape(*(1, 1, *leading)[-2:], *step or (1,))
    frames = to_frames(values, f"{path}: {name}" if len(arrays) > 1 else str(path), reading)
    return Dataset(str(path), values.shape[2:], (), None, from_frames(frames, np.full(len(frames), -1), reading.dt_ns))
