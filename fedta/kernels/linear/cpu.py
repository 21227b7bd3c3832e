"""`linear` in numba: each event adds a row, in the forward product and in the weight's gradient."""

from typing import Any

import torch
from torch import Tensor

from fedta.kernels.arrays import arrays
from fedta.kernels.in_parts import in_parts
from fedta.kernels.lanes import padded
from fedta.kernels.linear.products import Gradient, gather, scatter
from fedta.kernels.linear.rows import Rows, list_events
from fedta.kernels.linear.wide import is_wide, wide_product
from fedta.kernels.moments import Drive, as_drive
from fedta.kernels.moments.cpu import counted_rows, gradient_line, mean_and_variance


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


def linear(received: Tensor, weight: Tensor, lengths: Tensor, measured: bool = True) -> Drive:
    """Compute what `reference.linear` does. Input that is dense, or that needs a gradient, is multiplied densely."""
    (_, steps, channels), size = received.shape, weight.shape[1]
    drive = None
    if not received.requires_grad:
        if is_wide(received):
            drive = wide_product(received, weight)
        elif (events := list_events(received, channels)) is not None:
            return trimmed(_Narrow.apply(padded(weight), events, lengths, measured), size)
    if drive is None:
        drive = in_parts(torch.matmul, received.to_dense(), weight, steps * channels * size)
    return trimmed(as_drive(drive, lengths, measured), size)
