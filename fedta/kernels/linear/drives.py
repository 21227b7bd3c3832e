"""What follows a layer's synapses in the same pass: a leak, if the layer has one, and the statistics for batch norm.

The compiled functions take one time step of 16 neurons, so any kernel that makes a drive, or needs its gradient, can
call them while a sample is in the cache.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import Array, borrowing
from fedta.kernels.lanes import (
    Lanes,
    add_powers,
    as_lanes,
    empty_lanes,
    filled_line,
    from_lanes,
    load_line,
    multiply_add,
    prefetch_line,
    store,
)
from fedta.kernels.leak.reference import LEAST_LEAK
from fedta.kernels.moments.cpu import gradient_line, mean_and_variance

AHEAD = 8  # rows
CARRIED, FALLS = range(2)  # the rows of the state of `drive_gradient`


class Output(NamedTuple):
    """A drive or, after a leak, a voltage."""

    values: Array  # [sample·step, neuron]
    steps: int
    counted: Array  # [sample]: the steps that count in the statistics
    leaks: bool
    alpha: Array  # [1, neuron]


class Gradient(NamedTuple):
    """The gradient of an `Output`. It is `direct`, plus `slope·values + offset` in the steps that are counted."""

    direct: Array
    line: Array  # [2, neuron]: slope and offset
    # The fields of the output, since `prange` cannot take a tuple within a tuple.
    values: Array
    steps: int
    counted: Array
    leaks: bool
    alpha: Array


@borrowing
def put_drive(output: Output, sample: int, t: int, column: int, drive: Lanes, sums: Array) -> None:
    """Store the output for this drive, and add it and its square to `sums` [2, neuron]. Time must go forward."""
    values, steps, counted, leaks, alpha = output
    row = sample * steps + t
    if leaks:
        drive = (1 - load_line(alpha, 0, column)) * drive
        if t:
            drive = load_line(alpha, 0, column) * load_line(values, row - 1, column) + drive
    store(values, row, column, drive)
    if t < counted[sample]:
        add_powers(sums, column, drive)


@borrowing
def drive_gradient(gradient: Gradient, sample: int, t: int, column: int, state: Array) -> Lanes:
    """Return the gradient of the drive before the leak. Time must go backward, from a `state` [2, neuron] of zeros.

    The state's row `FALLS` sums the gradient times `v[t−1] − v[t]`, for `Integrator.rate_gradient`.
    """
    direct, line, values, steps, counted, leaks, alpha = gradient
    row = sample * steps + t
    prefetch_line(direct, row - AHEAD, column)
    grad = load_line(direct, row, column)
    if not leaks and t >= counted[sample]:
        return grad
    prefetch_line(values, row - AHEAD, column)
    value = load_line(values, row, column)
    if t < counted[sample]:
        grad = grad + multiply_add(load_line(line, 0, column), value, load_line(line, 1, column))
    if not leaks:
        return grad
    grad, kept = grad + load_line(state, CARRIED, column), load_line(alpha, 0, column)
    carried, before = (kept * grad, load_line(values, row - 1, column)) if t else (filled_line(0), filled_line(0))
    store(state, CARRIED, column, carried)
    store(state, FALLS, column, multiply_add(grad, before - value, load_line(state, FALLS, column)))
    return (1 - kept) * grad


def plain_gradient(rows: Array) -> Gradient:
    """Return the gradient of a drive that had no leak and no statistics."""
    return Gradient(rows, rows, *Output(rows, len(rows), np.zeros(1, np.int64), False, rows))


class Integrator:
    """Holds the `Output` of one forward pass, and converts between the kernels' arrays and autograd's tensors."""

    def __init__(self, shape: tuple[int, ...], lengths: Tensor, measured: bool, log_rate: Tensor | None) -> None:
        """Make room for values of this `shape` [batch, time, neuron]. `log_rate` is as in `leak`, or None."""
        (batch, steps, size), self.shape, self.lengths = shape, shape, np.ascontiguousarray(lengths.numpy())
        alpha = empty_lanes(1, size)
        alpha.fill(0)
        if log_rate is not None:
            self.rate = log_rate.detach().exp()
            self.alpha = self.rate.neg().exp_().numpy()
            alpha[0, :size] = self.alpha.repeat(size // len(self.alpha))
        counted = self.lengths if measured else np.zeros_like(self.lengths)
        self.output = Output(empty_lanes(batch * steps, size), steps, counted, log_rate is not None, alpha)

    def results(self, sums: Array) -> tuple[Tensor, Tensor, Tensor]:
        """Return the values, their mean and their variance, from the sums [2, neuron] that `put_drive` made."""
        self.mean, variance = mean_and_variance(sums, self.lengths)
        size = self.shape[2:]
        return from_lanes(self.output.values, self.shape), from_lanes(self.mean, size), from_lanes(variance, size)

    def gradient(self, grad_values: Tensor, grad_mean: Tensor, grad_variance: Tensor) -> Gradient:
        """Combine the gradients of the three results."""
        line = gradient_line(self.mean, self.lengths, as_lanes(grad_mean)[0], as_lanes(grad_variance)[0])
        return Gradient(as_lanes(grad_values), line, *self.output)

    def rate_gradient(self, falls: Array) -> Tensor | None:
        """Return the gradient of `log_rate`, from the sums [neuron] that `drive_gradient` made."""
        if not self.output.leaks:
            return None
        slope = -self.alpha * self.rate.numpy() / np.maximum(1 - self.alpha, LEAST_LEAK)
        return torch.from_numpy(falls[: self.shape[2]].reshape(len(slope), -1).sum(1) * slope)
