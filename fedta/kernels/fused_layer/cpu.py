"""`fused_layer` in numba. Spikes are only bits and lists, and have a gradient only where the surrogate is not zero."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import arrays
from fedta.kernels.axon.cpu import draw_key
from fedta.kernels.fused_layer import scans
from fedta.kernels.lanes import WIDTH, padded
from fedta.kernels.lif import HARD_RESET
from fedta.kernels.lif.reference import leaky_input
from fedta.kernels.linear.cpu import deliver, joined_gradient, trimmed
from fedta.kernels.linear.products import scatter
from fedta.kernels.linear.rows import from_bits


class _FusedLayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, drive: Tensor, neurons: Tensor, delay: Tensor, weight: Tensor, lengths: Tensor, settings: tuple
    ) -> tuple[Any, ...]:
        (hard, dropout, measured), rows = settings, drive.flatten(0, 1)
        whole = delay.nan_to_num(0).round().clamp(0, drive.shape[1]).long()  # the kernels check no index
        (values, steps, weights), learn = arrays(neurons, whole, weight), ctx.needs_input_grad[2]
        ctx.layer = scans.Layer(values, steps, hard, len(weight), draw_key(dropout), dropout, weights, learn)
        arrived = np.zeros((len(rows), rows.shape[1] // WIDTH), np.int64)
        fired = scans.fire(*arrays(rows, lengths), ctx.layer, arrived)
        ctx.events = from_bits(arrived, 1 / (1 - dropout))
        sent, mean, variance = deliver(ctx.events, weight, lengths, measured)
        ctx.save_for_backward(drive, weight, sent, mean, lengths)
        return sent, mean, variance, drive.new_tensor(fired.sum()), ctx.events

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        drive, weight, sent, mean, lengths = ctx.saved_tensors
        gradient = joined_gradient(sent, mean, lengths, *grads[:3])
        grad_drive, grad_weight = drive.new_empty(drive.shape), None
        if ctx.needs_input_grad[3]:
            grad_weight = weight.new_empty(weight.shape)
            scatter(ctx.events, gradient, grad_weight.numpy())
        # Each sample has its own sums, so that the result does not depend on the number of threads.
        sums = np.zeros((len(drive), 4, drive.shape[2]), np.float32)
        results = grad_drive.flatten(0, 1).numpy(), sums
        scans.fire_backward(*arrays(drive.flatten(0, 1), lengths), ctx.layer, gradient, float(grads[3]), *results)
        totals = torch.from_numpy(sums.sum(0))
        return grad_drive, totals[:3], totals[3], grad_weight, None, None


def fused_layer(
    drive: Tensor,
    alpha: Tensor,
    scale: Tensor,
    shift: Tensor,
    mode: int,
    delay: Tensor | None,
    dropout: float,
    weight: Tensor,
    lengths: Tensor,
    measured: bool = True,
) -> tuple[Any, ...]:
    """Compute what `reference.fused_layer` does. The spikes that arrived are `Rows`, and not a tensor."""
    delay = torch.zeros_like(alpha) if delay is None else delay
    # An added neuron has no gain and no bias, so it never nears the threshold.
    tensors = map(padded, (drive, torch.stack([alpha, *leaky_input(alpha, scale, shift)]), delay, weight))
    *sent, fired, events = _FusedLayer.apply(*tensors, lengths, (mode == HARD_RESET, float(dropout), measured))
    return *trimmed(tuple(sent), weight.shape[1]), fired, events
