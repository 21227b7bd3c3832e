"""Cutting signals into frames as they arrive, each column at its own sample rate, which is learned from its times.

A frame ends with each hop in which there is a row. The pieces in which the rows come make no difference.
"""

from collections import deque
from collections.abc import Sequence
from math import floor, log10

import numpy as np

from fedta.encoders.fixed_point import MISSING
from fedta.encoders.spectrum import Analysis, spectrum_at
from fedta.readers.recording import GAP_NS, GAP_SAMPLES, NO_TIMES, is_gap

CHECKED_NS = 10**9  # after which a sample rate is measured again
OTHER_RATE = 0.03  # the share by which it must then differ
FEWEST_SAMPLES, SURE_SAMPLES = 4, 10  # from which a rate is measured, and from which a stream may be refused for it
LONGEST_FRAME = 1 << 18  # samples. At a rate that needs more, the times must be wrong
MOST_DOUBT = 0.05  # by which a rate is rounded, however uneven its clock
NEVER_NS = 1 << 62


def measured_rate(times_ns: np.ndarray) -> tuple[float, float]:
    """Return the roundest sample rate that these times allow, or 0, and the share by which their jitter leaves it open.

    So a clock that shows only milliseconds, or is a little uneven, gives the same frames as an exact one.
    """
    if len(times_ns) < FEWEST_SAMPLES or times_ns[0] == times_ns[-1]:
        return 0.0, 0.0
    steps = np.diff(times_ns)
    lost = is_gap(steps)
    usual_ns = np.median(steps)
    most_lost = 0.1 if usual_ns <= 10**6 else 0.35  # a clock in milliseconds shows 800 Hz as 1 kHz with losses
    if lost.mean() > most_lost or np.ptp(steps[~lost]) > usual_ns:  # an uneven clock makes up for its long steps
        lost &= steps > 5 * steps.mean()
    steps = steps[~lost]
    span_ns = max(int(steps.sum()), 1)
    rate_hz, doubt = 1e9 * len(steps) / span_ns, min(float(np.ptp(steps) + 2) / span_ns, MOST_DOUBT)
    for digits in range(1, 9):
        round_hz = round(rate_hz, digits - 1 - floor(log10(rate_hz)))
        if abs(round_hz - rate_hz) <= doubt * rate_hz:
            break
    return round_hz, doubt


def gap_ns(analysis: Analysis) -> int:
    """Return the time without a sample after which a column begins anew."""
    return max(GAP_NS, analysis.longest_ns // 2)


class Stretch:
    """One column's samples from one long gap to the next."""

    def __init__(self, analysis: Analysis, start_ns: int, rate_hz: float | None) -> None:
        self.start_ns = self._checked_ns = start_ns
        self.rate_hz, self._is_stated = rate_hz, rate_hz is not None
        # No frame is known before this time, since the first one needs a whole frame of samples, and their rate.
        self.ready_ns = self._due_ns = start_ns + max(analysis.longest_ns, 0 if self._is_stated else GAP_NS)
        self.times_ns, self._samples, self._analysis = NO_TIMES, np.zeros(0, np.int32), analysis
        self._count = 0

    @property
    def is_sure(self) -> bool:
        """Whether it has enough samples, or has lasted long enough, to be judged by its rate."""
        return bool(self._count >= SURE_SAMPLES or self.times_ns[-1] >= self.ready_ns)

    def extend(self, times_ns: np.ndarray, samples: np.ndarray) -> None:
        """Take the next samples."""
        self.times_ns = np.concatenate([self.times_ns, times_ns])
        self._samples, self._count = np.concatenate([self._samples, samples]), self._count + len(samples)

    def measure(self, ends_ns: np.ndarray) -> np.ndarray:
        """Return what `Spectrum.measure` finds in the frames with these ends, and forget the samples before them."""
        if self._checked_ns == self.start_ns:
            self._adopt(self.rate_hz if self.rate_hz is not None else measured_rate(self.times_ns[self._block()])[0])
            self._next_block()
        parts, latest_ns = [], self.times_ns[self.times_ns.searchsorted(ends_ns[-1]) - 1]
        while self._due_ns <= latest_ns:
            if rate_hz := self._other_rate():  # it applies from the first sample after the block
                change_ns = self.times_ns[self._block().stop]
                before, ends_ns = np.split(ends_ns, [ends_ns.searchsorted(change_ns, side="right")])
                parts.append(self._spectrum.measure(self.times_ns, self._samples, before, self.start_ns))
                self._adopt(rate_hz)
            self._next_block()
        parts.append(self._spectrum.measure(self.times_ns, self._samples, ends_ns, self.start_ns))
        needed_ns = ends_ns[-1] if self._is_stated else min(ends_ns[-1], self._checked_ns)
        kept = max(int(np.searchsorted(self.times_ns, needed_ns)) - self._spectrum.history, 0)
        self.times_ns, self._samples = self.times_ns[kept:], self._samples[kept:]
        return np.concatenate(parts)

    def _block(self) -> slice:
        """Return the samples from which the rate is measured next."""
        return slice(*self.times_ns.searchsorted((self._checked_ns, self._due_ns)).tolist())

    def _next_block(self) -> None:
        length_ns = NEVER_NS if self._is_stated else max(CHECKED_NS, self._analysis.longest_ns)
        self._checked_ns, self._due_ns = self._due_ns, self._due_ns + length_ns

    def _other_rate(self) -> float:
        """Return the present block's sample rate if it is a new one, or else 0."""
        times_ns, old_hz = self.times_ns[self._block()], self.rate_hz or 0.0
        expected = old_hz * (self._due_ns - self._checked_ns) / 1e9
        if abs(len(times_ns) - expected) <= OTHER_RATE * expected:
            return 0.0
        rate_hz, doubt = measured_rate(times_ns)
        return rate_hz if abs(rate_hz - old_hz) > (OTHER_RATE + doubt) * rate_hz else 0.0

    def _adopt(self, rate_hz: float) -> None:
        """Go on at this rate from the present block. Its mirror image fills a frame for which it is too short."""
        possible = self._is_stated or rate_hz * self._analysis.longest_ns / 1e9 <= LONGEST_FRAME
        self.rate_hz, block = rate_hz, self._block()
        self._spectrum = spectrum_at(self._analysis, rate_hz if possible else 0.0)
        own, added = self._samples[block], self._spectrum.history
        mirrored = np.resize(np.concatenate([own, own[::-1]]), added)[::-1]
        self._samples = np.concatenate([mirrored, self._samples[block.start :]])
        self.times_ns = np.concatenate([np.full(added, self._checked_ns), self.times_ns[block.start :]])


class Column:
    """One signal. It begins anew after a long gap, in which its bands are missing and its level holds."""

    def __init__(self, analysis: Analysis, rate_hz: float | None) -> None:
        self._analysis, self._stated_hz = analysis, rate_hz
        self._gap_ns = gap_ns(analysis)
        self._stretches = deque[Stretch]()
        self._brief = 0  # how many stretches in a row have ended before their rate was sure

    @property
    def rate_hz(self) -> float | None:
        """The sample rate of the last frame, or None while that is unsure. It is 0 if all is gaps."""
        if self._stretches and self._stretches[0].is_sure:
            return self._stretches[0].rate_hz
        return 0.0 if self._brief >= GAP_SAMPLES else None

    def extend(self, times_ns: np.ndarray, samples: np.ndarray) -> None:
        """Take the next samples."""
        if not len(times_ns):
            return
        edges = (np.flatnonzero(times_ns[1:] - times_ns[:-1] > self._gap_ns) + 1).tolist()
        for first, after in zip([0, *edges], [*edges, len(times_ns)], strict=True):
            if not self._stretches or times_ns[first] - self._stretches[-1].times_ns[-1] > self._gap_ns:
                self._stretches.append(Stretch(self._analysis, int(times_ns[first]), self._stated_hz))
            self._stretches[-1].extend(times_ns[first:after], samples[first:after])

    def known_until(self, now_ns: int) -> int:
        """Return the time up to which frames can be measured, if all samples before `now_ns` have come."""
        if self._stretches:
            latest = self._stretches[-1]
            if now_ns < latest.ready_ns and now_ns - latest.times_ns[-1] <= self._gap_ns:
                return latest.start_ns
        return now_ns

    def measure(self, ends_ns: np.ndarray, found: np.ndarray) -> None:
        """Fill in `found` [frame, band + 1] for the frames with these ends."""
        stretches = self._stretches
        firsts = np.searchsorted(ends_ns, [stretch.start_ns for stretch in stretches], side="right").tolist()
        for stretch, first, after in zip(stretches, firsts, [*firsts[1:], len(ends_ns)], strict=False):
            if first < after:
                found[first:after] = stretch.measure(ends_ns[first:after])
                ended = ends_ns.searchsorted(stretch.times_ns[-1] + self._gap_ns, side="right")
                found[max(first, ended) : after, :-1] = MISSING
        while len(stretches) > 1 and stretches[1].start_ns < ends_ns[-1]:
            self._brief = 0 if stretches.popleft().is_sure else self._brief + 1


class Framer:
    """Measures several columns in the same hops, which are counted from time zero."""

    def __init__(self, analyses: Sequence[Analysis], hop_ns: int, rate_hz: float | None = None) -> None:
        self.columns = [Column(analysis, rate_hz) for analysis in analyses]
        self.done_ns = 0  # the frames that are still to come are those of later hops
        self._hop_ns, self._width = hop_ns, len(analyses[0].bands) + 1
        self._hops = NO_TIMES  # the numbers of those that have a row, and no frame yet

    def most_frames(self, times_ns: np.ndarray) -> int:
        """Return how many frames rows with these times can complete, at most."""
        hops = int(times_ns[-1] - times_ns[0]) // self._hop_ns + 2 if len(times_ns) else 0
        return len(self._hops) + min(len(times_ns), hops)

    def push(self, times_ns: np.ndarray, samples: np.ndarray, now_ns: int, last: bool) -> tuple[np.ndarray, np.ndarray]:
        """Take the next rows [column, row] of whole numbers or MISSING. No row before `now_ns` is still to come.

        Return the starts of the hops that are complete, and what was measured in them [frame, column, band + 1].
        """
        for column, own in zip(self.columns, samples, strict=True):
            known = own != MISSING
            column.extend(*((times_ns, own) if known.all() else (times_ns[known], own[known])))
        hops = np.concatenate([self._hops, times_ns // self._hop_ns])
        hops = hops[np.diff(hops, prepend=hops[:1] - 1) > 0]
        done = min(column.known_until(NEVER_NS if last else now_ns) for column in self.columns) // self._hop_ns
        hops, self._hops = np.split(hops, [np.searchsorted(hops, done)])
        self.done_ns = max(self.done_ns, min(done * self._hop_ns, now_ns))
        found = np.full((len(self.columns), len(hops), self._width), MISSING, np.int32)
        if len(hops):
            for column, own in zip(self.columns, found, strict=True):
                column.measure((hops + 1) * self._hop_ns, own)
        return hops * self._hop_ns, found.transpose(1, 0, 2)
