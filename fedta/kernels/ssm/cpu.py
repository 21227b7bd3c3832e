"""`ssm_scan` in numba: samples in parallel, neurons in vector lanes.

The loops work on one block of neurons in one scratch array of a fixed width. The compiler can then see that
its rows do not overlap, and vectorises loops that touch many of them.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner, parallel
from fedta.kernels.ssm.adjoint import parameter_gradients

BLOCK = 128
A_RE, A_IM, W_RE, W_IM, Z_RE, Z_IM, D_RE, D_IM, SUMS, END = (BLOCK * row for row in (*range(9), 12))


@inner
def _scratch(a: Array, weight: Array, first: int, last: int) -> Array:
    scratch = np.zeros((a.shape[1], END), np.float32)
    for state in range(a.shape[1]):
        for part in range(2):
            for n in range(last - first):
                scratch[state, A_RE + part * BLOCK + n] = a[part, state, first + n]
                scratch[state, W_RE + part * BLOCK + n] = weight[part, state, first + n]
    return scratch


@inner
def _input(drive: Array, gain: Array, bias: Array, u: Array, total: Array) -> None:
    for n in range(len(drive)):
        u[n] = gain[n] * drive[n] + bias[n]
    total[:] = 0


@inner
def _advance(s: Array, u: Array, total: Array) -> None:
    for n in range(BLOCK):
        re = s[A_RE + n] * s[Z_RE + n] - s[A_IM + n] * s[Z_IM + n] + u[n]
        im = s[A_RE + n] * s[Z_IM + n] + s[A_IM + n] * s[Z_RE + n]
        s[Z_RE + n], s[Z_IM + n] = re, im
        total[n] += s[W_RE + n] * re - s[W_IM + n] * im


@inner
def _copy(source: Array, target: Array) -> None:
    for n in range(min(len(source), len(target))):
        target[n] = source[n]


@parallel
def _forward(drive: Array, gain: Array, bias: Array, a: Array, weight: Array, output: Array) -> None:
    batch, steps, neurons = drive.shape
    for b in prange(batch):
        u, total = np.zeros(BLOCK, np.float32), np.zeros(BLOCK, np.float32)
        for first in range(0, neurons, BLOCK):
            last = min(first + BLOCK, neurons)
            scratch = _scratch(a, weight, first, last)
            for t in range(steps):
                _input(drive[b, t, first:last], gain[first:last], bias[first:last], u, total)
                for state in range(len(scratch)):
                    _advance(scratch[state], u, total)
                _copy(total, output[b, t, first:last])


@inner
def _step_back(s: Array, grad: Array, u: Array, total: Array) -> None:
    """Take one state back by a time step, as `adjoint` describes. The rows Z of the scratch array hold `m` here."""
    for n in range(BLOCK):
        a_re, a_im, m_re, m_im = s[A_RE + n], s[A_IM + n], s[Z_RE + n], s[Z_IM + n]
        d_re, d_im = m_re + a_re * s[D_RE + n] - a_im * s[D_IM + n], m_im + a_re * s[D_IM + n] + a_im * s[D_RE + n]
        m_re, m_im = grad[n] + a_re * m_re - a_im * m_im, a_re * m_im + a_im * m_re
        s[Z_RE + n], s[Z_IM + n], s[D_RE + n], s[D_IM + n] = m_re, m_im, d_re, d_im
        s[SUMS + n] += u[n] * m_re
        s[SUMS + BLOCK + n] += u[n] * m_im
        s[SUMS + 2 * BLOCK + n] += u[n] * d_re
        s[SUMS + 3 * BLOCK + n] += u[n] * d_im
        total[n] += s[W_RE + n] * m_re - s[W_IM + n] * m_im


@inner
def _add_gradients(
    grad_u: Array, drive: Array, gain: Array, grad_drive: Array, grad_gain: Array, grad_bias: Array
) -> None:
    for n in range(len(drive)):
        grad_drive[n] = grad_u[n] * gain[n]
    for n in range(len(drive)):
        grad_gain[n] += grad_u[n] * drive[n]
        grad_bias[n] += grad_u[n]


@parallel
def _backward(grad: Array, drive: Array, gain: Array, bias: Array, a: Array, weight: Array, results: tuple) -> None:
    grad_drive, affine, sums = results
    batch, steps, neurons = drive.shape
    for b in prange(batch):
        g, u, total = np.zeros(BLOCK, np.float32), np.zeros(BLOCK, np.float32), np.zeros(BLOCK, np.float32)
        for first in range(0, neurons, BLOCK):
            last = min(first + BLOCK, neurons)
            scratch, block_gain = _scratch(a, weight, first, last), gain[first:last]
            grad_gain, grad_bias = affine[b, 0, first:last], affine[b, 1, first:last]
            for t in range(steps - 1, -1, -1):
                _input(drive[b, t, first:last], block_gain, bias[first:last], u, total)
                _copy(grad[b, t, first:last], g)
                for state in range(len(scratch)):
                    _step_back(scratch[state], g, u, total)
                _add_gradients(
                    total, drive[b, t, first:last], block_gain, grad_drive[b, t, first:last], grad_gain, grad_bias
                )
            for state in range(len(scratch)):
                for row in range(4):
                    _copy(scratch[state, SUMS + row * BLOCK :], sums[b, row, state, first:last])


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, *parameters: Tensor) -> Tensor:
        output = drive.new_empty(drive.shape)
        _forward(*arrays(drive, *parameters, output))
        ctx.save_for_backward(drive, *parameters)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        weight, (batch, _, neurons) = ctx.saved_tensors[-1], grad.shape
        grad_drive, affine = grad.new_empty(grad.shape), grad.new_zeros(batch, 2, neurons)
        sums = grad.new_empty(batch, 4, *weight.shape[1:])
        _backward(*arrays(grad, *ctx.saved_tensors), arrays(grad_drive, affine, sums))
        return grad_drive, *affine.sum(0), *parameter_gradients(sums, weight)


ssm_scan = _Scan.apply
