"""Telling a clock or a counter from a signal by its values, for columns whose headers do not say."""

from typing import NamedTuple

import numpy as np

from fedta.support.units import UNITS_NS

LEAST_ROWS, MOST_ROWS = 20, 10_000
PARTS = 10  # of a column, most of which must rise alike
TOLERANCE = 0.2


class Rise(NamedTuple):
    """How a column rises, if it does so at one pace."""

    step: float  # from one row to the next, on average
    even: bool  # most rows rise by the same step. Those of a clock need not, if it is coarse or stamps packets
    whole: bool  # all values are whole numbers

    @property
    def counts_rows(self) -> bool:
        """Whether the column numbers the rows."""
        return self.even and self.whole and self.step < 1.5

    def keeps_time(self, rate_hz: float, unit: str | None = None) -> bool:
        """Tell whether the step is the time between samples at this rate: in this unit, or else in any."""
        sizes_ns = [UNITS_NS[unit]] if unit else UNITS_NS.values()
        return any(abs(self.step * size_ns * rate_hz / 1e9 - 1) < TOLERANCE for size_ns in sizes_ns)


def steady_rise(values: np.ndarray) -> Rise | None:
    """Return how a column rises, or None if it does not keep one pace. It may wrap, jitter and skip rows."""
    known = values[:MOST_ROWS][np.isfinite(values[:MOST_ROWS])]
    if len(known) < LEAST_ROWS or np.abs(known).max() > 1e30:
        return None
    steps = np.diff(known)
    steps = steps[steps > -np.ptp(known) / 4]  # without the wraps
    if len(steps) < PARTS or np.mean(steps < 0) > 0.2 or len(np.unique(known)) < 4:
        return None
    typical = float(np.median(steps))
    whole = bool((known % 1 == 0).all())
    if _share_near(steps, typical) >= 0.7 and np.mean(steps < 0) < 0.02:
        return Rise(float(steps[np.abs(steps - typical) < TOLERANCE * typical].mean()), True, whole)
    paces = np.array([part.mean() for part in np.array_split(steps, PARTS)])
    pace = float(np.median(paces))
    return Rise(pace, False, whole) if _share_near(paces, pace) >= 0.7 else None


def _share_near(values: np.ndarray, centre: float) -> float:
    return float(np.mean(np.abs(values - centre) < TOLERANCE * centre))
