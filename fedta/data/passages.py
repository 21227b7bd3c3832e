"""Hashes of short passages of a recording's raw values, by which it is recognised wherever it is cut.

Which passages are kept follows from their contents alone, as in Manber's search for similar files (1994). So two
recordings that share some rows keep the same passages of them, whatever their clocks, windows and time steps.
"""

from collections.abc import Sequence
from hashlib import shake_128
from typing import NamedTuple

import numpy as np

from fedta.data.fingerprints import step_hashes
from fedta_sim.frames import Frames, Indices

CHANGES = 64  # of single values from one row to the next, which make a passage too rich to recur by chance
KEEP_ONE_IN = 4
BLOCK_ROWS = 1 << 16  # are hashed at once, which bounds the memory. The few passages across two blocks are lost
BASE = 0x9E3779B97F4A7C15  # of the rolling hash. It is odd, and so has an inverse in 64 bits


class Passages(NamedTuple):
    """A recording's passages, in order of time."""

    times: Indices  # of each one's middle: in nanoseconds, or for frames in rows
    hashes: np.ndarray


NO_PASSAGES = Passages(np.zeros(0, np.int64), np.zeros(0, np.uint64))


def of_rows(times_ns: Indices, rows: np.ndarray, keep_one_in: int = KEEP_ONE_IN) -> Passages:
    """Return the passages of values [row, column]. They are compared as 32-bit floats, which any file format holds."""
    factors = np.frombuffer(shake_128(b"fedta").digest(8 * rows.shape[1]), "<u8") | np.uint64(1)
    parts = []
    for first in range(0, len(rows), BLOCK_ROWS):
        with np.errstate(over="ignore"):
            bits = (rows[first : first + BLOCK_ROWS].astype(np.float32) + 0).view(np.uint32)  # adding 0 turns -0 into 0
        changes = np.r_[0, (bits[1:] != bits[:-1]).sum(axis=1)]
        starts, ends, hashes = _hashed(bits @ factors, changes, keep_one_in)
        parts.append(Passages(times_ns[first + (starts + ends) // 2], hashes))
    return concatenated(parts)


def of_signals(times_ns: Indices, values: np.ndarray) -> Passages:
    """Return the passages of signals [column, row], in the rows of the fullest. One that lacks a row takes its next."""
    known = np.isfinite(values)
    if not known.any():
        return NO_PASSAGES
    rows_ns, columns = times_ns[known[known.sum(axis=1).argmax()]], []
    for signal, own in zip(values, known, strict=True):
        if own.sum() == len(rows_ns):
            columns.append(signal[own])
        elif own.any():
            columns.append(signal[own][np.searchsorted(times_ns[own], rows_ns).clip(max=own.sum() - 1)])
    return of_rows(rows_ns, np.stack(columns, axis=1))


def of_events(times_ns: Indices, channels: Indices) -> Passages:
    """Return the passages of events. A row is an event's channel, and the microseconds since the event before it."""
    order = times_ns.argsort(stable=True)
    times_ns = times_ns[order]
    return of_rows(times_ns, np.c_[np.rint(np.diff(times_ns, prepend=0) / 1000), channels[order]])


def of_steps(frames: Frames) -> Passages:
    """Return the passages of all samples of these frames. None reaches from one sample into the next."""
    steps, owners = step_hashes(frames), np.repeat(np.arange(len(frames), dtype=np.uint64), frames.lengths)
    changes = 2 * np.diff(frames.counts.indptr) * (np.diff(steps, prepend=0) != 0)  # each has a channel and a count
    # One full step would be a passage by itself, though recordings that are no copies can share a step.
    starts, ends, hashes = _hashed(steps.view(np.uint64), changes.clip(max=CHANGES // 4), keep_one_in=1)
    kept = owners[starts] == owners[ends]
    kept[kept] = _occur_once(hashes[kept] + owners[starts[kept]])
    return Passages((starts + ends)[kept] // 2, hashes[kept])


def concatenated(parts: Sequence[Passages]) -> Passages:
    """Join the passages of one recording's parts, without those that it repeats. A pure tone is no one's copy."""
    times, hashes = map(np.concatenate, zip(NO_PASSAGES, *parts, strict=True))
    once = _occur_once(hashes)
    return Passages(times[once], hashes[once])


def _hashed(rows: np.ndarray, changes: Indices, keep_one_in: int) -> tuple[Indices, Indices, np.ndarray]:
    """Return the first row, the last row and the hash of each passage, given each row's hash and its changed values."""
    so_far, starts = changes.cumsum(), np.flatnonzero(changes)
    ends = np.searchsorted(so_far, so_far[starts] + CHANGES)
    starts, ends = starts[ends < len(rows)], ends[ends < len(rows)]
    powers, inverses = (np.full(len(rows), base, np.uint64).cumprod() for base in (BASE, pow(BASE, -1, 2**64)))
    sums = (_mixed(rows) * powers).cumsum()
    hashes = _mixed((sums[ends] - sums[starts]) * inverses[starts])
    kept = hashes < 2**64 // keep_one_in
    return starts[kept], ends[kept], hashes[kept]


def _mixed(hashes: np.ndarray) -> np.ndarray:
    """Spread each bit over all 64."""
    return np.asarray((hashes ^ (hashes >> 32)) * np.uint64(BASE))


def _occur_once(hashes: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.asarray(counts[places] == 1)
