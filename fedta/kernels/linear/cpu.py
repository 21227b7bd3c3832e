"""`linear` in numba: each event adds a row, in the forward product and in the weight's gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import arrays
from fedta.kernels.in_parts import in_parts
from fedta.kernels.lanes import padded
from fedta.kernels.linear.products import Gradient, gather, scatter
from fedta.kernels.linear.rows import Rows, from_dense, from_entries, row_starts, transposed
from fedta.kernels.moments import Drive, as_drive
from fedta.kernels.moments.cpu import counted_rows, gradient_line, mean_and_variance

DENSE_ABOVE = 0.4  # the share of non-zero inputs at which multiplying everything is as quick
BLOCK = 512  # channels of a wide input whose weights are in cache at once


def deliver(events: Rows, weight: Tensor, lengths: Tensor, measured: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Multiply `events`, listed by time step, with the weights. Return the drive, its mean and its variance."""
    rows, ends = arrays(weight, lengths)
    drive = weight.new_empty(len(ends), (len(events.starts) - 1) // len(ends), rows.shape[1])
    sums = gather(events, rows, drive.flatten(0, 1).numpy(), counted_rows(ends * measured, drive.shape[1]), len(rows))
    return drive, *mean_and_variance(sums, ends)


def joined_gradient(drive: Tensor, mean: Tensor, lengths: Tensor, *grads: Tensor) -> Gradient:
    """Combine the gradients of the three results of `deliver` into the gradient of the drive."""
    direct, values, ends = arrays(grads[0].flatten(0, 1), drive.flatten(0, 1), lengths)
    line = gradient_line(*arrays(mean), ends, *arrays(*grads[1:]))
    # Where the statistics went unused, the drive need not be read again.
    return Gradient(direct, values, line, counted_rows(ends * line.any(), drive.shape[1]))


def trimmed(drive: tuple[Tensor, ...], size: int) -> Drive:
    """Remove the neurons that `padded` added."""
    return Drive(*(part if part.shape[-1] == size else part[..., :size] for part in drive))


class _Narrow(torch.autograd.Function):
    """The product for weights that fit in the cache. It sums the statistics in the same pass."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, events: Rows, lengths: Tensor, measured: bool) -> tuple[Tensor, ...]:
        drive, mean, variance = deliver(events, weight, lengths, measured)
        ctx.save_for_backward(drive, mean, lengths)
        ctx.events, ctx.shape = events, weight.shape
        return drive, mean, variance

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad_weight = grads[0].new_empty(ctx.shape)
        scatter(ctx.events, joined_gradient(*ctx.saved_tensors, *grads), grad_weight.numpy())
        return grad_weight, None, None, None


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


def linear(received: Tensor, weight: Tensor, lengths: Tensor, measured: bool = True) -> Drive:
    """Compute what `reference.linear` does. Input that is dense, or that needs a gradient, is multiplied densely."""
    (batch, steps, channels), size = received.shape, weight.shape[1]
    rows = batch * steps
    block = BLOCK if channels > max(rows, BLOCK) else channels
    if received.requires_grad or (events := list_events(received, block)) is None:
        drive = in_parts(torch.matmul, received.to_dense(), weight, steps * channels * size)
    elif block == channels:
        return trimmed(_Narrow.apply(padded(weight), events, lengths, measured), size)
    else:
        drive = _Wide.apply(padded(weight), events, rows).unflatten(0, (batch, steps))
    return trimmed(as_drive(drive, lengths, measured), size)
