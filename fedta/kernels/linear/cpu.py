"""`linear` in numba: each event adds a row, in the forward product and in the weight's gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import arrays
from fedta.kernels.lanes import padded
from fedta.kernels.linear import reference
from fedta.kernels.linear.products import Gradient, gather, scatter
from fedta.kernels.linear.rows import Rows, from_dense, from_entries, row_starts, transposed
from fedta.kernels.moments import Drive, moments
from fedta.kernels.moments.cpu import gradient_line, mean_and_variance
from fedta.kernels.moments.reference import step_mask

DENSE_ABOVE = 0.4  # the share of non-zero inputs at which multiplying everything is as quick
BLOCK = 512  # channels of a wide input whose weights are in cache at once


def deliver(events: Rows, weight: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Multiply `events`, listed by time step, with the weights. Return the drive, its mean and its variance."""
    drive = weight.new_empty(len(lengths), (len(events.starts) - 1) // len(lengths), weight.shape[1])
    rows, result, counted = arrays(weight, drive.flatten(0, 1), step_mask(lengths, drive.shape[1]).flatten())
    sums = gather(events, rows, result, counted, len(weight))
    return drive, *mean_and_variance(torch.from_numpy(sums), lengths)


def joined_gradient(drive: Tensor, mean: Tensor, lengths: Tensor, *grads: Tensor) -> Gradient:
    """Combine the gradients of the three results of `deliver` into the gradient of the drive."""
    line, counted = gradient_line(mean, lengths, *grads[1:]), step_mask(lengths, drive.shape[1])
    counted = counted & line.any()  # before a leak the statistics are unused, and the drive need not be read again
    return Gradient(*arrays(grads[0].flatten(0, 1), drive.flatten(0, 1), line, counted.flatten()))


def trimmed(drive: tuple[Tensor, ...], size: int) -> Drive:
    """Remove the neurons that `padded` added."""
    return Drive(*(part if part.shape[-1] == size else part[..., :size] for part in drive))


class _Narrow(torch.autograd.Function):
    """The product for weights that fit in the cache. It sums the statistics in the same pass."""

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


class _Wide(torch.autograd.Function):
    """The product for weights far larger than the cache, which pass through it only once in each direction."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, events: Rows, steps: int) -> Tensor:
        drive, (rows,) = weight.new_empty(steps, weight.shape[1]), arrays(weight)
        gather(events, rows, drive.numpy(), np.zeros(steps, bool), BLOCK)
        ctx.events, ctx.channels = events, len(weight)
        return drive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        grad_weight, (rows,) = grad.new_empty(ctx.channels, grad.shape[1]), arrays(grad)
        by_channel = transposed(ctx.events, len(grad), BLOCK)
        gather(by_channel, rows, grad_weight.numpy(), np.zeros(ctx.channels, bool), len(grad))
        return grad_weight, None, None


def list_events(received: Tensor, block: int) -> Rows | None:
    """List the non-zero inputs, in blocks of `block` channels. Return None if a dense product would be as quick."""
    batch, steps, channels = received.shape
    if received.is_sparse:
        (sample, step, channel), values = arrays(received._indices(), received._values())
        listed = (channel // block * batch + sample) * steps + step
        return from_entries(listed, channel % block, values, -(-channels // block) * batch * steps)
    (matrix,) = arrays(received.flatten(0, 1))
    starts = row_starts(matrix, block)
    return None if starts[-1] > DENSE_ABOVE * matrix.size else from_dense(matrix, starts, block)


def linear(received: Tensor, weight: Tensor, lengths: Tensor) -> Drive:
    """Compute what `reference.linear` does. Input that is dense, or that needs a gradient, goes to the reference."""
    (batch, steps, channels), size = received.shape, weight.shape[1]
    if received.requires_grad:
        return reference.linear(received, weight, lengths)
    rows = batch * steps
    block = BLOCK if channels > max(rows, BLOCK) else channels
    if (events := list_events(received, block)) is None:
        return reference.linear(received, weight, lengths)
    if block == channels:
        return trimmed(_Narrow.apply(padded(weight), events, lengths), size)
    return trimmed(moments(_Wide.apply(padded(weight), events, rows).unflatten(0, (batch, steps)), lengths), size)
