"""Products of a list of events with a dense matrix, in which each event costs one row.

Each thread takes a band of columns, and packs the side that events reach at random so that it stays in cache.
A column's arithmetic does not depend on the bands, so the result does not depend on the number of threads.

A time step may be listed by how it differs from the one before. `relative` [sample·step] marks those steps.
"""

import numpy as np
from numba import get_num_threads, prange

from fedta.kernels.arrays import Array, borrowing, exact, exact_parallel
from fedta.kernels.lanes import (
    CACHE_LINE,
    WIDTH,
    Lanes,
    empty_lanes,
    filled,
    load,
    load_line,
    multiply_add,
    prefetch,
    store,
)
from fedta.kernels.linear.drives import AHEAD, FALLS, Gradient, Output, drive_gradient, put_drive
from fedta.kernels.linear.rows import Rows, transposed_chunks

CACHED_VALUES = 1 << 16  # what a core's second-level cache surely holds
MIN_CHUNK, MAX_CHUNK = 64, 1024  # rows, whose lanes fit in the first-level cache, and in the second
LIST_LENGTH = 12  # the events that make it worth loading and storing their sum


def _bands(rows: int, columns: int) -> Array:
    """Return the column boundaries of bands that fit in the cache and divide evenly among the threads."""
    threads, tiles = get_num_threads(), columns // WIDTH
    count = min(tiles, threads * -(-rows * columns // (CACHED_VALUES * threads)))
    return np.arange(count + 1) * tiles // count * WIDTH


def deliver(events: Rows, relative: Array, weight: Array, output: Output) -> Array:
    """Fill `output` from the drive `events @ weight`. Return the sums [2, neuron] of its values and their squares."""
    sums = np.zeros((2, weight.shape[1]))
    _deliver(events, relative, weight, output, sums, _bands(*weight.shape))
    return sums


def scatter(events: Rows, relative: Array, gradient: Gradient, inputs: int) -> tuple[Array, Array]:
    """Return the gradient of the weights [in, neuron] in `deliver`, and the sums for `Integrator.rate_gradient`.

    It takes a chunk of time steps at a time. Sparser events take longer chunks.
    """
    rows, size = gradient.direct.shape
    chunk = min(max(LIST_LENGTH * rows * inputs // max(len(events.values), 1), MIN_CHUNK), MAX_CHUNK)
    result, falls = empty_lanes(inputs, size), np.empty((1, size), np.float32)
    _scatter(transposed_chunks(events, inputs, chunk), relative, gradient, result, falls, chunk, _bands(inputs, size))
    return result, falls[0]


@exact
def uncleared(rows: int, columns: int) -> Array:
    """Return an uninitialised matrix whose lanes do not straddle cache lines."""
    room = np.empty(rows * columns + CACHE_LINE, np.float32)
    skip = -np.int64(room.ctypes.data) % 64 // 4
    return room[skip : skip + rows * columns].reshape(rows, columns)


@exact
def aligned(rows: int, columns: int) -> Array:
    """Return a matrix of zeros whose lanes do not straddle cache lines."""
    matrix = uncleared(rows, columns)
    matrix.fill(0)
    return matrix


@borrowing
def _sum_rows(events: Rows, listed: int, packed: Array, lanes: Lanes) -> Lanes:
    """Add the rows of `packed` that one list of events names."""
    starts, sources, values = events
    for event in range(np.uint64(starts[listed]), np.uint64(starts[listed + 1])):
        lanes = multiply_add(values[event], load(packed, 0, sources[event] * WIDTH), lanes)
    return lanes


@borrowing
def _deliver_sample(
    events: Rows, relative: Array, packed: Array, output: Output, sums: Array, sample: int, first: int, last: int
) -> None:
    values, steps, tiles = output.values, output.steps, (last - first) // WIDTH
    for tile in range(tiles):
        rows, drive = packed[tile * len(packed) // tiles :], filled(0)
        for row in range(sample * steps, (sample + 1) * steps):
            prefetch(values, row + AHEAD, first + tile * WIDTH)
            drive = _sum_rows(events, row, rows, drive if relative[row] else filled(0))
            store(values, row, first + tile * WIDTH, drive)
    for t in range(steps if output.leaks or output.counted[sample] else 0):
        for column in range(first, last, CACHE_LINE):
            put_drive(output, sample, t, column, load_line(values, sample * steps + t, column), sums)


@exact
def _deliver_band(
    events: Rows, relative: Array, weight: Array, output: Output, sums: Array, first: int, last: int
) -> None:
    size, tiles = len(weight), (last - first) // WIDTH
    packed = uncleared(tiles * size, WIDTH)  # each tile's rows are together
    for source in range(size):
        for tile in range(tiles):
            store(packed, tile * size + source, 0, load(weight, source, first + tile * WIDTH))
    for sample in range(len(output.counted)):
        _deliver_sample(events, relative, packed, output, sums, sample, first, last)


@exact_parallel
def _deliver(events: Rows, relative: Array, weight: Array, output: Output, sums: Array, bands: Array) -> None:
    for band in prange(len(bands) - 1):
        _deliver_band(events, relative, weight, output, sums, bands[band], bands[band + 1])


@borrowing
def _pack_gradient(
    gradient: Gradient, relative: Array, low: int, first: int, packed: Array, state: Array, later: Array
) -> None:
    """Fill `packed` [tile·step, lane] with the gradients of the events in a chunk that starts at row `low`.

    An event acts until the next step that is listed whole, so it has the sum of the drive's gradients until then.
    """
    chunk = len(packed) // len(later)
    for row in range(min(low + chunk, len(relative)) - 1, low - 1, -1):
        sample, t = divmod(row, gradient.steps)
        for tile in range(len(later)):
            for lane in range(0, WIDTH, CACHE_LINE):
                grad = drive_gradient(gradient, sample, t, first + tile * WIDTH + lane, state)
                if row + 1 < len(relative) and relative[row + 1]:
                    grad = grad + load_line(later, tile, lane)
                store(packed, tile * chunk + row - low, lane, grad)
                if relative[row]:
                    store(later, tile, lane, grad)


@exact
def _scatter_band(
    chunks: Rows, relative: Array, gradient: Gradient, result: Array, falls: Array, chunk: int, first: int, last: int
) -> None:
    size, tiles = len(result), (last - first) // WIDTH
    packed, totals = uncleared(tiles * chunk, WIDTH), aligned(tiles * size, WIDTH)  # each tile's rows are together
    state, later = aligned(2, result.shape[1]), aligned(tiles, WIDTH)
    for index in range((len(relative) - 1) // chunk, -1, -1):
        _pack_gradient(gradient, relative, index * chunk, first, packed, state, later)
        for tile in range(tiles):
            rows = packed[tile * chunk :]
            for target in range(size):
                lanes = _sum_rows(chunks, index * size + target, rows, load(totals, tile * size + target, 0))
                store(totals, tile * size + target, 0, lanes)
    for tile in range(tiles):
        store(falls, 0, first + tile * WIDTH, load(state, FALLS, first + tile * WIDTH))
        for row in range(size):
            store(result, row, first + tile * WIDTH, load(totals, tile * size + row, 0))


@exact_parallel
def _scatter(
    chunks: Rows, relative: Array, gradient: Gradient, result: Array, falls: Array, chunk: int, bands: Array
) -> None:
    for band in prange(len(bands) - 1):
        _scatter_band(chunks, relative, gradient, result, falls, chunk, bands[band], bands[band + 1])
