"""`leak` in numba: one pass over the drive in each direction, with the samples in parallel."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, exact_parallel
from fedta.kernels.lanes import WIDTH, load, multiply_add, padded, prefetch, store
from fedta.kernels.leak.reference import LEAST_LEAK
from fedta.kernels.linear.cpu import joined_gradient, trimmed
from fedta.kernels.linear.products import Gradient, aligned, gradient_at
from fedta.kernels.moments.cpu import add_powers, mean_and_variance


@exact_parallel
def _forward(drive: Array, alpha: Array, lengths: Array, voltage: Array, sums: Array) -> None:
    steps = len(drive) // len(lengths)
    for b in prange(len(lengths)):
        last = aligned(1, drive.shape[1])
        for t in range(steps):
            row = np.int64(b) * steps + t
            for n in range(0, drive.shape[1], WIDTH):
                kept = load(alpha, 0, n)
                prefetch(drive, row + 1, n)
                prefetch(voltage, row + 1, n)
                lanes = kept * load(last, 0, n) + (1 - kept) * load(drive, row, n)
                store(last, 0, n, lanes)
                store(voltage, row, n, lanes)
            if t < lengths[b]:
                add_powers(last[0], sums[b, 0], sums[b, 1])


@exact_parallel
def _backward(gradient: Gradient, voltage: Array, alpha: Array, grad_drive: Array, falls: Array) -> None:
    steps = len(voltage) // len(falls)
    for b in prange(len(falls)):
        later = aligned(1, voltage.shape[1])
        for t in range(steps - 1, -1, -1):
            row = np.int64(b) * steps + t
            for n in range(0, voltage.shape[1], WIDTH):
                kept = load(alpha, 0, n)
                prefetch(grad_drive, row - 1, n)
                prefetch(gradient.direct, row - 1, n)  # `gradient_at` fetches ahead for those who read forwards
                prefetch(voltage, row - 2, n)
                grad = multiply_add(kept, load(later, 0, n), gradient_at(gradient, row, n))
                store(later, 0, n, grad)
                store(grad_drive, row, n, (1 - kept) * grad)
                fall = load(voltage, row - 1, n) - load(voltage, row, n) if t else 0 - load(voltage, row, n)
                store(falls, b, n, multiply_add(grad, fall, load(falls, b, n)))


class _Leak(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, log_rate: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        voltage, sums = drive.new_empty(drive.shape), np.zeros((len(drive), 2, drive.shape[2]))
        ctx.rate = log_rate.exp()
        ctx.alpha = torch.exp(-ctx.rate).numpy()[None]
        rows, ends, result = arrays(drive.flatten(0, 1), lengths, voltage.flatten(0, 1))
        _forward(rows, ctx.alpha, ends, result, sums)
        mean, variance = mean_and_variance(sums.sum(0), ends)
        ctx.save_for_backward(voltage, mean, lengths)
        return voltage, mean, variance

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        (voltage, mean, lengths), alpha = ctx.saved_tensors, ctx.alpha
        # Each sample has its own sums, so that the result does not depend on the number of threads.
        grad_drive, falls = voltage.new_empty(voltage.shape), np.zeros((len(voltage), alpha.size), np.float32)
        gradient = joined_gradient(voltage, mean, lengths, *grads)
        _backward(gradient, gradient.drive, alpha, grad_drive.flatten(0, 1).numpy(), falls)
        slope = -alpha[0] * ctx.rate.numpy() / np.maximum(1 - alpha[0], LEAST_LEAK)
        return grad_drive, torch.from_numpy(falls.sum(0) * slope), None


def leak(drive: Tensor, log_rate: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Compute what `reference.leak` does."""
    return trimmed(_Leak.apply(padded(drive), padded(log_rate), lengths), drive.shape[2])
