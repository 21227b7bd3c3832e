"""`linear` in numba: each event adds a row, in the forward product and in the weight's gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.in_parts import in_parts
from fedta.kernels.lanes import as_lanes, from_lanes
from fedta.kernels.linear.drives import Integrator
from fedta.kernels.linear.products import deliver, scatter
from fedta.kernels.linear.reference import integrated
from fedta.kernels.linear.rows import DENSE_ABOVE, list_events
from fedta.kernels.linear.wide import is_wide, wide_product
from fedta.kernels.moments import Drive

# With so few channels, the weights of 64 neurons about fit in the first-level cache, and events pay for longer.
FEW_CHANNELS, FEW_DENSE_ABOVE = 160, 0.6


class _Narrow(torch.autograd.Function):
    """The product for weights that fit in the cache. It applies the leak and sums the statistics in the same pass."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, log_rate: Tensor | None, settings: tuple) -> tuple[Tensor, ...]:
        events, (batch, steps, _), lengths, measured = settings
        ctx.integrator = integrator = Integrator((batch, steps, weight.shape[1]), lengths, measured, log_rate)
        ctx.events, ctx.relative, ctx.shape = events, np.zeros(batch * steps, bool), weight.shape
        return integrator.results(deliver(ctx.events, ctx.relative, as_lanes(weight), integrator.output))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad_weight, falls = scatter(ctx.events, ctx.relative, ctx.integrator.gradient(*grads), ctx.shape[0])
        return from_lanes(grad_weight, ctx.shape), ctx.integrator.rate_gradient(falls), None


def linear(
    received: Tensor, weight: Tensor, lengths: Tensor, measured: bool = True, log_rate: Tensor | None = None
) -> Drive:
    """Compute what `reference.linear` does. Input that is dense, or that needs a gradient, is multiplied densely."""
    (_, steps, channels), size = received.shape, weight.shape[1]
    drive, limit = None, FEW_DENSE_ABOVE if channels <= FEW_CHANNELS else DENSE_ABOVE
    if not received.requires_grad:
        if is_wide(received):
            drive = wide_product(received, weight)
        elif (events := list_events(received, limit)) is not None:
            return Drive(*_Narrow.apply(weight, log_rate, (events, received.shape, lengths, measured)))
    if drive is None:
        drive = in_parts(torch.matmul, received.to_dense(), weight, steps * channels * size)
    return integrated(drive if drive.shape[2] == size else drive[..., :size], lengths, measured, log_rate)
