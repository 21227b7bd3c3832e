"""Products of a list of events with a dense matrix, in which each event costs one row.

Each thread takes a band of columns, and packs the side that events reach at random so that it stays in cache.
A column's arithmetic does not depend on the bands, so the result does not depend on the number of threads.

A time step may be listed by how it differs from the one before. `relative` [sample·step] marks those steps.
"""

import numpy as np
from numba import get_num_threads, prange

from fedta.kernels.arrays import Array, exact, exact_parallel
from fedta.kernels.lanes import CACHE_LINE, WIDTH, empty_lanes, filled, load, multiply_add, store
from fedta.kernels.linear.drives import FALLS, Gradient, Output, drive_gradient, put_drive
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
def aligned(rows: int, columns: int) -> Array:
    """Return a matrix of zeros whose lanes do not straddle cache lines."""
    room = np.zeros(rows * columns + CACHE_LINE, np.float32)
    skip = -np.int64(room.ctypes.data) % 64 // 4
    return room[skip : skip + rows * columns].reshape(rows, columns)


@exact
def _deliver_band(
    events: Rows, relative: Array, weight: Array, output: Output, sums: Array, first: int, last: int
) -> None:
    (starts, sources, values), size, tiles = events, len(weight), (last - first) // WIDTH
    packed = aligned(tiles * size, WIDTH)  # each tile's rows are together
    for source in range(size):
        for tile in range(tiles):
            store(packed, tile * size + source, 0, load(weight, source, first + tile * WIDTH))
    for sample in range(len(output.counted)):
        for tile in range(tiles):
            drive = filled(0)
            for t in range(output.steps):
                row = sample * output.steps + t
                if not relative[row]:
                    drive = filled(0)
                for event in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    drive = multiply_add(values[event], load(packed, tile * size + sources[event], 0), drive)
                put_drive(output, sample, t, first + tile * WIDTH, drive, sums)


@exact_parallel
def _deliver(events: Rows, relative: Array, weight: Array, output: Output, sums: Array, bands: Array) -> None:
    for band in prange(len(bands) - 1):
        _deliver_band(events, relative, weight, output, sums, bands[band], bands[band + 1])


@exact
def _scatter_band(
    chunks: Rows, relative: Array, gradient: Gradient, result: Array, falls: Array, chunk: int, first: int, last: int
) -> None:
    (starts, sources, values), size, tiles = chunks, len(result), (last - first) // WIDTH
    packed, totals = aligned(tiles * chunk, WIDTH), aligned(tiles * size, WIDTH)  # each tile's rows are together
    state, later = aligned(2, result.shape[1]), aligned(tiles, WIDTH)
    for index in range((len(relative) - 1) // chunk, -1, -1):
        low = index * chunk
        for row in range(min(low + chunk, len(relative)) - 1, low - 1, -1):
            sample, t = divmod(row, gradient.steps)
            for tile in range(tiles):
                # An event acts until the next step that is listed whole, so it has the gradients of all until then.
                lanes = drive_gradient(gradient, sample, t, first + tile * WIDTH, state) + load(later, tile, 0)
                store(packed, tile * chunk + row - low, 0, lanes)
                store(later, tile, 0, lanes if relative[row] else filled(0))
        for tile in range(tiles):
            for target in range(size):
                lanes, listed = load(totals, tile * size + target, 0), index * size + target
                for event in range(np.uint64(starts[listed]), np.uint64(starts[listed + 1])):
                    lanes = multiply_add(values[event], load(packed, tile * chunk + sources[event], 0), lanes)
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
