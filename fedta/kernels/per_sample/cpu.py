"""`per_sample` in numba. A sample's gradient is built a band at a time, in the rows that its events reach."""

import numpy as np
from numba import get_num_threads, prange
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, exact, exact_parallel
from fedta.kernels.lanes import WIDTH, filled, from_lanes, load, multiply_add, padded, store, total
from fedta.kernels.linear import Received
from fedta.kernels.linear.drives import plain_gradient
from fedta.kernels.linear.products import aligned, scatter
from fedta.kernels.linear.rows import Rows, list_events
from fedta.kernels.per_sample import SampleGradients, reference


@exact
def _square(events: Rows, grad: Array, first: int, last: int, packed: Array, reached: Array) -> float:
    """Return the squared gradient norm of the sample in rows `first:last`. `packed` is zero before and after."""
    (starts, targets, values), result = events, 0.0
    for column in range(0, grad.shape[1], WIDTH):
        for row in range(first, last):
            lanes = load(grad, row, column)
            for event in range(starts[row], starts[row + 1]):
                store(packed, targets[event], 0, multiply_add(values[event], lanes, load(packed, targets[event], 0)))
        squares = filled(0)
        for target in reached:
            squares = multiply_add(load(packed, target, 0), load(packed, target, 0), squares)
            store(packed, target, 0, filled(0))
        result += total(squares)
    return result


@exact
def _some_squares(events: Rows, grad: Array, inputs: int, result: Array, part: int, parts: int) -> None:
    steps, packed = len(grad) // len(result), aligned(inputs, WIDTH)
    last_seen, reached = np.full(inputs, -1), np.empty(inputs + 1, np.uint32)
    for b in range(part, len(result), parts):
        count = 0
        for target in events.columns[events.starts[b * steps] : events.starts[(b + 1) * steps]]:
            reached[count] = target
            count += last_seen[target] != b
            last_seen[target] = b
        result[b] = _square(events, grad, b * steps, (b + 1) * steps, packed, reached[:count])


@exact_parallel
def _squares(events: Rows, grad: Array, inputs: int, result: Array, parts: int) -> None:
    for part in prange(parts):
        _some_squares(events, grad, inputs, result, part, parts)


def per_sample(grad: Tensor, received: Received, inputs: int) -> SampleGradients:
    """Compute what `reference.per_sample` does from a list of events. Input that is too dense goes to the reference."""
    events = received if isinstance(received, Rows) else list_events(received)
    if events is None:
        assert isinstance(received, Tensor)
        return reference.per_sample(grad, received, inputs)
    (rows,), squares = arrays(padded(grad).flatten(0, 1)), grad.new_empty(len(grad))
    _squares(events, rows, inputs, squares.numpy(), get_num_threads())

    def weighted_sum(factors: Tensor) -> Tensor:
        values = events.values * np.repeat(factors.numpy(), np.diff(events.starts[:: grad.shape[1]]))
        result, _ = scatter(events._replace(values=values), np.zeros(len(rows), bool), plain_gradient(rows), inputs)
        return from_lanes(result, (inputs, grad.shape[2]))

    return SampleGradients(squares, weighted_sum)
