"""`conv` in numba: each event adds the weights that it reaches to a frame, and reads their gradient from there.

Those weights are the event's *stamp*. With a stride, the stamp depends on where the event lies between two outputs.
The frame is drawn on a *canvas* [y, x, channel], on which each row of a stamp is contiguous. Its margins take what
falls outside the output, so that no event needs a check of the bounds.
"""

from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.grad import conv2d_input

from fedta.kernels.arrays import Array, arrays, exact, exact_parallel
from fedta.kernels.conv import reference
from fedta.kernels.in_parts import MAX_PARTS, in_parts
from fedta.kernels.lanes import WIDTH, load, multiply_add, padded, store
from fedta.kernels.linear.products import aligned
from fedta.kernels.linear.rows import Rows, list_events
from fedta_hardware import Geometry


class Canvas(NamedTuple):
    """Where things lie on a flattened canvas."""

    stamp: Array  # [in]: the first row of each input's stamp
    corner: Array  # [in]: where that row is added
    outputs: Array  # [out]: where each output is read
    rows: int  # of a stamp
    pitch: int  # from one row of the canvas to the next
    size: int


def _reach(geometry: Geometry) -> tuple[int, ...]:
    """Return how many outputs an event reaches at most, along y and x."""
    return tuple(-(-kernel // stride) for kernel, stride in zip(geometry.kernel, geometry.stride, strict=True))


@cache
def _canvas(geometry: Geometry) -> Canvas:
    (stride_y, stride_x), (rows, columns), channels = geometry.stride, _reach(geometry), geometry.channels
    source, y, x = np.indices(geometry.input_shape).reshape(3, -1) + np.array([0, *geometry.padding])[:, None]
    height = max(int(y.max()) // stride_y + 1, geometry.shape[1]) + rows - 1
    pitch = (max(int(x.max()) // stride_x + 1, geometry.shape[2]) + columns - 1) * channels
    stamp = ((source * stride_y + y % stride_y) * stride_x + x % stride_x) * rows
    corner = y // stride_y * pitch + x // stride_x * channels
    channel, out_y, out_x = np.indices(geometry.shape).reshape(3, -1)
    outputs = (out_y + rows - 1) * pitch + (out_x + columns - 1) * channels + channel
    stamp, corner, outputs = (part.astype(np.uint32) for part in (stamp, corner, outputs))
    return Canvas(stamp, corner, outputs, rows, pitch, height * pitch + WIDTH)


def _stamps(weight: Tensor, geometry: Geometry) -> Tensor:
    """Rearrange the weights into the rows of all stamps, each padded to whole lanes."""
    (stride_y, stride_x), (rows, columns), (height, width) = geometry.stride, _reach(geometry), geometry.kernel
    whole = pad(weight, (0, 0, 0, columns * stride_x - width, 0, rows * stride_y - height))
    taps = whole.view(-1, rows, stride_y, columns, stride_x, geometry.channels).flip(1, 3)
    return padded(taps.permute(0, 2, 4, 1, 3, 5).reshape(-1, columns * geometry.channels))


@exact
def _stamp_frame(events: Rows, frame: int, stamps: Array, at: Canvas, canvas: Array, drive: Array) -> None:
    starts, sources, values = events
    for place in range(at.size):
        canvas[0, place] = 0
    for event in range(np.uint64(starts[frame]), np.uint64(starts[frame + 1])):
        stamp, corner = at.stamp[sources[event]], at.corner[sources[event]]
        for row in range(at.rows):
            for column in range(0, stamps.shape[1], WIDTH):
                place, weights = corner + row * at.pitch + column, load(stamps, stamp + row, column)
                store(canvas, 0, place, multiply_add(values[event], weights, load(canvas, 0, place)))
    for output in range(len(drive)):
        drive[output] = canvas[0, at.outputs[output]]


@exact
def _add_gradient(events: Rows, frame: int, grad: Array, at: Canvas, canvas: Array, sums: Array) -> None:
    starts, sources, values = events
    for output in range(len(grad)):
        canvas[0, at.outputs[output]] = grad[output]
    for event in range(np.uint64(starts[frame]), np.uint64(starts[frame + 1])):
        stamp, corner = at.stamp[sources[event]], at.corner[sources[event]]
        for row in range(at.rows):
            for column in range(0, sums.shape[1], WIDTH):
                lanes = load(canvas, 0, corner + row * at.pitch + column)
                store(sums, stamp + row, column, multiply_add(values[event], lanes, load(sums, stamp + row, column)))


@exact_parallel
def _forward(events: Rows, stamps: Array, at: Canvas, drive: Array) -> None:
    for frame in prange(len(drive)):
        _stamp_frame(events, np.int64(frame), stamps, at, aligned(1, at.size), drive[frame])


@exact_parallel
def _backward(events: Rows, grad: Array, at: Canvas, sums: Array) -> None:
    for part in prange(len(sums)):
        canvas = aligned(1, at.size)
        for frame in range(np.int64(part), len(grad), len(sums)):
            _add_gradient(events, frame, grad[frame], at, canvas, sums[part])


def _input_gradient(grad: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    shape, images = (len(grad) * grad.shape[1], *geometry.input_shape), grad.reshape(-1, *geometry.shape)
    result: Tensor = conv2d_input(shape, weight.movedim(-1, 0), images, geometry.stride, geometry.padding)
    return result.reshape(*grad.shape[:2], -1)


class _Conv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, received: Tensor, stamps: Tensor, weight: Tensor, events: Rows, geometry: Geometry) -> Tensor:
        drive = stamps.new_empty(*received.shape[:2], prod(geometry.shape))
        _forward(events, *arrays(stamps), _canvas(geometry), drive.flatten(0, 1).numpy())
        ctx.save_for_backward(weight)
        ctx.events, ctx.geometry, ctx.shape = events, geometry, stamps.shape
        return drive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        geometry, grad_received, grad_stamps = ctx.geometry, None, None
        if ctx.needs_input_grad[0]:  # dense, since a neuron that did not fire has a gradient too
            product = partial(_input_gradient, geometry=geometry)
            grad_received = in_parts(product, grad, ctx.saved_tensors[0], grad.shape[1] * geometry.connections)
        if ctx.needs_input_grad[1]:
            # Each part has its own sums, so that the result does not depend on the number of threads.
            sums = np.zeros((MAX_PARTS, *ctx.shape), np.float32)
            _backward(ctx.events, *arrays(grad.flatten(0, 1)), _canvas(geometry), sums)
            grad_stamps = torch.from_numpy(sums.sum(0))
        return grad_received, grad_stamps, None, None, None


def conv(received: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
    """Compute what `reference.conv` does. Input that is dense is convolved densely."""
    if (events := list_events(received)) is None:
        product = partial(reference.conv, geometry=geometry)
        return in_parts(product, received, weight, received.shape[1] * geometry.connections)
    drive: Tensor = _Conv.apply(received, _stamps(weight, geometry), weight.detach(), events, geometry)
    return drive
