"""`lif_scan` in numba: samples in parallel, neurons in vector lanes.

The backward pass works the voltages out again, one sample at a time in cache, which costs less than storing them.
"""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner, parallel
from fedta.kernels.lif.reference import HARD_RESET, NO_SPIKES

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)


@inner
def _after_reset(voltage: np.float32, mode: int) -> np.float32:
    if mode == NO_SPIKES or not voltage > ONE:
        return voltage
    return ZERO if mode == HARD_RESET else voltage - ONE


@njit(cache=True)  # in strict arithmetic, so that both passes and the reference round alike
def _advance(before: Array, drive: Array, alpha: Array, gain: Array, bias: Array, mode: int, after: Array) -> None:
    for n in range(len(drive)):
        after[n] = alpha[n] * _after_reset(before[n], mode) + (gain[n] * drive[n] + bias[n])


@inner
def _emit(voltage: Array, mode: int, output: Array) -> None:
    for n in range(len(voltage)):
        output[n] = voltage[n] if mode == NO_SPIKES else (ONE if voltage[n] > ONE else ZERO)


@parallel
def _forward(drive: Array, alpha: Array, gain: Array, bias: Array, mode: int, output: Array) -> None:
    batch, steps, neurons = drive.shape
    for b in prange(batch):
        voltage = np.zeros((2, neurons), np.float32)
        for t in range(steps):
            _advance(voltage[t % 2], drive[b, t], alpha, gain, bias, mode, voltage[1 - t % 2])
            _emit(voltage[1 - t % 2], mode, output[b, t])


@inner
def _step_back(grad: Array, voltage: Array, alpha: Array, mode: int, grad_voltage: Array) -> None:
    """Update `grad_voltage` in place, from the next time step's gradient to this one's."""
    for n in range(len(grad)):
        slope = ONE if mode == NO_SPIKES or abs(voltage[n] - ONE) <= HALF else ZERO
        lost = (ONE if voltage[n] > ONE else ZERO) if mode == HARD_RESET else slope
        kept = ONE if mode == NO_SPIKES else ONE - lost
        grad_voltage[n] = grad[n] * slope + grad_voltage[n] * alpha[n] * kept


@inner
def _add_gradients(grad_voltage: Array, before: Array, drive: Array, gain: Array, mode: int, grads: tuple) -> None:
    grad_drive, grad_alpha, grad_gain, grad_bias = grads
    for n in range(len(drive)):
        grad_drive[n] = grad_voltage[n] * gain[n]
    for n in range(len(drive)):
        grad_alpha[n] += grad_voltage[n] * _after_reset(before[n], mode)
    for n in range(len(drive)):
        grad_gain[n] += grad_voltage[n] * drive[n]
        grad_bias[n] += grad_voltage[n]


@parallel
def _backward(
    grad: Array,
    drive: Array,
    alpha: Array,
    gain: Array,
    bias: Array,
    mode: int,
    grad_drive: Array,
    sums: Array,
) -> None:
    batch, steps, neurons = drive.shape
    for b in prange(batch):
        voltage = np.empty((steps + 1, neurons), np.float32)
        voltage[0] = 0
        for t in range(steps):
            _advance(voltage[t], drive[b, t], alpha, gain, bias, mode, voltage[t + 1])
        grad_voltage = np.zeros(neurons, np.float32)
        for t in range(steps - 1, -1, -1):
            _step_back(grad[b, t], voltage[t + 1], alpha, mode, grad_voltage)
            grads = (grad_drive[b, t], sums[b, 0], sums[b, 1], sums[b, 2])
            _add_gradients(grad_voltage, voltage[t], drive[b, t], gain, mode, grads)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, alpha: Tensor, gain: Tensor, bias: Tensor, mode: int) -> Tensor:
        output = drive.new_empty(drive.shape)
        _forward(*arrays(drive, alpha, gain, bias), mode, output.numpy())
        ctx.save_for_backward(drive, alpha, gain, bias)
        ctx.mode = mode
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        # Each sample has its own sums, so that the result does not depend on the number of threads.
        grad_drive, sums = grad.new_empty(grad.shape), grad.new_zeros(len(grad), 3, grad.shape[2])
        _backward(*arrays(grad, *ctx.saved_tensors), ctx.mode, grad_drive.numpy(), sums.numpy())
        return grad_drive, *sums.sum(0), None


lif_scan = _Scan.apply
