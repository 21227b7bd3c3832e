"""Reading events in N-MNIST's format, which has five bytes for each. It needs no extra, as Tonic's reader would."""

from pathlib import Path

import numpy as np

from fedta.readers.events import from_arrays
from fedta.readers.recording import Recording
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

RECORD = np.dtype([("x", "u1"), ("y", "u1"), ("high", "u1"), ("low", ">u2")])
OVERFLOW_Y, OVERFLOW_US = 240, 1 << 13  # a record with this y is not an event, and advances the clock


def read(path: Path, options: ReadOptions) -> Recording:
    """Return a file's events."""
    try:
        times_ns, p, y, x = decode(path)
    except ValueError:
        raise InputError(f"{path} is damaged, or is not in N-MNIST's format of five bytes an event") from None
    return from_arrays({"t_ns": times_ns, "x": x, "y": y, "p": p}, path, options, known=True)


def decode(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each event's time in nanoseconds, polarity, y and x."""
    records = np.frombuffer(path.read_bytes(), RECORD)
    polarity, high = np.divmod(records["high"].astype(np.int64), 128)
    overflow = records["y"] == OVERFLOW_Y
    microseconds = (high << 16) + records["low"] + OVERFLOW_US * np.cumsum(overflow)
    real = ~overflow
    return microseconds[real] * 1000, polarity[real], records["y"][real], records["x"][real]
