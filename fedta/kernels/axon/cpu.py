"""`axon` in numba. The dropout mask is a hash of a seed and the position, so it is never stored."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, exact, inner, parallel
from fedta.kernels.lanes import WIDTH, bits_nonzero, load
from fedta.support.seeds import thread_generator


def draw_key(dropout: float) -> int:
    """Draw the key of a dropout mask. Without dropout, nothing is drawn."""
    return int(torch.randint(2**32, (), generator=thread_generator())) if dropout else 0


@exact
def survives(position: int, dropout: float) -> bool:
    """Tell whether dropout keeps a value. `position` is its index plus the key, hashed by MurmurHash3's finaliser."""
    bits = np.uint32(position)
    bits = np.uint32(np.uint32(bits ^ np.uint32(bits >> 16)) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ np.uint32(bits >> 13)) * np.uint32(0xC2B2AE35))
    return bool(np.uint32(bits ^ np.uint32(bits >> 16)) >= np.uint32(dropout * 2**32))


@exact
def mask_row(words: Array, row: int, position: int, dropout: float, room: Array) -> None:
    """Set the bits of `words[row]` whose values survive, from `position` on. `room` [1, neuron] is overwritten."""
    for n in range(room.shape[1]):
        room[0, n] = np.float32(1) if survives(position + n, dropout) else np.float32(0)
    for index in range(words.shape[1]):
        words[row, index] = bits_nonzero(load(room, 0, index * WIDTH))


@inner
def _drop(row: Array, key: int, dropout: float) -> None:
    scale = np.float32(1 / (1 - dropout))
    for n in range(len(row)):
        row[n] = row[n] * scale if survives(key + n, dropout) else np.float32(0)


@inner
def drop_rows(values: Array, size: int, key: int, dropout: float) -> None:
    """Apply dropout in place to the first `size` columns of a matrix."""
    for row in range(len(values)):
        _drop(values[row, :size], key + row * size, dropout)


@inner
def _shifted(source: Array, step: int, shift: Array, row: Array) -> None:
    for n in range(len(row)):
        at = np.uint64(step + shift[n])  # a step before the first wraps to a large one
        row[n] = source[at, n] if at < np.uint64(len(source)) else np.float32(0)


@inner
def _copy(source: Array, row: Array) -> None:
    for n in range(len(row)):
        row[n] = source[n]


@parallel
def _transmit(source: Array, shift: Array, seed: int, dropout: float, held: bool, forward: bool, result: Array) -> None:
    """Apply dropout and the shift in time.

    The mask belongs to the sender's time steps, so it comes before the shift going forward, and after it going back.
    """
    batch, steps, neurons = source.shape
    for b in prange(batch):
        sample = source[b]
        if dropout and forward and len(shift):
            sample = sample.copy()
            for t in range(steps):
                _drop(sample[t], seed + (np.int64(b) if held else np.int64(b) * steps + t) * neurons, dropout)
        for t in range(steps):
            if len(shift):
                _shifted(sample, t, shift, result[b, t])
            else:
                _copy(sample[t], result[b, t])
            if dropout and not (forward and len(shift)):
                _drop(result[b, t], seed + (np.int64(b) if held else np.int64(b) * steps + t) * neurons, dropout)


@inner
def _add_slope(grad: Array, next_grad: Array, sent: Array, next_sent: Array, total: Array) -> None:
    for n in range(len(total)):
        total[n] += next_grad[n] * sent[n] - grad[n] * next_sent[n]


@parallel
def _delay_slopes(grad: Array, sent: Array, totals: Array) -> None:
    for b in prange(len(grad)):
        for t in range(grad.shape[1] - 1):
            _add_slope(grad[b, t], grad[b, t + 1], sent[b, t], sent[b, t + 1], totals[b])


class _Axon(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor, delay: Tensor | None, dropout: float, held: bool) -> Tensor:
        ctx.delay = np.empty(0, np.int64) if delay is None else delay.detach().round().long().numpy()
        ctx.mask = draw_key(dropout), float(dropout), held
        sent = output.new_empty(output.shape)
        _transmit(*arrays(output), -ctx.delay, *ctx.mask, True, sent.numpy())
        if ctx.needs_input_grad[1]:
            ctx.save_for_backward(sent)
        return sent

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_output = grad.new_empty(grad.shape)
        _transmit(*arrays(grad), ctx.delay, *ctx.mask, False, grad_output.numpy())
        if not ctx.needs_input_grad[1]:
            return grad_output, None, None, None
        totals = grad.new_zeros(len(grad), grad.shape[2])
        _delay_slopes(*arrays(grad, *ctx.saved_tensors, totals))
        return grad_output, totals.sum(0) / 2, None, None


def axon(output: Tensor, delay: Tensor | None, dropout: float, held: bool = False) -> Tensor:
    """Compute what `reference.axon` does, with a dropout mask that is drawn in another way."""
    return output if delay is None and not dropout else _Axon.apply(output, delay, dropout, held)
