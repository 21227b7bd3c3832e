"""`linear` in numba: each event adds a row, in the forward product and in the weight's gradient."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner, parallel
from fedta.kernels.linear.rows import Rows, from_dense, from_entries, row_starts, transposed

DENSE_ABOVE = 0.25  # the share of non-zero inputs at which multiplying everything is as quick
CACHED_VALUES = 1 << 17  # what a core's second-level cache holds


@inner
def _add_rows(total: Array, dense: Array, rows: Array, values: Array) -> None:
    """Four at a time, to spare loads and stores of `total`."""
    whole = len(rows) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        va, vb, vc, vd = values[k], values[k + 1], values[k + 2], values[k + 3]
        for n in range(len(total)):
            total[n] += va * dense[a, n] + vb * dense[b, n] + vc * dense[c, n] + vd * dense[d, n]
    for k in range(whole, len(rows)):
        a, va = rows[k], values[k]
        for n in range(len(total)):
            total[n] += va * dense[a, n]


@parallel
def _multiply(events: Rows, dense: Array, result: Array, fresh: bool) -> None:
    starts, columns, values = events
    for row in prange(len(result)):
        if fresh:
            result[row] = 0
        _add_rows(result[row], dense, columns[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]])


def _weight_gradient(events: Rows, grad: Array, result: Array) -> None:
    """In blocks of steps whose gradients stay in cache, unless going over `result` for each would cost more."""
    size = max(CACHED_VALUES // grad.shape[1], 8 * len(result) * len(grad) // max(1, len(events.values)), 1)
    for first in range(0, len(grad), size):
        _multiply(transposed(events, first, min(first + size, len(grad)), len(result)), grad, result, first == 0)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, received: Tensor, weight: Tensor, events: Rows) -> Tensor:
        drive = weight.new_empty(*received.shape[:2], weight.shape[1])
        _multiply(events, *arrays(weight, drive.flatten(0, 1)), True)
        ctx.save_for_backward(weight)
        ctx.events = events
        return drive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (weight,) = ctx.saved_tensors
        grad_weight = weight.new_empty(weight.shape)
        _weight_gradient(ctx.events, *arrays(grad.flatten(0, 1), grad_weight))
        return grad @ weight.T if ctx.needs_input_grad[0] else None, grad_weight, None


def linear(received: Tensor, weight: Tensor) -> Tensor:
    batch, steps, _ = received.shape
    if received.is_sparse:
        (sample, step, channel), values = arrays(received._indices(), received._values())
        events = from_entries(sample * steps + step, channel, values, batch * steps)
    else:
        (matrix,) = arrays(received.flatten(0, 1))
        starts = row_starts(matrix)
        if starts[-1] > DENSE_ABOVE * np.prod(matrix.shape):
            return received @ weight
        events = from_dense(matrix, starts)
    drive: Tensor = _Linear.apply(received, weight, events)
    return drive
