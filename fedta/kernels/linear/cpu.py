"""`linear` in numba: each event adds a row, in the forward product and in the weight's gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import arrays
from fedta.kernels.lanes import padded
from fedta.kernels.linear import reference
from fedta.kernels.linear.products import Gradient, gather, scatter
from fedta.kernels.linear.rows import Rows, from_dense, from_entries, row_starts
from fedta.kernels.moments import Drive, moments
from fedta.kernels.moments.cpu import gradient_line, mean_and_variance
from fedta.kernels.moments.reference import step_mask

DENSE_ABOVE = 0.4  # the share of non-zero inputs at which multiplying everything is as quick


def deliver(events: Rows, weight: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The drive of `events`, listed by step, with its mean and variance."""
    drive = weight.new_empty(len(lengths), (len(events.starts) - 1) // len(lengths), weight.shape[1])
    sums = gather(events, *arrays(weight, drive.flatten(0, 1), step_mask(lengths, drive.shape[1]).flatten()))
    return drive, *mean_and_variance(torch.from_numpy(sums), lengths)


def joined_gradient(drive: Tensor, mean: Tensor, lengths: Tensor, *grads: Tensor) -> Gradient:
    """From the gradients of the three results of `deliver`."""
    line, counted = gradient_line(mean, lengths, *grads[1:]), step_mask(lengths, drive.shape[1])
    return Gradient(*arrays(grads[0].flatten(0, 1), drive.flatten(0, 1), line, counted.flatten()))


def trimmed(drive: tuple[Tensor, ...], size: int) -> Drive:
    """Without the neurons that `padded` added."""
    return Drive(*(part if part.shape[-1] == size else part[..., :size] for part in drive))


class _ByStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, events: Rows, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        drive, mean, variance = deliver(events, weight, lengths)
        ctx.save_for_backward(drive, mean, lengths)
        ctx.events, ctx.shape = events, weight.shape
        return drive, mean, variance

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        grad_weight = grads[0].new_empty(ctx.shape)
        scatter(ctx.events, joined_gradient(*ctx.saved_tensors, *grads), grad_weight.numpy())
        return grad_weight, None, None


class _ByChannel(torch.autograd.Function):
    """For more channels than steps. The weights then pass through once, and it is the drive that stays in cache."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, events: Rows, steps: int) -> Tensor:
        drive, (rows,) = weight.new_empty(steps, weight.shape[1]), arrays(weight)
        ctx.events, ctx.uncounted = events, np.zeros(len(weight), bool)
        scatter(events, Gradient(rows, rows, rows, ctx.uncounted), drive.numpy())
        return drive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        grad_weight = grad.new_empty(len(ctx.uncounted), grad.shape[1])
        gather(ctx.events, grad.contiguous().numpy(), grad_weight.numpy(), ctx.uncounted)
        return grad_weight, None, None


def linear(received: Tensor, weight: Tensor, lengths: Tensor) -> Drive:
    (batch, steps, channels), size = received.shape, weight.shape[1]
    if received.requires_grad:
        return reference.linear(received, weight, lengths)
    if received.is_sparse:
        (sample, step, channel), values = arrays(received._indices(), received._values())
        if channels > batch * steps:
            events = from_entries(channel, sample * steps + step, values, channels)
            drive = _ByChannel.apply(padded(weight), events, batch * steps)
            return trimmed(moments(drive.unflatten(0, (batch, steps)), lengths), size)
        events = from_entries(sample * steps + step, channel, values, batch * steps)
    else:
        (matrix,) = arrays(received.flatten(0, 1))
        starts = row_starts(matrix)
        if starts[-1] > DENSE_ABOVE * matrix.size:
            return reference.linear(received, weight, lengths)
        events = from_dense(matrix, starts)
    return trimmed(_ByStep.apply(padded(weight), events, lengths), size)
