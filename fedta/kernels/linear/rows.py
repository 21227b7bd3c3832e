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


def list_events(received: Tensor, dense_above: float = DENSE_ABOVE) -> Rows | None:
    """List the non-zero inputs by sample and step. Return None if a dense product would be as quick."""
    if received.is_sparse:
        return from_sparse(received)
    (matrix,) = arrays(received.flatten(0, 1))
    starts = row_starts(matrix)
    return None if starts[-1] > dense_above * matrix.size else from_dense(matrix, starts)


def from_sparse(counts: Tensor) -> Rows:
    """List a sparse tensor [batch, time, channel] by sample and step. That is quickest if it is in that order."""
    (batch, steps, _), (indices, values) = counts.shape, arrays(counts._indices(), counts._values())
    events = Rows(np.zeros(batch * steps + 1, np.int64), np.empty(len(values), np.uint32), values)
    if _read_in_order(indices, steps, events):
        return events
    return from_entries(indices[0] * steps + indices[1], indices[2], values, batch * steps)


@parallel
def _read_in_order(indices: Array, steps: int, events: Rows) -> bool:
    """Fill in the starts and the columns as if the entries were in the order of their rows. Tell whether they were."""
    starts, columns, _ = events
    _find_starts(indices, steps, starts)
    misplaced = 0
    for row in prange(len(starts) - 1):
        misplaced += _read_row(indices, np.int64(row) // steps, np.int64(row) % steps, starts[row:], columns)
    return misplaced == 0


@inner
def _find_starts(indices: Array, steps: int, starts: Array) -> None:
    for row in range(1, len(starts)):
        low, high = starts[row - 1], indices.shape[1]
        while low < high:
            middle = (low + high) // 2
            if indices[0, middle] * steps + indices[1, middle] < row:
                low = middle + 1
            else:
                high = middle
        starts[row] = low


@inner
def _read_row(indices: Array, sample: int, step: int, bounds: Array, columns: Array) -> int:
    differences = 0
    for entry in range(np.uint64(bounds[0]), np.uint64(bounds[1])):
        differences |= (indices[0, entry] ^ sample) | (indices[1, entry] ^ step)
        columns[entry] = indices[2, entry]
    return int(differences != 0)


@inner
def _count(values: Array) -> int:
    total = np.int32(0)
    for n in range(len(values)):
        total = np.int32(total + (values[n] != 0))
    return int(total)


@parallel
def row_starts(matrix: Array) -> Array:
    """Return `Rows.starts` for a matrix."""
    starts = np.zeros(len(matrix) + 1, np.int64)
    for row in prange(len(matrix)):
        starts[np.int64(row) + 1] = _count(matrix[row])
    _accumulate(starts)
    return starts


@inner
def _accumulate(counts: Array) -> None:
    for n in range(1, len(counts)):
        counts[n] += counts[n - 1]


@inner
def _list_row(matrix: Array, row: int, columns: Array, values: Array) -> None:
    """Fill `columns` and `values` with the row's non-zero entries."""
    found, at = np.uint64(0), 0
    while found < np.uint64(len(columns)) and at + WIDTH <= matrix.shape[1]:
        word = bits_nonzero(load(matrix, row, at))
        while word:
            columns[found] = at + lowest_bit(word)
            word &= word - 1
            found += np.uint64(1)
        at += WIDTH
    while found < np.uint64(len(columns)):  # writing every candidate avoids a branch that cannot be predicted
        columns[found] = at
        found += np.uint64(matrix[row, at] != 0)
        at += 1
    for event in range(len(columns)):
        values[event] = matrix[row, columns[event]]


@parallel
def from_dense(matrix: Array, starts: Array) -> Rows:
    """List a matrix's non-zero entries, given its `row_starts`."""
    columns, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
    for row in prange(len(matrix)):
        first, last = starts[row], starts[np.int64(row) + 1]
        _list_row(matrix, np.int64(row), columns[first:last], values[first:last])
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
