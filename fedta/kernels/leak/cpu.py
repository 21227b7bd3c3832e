"""`leak` in numba: one pass over the drive in each direction, with the samples in parallel."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fedta.kernels.arrays import Array, exact_parallel
from fedta.kernels.lanes import CACHE_LINE, as_lanes, empty_lanes, from_lanes, load_line, store
from fedta.kernels.linear.drives import FALLS, Gradient, Integrator, Output, drive_gradient, put_drive


@exact_parallel
def _forward(drive: Array, output: Output, sums: Array) -> None:
    for b in prange(len(sums)):
        sample, own = np.int64(b), sums[b]
        for t in range(output.steps):
            for n in range(0, drive.shape[1], CACHE_LINE):
                put_drive(output, sample, t, n, load_line(drive, sample * output.steps + t, n), own)


@exact_parallel
def _backward(gradient: Gradient, grad_drive: Array, states: Array) -> None:
    steps = len(grad_drive) // len(states)
    for b in prange(len(states)):
        sample, state = np.int64(b), states[b]
        for t in range(steps - 1, -1, -1):
            for n in range(0, grad_drive.shape[1], CACHE_LINE):
                store(grad_drive, sample * steps + t, n, drive_gradient(gradient, sample, t, n, state))


class _Leak(torch.autograd.Function):
    """Each sample has its own sums, so that the result does not depend on the number of threads."""

    @staticmethod
    def forward(ctx: Any, drive: Tensor, log_rate: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.integrator = integrator = Integrator(drive.shape, lengths, True, log_rate)
        rows = as_lanes(drive)
        sums = np.zeros((len(drive), 2, rows.shape[1]))
        _forward(rows, integrator.output, sums)
        return integrator.results(sums.sum(0))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        integrator, gradient = ctx.integrator, ctx.integrator.gradient(*grads)
        grad_drive = empty_lanes(*gradient.direct.shape)
        states = np.zeros((integrator.shape[0], 2, grad_drive.shape[1]), np.float32)
        _backward(gradient, grad_drive, states)
        return from_lanes(grad_drive, integrator.shape), integrator.rate_gradient(states[:, FALLS].sum(0)), None


leak = _Leak.apply
