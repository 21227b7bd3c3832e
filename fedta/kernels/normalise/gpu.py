"""`normalise` and `batch_norm` in Triton. The work is tiny, so what this saves is some thirty launches for each norm.

One program does a forward pass, since it must read the count of batches for all channels before it raises it.
"""

from math import inf
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fedta.kernels.normalise import reference
from fedta.kernels.normalise.reference import Settings

BLOCK, ROWS, COLUMNS = 512, 32, 32  # channels for `normalise`; samples and channels for `batch_norm`
EPSILON, MOMENTUM = tl.constexpr(reference.EPSILON), tl.constexpr(reference.MOMENTUM)
# The rows of the table that a forward pass leaves for the backward pass.
TABLE_ROWS = 8
A, B, MEAN, INVERSE, BY_MEAN, BY_VARIANCE, UNLIMITED, BATCH_MEAN = map(tl.constexpr, range(TABLE_ROWS))


@triton.jit
def _next_momentum(batches: tl.tensor) -> tl.tensor:
    momentum = 0.0
    if batches is not None:
        count = tl.load(batches) + 1
        tl.debug_barrier()  # every warp reads before one writes
        tl.store(batches, count)
        momentum = tl.maximum(1 / count, MOMENTUM)
    return momentum


@triton.jit
def _affine(
    mean: tl.tensor,
    variance: tl.tensor,
    n: tl.tensor,
    momentum: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    running_means: tl.tensor,
    running_variances: tl.tensor,
    alignment: tl.tensor,
    table: tl.tensor,
    max_shift: tl.tensor,
    through_mean: tl.tensor,
    channels: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Track and align the statistics of the channels `n`, fill in their part of the table, and return `a` and `b`."""
    live, factor = n < channels, 1.0
    tl.store(table + BATCH_MEAN * channels + n, mean, live)
    if running_means is not None:
        old_mean, old_variance = tl.load(running_means + n, live), tl.load(running_variances + n, live)
        tl.debug_barrier()  # several warps may hold one channel
        tl.store(running_means + n, (1 - momentum) * old_mean + momentum * mean, live)
        tl.store(running_variances + n, (1 - momentum) * old_variance + momentum * variance, live)
    if alignment is not None:
        mean, factor = mean + tl.load(alignment + n, live), tl.load(alignment + channels + n, live, other=1.0)
    inverse = tl.rsqrt(variance * factor + EPSILON)
    a = tl.load(scales + n, live) * inverse
    unlimited = tl.load(shifts + n, live) - a * mean
    b = tl.where(unlimited > max_shift, max_shift, unlimited)
    tl.store(table + A * channels + n, a, live)
    tl.store(table + B * channels + n, b, live)
    tl.store(table + MEAN * channels + n, mean, live)
    tl.store(table + INVERSE * channels + n, inverse, live)
    tl.store(table + BY_MEAN * channels + n, -a * through_mean, live)
    tl.store(table + BY_VARIANCE * channels + n, -0.5 * a * inverse * inverse * factor, live)
    tl.store(table + UNLIMITED * channels + n, tl.where(unlimited > max_shift, 0.0, 1.0), live)
    return a, b


@triton.jit
def _gradients(
    grad_a: tl.tensor, grad_b: tl.tensor, n: tl.tensor, table: tl.tensor, grads: tl.tensor, channels: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Store the gradients of the mean, the variance, the scale and the shift, and return the first two."""
    live, own = n < channels, table + n
    grad_b *= tl.load(own + UNLIMITED * channels, live)
    grad_a -= grad_b * tl.load(own + MEAN * channels, live)
    grad_mean = grad_b * tl.load(own + BY_MEAN * channels, live)
    grad_variance = grad_a * tl.load(own + BY_VARIANCE * channels, live)
    tl.store(grads + n, grad_mean, live)
    tl.store(grads + channels + n, grad_variance, live)
    tl.store(grads + 2 * channels + n, grad_a * tl.load(own + INVERSE * channels, live), live)
    tl.store(grads + 3 * channels + n, grad_b, live)
    return grad_mean, grad_variance


@triton.jit(do_not_specialize=["channels"])
def _forward(
    means: tl.tensor,
    variances: tl.tensor,
    batches: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    running_means: tl.tensor,
    running_variances: tl.tensor,
    alignment: tl.tensor,
    table: tl.tensor,
    max_shift: tl.tensor,
    through_mean: tl.tensor,
    channels: tl.tensor,
    block: tl.constexpr,
) -> None:
    momentum = _next_momentum(batches)
    for first in range(0, channels, block):
        n = first + tl.arange(0, block)
        mean, variance = tl.load(means + n, n < channels), tl.load(variances + n, n < channels, other=1.0)
        _affine(
            mean, variance, n, momentum, scales, shifts, running_means, running_variances, alignment, table,
            max_shift, through_mean, channels,
        )  # fmt: skip


@triton.jit(do_not_specialize=["channels"])
def _backward(
    grads_a: tl.tensor, grads_b: tl.tensor, table: tl.tensor, grads: tl.tensor, channels: tl.tensor, block: tl.constexpr
) -> None:
    n = tl.program_id(0) * block + tl.arange(0, block)
    _gradients(tl.load(grads_a + n, n < channels), tl.load(grads_b + n, n < channels), n, table, grads, channels)


@triton.jit(do_not_specialize=["channels", "batch"])
def _rows_forward(
    values: tl.tensor,
    results: tl.tensor,
    batches: tl.tensor,
    scales: tl.tensor,
    shifts: tl.tensor,
    running_means: tl.tensor,
    running_variances: tl.tensor,
    alignment: tl.tensor,
    table: tl.tensor,
    max_shift: tl.tensor,
    through_mean: tl.tensor,
    channels: tl.tensor,
    batch: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    momentum, row = _next_momentum(batches), tl.arange(0, rows)[:, None]
    for first in range(0, channels, block):
        n = first + tl.arange(0, block)
        total, squares = tl.zeros([rows, block], tl.float32), tl.zeros([rows, block], tl.float32)
        for start in range(0, batch, rows):
            total += tl.load(values + (start + row) * channels + n, (start + row < batch) & (n < channels), other=0.0)
        mean = tl.sum(total, 0) / batch
        for start in range(0, batch, rows):
            held = (start + row < batch) & (n < channels)
            deviation = tl.where(held, tl.load(values + (start + row) * channels + n, held) - mean, 0.0)
            squares += deviation * deviation
        a, b = _affine(
            mean, tl.sum(squares, 0) / batch, n, momentum, scales, shifts, running_means, running_variances, alignment,
            table, max_shift, through_mean, channels,
        )  # fmt: skip
        for start in range(0, batch, rows):
            at, held = (start + row) * channels + n, (start + row < batch) & (n < channels)
            tl.store(results + at, a * tl.load(values + at, held) + b, held)


@triton.jit(do_not_specialize=["channels", "batch"])
def _rows_backward(
    grad_results: tl.tensor,
    values: tl.tensor,
    table: tl.tensor,
    grad_values: tl.tensor,
    grads: tl.tensor,
    channels: tl.tensor,
    batch: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    n, row = tl.program_id(0) * block + tl.arange(0, block), tl.arange(0, rows)[:, None]
    grad_a, grad_b = tl.zeros([rows, block], tl.float32), tl.zeros([rows, block], tl.float32)
    for start in range(0, batch, rows):
        at, held = (start + row) * channels + n, (start + row < batch) & (n < channels)
        grad = tl.load(grad_results + at, held, other=0.0)
        grad_a += grad * tl.load(values + at, held, other=0.0)
        grad_b += grad
    grad_mean, grad_variance = _gradients(tl.sum(grad_a, 0), tl.sum(grad_b, 0), n, table, grads, channels)
    a, mean = tl.load(table + A * channels + n, n < channels), tl.load(table + BATCH_MEAN * channels + n, n < channels)
    for start in range(0, batch, rows):
        at, held = (start + row) * channels + n, (start + row < batch) & (n < channels)
        measured = (grad_mean + 2 * grad_variance * (tl.load(values + at, held) - mean)) / batch
        tl.store(grad_values + at, a * tl.load(grad_results + at, held) + measured, held)


def _norm_arguments(scale: Tensor, shift: Tensor, settings: Settings) -> tuple[Tensor, tuple[Any, ...]]:
    """Return a new table, and the arguments that both forward kernels take."""
    table, (mean, variance, batches) = scale.new_empty(TABLE_ROWS, len(scale)), settings.running or (None,) * 3
    max_shift = inf if settings.max_shift is None else settings.max_shift
    tensors = batches, scale.contiguous(), shift.contiguous(), mean, variance, settings.alignment, table
    return table, (*tensors, max_shift, float(not settings.detaches_mean), len(scale))


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mean: Tensor, variance: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        ctx.table, arguments = _norm_arguments(*rest)
        _forward[(1,)](mean.contiguous(), variance.contiguous(), *arguments, BLOCK)
        return ctx.table[A.value], ctx.table[B.value]

    @staticmethod
    def backward(ctx: Any, grad_a: Tensor, grad_b: Tensor) -> tuple[Tensor | None, ...]:
        grads, grid = grad_a.new_empty(4, len(grad_a)), (triton.cdiv(len(grad_a), BLOCK),)
        _backward[grid](grad_a.contiguous(), grad_b.contiguous(), ctx.table, grads, len(grad_a), BLOCK)
        return *grads, None


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, *rest: Any) -> Tensor:
        values, results = values.contiguous(), values.new_empty(len(values), values.shape[2])
        table, arguments = _norm_arguments(*rest)
        _rows_forward[(1,)](values, results, *arguments, len(values), ROWS, COLUMNS)
        ctx.save_for_backward(values, table)
        return results

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (values, table), (batch, channels) = ctx.saved_tensors, grad.shape
        grad_values, grads = torch.empty_like(values), grad.new_empty(4, channels)
        tensors = grad.contiguous(), values, table, grad_values, grads
        _rows_backward[(triton.cdiv(channels, COLUMNS),)](*tensors, channels, batch, ROWS, COLUMNS)
        return grad_values, grads[2], grads[3], None


normalise, batch_norm = _Normalise.apply, _BatchNorm.apply
