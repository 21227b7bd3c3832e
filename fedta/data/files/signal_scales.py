"""Choosing each signal's offset and scale from the training samples."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedta.data.files.graded import GradedFiles, Track
from fedta.data.files.signal_files import Signals
from fedta.data.files.signal_survey import SURVEYED, pooled_deviation
from fedta.data.windows import Spans
from fedta.encoders.outliers import isolated
from fedta.encoders.signals import with_rounded
from fedta_hardware.inputs import ValueEncoder


def with_scales(encoder: ValueEncoder, files: GradedFiles[Signals]) -> tuple[ValueEncoder, tuple[str, ...]]:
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


def _within(track: Track, cuts: Spans) -> np.ndarray:
    """Return the values that lie in any of these samples."""
    last = np.searchsorted(cuts["start"], track.times_ns, side="right") - 1
    return np.asarray(track.values[(last >= 0) & (track.times_ns < cuts["end"][last]), 0])
