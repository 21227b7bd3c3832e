"""`normalise` in Triton. The work is tiny, so what this saves is some twenty launches for each layer."""

from math import inf
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.normalise import reference

BLOCK = 128
EPSILON = tl.constexpr(reference.EPSILON)


@triton.jit
def _normalised(
    means: tl.tensor, variances: tl.tensor, scales: tl.tensor, shifts: tl.tensor, n: tl.tensor, live: tl.tensor
) -> tuple[tl.tensor, ...]:
    mean, inverse = tl.load(means + n, live), tl.rsqrt(tl.load(variances + n, live, other=1.0) + EPSILON)
    a = tl.load(scales + n, live) * inverse
    return mean, inverse, a, tl.load(shifts + n, live) - a * mean


@triton.jit(do_not_specialize=["channels"])
def _forward(
    means: tl.tensor,
    variances: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    results: tl.tensor,
    max_shift: tl.tensor,
    channels: tl.tensor,
    block: tl.constexpr,
) -> None:
    n = tl.program_id(0) * block + tl.arange(0, block)
    live = n < channels
    _, _, a, b = _normalised(means, variances, scales, shifts, n, live)
    tl.store(results + n, a, live)
    tl.store(results + channels + n, tl.where(b > max_shift, max_shift, b), live)


@triton.jit(do_not_specialize=["channels"])
def _backward(
    means: tl.tensor,
    variances: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    grads_a: tl.tensor,
    grads_b: tl.tensor,
    results: tl.tensor,
    max_shift: tl.tensor,
    channels: tl.tensor,
    block: tl.constexpr,
) -> None:
    n = tl.program_id(0) * block + tl.arange(0, block)
    live = n < channels
    mean, inverse, a, b = _normalised(means, variances, scales, shifts, n, live)
    grad_b = tl.where(b > max_shift, 0.0, tl.load(grads_b + n, live))
    grad_a = tl.load(grads_a + n, live) - grad_b * mean
    tl.store(results + n, -grad_b * a, live)
    tl.store(results + channels + n, -0.5 * grad_a * a * inverse * inverse, live)
    tl.store(results + 2 * channels + n, grad_a * inverse, live)
    tl.store(results + 3 * channels + n, grad_b, live)


def _launch(kernel: Any, tensors: list[Tensor], outputs: int, max_shift: float) -> tuple[Tensor, ...]:
    channels = len(tensors[0])
    results = tensors[0].new_empty(outputs, channels)
    kernel[(triton.cdiv(channels, BLOCK),)](*(t.contiguous() for t in tensors), results, max_shift, channels, BLOCK)
    return results.unbind()


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> tuple[Tensor, ...]:
        *tensors, max_shift = given
        ctx.save_for_backward(*tensors)
        ctx.max_shift = inf if max_shift is None else max_shift
        return _launch(_forward, tensors, 2, ctx.max_shift)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *_launch(_backward, [*ctx.saved_tensors, *grads], 4, ctx.max_shift), None


normalise = _Normalise.apply
