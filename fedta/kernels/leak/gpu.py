"""`leak` in Triton. Each program keeps a block of one sample's neurons in registers, and sums up their statistics."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.leak import reference
from fedta.kernels.lif.gpu import BLOCK, STAGES
from fedta.kernels.moments.gpu import pooled

LEAST_LEAK = tl.constexpr(reference.LEAST_LEAK)


@triton.jit(do_not_specialize=["steps", "neurons", "group"])
def _forward(
    drives: tl.tensor,
    log_rates: tl.tensor,
    lengths: tl.tensor,
    voltages: tl.tensor,
    parts: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    group: tl.tensor,
    block: tl.constexpr,
) -> None:
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    live, length = n < neurons, tl.load(lengths + sample)
    alpha, at = tl.exp(-tl.exp(tl.load(log_rates + n // group, live, other=0.0))), sample * steps * neurons + n
    zeros = tl.zeros([block], tl.float32)
    voltage, mean, squares = zeros, zeros, zeros
    for step in tl.range(steps, num_stages=STAGES):
        voltage = alpha * voltage + (1 - alpha) * tl.load(drives + at, live)
        tl.store(voltages + at, voltage, live)
        deviation = tl.where(step < length, voltage - mean, 0.0)  # Welford's running mean and squares
        mean += deviation / (step + 1)
        squares += deviation * (voltage - mean)
        at += neurons
    tl.store(parts + 2 * sample * neurons + n, mean, live)
    tl.store(parts + (2 * sample + 1) * neurons + n, squares, live)


@triton.jit(do_not_specialize=["steps", "neurons", "group"])
def _backward(
    grads: tl.tensor,
    grad_means: tl.tensor,
    grad_variances: tl.tensor,
    voltages: tl.tensor,
    log_rates: tl.tensor,
    lengths: tl.tensor,
    means: tl.tensor,
    counts: tl.tensor,
    grad_drives: tl.tensor,
    sums: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    group: tl.tensor,
    block: tl.constexpr,
) -> None:
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    live, length, count = n < neurons, tl.load(lengths + sample), tl.load(counts)
    offset, slope = tl.load(grad_means + n, live) / count, 2 * tl.load(grad_variances + n, live) / count
    rate, mean = tl.exp(tl.load(log_rates + n // group, live, other=0.0)), tl.load(means + n, live)
    alpha, at = tl.exp(-rate), ((sample + 1) * steps - 1) * neurons + n
    zeros = tl.zeros([block], tl.float32)
    grad, later, falls = zeros, zeros, zeros
    for remaining in tl.range(steps, num_stages=STAGES):
        voltage = tl.load(voltages + at, live)
        falls += grad * (voltage - later)
        measured = tl.where(steps - 1 - remaining < length, offset + slope * (voltage - mean), 0.0)
        grad = alpha * grad + tl.load(grads + at, live) + measured
        tl.store(grad_drives + at, (1 - alpha) * grad, live)
        later = voltage
        at -= neurons
    tl.store(
        sums + sample * neurons + n, (grad * later - falls) * alpha * rate / tl.maximum(1 - alpha, LEAST_LEAK), live
    )


class _Leak(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, log_rate: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        drive, log_rate, lengths = (tensor.contiguous() for tensor in (drive, log_rate, lengths))
        batch, steps, neurons = drive.shape
        voltage, parts = torch.empty_like(drive), drive.new_empty(batch, 2, neurons)
        ctx.sizes = steps, neurons, neurons // len(log_rate), BLOCK  # a group of neurons shares a rate
        _forward[batch, triton.cdiv(neurons, BLOCK)](drive, log_rate, lengths, voltage, parts, *ctx.sizes)
        mean, variance, count = pooled(parts, lengths)
        ctx.save_for_backward(voltage, log_rate, lengths, mean, count)
        return voltage, mean, variance

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        voltage, log_rate, *_ = saved = ctx.saved_tensors
        batch, _, neurons = voltage.shape
        grad_drive, sums = torch.empty_like(voltage), voltage.new_empty(batch, neurons)
        given = [grad.contiguous() for grad in grads]
        _backward[batch, triton.cdiv(neurons, BLOCK)](*given, *saved, grad_drive, sums, *ctx.sizes)
        return grad_drive, sums.view(batch, len(log_rate), -1).sum((0, 2)), None


leak = _Leak.apply
