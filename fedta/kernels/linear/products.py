"""Products of a list of events with a dense matrix, in which each event costs one row.

Each thread takes a band of columns, and packs the side that events reach at random so that it stays in cache.
A column's arithmetic does not depend on the bands, so the result does not depend on the number of threads.
"""

from typing import NamedTuple

import numpy as np
from numba import get_num_threads, prange

from fedta.kernels.arrays import Array, exact, exact_parallel
from fedta.kernels.lanes import CACHE_LINE, WIDTH, Lanes, filled, load, multiply_add, prefetch, store
from fedta.kernels.linear.rows import Rows, transposed_chunks
from fedta.kernels.moments.cpu import add_powers

CACHED_VALUES = 1 << 16  # what a core's second-level cache surely holds
AHEAD = 4  # rows
MIN_CHUNK, MAX_CHUNK = 64, 1024  # rows, whose lanes fit in the first-level cache, and in the second
LIST_LENGTH = 12  # the events that make it worth loading and storing their sum


class Gradient(NamedTuple):
    """The gradient of a drive [step, neuron] that batch norm measured, as `direct + slope·drive + offset`."""

    direct: Array
    drive: Array
    line: Array  # [2, neuron]: slope and offset
    counted: Array  # [step]: false in padding, which has only the direct part


@exact
def gradient_at(gradient: Gradient, row: int, column: int) -> Lanes:
    """Evaluate the gradient in the lanes of one row that start at `column`."""
    direct, drive, line, counted = gradient
    prefetch(direct, row + AHEAD, column)
    if not counted[row]:
        return load(direct, row, column)
    prefetch(drive, row + AHEAD, column)
    return load(direct, row, column) + multiply_add(
        load(line, 0, column), load(drive, row, column), load(line, 1, column)
    )


def _bands(rows: int, columns: int) -> Array:
    """Return the column boundaries of bands that fit in the cache and divide evenly among the threads."""
    threads, tiles = get_num_threads(), columns // WIDTH
    count = min(tiles, threads * -(-rows * columns // (CACHED_VALUES * threads)))
    return np.arange(count + 1) * tiles // count * WIDTH


def gather(events: Rows, dense: Array, result: Array, counted: Array, block: int) -> Array:
    """Compute `result = events @ dense`, from events that are listed in blocks of this many columns.

    Return the sums [2, column] of the `counted` rows and of their squares.
    """
    sums = np.zeros((2, dense.shape[1]))
    _gather(events, dense, result, counted, block, sums, _bands(block, dense.shape[1]))
    return sums


def scatter(events: Rows, dense: Gradient, result: Array) -> None:
    """Compute `result = eventsᵀ @ dense`, a chunk of rows at a time. Sparser events take longer chunks."""
    rows = len(events.starts) - 1
    chunk = min(max(LIST_LENGTH * rows * len(result) // max(len(events.values), 1), MIN_CHUNK), MAX_CHUNK)
    _scatter(transposed_chunks(events, len(result), chunk), dense, result, chunk, _bands(*result.shape))


@exact
def aligned(rows: int, columns: int) -> Array:
    """Return a matrix of zeros whose lanes do not straddle cache lines."""
    room = np.zeros(rows * columns + CACHE_LINE, np.float32)
    skip = -np.int64(room.ctypes.data) % 64 // 4
    return room[skip : skip + rows * columns].reshape(rows, columns)


@exact
def _gather_row(events: Rows, listed: int, packed: Array, result: Array, row: int, first: int, fresh: bool) -> None:
    starts, sources, values = events
    for at in range(0, packed.shape[1], WIDTH):
        prefetch(result, row + AHEAD, first + at)
        lanes = filled(0) if fresh else load(result, row, first + at)
        for event in range(np.uint64(starts[listed]), np.uint64(starts[listed + 1])):
            lanes = multiply_add(values[event], load(packed, sources[event], at), lanes)
        store(result, row, first + at, lanes)


@exact_parallel
def _gather(events: Rows, dense: Array, result: Array, counted: Array, block: int, sums: Array, bands: Array) -> None:
    for band in prange(len(bands) - 1):
        first, last = bands[band], bands[band + 1]
        packed = aligned(block, last - first)
        for low in range(0, len(dense), block):
            for row in range(low, min(low + block, len(dense))):
                for column in range(first, last, WIDTH):
                    prefetch(dense, row + AHEAD, column)
                    store(packed, row - low, column - first, load(dense, row, column))
            for row in range(len(result)):
                _gather_row(events, low // block * len(result) + row, packed, result, row, first, low == 0)
                if counted[row] and low + block >= len(dense):
                    add_powers(result[row, first:last], sums[0, first:last], sums[1, first:last])


@exact
def _scatter_band(chunks: Rows, dense: Gradient, result: Array, chunk: int, first: int, last: int) -> None:
    (starts, sources, values), size, tiles = chunks, len(result), (last - first) // WIDTH
    packed, totals = aligned(tiles * chunk, WIDTH), aligned(tiles * size, WIDTH)  # each tile's rows are together
    for low in range(0, len(dense.direct), chunk):
        for row in range(low, min(low + chunk, len(dense.direct))):
            for tile in range(tiles):
                store(packed, tile * chunk + row - low, 0, gradient_at(dense, row, first + tile * WIDTH))
        bounds = starts[low // chunk * size :]
        for tile in range(tiles):
            rows = packed[tile * chunk :]
            for target in range(size):
                lanes = load(totals, tile * size + target, 0)
                for event in range(np.uint64(bounds[target]), np.uint64(bounds[target + 1])):
                    lanes = multiply_add(values[event], load(rows, sources[event], 0), lanes)
                store(totals, tile * size + target, 0, lanes)
    for row in range(size):
        for tile in range(tiles):
            store(result, row, first + tile * WIDTH, load(totals, tile * size + row, 0))


@exact_parallel
def _scatter(chunks: Rows, dense: Gradient, result: Array, chunk: int, bands: Array) -> None:
    for band in prange(len(bands) - 1):
        _scatter_band(chunks, dense, result, chunk, bands[band], bands[band + 1])
