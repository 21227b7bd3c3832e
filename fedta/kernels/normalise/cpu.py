"""`normalise` and `batch_norm` in numba. The work is tiny, so what this saves is some thirty calls of torch.

`forward` and `backward` work on arrays, so that another kernel can do a norm's work within its own passes.
"""

from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import Array, exact_serial
from fedta.kernels.normalise.reference import EPSILON, MOMENTUM, Settings

# The rows of the table that the forward pass leaves for the backward pass.
A, B, MEAN, INVERSE, BY_MEAN, BY_VARIANCE, UNLIMITED = range(7)
_NOT_RUNNING, _NOT_ALIGNED = (np.empty(0, np.float32),) * 3, np.empty((0, 0), np.float32)


@exact_serial
def _forward(
    means: Array,
    variances: Array,
    scale: Array,
    shift: Array,
    max_shift: float,
    running_mean: Array,
    running_variance: Array,
    batches: Array,
    alignment: Array,
    detaches_mean: bool,
) -> Array:
    table = np.empty((UNLIMITED + 1, len(means)), np.float32)
    if len(batches):
        batches[0] += 1
        momentum = max(1 / batches[0], MOMENTUM)
        for n in range(len(means)):
            running_mean[n] = (1 - momentum) * running_mean[n] + momentum * means[n]
            running_variance[n] = (1 - momentum) * running_variance[n] + momentum * variances[n]
    for n in range(len(means)):
        mean, factor = means[n], np.float32(1)
        if len(alignment):
            mean, factor = mean + alignment[0, n], alignment[1, n]
        inverse = np.float32(1) / np.sqrt(variances[n] * factor + np.float32(EPSILON))
        a = scale[n] * inverse
        b = shift[n] - a * mean
        table[A, n], table[B, n] = a, max_shift if b > max_shift else b
        table[MEAN, n], table[INVERSE, n], table[UNLIMITED, n] = mean, inverse, not b > max_shift
        table[BY_MEAN, n], table[BY_VARIANCE, n] = 0 if detaches_mean else -a, -0.5 * a * inverse * inverse * factor
    return table


def forward(mean: Array, variance: Array, scale: Tensor, shift: Tensor, settings: Settings) -> Array:
    """Return a table [row, channel] for `backward`, whose first two rows are the results of `normalise`."""
    max_shift, running, alignment, detaches_mean = settings
    table: Array = _forward(
        *(mean, variance, scale.numpy(force=True), shift.numpy(force=True), inf if max_shift is None else max_shift),
        *([buffer.numpy() for buffer in running] if running else _NOT_RUNNING),
        *(_NOT_ALIGNED if alignment is None else alignment.numpy(), detaches_mean),
    )
    return table


@exact_serial
def backward(table: Array, grads_a: Array, grads_b: Array) -> Array:
    """Return the gradients [4, channel] of the mean, the variance, the scale and the shift."""
    grads = np.empty((4, table.shape[1]), np.float32)
    for n in range(table.shape[1]):
        grad_b = grads_b[n] * table[UNLIMITED, n]
        grad_a = grads_a[n] - grad_b * table[MEAN, n]
        grads[0, n], grads[1, n] = grad_b * table[BY_MEAN, n], grad_a * table[BY_VARIANCE, n]
        grads[2, n], grads[3, n] = grad_a * table[INVERSE, n], grad_b
    return grads


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mean: Tensor, variance: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        ctx.table = table = forward(mean.numpy(force=True), variance.numpy(force=True), *rest)
        return torch.from_numpy(table[A]), torch.from_numpy(table[B])

    @staticmethod
    def backward(ctx: Any, grad_a: Tensor, grad_b: Tensor) -> tuple[Tensor | None, ...]:
        grads = backward(ctx.table, grad_a.contiguous().numpy(), grad_b.contiguous().numpy())
        return *map(torch.from_numpy, grads), None


@exact_serial
def _moments(rows: Array) -> tuple[Array, Array]:
    mean, variance = np.empty(rows.shape[1], np.float32), np.empty(rows.shape[1], np.float32)
    for n in range(rows.shape[1]):
        total, squares = 0.0, 0.0
        for b in range(len(rows)):
            total += rows[b, n]
        for b in range(len(rows)):
            squares += (rows[b, n] - total / len(rows)) ** 2
        mean[n], variance[n] = total / len(rows), squares / len(rows)
    return mean, variance


@exact_serial
def _rows_backward(rows: Array, mean: Array, table: Array, grad: Array) -> tuple[Array, Array]:
    grad_a, grad_b, grad_rows = np.zeros_like(mean), np.zeros_like(mean), np.empty_like(rows)
    for b in range(len(rows)):
        for n in range(len(mean)):
            grad_a[n] += grad[b, n] * rows[b, n]
            grad_b[n] += grad[b, n]
    grads = backward(table, grad_a, grad_b)
    for b in range(len(rows)):
        for n in range(len(mean)):
            measured = (grads[0, n] + 2 * grads[1, n] * (rows[b, n] - mean[n])) / len(rows)
            grad_rows[b, n] = grad[b, n] * table[A, n] + measured
    return grad_rows, grads


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, *rest: Any) -> Tensor:
        rows = np.ascontiguousarray(values.numpy(force=True)[:, 0])
        mean, variance = _moments(rows)
        table = forward(mean, variance, *rest)
        ctx.saved = rows, mean, table
        with np.errstate(all="ignore"):  # a run that diverges is reported by its loss
            return torch.from_numpy(rows * table[A] + table[B])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_rows, grads = _rows_backward(*ctx.saved, grad.contiguous().numpy())
        return torch.from_numpy(grad_rows[:, None]), torch.from_numpy(grads[2]), torch.from_numpy(grads[3]), None


normalise, batch_norm = _Normalise.apply, _BatchNorm.apply
