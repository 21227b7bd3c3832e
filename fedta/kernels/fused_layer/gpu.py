"""`fused_layer` in Triton. One kernel applies the norm, the leak, the threshold, dropout and the delays.

Neurons without a state have no `alphas`. Their voltages are computed again rather than stored.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.axon.reference import dropout_draws
from fedta.kernels.lif.gpu import BLOCK, STAGES, after_reset, voltage_gradient
from fedta.kernels.linear import linear


@triton.jit
def _whole_delay(delays: tl.tensor, n: tl.tensor, live: tl.tensor, steps: tl.tensor) -> tl.tensor:
    delay = tl.zeros(n.shape, tl.int32)
    if delays is not None:
        steps_late = tl.load(delays + n, live, other=0.0)
        steps_late = tl.where(steps_late > 0, tl.minimum(steps_late, steps), 0.0)  # NaN must not be an index
        delay = steps_late.to(tl.int32)
        delay += tl.where(delay % 2 == 1, steps_late - delay >= 0.5, steps_late - delay > 0.5)  # as torch rounds
    return delay


@triton.jit
def survival(draws: tl.tensor, at: tl.tensor, live: tl.tensor, dropout: tl.tensor) -> tl.tensor:
    """Return the factor that dropout puts on a spike."""
    factor = tl.full(at.shape, 1.0, tl.float32)
    if draws is not None:
        factor = tl.where(tl.load(draws + at, live) >= dropout, 1 / (1 - dropout), 0.0)
    return factor


@triton.jit(do_not_specialize=["steps", "neurons"])
def _fire(
    drives: tl.tensor,
    alphas: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    delays: tl.tensor,
    draws: tl.tensor,
    lengths: tl.tensor,
    voltages: tl.tensor,
    sent: tl.tensor,
    counts: tl.tensor,
    dropout: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    mode: tl.constexpr,
    block: tl.constexpr,
) -> None:
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    live, length = n < neurons, tl.load(lengths + sample)
    alpha, delay, at = 0.0, _whole_delay(delays, n, live, steps), sample * steps * neurons + n
    if alphas is None:
        factor = survival(draws, sample * neurons + n, live, dropout)
    else:
        alpha = tl.load(alphas + n, live)
    gain, bias = (1 - alpha) * tl.load(scales + n, live), (1 - alpha) * tl.load(shifts + n, live)
    voltage = tl.zeros([block], tl.float32)
    count = tl.zeros([block], tl.float32)
    for step in tl.range(steps, num_stages=STAGES):
        if alphas is None:
            voltage = gain * tl.load(drives + at, live) + bias
        else:
            voltage = alpha * after_reset(voltage, mode) + (gain * tl.load(drives + at, live) + bias)
            factor = survival(draws, at, live, dropout)
            tl.store(voltages + at, voltage, live)
        spike = tl.where(voltage > 1.0, 1.0, 0.0)
        count += tl.where(step < length, spike, 0.0)
        # A step that would arrive after the end wraps round, and clears one of those before the first arrival.
        arrives = step + delay < steps
        target = at + tl.where(arrives, delay, delay - steps).to(tl.int64) * neurons
        tl.store(sent + target, tl.where(arrives, spike * factor, 0.0), live)
        at += neurons
    tl.store(counts + sample * neurons + n, count, live)


@triton.jit(do_not_specialize=["steps", "neurons"])
def _unfire(
    drives: tl.tensor,
    alphas: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    delays: tl.tensor,
    draws: tl.tensor,
    lengths: tl.tensor,
    voltages: tl.tensor,
    grads: tl.tensor,
    grad_counts: tl.tensor,
    grad_drives: tl.tensor,
    sums: tl.tensor,
    dropout: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    mode: tl.constexpr,
    block: tl.constexpr,
    learn_delays: tl.constexpr,
) -> None:
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    live, length, grad_count = n < neurons, tl.load(lengths + sample), 0.0
    if grad_counts is not None:
        grad_count = tl.load(grad_counts)
    alpha, scale, shift = 0.0, tl.load(scales + n, live), tl.load(shifts + n, live)
    if alphas is None:
        factor = survival(draws, sample * neurons + n, live, dropout)
    else:
        alpha = tl.load(alphas + n, live)
    delay = _whole_delay(delays, n, live, steps)
    at, late = ((sample + 1) * steps - 1) * neurons + n, delay.to(tl.int64) * neurons
    zeros = tl.zeros([block], tl.float32)
    grad_voltage, grad_alpha, grad_gain, grad_bias, grad_delay = zeros, zeros, zeros, zeros, zeros
    for remaining in tl.range(steps, num_stages=STAGES):
        step, drive = steps - 1 - remaining, tl.load(drives + at, live)
        if alphas is None:
            voltage = scale * drive + shift
        else:
            voltage, factor = tl.load(voltages + at, live), survival(draws, at, live, dropout)
        arrives = live & (delay <= remaining)
        grad = tl.load(grads + at + late, arrives, other=0.0) * factor + tl.where(step < length, grad_count, 0.0)
        if learn_delays:
            after = tl.load(grads + at + late + neurons, live & (delay < remaining), other=0.0)
            before = tl.load(grads + at + late - neurons, arrives & (step + delay > 0), other=0.0)
            grad_delay += tl.where(voltage > 1.0, factor * (after - before) / 2, 0.0)
        grad_alpha += grad_voltage * after_reset(voltage, mode)
        grad_voltage = voltage_gradient(voltage, grad, grad_voltage * alpha, mode)
        tl.store(grad_drives + at, grad_voltage * ((1 - alpha) * scale), live)
        grad_gain += grad_voltage * drive
        grad_bias += grad_voltage
        at -= neurons
    first = sums + sample * 4 * neurons + n
    tl.store(first, grad_alpha - grad_gain * scale - grad_bias * shift, live)
    tl.store(first + neurons, grad_gain * (1 - alpha), live)
    tl.store(first + 2 * neurons, grad_bias * (1 - alpha), live)
    tl.store(first + 3 * neurons, grad_delay, live)


class _Fire(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> tuple[Tensor, Tensor]:
        drive, *tensors, mode, dropout = given
        alpha, scale, shift, delay, lengths = (None if part is None else part.contiguous() for part in tensors)
        drive = drive.contiguous()
        (batch, steps, neurons), draws = drive.shape, dropout_draws(drive, held=alpha is None) if dropout else None
        sent, counts = torch.empty_like(drive), drive.new_empty(batch, neurons)
        shared = drive, alpha, scale, shift, delay, draws, lengths, None if alpha is None else torch.empty_like(drive)
        ctx.grid, ctx.settings = (batch, triton.cdiv(neurons, BLOCK)), (float(dropout), steps, neurons, mode, BLOCK)
        _fire[ctx.grid](*shared, sent, counts, *ctx.settings)
        ctx.save_for_backward(*shared)
        ctx.set_materialize_grads(False)
        return sent, counts.sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, grad_count: Tensor | None) -> tuple[Tensor | None, ...]:
        drive, learn_delays = ctx.saved_tensors[0], ctx.needs_input_grad[4]
        grad = torch.zeros_like(drive) if grad is None else grad.contiguous()
        grad_drive, sums = torch.empty_like(drive), drive.new_empty(len(drive), 4, drive.shape[2])
        _unfire[ctx.grid](*ctx.saved_tensors, grad, grad_count, grad_drive, sums, *ctx.settings, learn_delays)
        grads = zip(sums.sum(0), ctx.needs_input_grad[1:5], strict=True)
        return grad_drive, *(total if needed else None for total, needed in grads), None, None, None


def fused_layer(
    drive: Tensor,
    alpha: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mode: int,
    delay: Tensor | None,
    dropout: float,
    weight: Tensor,
    lengths: Tensor,
    measured: bool = True,
    log_rate: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Compute what `reference.fused_layer` does. The synapses are left to a dense product."""
    received, fired = _Fire.apply(drive, alpha, scale, shift, delay, lengths, mode, dropout)
    return *linear(received, weight, lengths, measured, log_rate), fired, received
