"""`moments` in Triton. Each sample is summed on its own and then all are pooled, so the order never varies."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

ROWS, BLOCK = 32, 64  # a program holds this many steps or samples, of this many neurons


@triton.jit(do_not_specialize=["steps"])
def _each_sample(
    drives: tl.tensor,
    lengths: tl.tensor,
    parts: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Store each sample's mean, and its sum of squared deviations from that mean."""
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    live, length, row = n < neurons, tl.load(lengths + sample), tl.arange(0, rows)[:, None]
    first = drives + sample * steps * neurons + n[None, :]
    total = tl.zeros([rows, block], tl.float32)
    for start in range(0, steps, rows):
        total += tl.load(first + (start + row).to(tl.int64) * neurons, (start + row < length) & live, other=0.0)
    mean = tl.sum(total, 0) / tl.maximum(length, 1)
    squares = tl.zeros([rows, block], tl.float32)
    for start in range(0, steps, rows):
        counted = (start + row < length) & live
        deviation = tl.where(counted, tl.load(first + (start + row).to(tl.int64) * neurons, counted) - mean, 0.0)
        squares += deviation * deviation
    tl.store(parts + 2 * sample * neurons + n, mean, live)
    tl.store(parts + (2 * sample + 1) * neurons + n, tl.sum(squares, 0), live)


@triton.jit(do_not_specialize=["batch"])
def _pool(
    parts: tl.tensor,
    lengths: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    counts: tl.tensor,
    batch: tl.tensor,
    neurons: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Pool the samples' results (Chan et al. 1979), and store the number of steps that they cover."""
    n, row = tl.program_id(0) * block + tl.arange(0, block), tl.arange(0, rows).to(tl.int64)[:, None]
    live, total, weights = n < neurons, tl.zeros([rows, block], tl.float32), tl.zeros([rows, 1], tl.float32)
    for start in range(0, batch, rows):
        sample = start + row
        length = tl.load(lengths + sample, sample < batch, other=0).to(tl.float32)
        total += length * tl.load(parts + 2 * sample * neurons + n, (sample < batch) & live, other=0.0)
        weights += length
    count = tl.sum(weights)
    mean, squares = tl.sum(total, 0) / count, tl.zeros([rows, block], tl.float32)
    for start in range(0, batch, rows):
        sample = start + row
        at, held = parts + 2 * sample * neurons + n, (sample < batch) & live
        length, offset = tl.load(lengths + sample, sample < batch, other=0), tl.load(at, held, other=0.0) - mean
        squares += tl.load(at + neurons, held, other=0.0) + length * offset * offset
    tl.store(means + n, mean, live)
    tl.store(variances + n, tl.sum(squares, 0) / count, live)
    tl.store(counts, count, tl.program_id(0) == 0)


@triton.jit(do_not_specialize=["steps"])
def _backward(
    grads: tl.tensor,
    grad_means: tl.tensor,
    grad_variances: tl.tensor,
    drives: tl.tensor,
    lengths: tl.tensor,
    means: tl.tensor,
    counts: tl.tensor,
    results: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    rows: tl.constexpr,
    block: tl.constexpr,
) -> None:
    sample, n = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    live, length, count = n < neurons, tl.load(lengths + sample), tl.load(counts)
    offset, slope = tl.load(grad_means + n, live) / count, 2 * tl.load(grad_variances + n, live) / count
    mean = tl.load(means + n, live)
    for start in range(0, steps, rows):
        step = start + tl.arange(0, rows)[:, None]
        at, held = (sample * steps + step) * neurons + n, (step < steps) & live
        added = tl.where(step < length, offset + slope * (tl.load(drives + at, held) - mean), 0.0)
        tl.store(results + at, tl.load(grads + at, held) + added, held)


def pooled(parts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the mean, the variance and the number of steps, from each sample's mean and squares [batch, 2, neuron]."""
    batch, _, neurons = parts.shape
    mean, variance, count = parts.new_empty(neurons), parts.new_empty(neurons), parts.new_empty(1)
    _pool[(triton.cdiv(neurons, BLOCK),)](parts, lengths, mean, variance, count, batch, neurons, ROWS, BLOCK)
    return mean, variance, count


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        drive, lengths, (batch, steps, neurons) = drive.contiguous(), lengths.contiguous(), drive.shape
        parts = drive.new_empty(batch, 2, neurons)
        _each_sample[batch, triton.cdiv(neurons, BLOCK)](drive, lengths, parts, steps, neurons, ROWS, BLOCK)
        mean, variance, count = pooled(parts, lengths)
        ctx.save_for_backward(drive, lengths, mean, count)
        ctx.set_materialize_grads(False)
        return drive.view_as(drive), mean, variance

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, None]:
        if grads[1] is None and grads[2] is None:  # nothing was normalised by these statistics
            return grads[0], None
        drive, _, mean, _ = saved = ctx.saved_tensors
        given = zip(grads, (drive, mean, mean), strict=True)
        whole = [torch.zeros_like(output) if grad is None else grad.contiguous() for grad, output in given]
        result, (batch, steps, neurons) = torch.empty_like(drive), drive.shape
        _backward[batch, triton.cdiv(neurons, BLOCK)](*whole, *saved, result, steps, neurons, ROWS, BLOCK)
        return result, None


moments = _Moments.apply
