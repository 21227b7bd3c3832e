"""Finding when rows were measured, where their clock only says when their packet arrived, as over Bluetooth.

Files and live streams share it, and the pieces in which the rows come make no difference.
"""

from collections import deque
from itertools import zip_longest

import numpy as np

from fedta_sim.frames import Indices

GLANCE_NS = 250_000_000  # in which an ordinary clock shows itself
BLOCK_NS, BLOCK_ROWS, BLOCK_PACKETS = 2 * 10**9, 64, 5  # at least, from which packets are recognised
LONGEST_BLOCK_NS = 8 * 10**9
LONGEST_PAUSE_NS = 1_500_000_000  # between packets. A longer one is a gap
LONGEST_BURST_NS = 80_000_000  # in which a packet arrives. A longer one is a sensor that measures now and then
GAIN = 0.1  # the share of a packet's lateness that moves its rows. The rest is taken for jitter
LOST = 0.6  # of the usual time between packets: the most that is taken for jitter
REMEMBERED, REVISED = 64, 16  # packets from which the rate is found, and after which it is found again


class Packets:
    """Passes an ordinary clock on as it is. Once its rows come in packets, it spreads them evenly."""

    def __init__(self) -> None:
        self.found = False
        self._stamps = np.zeros(0, np.int64)  # of the present block or, once packets are found, of the unsettled rows
        self._passed = 0  # how many of those were passed on as they are
        self._begun = False
        self._recent, self._count = deque[tuple[int, int]](maxlen=REMEMBERED), 0  # each packet's interval and size
        self._period_ns = self._usual_ns = 0.0  # between rows, and between packets
        self._pause_ns = 0.0  # between two rows, from which they are in different packets
        self._too_late_ns = 0.0  # for jitter. If packets stay so late, some were lost
        self._lead_ns = 0.0  # by which the rows' times are ahead of the stamps
        self._arrival_ns, self._end_ns = 0, 0.0  # of the last packet, and the time that its last row was given

    def push(self, stamps_ns: Indices, last: bool = False) -> Indices:
        """Take the next rows' stamps, in order, and return the times of as many rows as are settled."""
        self._stamps = np.concatenate([self._stamps, stamps_ns])
        ordinary = self._stamps[:0] if self.found else self._watch(last)
        return np.concatenate([ordinary, self._spread(last)]) if self.found else ordinary

    def _watch(self, last: bool) -> Indices:
        """Look for packets block by block, and return the stamps that come before them."""
        stamps, first, passed = self._stamps, 0, self._passed
        while len(stamps):
            end = _block_end(stamps[first:])
            if not self._begun and (end or last):  # a first block is held back, so that it can be spread too
                block = stamps[: end + 1] if end else stamps
                if _in_packets(block) and _may_be_packets(stamps, last):
                    self._begin(block, int(stamps[0]), is_first=True)
                    return stamps[:0]
                self._begun = True
            if not end:
                break
            block, first = stamps[first : first + end + 1], first + end
            if _in_packets(block):
                self._begin(block, int(stamps[first - 1]), is_first=False)
                self._stamps = stamps[first:]
                return stamps[passed:first]
        if not self._begun and (not len(stamps) or _may_be_packets(stamps, last)):
            return stamps[:0]
        self._stamps, self._passed, self._begun = stamps[first:], len(stamps) - first, True
        return stamps[passed:]

    def _begin(self, block: Indices, time_ns: int, is_first: bool) -> None:
        """Find the rate from a block of packets. `time_ns` is that of the recording's first row, or of the last one."""
        firsts, self._pause_ns = _packet_starts(block, _mean_step(block)), _mean_step(block) / 2
        self.found, self._arrival_ns, self._end_ns = True, time_ns, time_ns
        self._recent.extend(zip(np.diff(block[firsts])[:-1].tolist(), np.diff(firsts)[1:].tolist(), strict=True))
        self._revise()
        if is_first:  # a recording starts at its first row, which was measured before its packet arrived
            self._end_ns, self._lead_ns = time_ns - self._period_ns, (firsts[1] - 1) * self._period_ns

    def _revise(self) -> None:
        """Find the sample period and the usual time between packets, leaving out where packets were lost."""
        intervals, sizes = np.array(self._recent, float).T
        self._usual_ns = float(np.median(intervals))
        late = intervals - sizes * np.median(intervals / sizes)
        jitter_ns = np.quantile(np.abs(late), 0.75)
        self._too_late_ns = min(max(4 * jitter_ns, 3 * self._pause_ns), LOST * self._usual_ns)
        kept = np.minimum(late, late + np.r_[late[1:], 0]) <= self._too_late_ns
        self._period_ns = float(intervals[kept].sum() / sizes[kept].sum())

    def _spread(self, last: bool) -> Indices:
        """Return the times of the rows of each complete packet. A packet is complete once the next has begun."""
        stamps = self._stamps
        edges = np.flatnonzero(np.diff(stamps) > self._pause_ns) + 1
        edges = np.r_[0, edges, len(stamps)] if last and len(stamps) else np.r_[0, edges]
        packets = list(zip(stamps[edges[:-1]].tolist(), np.diff(edges).tolist(), strict=True))
        times = []
        for (arrival_ns, size), following in zip_longest(packets, packets[1:]):
            late_ns = arrival_ns + self._lead_ns - (self._end_ns + size * self._period_ns)
            lost_ns = late_ns if late_ns > self._too_late_ns else 0.0
            if lost_ns and following:  # if the next is on time again, nothing was lost
                lost_ns = min(lost_ns, late_ns + following[0] - arrival_ns - following[1] * self._period_ns)
                lost_ns = lost_ns if lost_ns > self._too_late_ns else 0.0
            elif lost_ns and not last:
                break
            stretch = GAIN * (late_ns - lost_ns) / max(size * self._period_ns, self._usual_ns)
            step_ns = self._period_ns * max(1 + stretch, 0.5)
            start_ns = self._end_ns + lost_ns
            self._end_ns = start_ns + size * step_ns
            times.append((start_ns, step_ns, size))
            if arrival_ns > self._arrival_ns:
                self._recent.append((arrival_ns - self._arrival_ns, size))
            self._arrival_ns, self._count = arrival_ns, self._count + 1
            if not self._count % REVISED:
                self._revise()
        starts, steps, sizes = np.array(times).reshape(-1, 3).T
        owners = np.repeat(np.arange(len(times)), sizes.astype(np.int64))
        self._stamps = stamps[len(owners) :]
        places = np.arange(len(owners)) - edges[owners] + 1
        return np.asarray(np.rint(starts[owners] + places * steps[owners]), np.int64)


def _may_be_packets(stamps_ns: Indices, last: bool) -> bool:
    """Tell whether a recording's start leaves open that its rows come in packets."""
    end = int(np.searchsorted(stamps_ns, stamps_ns[0] + GLANCE_NS))
    if end == len(stamps_ns) and not last:
        return True
    steps = np.diff(stamps_ns[: end + 1])
    return bool(len(steps) and np.mean(steps < steps.mean() / 2) >= 0.4)


def _block_end(stamps_ns: Indices) -> int:
    """Return the last row of the block that begins with the first, or 0 if it has not ended yet."""
    least, most = np.maximum(
        np.searchsorted(stamps_ns, stamps_ns[0] + np.array([BLOCK_NS, LONGEST_BLOCK_NS])), BLOCK_ROWS
    )
    if least >= len(stamps_ns):
        return 0
    starts = _packet_starts(stamps_ns[: most + 1], (stamps_ns[least] - stamps_ns[0]) / least)
    end = max(least, starts[BLOCK_PACKETS]) if len(starts) > BLOCK_PACKETS else most
    return int(end) if end < len(stamps_ns) else 0


def _mean_step(stamps_ns: Indices) -> float:
    steps = np.diff(stamps_ns)
    return float(steps[steps <= LONGEST_PAUSE_NS].sum() / max(np.sum(steps <= LONGEST_PAUSE_NS), 1))


def _packet_starts(stamps_ns: Indices, period_ns: float) -> Indices:
    return np.flatnonzero(np.r_[True, np.diff(stamps_ns) > period_ns / 2])


def _in_packets(stamps_ns: Indices) -> bool:
    """Tell whether nearly all steps of a clock are far shorter than their mean, or far longer.

    A phone that is busy stamps some rows late too, but most of its steps are ordinary, and it is left as it is.
    """
    steps, period_ns = np.diff(stamps_ns), _mean_step(stamps_ns)
    short = steps <= period_ns / 2
    if len(steps) < BLOCK_ROWS / 2 or short.mean() < 0.45 or np.mean(~short & (steps < 1.5 * period_ns)) > 0.15:
        return False
    firsts = _packet_starts(stamps_ns, period_ns)
    is_clip = stamps_ns[-1] - stamps_ns[0] < BLOCK_NS and len(steps) > 8 * len(firsts)  # with a few large packets
    if len(firsts) < (3 if is_clip else BLOCK_PACKETS):
        return False
    interval_ns = np.median(np.diff(stamps_ns[firsts]))
    burst_ns = np.median(stamps_ns[firsts[1:] - 1] - stamps_ns[firsts[:-1]])
    # Two or three sensors that each write a row of their own, in quick succession, have the right times already.
    in_turn = burst_ns > 0 and interval_ns < min(4 * period_ns, 25_000_000)
    return bool(burst_ns <= min(interval_ns / 3, LONGEST_BURST_NS) and interval_ns <= LONGEST_PAUSE_NS and not in_turn)
