"""The product of a wide input, such as a camera's, with weights far larger than the cache.

Each event adds one row of a dense matrix to a sum: forward a channel's weights to a time step, and backward a time
step's gradient to a channel. Loading those rows sets the pace, so they are taken a block at a time, of which most stays
in the first-level cache. The weights and their gradient pass through the cache once. Each sum is one thread's, and has
a fixed order, so the result does not depend on the number of threads.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, exact, exact_parallel
from fedta.kernels.lanes import (
    CACHE_LINE,
    WIDTH,
    empty_lanes,
    filled,
    load,
    multiply_add,
    padded,
    prefetch,
    prefetch_item,
    store,
)
from fedta.kernels.linear.products import aligned
from fedta.kernels.linear.rows import Rows, list_events

BLOCK = 256  # rows, which one byte can number
MIN_CHANNELS = 2048  # up to which one lane of all weights stays in the second-level cache
LISTS_AHEAD, ROWS_AHEAD = 2, 8  # how early a sum, and a row from memory, are asked for
LINES_AHEAD = 3  # cache lines of a list that are asked for before it is filled
ONE = np.uint64(1)  # numba checks a signed index for wrapping


class Lists(NamedTuple):
    """Events in one list for each block of sources and each target.

    A block's lists go from the longest to the shortest. So the CPU foresees where each ends, and the empty come last.
    """

    targets: Array  # [block, list + LISTS_AHEAD]
    starts: Array  # [block, list + 1]
    sources: Array  # [event], counted from the start of the block
    values: Array  # [event]


def is_wide(received: Tensor) -> bool:
    """Tell whether the weights for this input [batch, time, in] are larger than their drive, and than the cache."""
    batch, steps, channels = received.shape
    return channels > max(batch * steps, MIN_CHANNELS)


def wide_product(received: Tensor, weight: Tensor) -> Tensor | None:
    """Return `received @ weight`, padded to whole lanes. Return None if a dense product would be as quick."""
    if (events := list_events(received)) is None:
        return None
    drive: Tensor = _Wide.apply(padded(weight), _by_step(events, len(weight)))
    return drive.unflatten(0, received.shape[:2])


class _Wide(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, by_step: Lists) -> Tensor:
        drive = weight.new_empty(by_step.starts.shape[1] - 1, weight.shape[1])
        _forward(by_step, *arrays(weight), drive.numpy())
        ctx.by_step, ctx.shape = by_step, weight.shape
        return drive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        starts, result = ctx.by_step.starts, empty_lanes(*ctx.shape)
        tiles = grad.unflatten(1, (-1, WIDTH)).transpose(0, 1).reshape(-1, WIDTH)  # each tile's rows are together
        largest, threads = int((starts[:, -1] - starts[:, 0]).max()), min(get_num_threads(), len(starts))
        _backward(ctx.by_step, *arrays(tiles), result, _empty_lists(-(-len(grad) // BLOCK), BLOCK, largest, threads))
        return torch.from_numpy(result), None


def _empty_lists(blocks: int, targets: int, events: int, *copies: int) -> Lists:
    order = np.zeros((*copies, blocks, targets + LISTS_AHEAD), np.uint32)
    starts = np.empty((*copies, blocks, targets + 1), np.uint32)
    return Lists(order, starts, np.empty((*copies, events), np.uint8), np.empty((*copies, events), np.float32))


def _by_step(events: Rows, channels: int) -> Lists:
    """List the events for the forward product, whose sources are channels and whose targets are time steps."""
    blocks, steps = -(-channels // BLOCK), len(events.starts) - 1
    lists = _empty_lists(blocks, steps, len(events.values))
    _fill_by_step(events, np.zeros((blocks, steps), np.uint32), lists)
    return lists


@exact
def _lay_out(sizes: Array, lists: Lists) -> None:
    """Order the lists of these `sizes` [block, target], and replace each size by the place of its first event."""
    end, ranks = 0, np.empty(BLOCK + 1, np.int64)
    for block in range(len(sizes)):
        own, targets, starts = sizes[block], lists.targets[block], lists.starts[block]
        ranks.fill(0)
        for size in own:
            ranks[min(size, BLOCK)] += 1
        longer = 0
        for size in range(BLOCK, -1, -1):
            ranks[size], longer = longer, longer + ranks[size]
        for target in range(len(own)):
            size = min(own[target], BLOCK)
            targets[ranks[size]] = target
            ranks[size] += 1
        for rank in range(len(own)):
            size = own[targets[rank]]
            starts[rank] = own[targets[rank]] = end
            end += size
        starts[len(own)] = end


@exact_parallel
def _fill_by_step(events: Rows, sizes: Array, lists: Lists) -> None:
    for step in prange(sizes.shape[1]):
        _count_step(events, np.uint64(step), sizes)
    _lay_out(sizes, lists)
    for step in prange(sizes.shape[1]):
        _fill_step(events, np.uint64(step), sizes, lists)


@exact
def _count_step(events: Rows, step: int, sizes: Array) -> None:
    (starts, channels, _), event = events, np.uint64(events.starts[step])
    last = np.uint64(starts[step + ONE])
    while event < last:  # in runs, since neighbouring events are mostly of one block
        block, first = channels[event] // np.uint32(BLOCK), event
        while event < last and channels[event] // np.uint32(BLOCK) == block:
            event += ONE
        sizes[block, step] += event - first


@exact
def _fill_step(events: Rows, step: int, free: Array, lists: Lists) -> None:
    (starts, channels, values), event = events, np.uint64(events.starts[step])
    last, following = np.uint64(starts[step + ONE]), min(step + ONE, np.uint64(free.shape[1] - 1))
    while event < last:
        block = channels[event] // np.uint32(BLOCK)
        place, later = np.uint64(free[block, step]), free[block, following]
        prefetch_item(lists.sources, later)  # the lists lie far apart, and each store would wait for memory
        for line in range(LINES_AHEAD):
            prefetch_item(lists.values, later + line * CACHE_LINE)
        while event < last and channels[event] // np.uint32(BLOCK) == block:
            lists.sources[place], lists.values[place] = channels[event] % np.uint32(BLOCK), values[event]
            place, event = place + ONE, event + ONE
        free[block, step] = place


@exact
def _transpose(by_step: Lists, block: int, sizes: Array, by_channel: Lists) -> None:
    """List one block of channels for the backward product, whose sources are time steps and targets are channels."""
    steps, starts, channels, values = by_step.targets[block], by_step.starts[block], by_step.sources, by_step.values
    ranks = np.empty(len(starts) - 1, np.uint64)
    sizes.fill(0)
    for rank in range(len(ranks)):
        part, ranks[steps[rank]] = steps[rank] // np.uint32(BLOCK), rank
        for event in range(np.uint64(starts[rank]), np.uint64(starts[rank + 1])):
            sizes[part, channels[event]] += 1
    _lay_out(sizes, by_channel)
    for step, own in enumerate(ranks):  # in this order, the lists that are being filled stay in the cache
        free = sizes[step // BLOCK]
        for event in range(np.uint64(starts[own]), np.uint64(starts[own + ONE])):
            place = free[channels[event]]
            free[channels[event]] = place + np.uint32(1)
            by_channel.sources[place], by_channel.values[place] = step % BLOCK, values[event]


@exact
def _add_block(lists: Lists, block: int, rows: Array, sums: Array, later: Array, column: int) -> None:
    """Add the `rows` [source, lane] that one block's events name to their `sums` [target, lane].

    Meanwhile, ask for the rows of the next block, which are at this `column` of `later`.
    """
    targets, starts, rank = lists.targets[block], lists.starts[block], np.uint64(0)
    while starts[rank] < starts[-1]:
        prefetch(sums, targets[rank + np.uint64(LISTS_AHEAD)], 0)
        if rank < np.uint64(min(BLOCK, len(later))):
            prefetch(later, rank, column)
        lanes = filled(0)
        for event in range(np.uint64(starts[rank]), np.uint64(starts[rank + ONE])):
            lanes = multiply_add(lists.values[event], load(rows, lists.sources[event], 0), lanes)
        store(sums, targets[rank], 0, load(sums, targets[rank], 0) + lanes)
        rank += ONE


@exact
def _forward_lanes(by_step: Lists, weight: Array, drive: Array, column: int) -> None:
    rows, sums = aligned(BLOCK, WIDTH), aligned(len(drive), WIDTH)
    for block in range(len(by_step.starts)):
        for channel in range(block * BLOCK, min((block + 1) * BLOCK, len(weight))):
            prefetch(weight, channel + ROWS_AHEAD, column)
            store(rows, channel - block * BLOCK, 0, load(weight, channel, column))
        _add_block(by_step, block, rows, sums, weight[(block + 1) * BLOCK :], column)
    for step in range(len(drive)):
        store(drive, step, column, load(sums, step, 0))


@exact_parallel
def _forward(by_step: Lists, weight: Array, drive: Array) -> None:
    for tile in prange(drive.shape[1] // WIDTH):
        _forward_lanes(by_step, weight, drive, np.int64(tile) * WIDTH)


@exact
def _backward_blocks(by_step: Lists, tiles: Array, result: Array, by_channel: Lists, first: int, stride: int) -> None:
    steps, sums = by_step.starts.shape[1] - 1, aligned(BLOCK, WIDTH)
    sizes = np.empty((len(by_channel.starts), BLOCK), np.uint32)
    for block in range(first, len(by_step.starts), stride):
        _transpose(by_step, block, sizes, by_channel)
        for tile in range(result.shape[1] // WIDTH):
            for part in range(len(sizes)):
                rows = tiles[tile * steps + part * BLOCK :]
                _add_block(by_channel, part, rows, sums, rows[min(BLOCK, steps - part * BLOCK) :], 0)
            for channel in range(block * BLOCK, min((block + 1) * BLOCK, len(result))):
                prefetch(result, channel + ROWS_AHEAD, tile * WIDTH)
                store(result, channel, tile * WIDTH, load(sums, channel - block * BLOCK, 0))
                store(sums, channel - block * BLOCK, 0, filled(0))


@exact_parallel
def _backward(by_step: Lists, tiles: Array, result: Array, rooms: Lists) -> None:
    """Each thread has a room for one block's lists. They take blocks in turn, as events crowd in parts of an image."""
    for thread in prange(len(rooms.starts)):
        room = Lists(rooms.targets[thread], rooms.starts[thread], rooms.sources[thread], rooms.values[thread])
        _backward_blocks(by_step, tiles, result, room, np.int64(thread), len(rooms.starts))
