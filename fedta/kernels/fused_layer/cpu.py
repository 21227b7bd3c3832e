"""`fused_layer` in numba. Spikes are only bits and lists, and have a gradient only where the surrogate is not zero."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import Array
from fedta.kernels.axon.cpu import draw_key
from fedta.kernels.fused_layer import scans
from fedta.kernels.fused_layer.bits import Spikes, binary_digits
from fedta.kernels.lanes import WIDTH, as_lanes, empty_lanes, from_lanes
from fedta.kernels.lif import HARD_RESET
from fedta.kernels.linear.drives import Integrator
from fedta.kernels.linear.products import deliver, scatter


def _whole_steps(delay: Tensor | None, size: int, steps: int) -> Array:
    """Round the delays, and keep them from 0 to `steps` even if they are NaN, since the kernels check no index."""
    whole = np.zeros(size, np.int64)
    if delay is not None:
        whole[: len(delay)] = np.fmin(np.fmax(delay.numpy(force=True).round(), 0), steps)
    return whole


class _FusedLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> tuple[Any, ...]:
        drive, alpha, scale, shift, mode, delay, dropout, weight, lengths, measured, log_rate = given
        (batch, steps, size), rows = drive.shape, as_lanes(drive)
        ctx.integrator = integrator = Integrator((batch, steps, weight.shape[1]), lengths, measured, log_rate)
        # An added neuron has no gain and no bias, so it never nears the threshold.
        neurons, ctx.affine = empty_lanes(3, size), np.concatenate([as_lanes(scale), as_lanes(shift)])
        neurons[scans.ALPHA] = 0 if alpha is None else as_lanes(alpha)
        neurons[scans.GAIN :] = (1 - neurons[scans.ALPHA]) * ctx.affine
        kept, arrived, wanted = np.empty((3, len(rows), rows.shape[1] // WIDTH), np.int64)
        ctx.layer = layer = scans.Layer(
            drive=rows,
            lengths=integrator.lengths,
            neurons=neurons,
            remembers=alpha is not None,
            hard=mode == HARD_RESET,
            delay=_whole_steps(delay, rows.shape[1], steps),
            delays_learn=delay is not None and delay.requires_grad,
            size=size,
            key=draw_key(dropout),
            dropout=float(dropout),
            kept=kept,
            arrived=arrived,
            wanted=wanted,
        )
        fired = np.empty(batch, np.int64)
        scans.fire(layer, binary_digits(layer.delay), fired)
        spikes = Spikes(arrived, 1 / (1 - dropout))
        ctx.events, ctx.relative = spikes.changes(steps)
        ctx.weight, ctx.value = as_lanes(weight), spikes.value
        sent = integrator.results(deliver(ctx.events, ctx.relative, ctx.weight, integrator.output))
        return *sent, torch.from_numpy(np.array(fired.sum(), np.float32)), spikes

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        layer, integrator, size = ctx.layer, ctx.integrator, len(ctx.weight)
        (batch, steps, outputs), gradient = integrator.shape, integrator.gradient(*grads[:3])
        grad_weight = grad_rate = None
        if any(ctx.needs_input_grad[7:]):  # the weight or the leak
            rows, falls = scatter(ctx.events, ctx.relative, gradient, size)
            grad_weight, grad_rate = from_lanes(rows, (size, outputs)), integrator.rate_gradient(falls)
        # Each sample has its own sums, so that the result does not depend on the number of threads.
        grad_drive, sums = empty_lanes(*layer.drive.shape), empty_lanes(4 * batch, size).reshape(batch, 4, -1)
        sums.fill(0)
        factors = np.array([ctx.value, grads[3].item()], np.float32)
        scans.fire_backward(layer, ctx.weight, gradient, factors, grad_drive, sums)
        totals = sums.sum(0)
        # From the gain and the bias, which are `1 − α` times the scale and the shift, back to those three.
        charges = totals[scans.GAIN : scans.DELAY]
        totals[scans.ALPHA] -= (charges * ctx.affine).sum(0)
        charges *= 1 - layer.neurons[scans.ALPHA]
        grad_alpha, grad_scale, grad_shift, grad_delay = (torch.from_numpy(total[:size]) for total in totals)
        of_neurons = grad_alpha if layer.remembers else None, grad_scale, grad_shift, None
        of_axons = grad_delay if layer.delays_learn else None, None
        return from_lanes(grad_drive, (batch, steps, size)), *of_neurons, *of_axons, grad_weight, None, None, grad_rate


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
) -> tuple[Any, ...]:
    """Compute what `reference.fused_layer` does. What arrived is `Spikes`, and not a tensor."""
    results: tuple[Any, ...] = _FusedLayer.apply(
        drive, alpha, scale, shift, mode, delay, dropout, weight, lengths, measured, log_rate
    )
    return results
