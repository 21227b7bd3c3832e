"""The clock of a live sensor: putting its times in order, and leaving out samples whose time is plainly wrong."""

import numpy as np
from numba import njit

from fedta.readers.recording import GAP_NS
from fedta_hardware import InputError
from fedta_sim.frames import Indices

LATE_SECONDS = GAP_NS / 1e9  # by which a sample may be late, and for which a clock that has leapt must run on
SILENCE_SECONDS = 10.0  # between events, from which that is a leap


class LiveClock:
    """Turns a caller's seconds into nanoseconds since the start. After a leap, it waits to see if they return."""

    def __init__(self, of_events: bool) -> None:
        self.strays = 0  # how many samples were left out
        self._of_events = of_events
        self._origin: float | None = None
        self._now, self._step, self._last_ns = np.nan, 0.0, 0  # the latest time that is trusted, and the step to it
        self._waiting: tuple[np.ndarray, np.ndarray] | None = None

    def push(self, seconds: np.ndarray, samples: np.ndarray, last: bool = False) -> tuple[Indices, np.ndarray]:
        """Take the next samples, and return those that are settled, with their times. With `last`, none waits."""
        if self._waiting:
            seconds, samples = np.concatenate([self._waiting[0], seconds]), np.concatenate([self._waiting[1], samples])
        kept, leap = np.ones(len(seconds), bool), SILENCE_SECONDS if self._of_events else LATE_SECONDS
        settled, now, step = _sift(np.array(seconds), kept, self._now, self._step, leap)
        if len(kept) and not kept[-1]:
            raise InputError(f"the time goes back to {seconds[-1]} s. If its clock restarted, begin a new stream.")
        if last and settled < len(seconds):
            settled, now = len(seconds), seconds[settled:][kept[settled:]].max()
        self._now, self._step, self.strays = now, step, self.strays + int(np.sum(~kept[:settled]))
        self._waiting = seconds[settled:].copy(), samples[settled:].copy()
        return self._nanoseconds(seconds[:settled][kept[:settled]]), samples[:settled][kept[:settled]]

    def _nanoseconds(self, seconds: np.ndarray) -> Indices:
        """Count from the first sample. One that is slightly late takes the time before it."""
        if not len(seconds):
            return np.zeros(0, np.int64)
        if self._origin is None:  # as in files, events count from zero unless their clock ran long before
            self._origin = 0.0 if self._of_events and 0 <= seconds[0] <= 10 else float(seconds[0])
        grain_ns = 1000 if abs(self._origin) > 1e6 else 1  # a float holds Unix time to a microsecond
        times_ns = np.rint((seconds - self._origin).clip(max=4e9) * (1e9 / grain_ns)).astype(np.int64) * grain_ns
        times_ns = np.maximum.accumulate(np.maximum(times_ns, self._last_ns))
        self._last_ns = int(times_ns[-1])
        return np.asarray(times_ns)


@njit(cache=True)
def _sift(seconds: np.ndarray, kept: np.ndarray, now: float, step: float, leap: float) -> tuple[int, float, float]:
    """Unmark the times that lie far behind `now`, or that leap ahead of it and then return.

    Return how many are settled, the latest of those, and the step to it. `now` is NaN before the first.
    """
    leapt = -1  # the first row after a leap, while that is in doubt
    for row, time in enumerate(seconds):
        if time < now - LATE_SECONDS:
            kept[row] = False
            continue
        if leapt >= 0:
            if time < seconds[leapt] - LATE_SECONDS:
                kept[leapt:row] = False
            elif time > seconds[leapt] + (0 if np.isnan(now) else LATE_SECONDS):
                latest = seconds[leapt:row].max()
                step, now = (latest - now if row == leapt + 1 and latest > now else 0.0), latest
            else:
                continue
            leapt = -1
        if np.isnan(now) or time - now > max(leap, 3 * step):
            leapt = row
        elif time > now:
            step, now = time - now, time
    return (len(seconds) if leapt < 0 else leapt), now, step
