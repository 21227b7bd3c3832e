"""What the data sets of event cameras share: a file for each recording, and frames of the shape [polarity, y, x]."""

from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path

import numpy as np

from fedta.data.binning import Events, from_events
from fedta.data.cache import file_stamp
from fedta.data.windows import Windows
from fedta_hardware import InputError

CameraEvents = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # time in nanoseconds, polarity, y, x


def camera_recordings(
    files: Sequence[tuple[Path, int]], read: Callable[[Path], CameraEvents], shape: tuple[int, int, int]
) -> Windows | None:
    """Return the recordings in `files`, which are paths with their labels, or None if there are no files.

    The files are sorted, since a listing's order depends on the file system.
    """
    ordered = sorted(files, key=lambda file: file[0].parts)  # Windows would compare paths without their case

    def events(index: int) -> Events:
        path = ordered[index][0]
        try:
            times_ns, *place = read(path)
        except InputError:
            raise
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path} is damaged ({error})") from None
        if not ((times_ns >= 0) & (times_ns < 2**62)).all():
            raise InputError(f"{path} has times that are negative or NaN")
        if not all(((axis >= 0) & (axis < size)).all() for axis, size in zip(place, shape, strict=True)):
            raise InputError(
                f"{path} has an event outside the sensor's {shape[2]} × {shape[1]} pixels and 2 polarities"
            )
        channels = np.ravel_multi_index([axis.astype(np.int64) for axis in place], shape)
        return Events(np.rint(times_ns).astype(np.int64), np.asarray(channels))

    labels = np.array([label for _, label in ordered], np.int64)
    return from_events(events, labels, prod(shape), lambda n: file_stamp(ordered[n][0])) if ordered else None
