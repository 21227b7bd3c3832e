"""A reader of a made-up format, as a newcomer would write one: three 16-bit signals, at 50 Hz."""

import numpy as np

from fedta.readers import Recording


def read(path, options):
    values = np.fromfile(path, "<i2").reshape(-1, 3).T
    return Recording.sampled(20_000_000 * np.arange(values.shape[1]), values, ["x", "y", "z"])
