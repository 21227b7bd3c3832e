"""Turning the annotations that a file carries, as EDF and WFDB do, into labelled spans and points."""

from collections.abc import Iterable

import numpy as np

from fedta.readers.recording import Labels, Points, Timing
from fedta.readers.tables.labels import class_name

OWN = "annotations"  # as data.label_column
SUFFIXES = (".edf", ".bdf", ".hea", ".json", ".cbor")  # of the formats that have annotations

Annotation = tuple[float, float | None, str]  # its onset and duration in seconds, and its text


def annotated(timing: Timing, annotations: Iterable[Annotation]) -> Timing:
    """Return the timing with these annotations, whose onsets count from the recording's first sample.

    One without a duration is a point. What has no text, or lies outside the recording, is left out.
    """
    rows = [(onset, duration or 0, class_name(text)) for onset, duration, text in annotations]
    seconds = np.nan_to_num(np.array([row[:2] for row in rows], float).reshape(-1, 2))
    spans = np.rint(1e9 * seconds.cumsum(axis=1).clip(-1, timing.duration_ns / 1e9 + 1)).astype(np.int64)
    names = np.array([row[2] for row in rows], str)

    is_point = (seconds[:, 1] <= 0) & (names != "") & (spans[:, 0] >= 0) & (spans[:, 0] <= timing.duration_ns)
    order = np.flatnonzero(is_point)[spans[is_point, 0].argsort(stable=True)]
    points = Points(spans[order, 0], names[order]) if len(order) else None

    spans = spans.clip(0, timing.duration_ns)
    order = np.flatnonzero((spans[:, 1] > spans[:, 0]) & (names != ""))
    order = order[spans[order, 0].argsort(stable=True)]
    labels = Labels(spans[order], names[order]) if len(order) else None
    return timing._replace(labels=labels, points=points, annotated=True)


def without_overlap(spans: np.ndarray, names: np.ndarray, private: bool) -> Labels:
    """Return the spans in order. Where they overlap, the shortest holds, since it says most about that moment.

    If they are `private`, none does: their lengths depend on other samples' labels.
    """
    edges, places = np.unique(spans.ravel(), return_inverse=True)
    places, owners = places.reshape(-1, 2), np.full(len(edges), -1)  # of the time that follows each edge
    for row in (spans[:, 0] - spans[:, 1]).argsort(stable=True):
        owners[places[row, 0] : places[row, 1]] = row
    if private:
        starting, ending = (np.bincount(own, minlength=len(edges)) for own in places.T)
        owners[(starting - ending).cumsum() > 1] = -1
    changes = np.flatnonzero(np.diff(owners, prepend=-1))
    kept = owners[changes[:-1]] >= 0
    return Labels(np.c_[edges[changes[:-1]], edges[changes[1:]]][kept], names[owners[changes[:-1]][kept]])
