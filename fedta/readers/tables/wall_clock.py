"""Placing dates and times of day in a recording whose clock shows such times."""

from typing import NamedTuple

import numpy as np

DAY_NS = 24 * 3600 * 10**9


class WallTime(NamedTuple):
    """A time of day, perhaps with a date and a time zone."""

    nanoseconds: int  # since 1970 if it is dated, and otherwise since midnight. In UTC if it has a zone
    dated: bool
    zone_ns: int | None = None  # by which the zone is ahead of UTC

    def moved(self, by_ns: int) -> "WallTime":
        """Return the time that is this much later."""
        return self._replace(nanoseconds=self.nanoseconds + by_ns)


def since(start: WallTime, first: WallTime, spans_ns: np.ndarray, duration_ns: int) -> np.ndarray:
    """Return spans [span, 2], which count from `first`, as times since the `start` of a recording of this duration.

    Times without a zone are in the recording's. Times without a date get the day that is nearest to the recording.
    """
    zone_ns = (start.zone_ns or 0) if first.zone_ns is None else 0
    lead_ns = first.nanoseconds - zone_ns - start.nanoseconds
    if first.dated:
        return spans_ns + lead_ns
    spans_ns = spans_ns + lead_ns % DAY_NS
    days = np.rint((spans_ns.mean(axis=1, keepdims=True) - duration_ns / 2) / DAY_NS)
    return np.asarray(spans_ns - days * DAY_NS)
