"""Cutting a continuous recording into samples: windows, or its labelled intervals."""

from typing import NamedTuple

import numpy as np

from fedta.data.limits import MAX_WINDOWS
from fedta.data.tables.wall_clock import WallTime
from fedta.support.units import format_duration
from fedta_hardware import InputError
from fedta_sim.frames import Indices

GAP_NS, GAP_SAMPLES = 250_000_000, 10  # a gap is long if it exceeds both
NO_SPANS = np.zeros((0, 2), np.int64)

# A sample's recording, label and times. Time steps count from `anchor`, so that overlapping windows share them.
CUT = np.dtype([(field, np.int64) for field in ("recording", "label", "anchor", "start", "end")])
Cuts = np.ndarray  # of CUT, in the order of the recordings and of time


class Labels(NamedTuple):
    """A recording's labelled spans, in order and without overlap."""

    spans: Indices  # [span, 2]: its start and end, in nanoseconds
    names: np.ndarray


class Timeline(NamedTuple):
    """What must be known of a recording in order to cut it."""

    duration_ns: int
    period_ns: int = 0  # between samples; events have none
    gaps: Indices = NO_SPANS  # the long ones, which may overlap
    labels: Labels | None = None  # from a label column
    origin_ns: float = 0  # what the file's own clock shows at time zero
    unit_ns: float | None = None  # of that clock
    rows_ns: Indices | None = None  # the times of a private table's rows, in order, but for those without any value
    start: WallTime | None = None  # time zero, if the file's clock shows the time of day


def long_gaps(times_ns: Indices, period_ns: int, duration_ns: int) -> Indices:
    """Return the spans in which a signal with these sample times is missing for too long to be interpolated."""
    ends, starts = np.r_[times_ns, duration_ns], np.r_[0, times_ns]
    long = np.flatnonzero(ends - starts > max(GAP_NS, GAP_SAMPLES * period_ns))
    return np.stack([starts[long] + period_ns * (long > 0), ends[long]], axis=1)


def usable_stretches(labels: Labels, timeline: Timeline) -> Indices:
    """Return the spans that are labelled throughout and have no long gap."""
    starts, ends = labels.spans.T
    # An interval may end at its last sample, and the next begin a sample later.
    ends = np.r_[np.where(starts[1:] - ends[:-1] <= 1.5 * timeline.period_ns, starts[1:], ends[:-1]), ends[-1:]]
    times, place = np.unique(np.r_[starts, ends, timeline.gaps.T.ravel()], return_inverse=True)
    changes = np.repeat([1, -1, -1, 1], [len(starts)] * 2 + [len(timeline.gaps)] * 2)
    usable = np.bincount(place, changes).cumsum() > 0
    return times[np.diff(usable, prepend=False)].reshape(-1, 2)


def cut_windows(spans: Indices, classes: Indices, stretches: Indices, window_ns: int, hop_ns: int) -> Cuts:
    """Return the windows that lie within the stretches. Each gets the class whose `spans` cover most of it."""
    counts = np.maximum((stretches[:, 1] - stretches[:, 0] - window_ns) // hop_ns + 1, 0)
    if counts.sum() > MAX_WINDOWS:
        raise InputError(
            f"a hop of {format_duration(hop_ns)} cuts {counts.sum():,} windows from one recording, and the limit is "
            f"{MAX_WINDOWS:,}. Raise data.hop, or check the time unit."
        )
    cuts = np.zeros(counts.sum(), CUT)
    cuts["anchor"] = np.repeat(stretches[:, 0], counts)
    cuts["start"] = cuts["anchor"] + hop_ns * (np.arange(len(cuts)) - np.repeat(counts.cumsum() - counts, counts))
    cuts["end"], most = cuts["start"] + window_ns, np.zeros(len(cuts), np.int64)
    for label in dict.fromkeys(classes.tolist()):
        share = time_within(np.c_[cuts["start"], cuts["end"]], spans[classes == label])
        cuts["label"][share > most], most = label, np.maximum(share, most)
    return cuts


def cut_spans(spans: Indices, classes: Indices) -> Cuts:
    """Return one sample for each span."""
    cuts = np.zeros(len(spans), CUT)
    cuts["label"], cuts["anchor"], cuts["start"], cuts["end"] = classes, spans[:, 0], spans[:, 0], spans[:, 1]
    return cuts


def lie_within(spans: Indices, stretches: Indices) -> np.ndarray:
    """Mark the spans that the stretches cover completely."""
    return np.asarray(time_within(spans, stretches) == spans[:, 1] - spans[:, 0])


def time_within(spans: Indices, stretches: Indices) -> Indices:
    """Return how much of each span the stretches cover."""
    return np.diff(_time_before(spans, stretches))[:, 0]


def apart_from(cuts: Cuts, held: np.ndarray) -> np.ndarray:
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
