"""Scoring a timeline by events: which are found, and how often an alarm is false. docs/deployment.md defines both."""

from collections.abc import Sequence

import numpy as np

from fedta.data.windows import NO_LABEL, Spans
from fedta.runs.results import JsonRecord, Share
from fedta_hardware.inputs import Selection
from fedta_sim.frames import Indices

HOUR_NS = 3600 * 10**9


class ClassEvents(JsonRecord):
    """How one class's events are found."""

    events: int
    found: int
    recall: Share | None  # None if the recording has no such event
    false_alarms: int
    false_alarms_per_hour: float
    false_alarm_spans_seconds: list[tuple[float, float]]


class EventScores(JsonRecord):
    """A timeline's scores by event."""

    hours: float  # whose labels are known
    by_point: bool  # whether each window lies around a labelled point, and so is an event of its own
    classes: dict[str, ClassEvents]  # all but the background
    false_alarms_per_hour: float | None  # of all those. Without a background, no class need be an alarm


def event_scores(spans: Spans, answers: Indices, classes: Sequence[str], selection: Selection) -> EventScores | None:
    """Score the answers for one recording's windows, or return None if none has a label.

    The windows are in order of time, and an answer that names no class is `NO_LABEL`.
    """
    labels, starts, ends = spans["label"], spans["start"].clip(min=0), spans["end"]
    known, by_point = labels != NO_LABEL, selection.only_at_points
    if not known.any():
        return None
    if by_point:
        follows, known_ns = np.zeros(len(spans), bool), ends[known].max() - starts[known].min()
    else:
        follows = np.r_[False, np.diff(starts) <= (selection.hop_ns or selection.window_ns or 0)]
        known_ns = np.sum(ends[known] - np.maximum(starts[known], np.r_[0, ends[known][:-1]]))
    hours, scores = float(known_ns / HOUR_NS), {}
    for label, name in enumerate(classes):
        if name == selection.background:
            continue
        events, in_event, found = _runs(labels == label, follows), np.zeros(len(spans), bool), 0
        for event in events:
            reach = _with_fringe(event, spans) if selection.background else np.arange(event.start, event.stop)
            in_event[reach] = True
            found += bool((answers[reach] == label).any())
        alarms = _runs(answers == label, follows)
        false = [alarm for alarm in alarms if known[alarm].any() and not in_event[alarm].any()]
        scores[name] = ClassEvents(
            events=len(events),
            found=found,
            recall=found / len(events) if events else None,
            false_alarms=len(false),
            false_alarms_per_hour=len(false) / hours,
            false_alarm_spans_seconds=[(starts[alarm][0] / 1e9, ends[alarm][-1] / 1e9) for alarm in false],
        )
    total = sum(each.false_alarms for each in scores.values()) / hours if selection.background else None
    return EventScores(hours=hours, by_point=by_point, classes=scores, false_alarms_per_hour=total)


def _runs(marked: np.ndarray, follows: np.ndarray) -> list[slice]:
    """Return each run of marked windows. A window that does not follow the one before it begins a new run."""
    continues = marked & np.r_[False, marked[:-1]] & follows
    firsts, lasts = np.flatnonzero(marked & ~continues), np.flatnonzero(marked & ~np.r_[continues[1:], False])
    return list(map(slice, firsts, lasts + 1))


def _with_fringe(event: slice, spans: Spans) -> Indices:
    """Return an event's windows, and those beside them that hold too little of it to have its label."""
    first = np.searchsorted(spans["end"], spans["start"][event.start])
    near = np.arange(first, np.searchsorted(spans["start"], spans["end"][event.stop - 1], side="right"))
    return near[(spans["label"][near] == NO_LABEL) | ((event.start <= near) & (near < event.stop))]
