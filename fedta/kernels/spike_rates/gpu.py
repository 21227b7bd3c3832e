"""`spike_rates` in Triton. No spike is stored, and a program takes many time steps at once, as they are independent."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.axon.reference import dropout_draws
from fedta.kernels.fused_layer.gpu import survival

ROWS, BLOCK = 16, 64  # a program holds this many steps of this many neurons


@triton.jit(do_not_specialize=["steps", "neurons"])
def _forward(
    values: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    draws: tl.tensor,
    shares: tl.tensor,
    lengths: tl.tensor,
    rates: tl.tensor,
    counts: tl.tensor,
    dropout: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    live, length, own = n < neurons, tl.load(lengths + sample), sample * neurons + n
    scale, shift = tl.load(scales + n, live), tl.load(shifts + n, live)
    rate, count = tl.zeros([rows, block], tl.float32), tl.zeros([rows, block], tl.float32)
    for start in range(0, steps, rows):
        step = start + tl.arange(0, rows)[:, None]
        row = sample * steps + step
        fires = scale * tl.load(values + row * neurons + n, (step < steps) & live) + shift > 1.0
        rate += tl.where(fires, tl.load(shares + row, step < steps, other=0.0), 0.0)
        count += tl.where(fires & (step < length), 1.0, 0.0)
    tl.store(rates + own, tl.sum(rate, 0) * survival(draws, own, live, dropout), live)
    tl.store(counts + own, tl.sum(count, 0), live)


@triton.jit(do_not_specialize=["steps", "neurons"])
def _backward(
    values: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    draws: tl.tensor,
    shares: tl.tensor,
    lengths: tl.tensor,
    grad_rates: tl.tensor,
    grad_counts: tl.tensor,
    grad_values: tl.tensor,
    sums: tl.tensor,
    dropout: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    live, length, own, grad_count = n < neurons, tl.load(lengths + sample), sample * neurons + n, 0.0
    if grad_counts is not None:
        grad_count = tl.load(grad_counts)
    scale, shift = tl.load(scales + n, live), tl.load(shifts + n, live)
    grad_rate = tl.load(grad_rates + own, live, other=0.0) * survival(draws, own, live, dropout)
    grad_scale, grad_shift = tl.zeros([rows, block], tl.float32), tl.zeros([rows, block], tl.float32)
    for start in range(0, steps, rows):
        step = start + tl.arange(0, rows)[:, None]
        row, held = sample * steps + step, (step < steps) & live
        value = tl.load(values + row * neurons + n, held, other=0.0)
        grad = grad_rate * tl.load(shares + row, step < steps, other=0.0) + tl.where(step < length, grad_count, 0.0)
        grad = tl.where(tl.abs(scale * value + shift - 1.0) <= 0.5, grad, 0.0)
        tl.store(grad_values + row * neurons + n, grad * scale, held)
        grad_scale += grad * value
        grad_shift += grad
    tl.store(sums + 2 * sample * neurons + n, tl.sum(grad_scale, 0), live)
    tl.store(sums + (2 * sample + 1) * neurons + n, tl.sum(grad_shift, 0), live)


class _SpikeRates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> tuple[Tensor, Tensor]:
        values, scale, shift, dropout, shares, lengths = given
        (batch, steps, neurons), draws = values.shape, dropout_draws(values, held=True) if dropout else None
        tensors = values, scale, shift, draws, shares, lengths
        shared = [None if tensor is None else tensor.contiguous() for tensor in tensors]
        rates, counts = values.new_empty(batch, 1, neurons), values.new_empty(batch, neurons)
        ctx.grid, ctx.settings = (batch, triton.cdiv(neurons, BLOCK)), (float(dropout), steps, neurons, ROWS, BLOCK)
        _forward[ctx.grid](*shared, rates, counts, *ctx.settings)
        ctx.save_for_backward(*shared)
        ctx.set_materialize_grads(False)
        return rates, counts.sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, grad_count: Tensor | None) -> tuple[Tensor | None, ...]:
        values, *_ = shared = ctx.saved_tensors
        grad = torch.zeros_like(values[:, 0]) if grad is None else grad
        grad_values, sums = torch.empty_like(values), values.new_empty(len(values), 2, values.shape[2])
        _backward[ctx.grid](*shared, grad.contiguous(), grad_count, grad_values, sums, *ctx.settings)
        return grad_values, *sums.sum(0), None, None, None


spike_rates = _SpikeRates.apply
