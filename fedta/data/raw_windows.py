"""Samples of signals as the sensor gave them, before any encoder. The forest and the check for drift start here."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedta.data.windows import Windows
from fedta.encoders.outliers import sentinels
from fedta.readers.recording import Recording
from fedta_sim.frames import Indices

BATCH_VALUES = 1 << 20
FEWEST_ROWS = 4  # that a spectrum needs. A shorter sample repeats its rows


class RawBatch(NamedTuple):
    """Equally long samples of one recording, at its own sample rate."""

    places: Indices  # in the table of windows
    values: np.ndarray  # [sample, column, row], with NaN throughout a column that has no value
    rate_hz: float
    columns: tuple[str, ...]


def are_signals(windows: Windows) -> bool:
    """Tell whether all samples are cut from sampled signals."""
    return all(source.signals for source in windows.sources)


def raw_batches(windows: Windows) -> Iterator[RawBatch]:
    """Yield every sample once. Only one recording and one batch are in memory at a time."""
    order = windows.recordings.argsort(stable=True)
    for own in np.split(order, np.flatnonzero(np.diff(windows.recordings[order])) + 1):
        spans = windows.spans[own]
        read = windows.sources[spans["source"][0]].signals
        assert read is not None
        recording = read(int(spans["recording"][0]))
        if not len(recording.times_ns):
            continue
        values, period_ns = _bridged(recording), max(recording.timing.period_ns, 1)
        lengths = np.maximum(np.rint((spans["end"] - spans["start"]) / period_ns).astype(int), FEWEST_ROWS)
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            size = max(BATCH_VALUES // (length * len(values)), 1)
            for batch in np.split(alike, range(size, len(alike), size)):
                rows = _rows(recording.times_ns, spans["start"][batch], length, period_ns)
                yield RawBatch(own[batch], values[:, rows].swapaxes(0, 1), 1e9 / period_ns, recording.names)


def _rows(times_ns: Indices, starts_ns: Indices, length: int, period_ns: int) -> Indices:
    """Return the rows [sample, row] that are nearest to an even clock. Interpolating would weaken the upper bands."""

    def nearest(wanted_ns: Indices) -> Indices:
        return np.minimum(np.searchsorted(times_ns, wanted_ns - period_ns // 2), len(times_ns) - 1)

    # The clock starts on a row, so that rounding repeats none, unless the sample starts before the recording does.
    first_ns = np.minimum(times_ns[nearest(starts_ns)], starts_ns + period_ns)
    return nearest(first_ns[:, None] + np.arange(length) * period_ns)


def _bridged(recording: Recording) -> np.ndarray:
    """Return the values [column, row], with the missing ones and the sentinels interpolated."""
    values = np.array(recording.values, np.float64)
    for signal in values:
        known = np.isfinite(signal) & ~sentinels(signal)
        if not known.any():
            signal[:] = np.nan
        elif not known.all():
            signal[:] = np.interp(recording.times_ns, recording.times_ns[known], signal[known])
    return values
