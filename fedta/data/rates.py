"""The one sample rate that stands for a data set's recordings. A device without a clock is built for it."""

from statistics import median_low

import numpy as np

from fedta.data.windows import FrameSource, Windows
from fedta.readers.recording import is_gap

JUDGED = 9  # recordings
LEAST_DOUBT = 5e-4  # of a measured rate
MOST_UNEVEN = 0.1  # by which the usual step may differ from the mean one, and still be what the sensor was set to


def usual_rate_hz(windows: Windows) -> float | None:
    """Return the rows in a second of these samples' signals, sound or frames. Events and images have no rate."""
    _, firsts = np.unique(windows.recordings, return_index=True)
    spans = windows.spans[firsts[:: -(-len(firsts) // JUDGED)]] if len(firsts) else ()
    rates = [rate for span in spans if (rate := _rate_hz(windows.sources[span["source"]], int(span["recording"])))]
    return median_low(rates) if rates else None


def nominal_rate_hz(times_ns: np.ndarray) -> float | None:
    """Return the roundest rate that suits these times.

    An even clock leaves little doubt. An uneven one, such as a phone's, may run faster or slower than it was set to,
    so any rate between its mean and that of its usual step will do.
    """
    steps = np.diff(times_ns[:100_000])
    steps = steps[~is_gap(steps)]
    if not steps.sum():
        return None
    mean, usual = float(steps.mean()), float(np.median(steps))
    stray = float(np.abs(np.cumsum(steps - mean)).max())
    doubt, periods = max(2 * stray / steps.sum(), LEAST_DOUBT), [mean]
    if stray > mean and abs(usual / mean - 1) < MOST_UNEVEN:
        periods.append(usual)
    low, high = 1e9 / max(periods) * (1 - doubt), 1e9 / min(periods) * (1 + doubt)
    roundings = (float(f"{1e9 / mean:.{digits}g}") for digits in range(1, 7))
    return next(rate for rate in roundings if low <= rate <= high)


def _rate_hz(source: FrameSource, number: int) -> float | None:
    if source.sound:
        return float(source.sound(number).rate_hz)
    if source.signals:
        recording = source.signals(number)
        measured = np.isfinite(np.asarray(recording.values))  # columns may have clocks of their own
        return nominal_rate_hz(recording.times_ns[measured[measured.sum(axis=1).argmax()]])
    return 1e9 / source.step_ns if source.step_ns and not source.images else None
