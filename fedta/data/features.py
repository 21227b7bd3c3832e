"""The standard features of a sample, on which the random forest of `--compare` is trained."""

from math import prod

import numpy as np

from fedta_sim.frames import Frames

BANDS = 12  # of a column's spectrum
PARTS = 8  # into which a sample's time is divided
MOST_OF_FRAMES = 4096  # features


def band_edges(seconds: float, rate_hz: float) -> np.ndarray:
    """Return edges in Hz, evenly spaced in their logarithm, from the first line of a sample's spectrum to the last."""
    return np.geomspace(min(1 / seconds, rate_hz / 4), rate_hz / 2, BANDS + 1)


def signal_features(values: np.ndarray, rate_hz: float, edges_hz: np.ndarray) -> np.ndarray:
    """Return [sample, feature] for raw signals [sample, column, row]. Each column has 30.

    Ten are of the whole sample: the mean, the deviation, the least and the greatest value about the mean, the mean
    absolute deviation, the skewness, the kurtosis, the mean absolute slope, the crossings of the mean in a second, and
    the spectral centroid. Then come the log power in each band, and the mean of each part of the time about the whole
    mean, which shows a heartbeat's or a gesture's shape. A band that this sample rate does not reach is NaN.
    """
    rows = values.shape[-1]
    mean = values.mean(-1)
    centred = values - mean[..., None]
    deviation = centred.std(-1)
    standard = centred / np.maximum(deviation, 1e-30)[..., None]
    slope = np.abs(np.diff(values)).mean(-1) * rate_hz
    crossings = np.diff(centred > 0).mean(-1) * rate_hz
    power, hertz = np.abs(np.fft.rfft(centred) / rows) ** 2, np.fft.rfftfreq(rows, 1 / rate_hz)
    centroid = power @ hertz / np.maximum(power.sum(-1), 1e-60)
    whole = [mean, deviation, centred.min(-1), centred.max(-1), np.abs(centred).mean(-1)]
    whole += [(standard**3).mean(-1), (standard**4).mean(-1), slope, crossings, centroid]

    band_of_line = np.digitize(hertz, edges_hz[1:-1])
    bands = np.log(power @ (band_of_line[:, None] == np.arange(BANDS)) + 1e-60)
    bands[..., edges_hz[:-1] >= rate_hz / 2] = np.nan
    in_part = np.arange(rows)[:, None] * PARTS // rows == np.arange(PARTS)
    parts = centred @ in_part / np.maximum(in_part.sum(0), 1)
    return np.concatenate([np.stack(whole, -1), bands, parts], -1).reshape(len(values), -1)


def frame_features(frames: Frames, shape: tuple[int, ...], still: bool = False) -> np.ndarray:
    """Return [sample, feature] for events, frames, a sound's mel bands or `still` images.

    They are each channel's mean in a few equal parts of the sample's time, and over all of it. The neighbouring
    channels of a large sensor are added up, and it gets fewer parts.
    """
    pooled, channel = list(shape), np.indices(shape).reshape(len(shape), -1)
    while prod(pooled) > MOST_OF_FRAMES // 4:
        longest = int(np.argmax(pooled))
        pooled[longest] = -(-pooled[longest] // 2)
        channel[longest] //= 2
    channels = prod(pooled)
    parts = 1 if still else min(MOST_OF_FRAMES // channels - 1, PARTS)

    entries = frames.counts.tocoo()
    sample = np.searchsorted(frames.offsets, entries.row, side="right") - 1
    part = (entries.row - frames.starts[sample]) * parts // frames.lengths[sample]
    place = (sample * parts + part) * channels + np.ravel_multi_index(channel[:, entries.col], pooled)
    sums = np.bincount(place, entries.data, len(frames) * parts * channels).reshape(len(frames), parts, channels)
    if not still:
        sums = np.concatenate([sums, sums.mean(1, keepdims=True)], 1)
    return np.asarray(sums.reshape(len(frames), -1) * parts / frames.lengths[:, None])
