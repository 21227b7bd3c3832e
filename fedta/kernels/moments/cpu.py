"""`moments` in numba."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner, parallel


@inner
def add_powers(row: Array, first: Array, second: Array) -> None:
    """Add a row to the sums in `first`, and its squares to those in `second`."""
    for n in range(len(row)):
        value = np.float64(row[n])  # the variance is a difference of these sums, so they need the precision
        first[n] += value
        second[n] += value * value


@parallel
def _sums(drive: Array, lengths: Array, sums: Array) -> None:
    for b in prange(len(drive)):
        for t in range(lengths[b]):
            add_powers(drive[b, t], sums[b, 0], sums[b, 1])


@inner
def _add_line(grad: Array, row: Array, slope: Array, offset: Array, result: Array) -> None:
    for n in range(len(row)):
        result[n] = grad[n] + slope[n] * row[n] + offset[n]


@parallel
def _backward(grad: Array, drive: Array, lengths: Array, slope: Array, offset: Array, result: Array) -> None:
    for b in prange(len(drive)):
        for t in range(lengths[b]):
            _add_line(grad[b, t], drive[b, t], slope, offset, result[b, t])
        for t in range(lengths[b], drive.shape[1]):
            for n in range(drive.shape[2]):
                result[b, t, n] = grad[b, t, n]


@inner
def mean_and_variance(sums: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the mean and the biased variance, from the sums [2, neuron] of the drive and of its square."""
    mean, variance, count = np.empty(sums.shape[1], np.float32), np.empty(sums.shape[1], np.float32), lengths.sum()
    for n in range(len(mean)):
        spread = sums[1, n] / count - (sums[0, n] / count) ** 2
        mean[n], variance[n] = sums[0, n] / count, 0 if spread < 0 else spread
    return mean, variance


@inner
def gradient_line(mean: Array, lengths: Array, grad_mean: Array, grad_variance: Array) -> Array:
    """Return the slope and offset [2, neuron] of what the mean and variance add to the drive's gradient."""
    line, count = np.empty((2, len(mean)), np.float32), lengths.sum()
    for n in range(len(mean)):
        line[0, n], line[1, n] = 2 * grad_variance[n] / count, (grad_mean[n] - 2 * grad_variance[n] * mean[n]) / count
    return line


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sums, (values, ends) = np.zeros((len(drive), 2, drive.shape[2])), arrays(drive, lengths)
        _sums(values, ends, sums)
        mean, variance = map(torch.from_numpy, mean_and_variance(sums.sum(0), ends))
        ctx.save_for_backward(drive, lengths, mean)
        return drive.view_as(drive), mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_mean: Tensor, grad_variance: Tensor) -> tuple[Tensor, None]:
        drive, lengths, mean = ctx.saved_tensors
        result = grad.new_empty(grad.shape)
        slope, offset = gradient_line(*arrays(mean, lengths, grad_mean, grad_variance))
        _backward(*arrays(grad, drive, lengths), slope, offset, result.numpy())
        return result, None


moments = _Moments.apply
