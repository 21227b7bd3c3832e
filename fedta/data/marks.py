"""A few passages of each sample, by which it is found among other samples even if it was cut elsewhere.

A sample's marks are the lowest hashes among its passages, so samples that overlap share marks (Broder 1997).
"""

from collections.abc import Callable

import numpy as np

from fedta.data.cache import cached_values
from fedta.data.cut_recordings import CutRecordings
from fedta.data.dataset import FrameRecordings, Recordings
from fedta.data.events import EventRecordings
from fedta.data.joined import Joined
from fedta.data.passages import Passages, of_steps
from fedta_sim.frames import Frames, Indices

MARKS = 16  # for each sample. Zeros fill the row of one that has fewer
SOUGHT = MARKS // 2  # the lowest ones, which another sample that shares their rows has most likely kept too


def marks_of(recordings: Recordings) -> np.ndarray:
    """Return the marks [sample, mark]. Images and public data sets have none, as nobody cuts those."""
    if isinstance(recordings, Joined):
        return np.concatenate([marks_of(part) for part in recordings.parts])
    if isinstance(recordings, FrameRecordings):
        frames = recordings.frames(recordings.dt_ns)
        assert isinstance(frames, Frames)
        return _of_spans(of_steps(frames), frames.offsets[:-1], frames.offsets[1:])
    marks = np.zeros((len(recordings), MARKS), np.uint64)
    if isinstance(recordings, CutRecordings) and recordings.passages:
        numbers, firsts = np.unique(recordings.cuts["recording"], return_index=True)
        parts = zip(numbers.tolist(), np.split(recordings.cuts, firsts[1:]), strict=True)
        return np.concatenate([_of_spans(recordings.passages(n), cuts["start"], cuts["end"]) for n, cuts in parts])
    if isinstance(recordings, EventRecordings) and recordings.passages:
        return _of_files(recordings, recordings.passages)
    return marks


def are_among(marks: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Tell for each sample whether at least half of it is `known`. A single shared passage may be chance."""
    sought = marks[:, :SOUGHT]
    found = (np.isin(sought, known) & (sought > 0)).sum(axis=1)
    return np.asarray((found >= 2) & (2 * found >= np.count_nonzero(sought, axis=1)))


def _of_spans(passages: Passages, starts: Indices, ends: Indices) -> np.ndarray:
    firsts, lasts = np.searchsorted(passages.times, [starts, ends])
    return np.array([_lowest(passages.hashes[first:last]) for first, last in zip(firsts, lasts, strict=True)])


def _of_files(recordings: EventRecordings, passages: Callable[[int], Passages]) -> np.ndarray:
    """Return the marks of samples that are whole files. They are cached with the frames, so that no file is read."""
    numbers = range(len(recordings))

    def read() -> dict[str, list[list[int]]]:
        return {"marks": [_lowest(passages(number).hashes).tolist() for number in numbers]}

    stored = cached_values("\n".join(["marks", *map(recordings.stamp, numbers)]), read) if recordings.stamp else read()
    return np.array(stored["marks"], np.uint64)


def _lowest(hashes: np.ndarray) -> np.ndarray:
    marks = np.zeros(MARKS, np.uint64)
    marks[: len(hashes)] = np.sort(hashes)[:MARKS]
    return marks
