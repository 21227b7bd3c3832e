"""Cutting a private recording into samples, each of which is decided by its own span of the recording alone.

Differential privacy bounds what one sample changes. So its rows and labels must not move, remove or relabel another.
"""

import numpy as np

from fedta.data.cutting import commonest, cut_windows, time_within
from fedta.data.windows import NO_LABEL, Spans
from fedta.readers.recording import GAP_NS, GAP_SAMPLES, Labels, Timing
from fedta_sim.frames import Indices


def private_windows(labels: Labels, classes: Indices, timing: Timing, window_ns: int, hop_ns: int) -> Spans:
    """Return the windows, on a fixed grid, that are labelled throughout and have no long gap.

    Each is a stretch of its own. It gets its commonest class or, in a tie, the first by name.
    """
    whole = np.array([[0, max(timing.duration_ns, labels.spans.max())]])
    cuts = cut_windows(whole, np.array([0]), whole, window_ns, hop_ns)
    cuts["anchor"] = cuts["start"]
    windows, spans = np.c_[cuts["start"], cuts["end"]], labels.spans
    kept = have_no_gap(windows, timing)
    if timing.labels is not None and not timing.annotated:
        # A row's label lasts into the next window, so count rows and not time.
        assert timing.rows_ns is not None
        windows, spans = (np.asarray(timing.rows_ns.searchsorted(times)) for times in (windows, spans))
        rows = windows[:, 1] - windows[:, 0]
        kept &= (rows > 0) & (time_within(windows, spans) == rows)
    else:  # An interval may end at its last sample, and the next begin a sample later.
        unlabelled = np.r_[0, spans.ravel(), whole.max()].reshape(-1, 2)
        kept &= _longest_within(windows, unlabelled) <= 1.5 * timing.period_ns

    cuts["label"] = commonest(windows, spans, classes, classes[np.unique(labels.names, return_index=True)[1]])
    return cuts[kept & (cuts["label"] != NO_LABEL)]


def have_no_gap(spans: Indices, timing: Timing) -> np.ndarray:
    """Mark the spans of a signal that have rows, and no long gap within themselves. Events and audio have no gaps."""
    if not timing.period_ns:
        return np.ones(len(spans), bool)
    assert timing.rows_ns is not None
    between = np.c_[np.r_[0, timing.rows_ns], np.r_[timing.rows_ns, timing.duration_ns]]
    limit_ns = max(GAP_NS, GAP_SAMPLES * timing.period_ns)
    long = between[between[:, 1] - between[:, 0] > limit_ns]
    first, after = np.searchsorted(timing.rows_ns, spans).T
    return np.asarray((after > first) & (_longest_within(spans, long) <= limit_ns))


def _longest_within(spans: Indices, holes: Indices) -> Indices:
    """Return the longest part of one hole that lies within each span. The spans begin and end in order."""
    longest = np.zeros(len(spans), np.int64)
    firsts, afters = np.searchsorted(spans[:, 1], holes[:, 0]), np.searchsorted(spans[:, 0], holes[:, 1])
    for hole, first, after in zip(holes, firsts, afters, strict=True):
        starts, ends = spans[first:after].clip(*hole).T
        longest[first:after] = np.maximum(longest[first:after], ends - starts)
    return longest
