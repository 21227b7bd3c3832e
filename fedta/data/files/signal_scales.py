"""Choosing each signal's offset and scale from the training samples, and warning of values that they cut off."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedta.data.agreement import with_rounded
from fedta.data.files.graded import GradedFiles, Track
from fedta.data.files.outliers import isolated
from fedta.data.files.signal_survey import SURVEYED, pooled_deviation
from fedta.data.notes import Note
from fedta.data.windows import Cuts
from fedta_hardware.inputs import LEVELS, ValueEncoder

CLIPPED = "have signals that are often beyond the encoder's range, and are clipped"
FAR = "have values far from all others, which are clipped"
UNLIKELY_ZERO = 3  # scales from the offset
OFTEN = 0.05


def with_scales(encoder: ValueEncoder, files: GradedFiles) -> tuple[ValueEncoder, tuple[str, ...]]:
    """Set each signal's offset to its typical mean, and its scale to its deviation from that.

    An offset that is set stays. Also return the signals that never change.
    """
    cuts = files.plan.splits["train"] if len(files.plan.splits["train"]) else files.plan.splits["test"]
    parts = np.split(cuts, np.unique(cuts["recording"], return_index=True)[1][1:])
    moments, labels = defaultdict[str, dict[Path, np.ndarray]](dict), dict[Path, str | None]()
    for part in parts[:: -(-len(parts) // SURVEYED)]:
        recording = files.recordings[index := int(part["recording"][0])]
        labels[recording.path] = recording.label
        for name, track in zip(encoder.columns, files.sampled(index).tracks, strict=True):
            if len(values := _within(track, part)):
                usual = values[~isolated(values)]
                moments[name][recording.path] = np.array([(x.mean(), np.var(x - x[0])) for x in (values, usual)])
    offsets, scales = [], []
    for column, name in enumerate(encoder.columns):
        found = moments[name]
        typical = float(np.median([pairs[1, 0] for pairs in found.values()] or [0]))
        offsets.append(offset := encoder.offsets[column] if encoder.offsets else typical)
        squares = {path: tuple((pairs[:, 0] - offset) ** 2 + pairs[:, 1]) for path, pairs in found.items()}
        scale = pooled_deviation(name, squares, labels)
        scales.append(scale if 1e-12 * abs(offset) < scale < np.inf else 0)
    dead = tuple(name for name, scale in zip(encoder.columns, scales, strict=True) if not scale)
    tidy = with_rounded(encoder, offsets, [scale or 1.0 for scale in scales])
    return replace(tidy, offsets=encoder.offsets or tidy.offsets), dead


def extremes(values: np.ndarray) -> np.ndarray:
    """Return a signal's least and largest value, and between them the edges of all but its rarest values."""
    if not len(values):
        return np.full(4, np.nan)
    return np.r_[values.min(), np.quantile(values[:: 1 + len(values) // 100_000], [OFTEN, 1 - OFTEN]), values.max()]


def clipping_notes(encoder: ValueEncoder, found: np.ndarray, lines: np.ndarray) -> list[Note]:
    """Return the notes on one recording, given its signals' `extremes` and the lines of the outer two."""
    with np.errstate(over="ignore"):
        reach = np.abs(found - np.array(encoder.offsets)[:, None]) / np.array(encoder.scales)[:, None]
    often, notes = (reach[:, 1:3] > encoder.top_level / LEVELS).any(axis=1), []
    if often.any():
        cure = "Check their units, or set data.offset and data.scale."
        notes.append(Note(CLIPPED, tuple(np.array(encoder.columns)[often].tolist()), cure=cure))
    for column, side in np.argwhere((reach[:, ::3] > 3 * encoder.top_level / LEVELS) & ~often[:, None]):
        subject = f"{encoder.columns[column]} = {found[column, 3 * side]:g}"
        notes.append(Note(FAR, (subject,), int(lines[column, side]), "Empty any wrong cell."))
    return notes


def _within(track: Track, cuts: Cuts) -> np.ndarray:
    """Return the values that lie in any of these samples."""
    last = np.searchsorted(cuts["start"], track.times_ns, side="right") - 1
    return np.asarray(track.values[(last >= 0) & (track.times_ns < cuts["end"][last]), 0])


def stuck_signals(encoder: ValueEncoder, reaches: np.ndarray) -> np.ndarray:
    """Mark the signals that hold one unlikely value throughout, while others change. They would drown those others.

    `reaches` are the `extremes` of each recording and signal. A dead sensor mostly gives zero, which needs less proof.
    """
    low, high = np.fmin.reduce(reaches[..., 0]), np.fmax.reduce(reaches[..., -1])
    allowed = np.where(low == 0, UNLIKELY_ZERO, encoder.top_level / LEVELS) * encoder.scales
    return np.asarray((low == high) & (np.abs(low - encoder.offsets) > allowed) & (low < high).any())
