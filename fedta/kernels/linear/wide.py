"""The product of a wide input, such as a camera's, with weights far larger than the cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import arrays
from fedta.kernels.lanes import padded
from fedta.kernels.linear.products import gather
from fedta.kernels.linear.rows import Rows, list_events, transposed

BLOCK = 512  # channels of a wide input whose weights are in cache at once


def is_wide(received: Tensor) -> bool:
    """Tell whether the weights for this input [batch, time, in] are larger than their drive, and than the cache."""
    batch, steps, channels = received.shape
    return channels > max(batch * steps, BLOCK)


def wide_product(received: Tensor, weight: Tensor) -> Tensor | None:
    """Return `received @ weight`, padded to whole lanes. Return None if a dense product would be as quick."""
    if (events := list_events(received, BLOCK)) is None:
        return None
    batch, steps, _ = received.shape
    drive: Tensor = _Wide.apply(padded(weight), events, batch * steps)
    return drive.unflatten(0, (batch, steps))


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
