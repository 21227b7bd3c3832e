"""`moments` in numba."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner, parallel


@inner
def _add_powers(row: Array, first: Array, second: Array) -> None:
    for n in range(len(row)):
        value = np.float64(row[n])  # the variance is a difference of these sums, so they need the precision
        first[n] += value
        second[n] += value * value


@parallel
def _sums(drive: Array, lengths: Array, sums: Array) -> None:
    for b in prange(len(drive)):
        for t in range(lengths[b]):
            _add_powers(drive[b, t], sums[b, 0], sums[b, 1])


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


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sums = torch.zeros(len(drive), 2, drive.shape[2], dtype=torch.float64)
        _sums(*arrays(drive, lengths, sums))
        mean, square = sums.sum(0) / lengths.sum()
        variance = (square - mean.square()).clamp(min=0)
        ctx.save_for_backward(drive, lengths, mean.float())
        return drive.view_as(drive), mean.float(), variance.float()

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_mean: Tensor, grad_variance: Tensor) -> tuple[Tensor, None]:
        drive, lengths, mean = ctx.saved_tensors
        slope = 2 * grad_variance / lengths.sum()
        result = grad.new_empty(grad.shape)
        _backward(*arrays(grad, drive, lengths, slope, grad_mean / lengths.sum() - slope * mean, result))
        return result, None


moments = _Moments.apply
