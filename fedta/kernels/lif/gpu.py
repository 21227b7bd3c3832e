"""`lif_scan` in Triton: each program keeps a block of one sample's neurons in registers for all steps."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.lif import reference

BLOCK = 128
STAGES = tl.constexpr(4)  # steps whose loads are in flight at once
HARD_RESET, SOFT_RESET = tl.constexpr(reference.HARD_RESET), tl.constexpr(reference.SOFT_RESET)
NO_SPIKES = tl.constexpr(reference.NO_SPIKES)


@triton.jit
def after_reset(voltage: tl.tensor, mode: tl.constexpr) -> tl.tensor:
    """Return what is left of the voltage for the next step."""
    if mode == HARD_RESET:
        voltage = tl.where(voltage > 1.0, 0.0, voltage)
    elif mode == SOFT_RESET:
        voltage = tl.where(voltage > 1.0, voltage - 1.0, voltage)
    return voltage


@triton.jit
def voltage_gradient(voltage: tl.tensor, grad: tl.tensor, carried: tl.tensor, mode: tl.constexpr) -> tl.tensor:
    """Join the gradient of this step's output with the one that is `carried` back from the next step."""
    near = tl.abs(voltage - 1.0) <= 0.5
    if mode == HARD_RESET:
        grad = tl.where(near, grad, 0.0) + tl.where(voltage > 1.0, 0.0, carried)
    elif mode == SOFT_RESET:
        grad = tl.where(near, grad, carried)
    else:
        grad += carried
    return grad


@triton.jit(do_not_specialize=["steps", "neurons"])
def _forward(
    drives: tl.tensor,
    alphas: tl.tensor,
    gains: tl.tensor,
    biases: tl.tensor,
    voltages: tl.tensor,
    outputs: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    mode: tl.constexpr,
    block: tl.constexpr,
) -> None:
    n = tl.program_id(1) * block + tl.arange(0, block)
    live = n < neurons
    alpha, gain, bias = tl.load(alphas + n, live), tl.load(gains + n, live), tl.load(biases + n, live)
    at = tl.program_id(0).to(tl.int64) * steps * neurons + n
    voltage = tl.zeros([block], tl.float32)
    for _ in tl.range(steps, num_stages=STAGES):
        voltage = alpha * after_reset(voltage, mode) + (gain * tl.load(drives + at, live) + bias)
        tl.store(voltages + at, voltage, live)
        if mode != NO_SPIKES:
            tl.store(outputs + at, tl.where(voltage > 1.0, 1.0, 0.0), live)
        at += neurons


@triton.jit(do_not_specialize=["steps", "neurons"])
def _backward(
    grads: tl.tensor,
    drives: tl.tensor,
    voltages: tl.tensor,
    alphas: tl.tensor,
    gains: tl.tensor,
    grad_drives: tl.tensor,
    sums: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    mode: tl.constexpr,
    block: tl.constexpr,
) -> None:
    sample = tl.program_id(0).to(tl.int64)
    n = tl.program_id(1) * block + tl.arange(0, block)
    live = n < neurons
    alpha, gain = tl.load(alphas + n, live), tl.load(gains + n, live)
    at = ((sample + 1) * steps - 1) * neurons + n
    grad_voltage = tl.zeros([block], tl.float32)
    grad_alpha = tl.zeros([block], tl.float32)
    grad_gain = tl.zeros([block], tl.float32)
    grad_bias = tl.zeros([block], tl.float32)
    for _ in tl.range(steps, num_stages=STAGES):
        voltage, grad = tl.load(voltages + at, live), tl.load(grads + at, live)
        grad_alpha += grad_voltage * after_reset(voltage, mode)
        grad_voltage = voltage_gradient(voltage, grad, grad_voltage * alpha, mode)
        tl.store(grad_drives + at, grad_voltage * gain, live)
        grad_gain += grad_voltage * tl.load(drives + at, live)
        grad_bias += grad_voltage
        at -= neurons
    first = sums + sample * 3 * neurons + n
    tl.store(first, grad_alpha, live)
    tl.store(first + neurons, grad_gain, live)
    tl.store(first + 2 * neurons, grad_bias, live)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, alpha: Tensor, gain: Tensor, bias: Tensor, mode: int) -> Tensor:
        drive, alpha, gain, bias = (tensor.contiguous() for tensor in (drive, alpha, gain, bias))
        batch, steps, neurons = drive.shape
        voltage = torch.empty_like(drive)
        output = voltage if mode == reference.NO_SPIKES else torch.empty_like(drive)
        _forward[batch, triton.cdiv(neurons, BLOCK)](
            drive, alpha, gain, bias, voltage, output, steps, neurons, mode, BLOCK
        )
        ctx.save_for_backward(drive, voltage, alpha, gain)
        ctx.mode = mode
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        batch, steps, neurons = grad.shape
        grad_drive, sums = grad.new_empty(grad.shape), grad.new_empty(batch, 3, neurons)
        _backward[batch, triton.cdiv(neurons, BLOCK)](
            grad.contiguous(), *ctx.saved_tensors, grad_drive, sums, steps, neurons, ctx.mode, BLOCK
        )
        return grad_drive, *sums.sum(0), None


lif_scan = _Scan.apply
