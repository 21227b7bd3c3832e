"""Listing a matrix's non-zero entries by row, in numba."""

from typing import NamedTuple

import numpy as np
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner, parallel
from fedta.kernels.lanes import WIDTH, bits_nonzero, load, lowest_bit

DENSE_ABOVE = 0.4  # the share of non-zero inputs at which multiplying everything is as quick


class Rows(NamedTuple):
    """A sparse matrix in CSR form: row `i` has the entries `starts[i]:starts[i + 1]`. A column may repeat."""

    starts: Array
    columns: Array
    values: Array


def list_events(received: Tensor, block: int) -> Rows | None:
    """List the non-zero inputs, in blocks of `block` channels. Return None if a dense product would be as quick."""
    batch, steps, channels = received.shape
    if received.is_sparse:
        (sample, step, channel), values = arrays(received._indices(), received._values())
        listed = (channel // block * batch + sample) * steps + step
        return from_entries(listed, channel % block, values, -(-channels // block) * batch * steps)
    (matrix,) = arrays(received.flatten(0, 1))
    starts = row_starts(matrix, block)
    return None if starts[-1] > DENSE_ABOVE * matrix.size else from_dense(matrix, starts, block)


@inner
def _count(values: Array) -> int:
    total = np.int32(0)
    for n in range(len(values)):
        total = np.int32(total + (values[n] != 0))
    return int(total)


@parallel
def row_starts(matrix: Array, block: int) -> Array:
    """Return `Rows.starts` for a matrix that is cut into blocks of `block` columns, listed one under another."""
    blocks = -(-matrix.shape[1] // block)
    starts = np.zeros(blocks * len(matrix) + 1, np.int64)
    for row in prange(len(matrix)):
        for index in range(blocks):
            starts[index * len(matrix) + np.int64(row) + 1] = _count(matrix[row, index * block : (index + 1) * block])
    _accumulate(starts)
    return starts


@inner
def _accumulate(counts: Array) -> None:
    for n in range(1, len(counts)):
        counts[n] += counts[n - 1]


@inner
def _list_row(matrix: Array, row: int, first: int, columns: Array, values: Array) -> None:
    """Fill `columns` and `values` with the row's entries from column `first` on, counting columns from there."""
    found, at = np.uint64(0), first
    while found < np.uint64(len(columns)) and at + WIDTH <= matrix.shape[1]:
        word = bits_nonzero(load(matrix, row, at))
        while word:
            columns[found] = at - first + lowest_bit(word)
            word &= word - 1
            found += np.uint64(1)
        at += WIDTH
    while found < np.uint64(len(columns)):  # writing every candidate avoids a branch that cannot be predicted
        columns[found] = at - first
        found += np.uint64(matrix[row, at] != 0)
        at += 1
    block = matrix[row, first:]
    for event in range(len(columns)):
        values[event] = block[columns[event]]


@parallel
def from_dense(matrix: Array, starts: Array, block: int) -> Rows:
    """List a matrix's non-zero entries, given its `row_starts` for the same `block`, a whole row or whole lanes."""
    columns, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for row in prange(len(matrix)):
        for index in range(-(-matrix.shape[1] // block)):
            first, last = starts[index * len(matrix) + row], starts[index * len(matrix) + row + 1]
            _list_row(matrix, np.int64(row), index * block, columns[first:last], values[first:last])
    return Rows(starts, columns, values)


@inner
def from_entries(rows: Array, columns: Array, values: Array, count: int) -> Rows:
    """Sort entries into `count` rows, by a counting sort that keeps the order within each row."""
    starts = np.zeros(count + 1, np.int64)
    for row in rows:
        starts[row + 1] += 1
    _accumulate(starts)
    result, free = Rows(starts, np.empty(len(rows), np.uint32), np.empty(len(rows), np.float32)), starts.copy()
    for entry, row in enumerate(rows):
        result.columns[free[row]], result.values[free[row]] = columns[entry], values[entry]
        free[row] += 1
    return result


@parallel
def transposed(blocks: Rows, rows: int, block: int) -> Rows:
    """Transpose a matrix of this many rows that is listed in blocks. Each block is sorted within the cache."""
    count = (len(blocks.starts) - 1) // rows
    starts, columns, values = np.zeros(count * block + 1, np.int64), blocks.columns.copy(), blocks.values.copy()
    for index in prange(count):
        bounds = blocks.starts[index * rows : (index + 1) * rows + 1]
        first, last = bounds[0], bounds[-1]
        _number_rows(bounds, columns)
        by_column = from_entries(blocks.columns[first:last], columns[first:last], values[first:last], block)
        _place(by_column, starts[index * block + 1 :], first, columns[first:last], values[first:last])
    return Rows(starts, columns, values)


@parallel
def transposed_chunks(matrix: Rows, size: int, chunk: int) -> Rows:
    """Transpose each `chunk` rows of a matrix of `size` columns by themselves, and list one chunk under another."""
    count = -(-(len(matrix.starts) - 1) // chunk)
    starts = np.empty(count * size + 1, np.int64)
    columns, values = np.empty_like(matrix.columns), np.empty_like(matrix.values)
    for index in prange(count):
        bounds = matrix.starts[index * chunk : (index + 1) * chunk + 1]
        _transpose(matrix, bounds, starts[index * size : (index + 1) * size], columns, values)
    starts[-1] = matrix.starts[-1]
    return Rows(starts, columns, values)


@inner
def _transpose(matrix: Rows, bounds: Array, starts: Array, columns: Array, values: Array) -> None:
    """Sort the entries of the rows between these bounds by column. Fill them in from each column's end."""
    starts[:] = 0
    for entry in range(np.uint64(bounds[0]), np.uint64(bounds[-1])):
        starts[matrix.columns[entry]] += 1
    end = bounds[0]
    for column in range(len(starts)):
        starts[column] = end = end + starts[column]
    for row in range(len(bounds) - 1):
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            starts[matrix.columns[entry]] -= 1
            place = np.uint64(starts[matrix.columns[entry]])
            columns[place], values[place] = row, matrix.values[entry]


@inner
def _number_rows(starts: Array, numbers: Array) -> None:
    for row in range(len(starts) - 1):
        numbers[starts[row] : starts[row + 1]] = row


@inner
def _place(part: Rows, ends: Array, first: int, columns: Array, values: Array) -> None:
    for row in range(len(part.starts) - 1):
        ends[row] = first + part.starts[row + 1]
    for entry in range(len(columns)):
        columns[entry], values[entry] = part.columns[entry], part.values[entry]
