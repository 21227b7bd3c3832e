"""Cutting a continuous recording into samples: windows, or its labelled intervals."""

from collections.abc import Iterable

import numpy as np

from fedta.data.windows import NO_LABEL, SPAN, Spans
from fedta.readers.limits import MAX_WINDOWS
from fedta.readers.recording import Labels, Timing
from fedta.support.units import format_duration
from fedta_hardware import InputError
from fedta_sim.frames import Indices


def usable_stretches(labels: Labels, timing: Timing) -> Indices:
    """Return the spans that are labelled throughout and have no long gap."""
    starts, ends = labels.spans.T
    # An interval may end at its last sample, and the next begin a sample later.
    ends = np.r_[np.where(starts[1:] - ends[:-1] <= 1.5 * timing.period_ns, starts[1:], ends[:-1]), ends[-1:]]
    times, place = np.unique(np.r_[starts, ends, timing.gaps.T.ravel()], return_inverse=True)
    changes = np.repeat([1, -1, -1, 1], [len(starts)] * 2 + [len(timing.gaps)] * 2)
    usable = np.bincount(place, changes).cumsum() > 0
    return times[np.diff(usable, prepend=False)].reshape(-1, 2)


def cut_windows(spans: Indices, classes: Indices, stretches: Indices, window_ns: int, hop_ns: int) -> Spans:
    """Return the windows that lie within the stretches. Each gets the class whose `spans` cover most of it."""
    counts = np.maximum((stretches[:, 1] - stretches[:, 0] - window_ns) // hop_ns + 1, 0)
    if counts.sum() > MAX_WINDOWS:
        raise InputError(
            f"a hop of {format_duration(hop_ns)} cuts {counts.sum():,} windows from one recording, and the limit is "
            f"{MAX_WINDOWS:,}. Raise data.hop, or check the time unit."
        )
    cuts = np.zeros(counts.sum(), SPAN)
    cuts["anchor"] = np.repeat(stretches[:, 0], counts)
    cuts["start"] = cuts["anchor"] + hop_ns * (np.arange(len(cuts)) - np.repeat(counts.cumsum() - counts, counts))
    cuts["end"] = cuts["start"] + window_ns
    cuts["label"] = commonest(np.c_[cuts["start"], cuts["end"]], spans, classes, dict.fromkeys(classes.tolist()))
    return cuts


def commonest(windows: Indices, spans: Indices, classes: Indices, order: Iterable[int]) -> Indices:
    """Return the class whose `spans` cover most of each window, or `NO_LABEL`. In a tie it is the first in `order`."""
    labels, most = np.full(len(windows), NO_LABEL), np.zeros(len(windows), np.int64)
    for label in order:
        share = time_within(windows, spans[classes == label])
        labels[share > most], most = label, np.maximum(share, most)
    return labels


def cut_spans(spans: Indices, classes: Indices) -> Spans:
    """Return one sample for each span."""
    cuts = np.zeros(len(spans), SPAN)
    cuts["label"], cuts["anchor"], cuts["start"], cuts["end"] = classes, spans[:, 0], spans[:, 0], spans[:, 1]
    return cuts


def lie_within(spans: Indices, stretches: Indices) -> np.ndarray:
    """Mark the spans that the stretches cover completely."""
    return np.asarray(time_within(spans, stretches) == spans[:, 1] - spans[:, 0])


def time_within(spans: Indices, stretches: Indices) -> Indices:
    """Return how much of each span the stretches cover."""
    return np.diff(_time_before(spans, stretches))[:, 0]


def apart_from(cuts: Spans, held: np.ndarray) -> np.ndarray:
    """Mark the windows that neither overlap nor touch a `held` one. Windows that touch may share a time step."""
    apart, places = ~held, np.flatnonzero(held)
    for side in (0, 1) if len(places) else ():  # the held window before each window, and the one after it
        other = cuts[places[(np.searchsorted(places, np.arange(len(cuts))) - side).clip(0, len(places) - 1)]]
        meets = (other["start"] <= cuts["end"]) & (cuts["start"] <= other["end"])
        apart &= ~(meets & (other["recording"] == cuts["recording"]))
    return apart


def _time_before(times: Indices, spans: Indices) -> Indices:
    """Return how much of the spans lies before each time."""
    starts, lengths = np.r_[0, spans[:, 0]], np.r_[0, spans[:, 1] - spans[:, 0]]
    last = np.searchsorted(starts, times, side="right") - 1
    return np.asarray((lengths.cumsum() - lengths)[last] + np.minimum(times - starts[last], lengths[last]))
