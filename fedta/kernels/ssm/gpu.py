"""`ssm_scan` in Triton: each program keeps all states of a block of one sample's neurons in registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.lif.gpu import BLOCK, STAGES
from fedta.kernels.ssm.adjoint import parameter_gradients

MAX_STATES = 512  # in a program. Going back it holds twelve values for each, and more would spill its registers


@triton.jit
def _complex(planes: tl.tensor, at: tl.tensor, live: tl.tensor, plane: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return tl.load(planes + at, live, other=0.0), tl.load(planes + plane + at, live, other=0.0)


@triton.jit(do_not_specialize=["steps", "neurons", "states"])
def _forward(
    drives: tl.tensor,
    gains: tl.tensor,
    biases: tl.tensor,
    a: tl.tensor,
    weights: tl.tensor,
    outputs: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    states: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    n, state = tl.program_id(1) * block + tl.arange(0, block), tl.arange(0, rows)[:, None]
    live = n < neurons
    index, held = state * neurons + n[None, :], (state < states) & live[None, :]
    a_re, a_im = _complex(a, index, held, states * neurons)
    w_re, w_im = _complex(weights, index, held, states * neurons)
    gain, bias = tl.load(gains + n, live), tl.load(biases + n, live)
    at = tl.program_id(0).to(tl.int64) * steps * neurons + n
    z_re = tl.zeros([rows, block], tl.float32)
    z_im = tl.zeros([rows, block], tl.float32)
    for _ in tl.range(steps, num_stages=STAGES):
        u = (gain * tl.load(drives + at, live) + bias)[None, :]
        z_re, z_im = a_re * z_re - a_im * z_im + u, a_re * z_im + a_im * z_re
        tl.store(outputs + at, tl.sum(w_re * z_re - w_im * z_im, 0), live)
        at += neurons


@triton.jit(do_not_specialize=["steps", "neurons", "states"])
def _backward(
    grads: tl.tensor,
    drives: tl.tensor,
    gains: tl.tensor,
    biases: tl.tensor,
    a: tl.tensor,
    weights: tl.tensor,
    grad_drives: tl.tensor,
    affine: tl.tensor,
    sums: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    states: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    sample, plane = tl.program_id(0).to(tl.int64), states * neurons
    n, state = tl.program_id(1) * block + tl.arange(0, block), tl.arange(0, rows)[:, None]
    live = n < neurons
    index, held = state * neurons + n[None, :], (state < states) & live[None, :]
    a_re, a_im = _complex(a, index, held, plane)
    w_re, w_im = _complex(weights, index, held, plane)
    gain, bias = tl.load(gains + n, live), tl.load(biases + n, live)
    at = ((sample + 1) * steps - 1) * neurons + n
    zeros = tl.zeros([rows, block], tl.float32)
    m_re, m_im, d_re, d_im = zeros, zeros, zeros, zeros
    um_re, um_im, ud_re, ud_im = zeros, zeros, zeros, zeros
    grad_gain = tl.zeros([block], tl.float32)
    grad_bias = tl.zeros([block], tl.float32)
    for _ in tl.range(steps, num_stages=STAGES):
        drive, grad = tl.load(drives + at, live), tl.load(grads + at, live)[None, :]
        d_re, d_im = m_re + a_re * d_re - a_im * d_im, m_im + a_re * d_im + a_im * d_re
        m_re, m_im = grad + a_re * m_re - a_im * m_im, a_re * m_im + a_im * m_re
        u = (gain * drive + bias)[None, :]
        um_re, um_im, ud_re, ud_im = um_re + u * m_re, um_im + u * m_im, ud_re + u * d_re, ud_im + u * d_im
        grad_u = tl.sum(w_re * m_re - w_im * m_im, 0)
        tl.store(grad_drives + at, grad_u * gain, live)
        grad_gain += grad_u * drive
        grad_bias += grad_u
        at -= neurons
    tl.store(affine + sample * 2 * neurons + n, grad_gain, live)
    tl.store(affine + (sample * 2 + 1) * neurons + n, grad_bias, live)
    first = sums + sample * 4 * plane + index
    tl.store(first, um_re, held)
    tl.store(first + plane, um_im, held)
    tl.store(first + 2 * plane, ud_re, held)
    tl.store(first + 3 * plane, ud_im, held)


def _launch(kernel: Any, states: int, *tensors: Tensor) -> None:
    (batch, steps, neurons), rows = tensors[0].shape, triton.next_power_of_2(states)
    block = max(1, min(BLOCK, MAX_STATES // rows))
    kernel[batch, triton.cdiv(neurons, block)](*tensors, steps, neurons, states, rows, block)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Tensor) -> Tensor:
        tensors = [tensor.contiguous() for tensor in given]
        output = torch.empty_like(tensors[0])
        _launch(_forward, tensors[-1].shape[1], *tensors, output)
        ctx.save_for_backward(*tensors)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        weight, (batch, _, neurons) = ctx.saved_tensors[-1], grad.shape
        grad_drive, affine = grad.new_empty(grad.shape), grad.new_empty(batch, 2, neurons)
        sums = grad.new_empty(batch, 4, *weight.shape[1:])
        _launch(_backward, weight.shape[1], grad.contiguous(), *ctx.saved_tensors, grad_drive, affine, sums)
        return grad_drive, *affine.sum(0), *parameter_gradients(sums, weight)


ssm_scan = _Scan.apply
