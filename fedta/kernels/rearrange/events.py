"""Rearranging lists of events in numba. The same changes to dense counts are the twins that these are tested against.

Each kernel leaves the rows of its result wherever there is room, as `Spans`, from which one more pass makes a tensor.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, inner, parallel
from fedta.kernels.lanes import WIDTH, lowest_bit
from fedta.kernels.linear.rows import Rows


class Spans(NamedTuple):
    """A sparse matrix [sample·step, channel] whose row `i` has `sizes[i]` entries, from `firsts[i]` on."""

    firsts: Array
    sizes: Array
    columns: Array
    values: Array


class ChannelMoves(NamedTuple):
    """Where each sample's channels go."""

    edges: Array  # [batch, channel + 1]: channel `c` is copied to `edges[c]:edges[c + 1]`. If empty, each stays
    shift: Array  # [batch]: is then added
    gain: Array  # [batch, channel]: of the channel that is reached


def as_entries(spans: Spans, steps: int) -> tuple[Tensor, Tensor]:
    """Return the indices [3, entry] and the values of a sparse tensor, in the order of samples and steps."""
    ends = spans.sizes.cumsum()
    # NumPy asks for huge pages, which are far quicker to get.
    indices, values = np.empty((3, ends[-1]), np.int64), np.empty(ends[-1], np.float32)
    _write_entries(spans, steps, ends, indices, values)
    return torch.from_numpy(indices), torch.from_numpy(values)


@parallel
def _write_entries(spans: Spans, steps: int, ends: Array, indices: Array, values: Array) -> None:
    for row in prange(len(ends)):
        _write_row(spans, np.int64(row), steps, ends[row] - spans.sizes[row], indices, values)


@inner
def _write_row(spans: Spans, row: int, steps: int, start: int, indices: Array, values: Array) -> None:
    sample, step, first, place = row // steps, row % steps, np.uint64(spans.firsts[row]), np.uint64(start)
    for n in range(np.uint64(spans.sizes[row])):
        indices[0, place + n], indices[1, place + n] = sample, step
    for n in range(np.uint64(spans.sizes[row])):
        indices[2, place + n], values[place + n] = spans.columns[first + n], spans.values[first + n]


def moved(events: Rows, sources: Array, targets: Array, channels: ChannelMoves, added: Rows) -> Spans:
    """Add row `sources[i]` to row `targets[i]` for each `i`, with its channels moved, and then the `added` events.

    Events whose value becomes zero are left out.
    """
    rows, order = len(events.starts) - 1, targets.argsort(kind="stable")
    sources, targets = sources[order], targets[order]
    if channels.edges.size:
        sizes = _copies(events, sources, targets // (rows // len(channels.edges)), channels.edges)
    else:
        sizes = np.diff(events.starts)[sources]
    bounds = np.searchsorted(targets, np.arange(rows + 1))
    result = _with_room(np.concatenate([[0], sizes.cumsum()])[bounds] + added.starts)
    _move(events, sources, bounds, channels, added, result)
    return result


def _with_room(starts: Array) -> Spans:
    return Spans(starts[:-1], np.diff(starts), np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32))


@inner
def _copies(events: Rows, sources: Array, samples: Array, edges: Array) -> Array:
    """Count the copies that are made of the events in each of these rows."""
    copies = np.zeros(len(sources), np.int64)
    for n, row in enumerate(sources):
        for channel in events.columns[events.starts[row] : events.starts[row + 1]]:
            copies[n] += edges[samples[n], channel + 1] - edges[samples[n], channel]
    return copies


@parallel
def _move(events: Rows, sources: Array, bounds: Array, channels: ChannelMoves, added: Rows, result: Spans) -> None:
    for row in prange(len(result.sizes)):
        _move_row(events, sources[bounds[row] : bounds[np.int64(row) + 1]], channels, added, result, np.int64(row))


@inner
def _move_row(events: Rows, sources: Array, channels: ChannelMoves, added: Rows, result: Spans, row: int) -> None:
    sample = row * len(channels.gain) // len(result.sizes)
    edges, shift, gain = channels.edges[sample], channels.shift[sample], channels.gain[sample]
    columns, values, end = result.columns, result.values, np.uint64(result.firsts[row])
    for source in sources:
        for event in range(np.uint64(events.starts[source]), np.uint64(events.starts[source + 1])):
            low = np.int64(events.columns[event])
            low, high = (edges[low], edges[low + 1]) if len(edges) else (low, low + 1)
            for channel in range(low + shift, high + shift):
                if 0 <= channel < len(gain):  # writing every candidate avoids a branch that cannot be predicted
                    value = events.values[event] * gain[channel]
                    columns[end], values[end] = channel, value
                    end += np.uint64(value != 0)
    for event in range(added.starts[row], added.starts[row + 1]):
        columns[end], values[end] = added.columns[event], added.values[event]
        end += np.uint64(added.values[event] != 0)
    result.sizes[row] = np.int64(end) - result.firsts[row]


def merged(events: Rows, steps: int, channels: int, factor: int) -> Spans:
    """Add up each `factor` of a sample's `steps`, so that each channel occurs once in a row."""
    starts = events.starts[:-1].reshape(-1, steps)[:, ::factor]
    result = _with_room(np.append(starts, events.starts[-1]))
    _merge(events, channels, len(starts), result)
    return result


@parallel
def _merge(events: Rows, channels: int, samples: int, result: Spans) -> None:
    steps = len(result.sizes) // samples
    for sample in prange(samples):
        _merge_rows(events, channels, np.int64(sample) * steps, steps, result)


@inner
def _merge_rows(events: Rows, channels: int, first_row: int, rows: int, result: Spans) -> None:
    sums, seen = np.zeros(channels, np.float32), np.zeros(-(-channels // WIDTH), np.int64)
    for row in range(first_row, first_row + rows):
        first = end = np.uint64(result.firsts[row])
        for event in range(first, first + np.uint64(result.sizes[row])):
            channel = events.columns[event]
            sums[channel] += events.values[event]
            seen[channel // np.uint32(WIDTH)] |= 1 << np.int64(channel % np.uint32(WIDTH))
        for index in range(len(seen)):
            word, seen[index] = seen[index], 0
            while word:
                found = np.uint64(index * WIDTH + lowest_bit(word))
                result.columns[end], result.values[end], sums[found] = found, sums[found], 0
                word &= word - 1
                end += np.uint64(1)
        result.sizes[row] = end - first
