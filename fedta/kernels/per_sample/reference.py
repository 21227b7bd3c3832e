"""`per_sample` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor

from fedta.kernels.per_sample import SampleGradients


def per_sample(grad: Tensor, received: Tensor, inputs: int) -> SampleGradients:
    """Return the squared norm of each sample's gradient, and a function that sums the gradients with given factors.

    A sample's gradient is `Σₜ xₜ ⊗ δₜ`, for `received` x [batch, time, in] and `grad` δ [batch, time, out]. Its squared
    norm is also `Σₜₛ (xₜ·xₛ)(δₜ·δₛ)`, which is less work where there are few time steps.
    """
    received, (_, steps, outputs) = received.detach().to_dense(), grad.shape
    if steps * (inputs + outputs) < inputs * outputs:
        terms = (received @ received.mT) * (grad @ grad.mT)
        # Terms can cancel. The margin for their rounding keeps the result from falling under the true norm.
        squares = terms.sum((1, 2)).clamp(min=0) + 2 * torch.finfo(grad.dtype).eps * terms.abs().sum((1, 2))
    else:
        squares = (received.mT @ grad).square().sum((1, 2))
    return SampleGradients(
        squares, lambda factors: received.flatten(0, 1).T @ (grad * factors[:, None, None]).flatten(0, 1)
    )
