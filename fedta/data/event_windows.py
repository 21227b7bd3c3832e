"""Windows for rare events: around labelled points, and along a recording in which only the events are labelled."""

import numpy as np

from fedta.data.cutting import cut_spans, cut_windows, lie_within
from fedta.data.windows import NO_LABEL, Spans
from fedta.readers.recording import NO_SPANS, NO_TIMES
from fedta_hardware.inputs import Selection
from fedta_sim.frames import Indices

# A point needs this much of its past in the recording. The rest is empty, so that the length of the past hardly
# changes which points are scored.
LEAST_PAST_NS = 750_000_000
SHIFTS = np.arange(-4, 5) / 8  # in windows: where training windows lie around a brief event
ONLY_AT_POINTS = "knows only windows that are placed around points, so that its other answers would mean nothing."
FOR_A_STREAM = 'For a stream, train with a class for the time between them, as in data.labels = { normal = [""] }.'


def around_points(times_ns: Indices, classes: Indices, stretches: Indices, selection: Selection) -> Spans:
    """Return a window for each point that has room for one. Windows that overlap share their time steps."""
    assert selection.window_ns and selection.before_ns is not None
    times_ns, classes = np.unique(np.c_[times_ns, classes], axis=0).T
    windows = (times_ns - selection.before_ns)[:, None] + [0, selection.window_ns]
    fits = lie_within(windows.clip(min=0), stretches) & (times_ns >= min(selection.before_ns, LEAST_PAST_NS))
    cuts = cut_spans(windows[fits], classes[fits])
    follows = np.flatnonzero(cuts["start"][1:] < cuts["end"][:-1]) + 1
    firsts = np.delete(np.arange(len(cuts)), follows)
    cuts["anchor"] = np.repeat(cuts["start"][firsts], np.diff(firsts, append=len(cuts)))
    return cuts


def among_background(
    events: Indices, classes: Indices, background: int, stretches: Indices, selection: Selection, trains: bool
) -> Spans:
    """Return a window at every hop. It is `background` if it is clear of the `events`, which are spans or points.

    It has an event's class if it holds half of the event, or is half filled by it. A point counts as the window around
    it, and must itself be inside. Other windows get `NO_LABEL`, since either answer would do for them.
    A recording that `trains` gets more windows of each brief event, which on a stream may fall anywhere in a window.
    """
    window_ns, hop_ns = selection.window_ns, selection.hop_ns or selection.window_ns
    assert window_ns and hop_ns
    is_point, extents = events[:, 0] == events[:, 1], events.copy()
    extents[is_point] += np.array([0, window_ns]) - (selection.before_ns or 0)
    lengths = extents[:, 1] - extents[:, 0]
    cuts = cut_windows(NO_SPANS, NO_TIMES, stretches, window_ns, hop_ns)
    at_hop = cuts["start"]
    if trains:
        middles = extents[(lengths <= window_ns) & (classes != NO_LABEL)].sum(axis=1) // 2
        shifted = (middles[:, None] - window_ns // 2 + (SHIFTS * window_ns).astype(np.int64)).ravel()
        windows = np.union1d(at_hop, shifted[shifted >= 0])[:, None] + [0, window_ns]
        windows = windows[lie_within(windows, stretches)]
        cuts = cut_spans(windows, np.full(len(windows), NO_LABEL))
        cuts["anchor"] = stretches[np.searchsorted(stretches[:, 0], cuts["start"], side="right") - 1, 0]

    starts, ends = cuts["start"].copy(), cuts["end"].copy()
    labels, most = np.full(len(cuts), NO_LABEL), np.zeros(len(cuts), np.int64)
    clear = np.ones(len(cuts), bool)
    firsts, afters = np.searchsorted(ends, extents[:, 0], side="right"), np.searchsorted(starts, extents[:, 1])
    for number, near in enumerate(map(slice, firsts, afters)):
        overlap = ends[near].clip(*extents[number]) - starts[near].clip(*extents[number])
        holds = (overlap >= min(lengths[number], window_ns) // 2) & (overlap > most[near])
        if is_point[number]:
            holds &= (starts[near] <= events[number, 0]) & (events[number, 0] <= ends[near])
        labels[near][holds], most[near][holds], clear[near] = classes[number], overlap[holds], False
    cuts["label"] = np.where(clear & np.isin(starts, at_hop), background, labels)
    return cuts
