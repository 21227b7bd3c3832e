"""Twelve dot products at once, as a numba intrinsic.

A single dot product loads two values for each multiplication, and so waits for the cache. A block of three rows against
four loads seven for twelve, and its sums and operands just fill sixteen vector registers.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

STEPS, NEURONS = 4, 3  # of a block
_WIDTH, _INDEX = 8, ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), _WIDTH)


def _picked(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(lanes))(lanes))


def _totals(builder: Any, sums: list[Any]) -> Any:
    """Add up the lanes of each of four vectors, in a fixed order. Return the four totals as one vector."""
    even = [0, 2, 8, 10, 4, 6, 12, 14]

    def add_neighbours(a: Any, b: Any) -> Any:
        return builder.fadd(_picked(builder, a, b, even), _picked(builder, a, b, [lane + 1 for lane in even]))

    halves = add_neighbours(add_neighbours(*sums[:2]), add_neighbours(*sums[2:]))
    return builder.fadd(*(_picked(builder, halves, halves, lanes) for lanes in ([0, 1, 2, 3], [4, 5, 6, 7])))


@intrinsic
def block_of_dots(_: Any, rows: Any, t: Any, weight: Any, neurons: Any, result: Any, at: Any) -> Any:
    """Set `result[at + i, j] = weight[neurons[at + i]] · rows[t + j]`, for `i < NEURONS` and `j < STEPS`.

    The matrices are float32, the rows are whole lanes long, and no bound is checked.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(argument: int, row: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, values[argument])
            return cgutils.get_item_pointer(context, builder, kind, array, [row, row.type(0)][: kind.ndim])

        def vector(start: Any, column: Any) -> Any:
            return builder.load(builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [column]), align=4)

        t, at = values[1], values[5]
        places = [builder.add(at, at.type(i)) for i in range(NEURONS)]
        neuron_rows = [address(2, builder.load(address(3, place))) for place in places]
        step_rows = [address(0, builder.add(t, t.type(j))) for j in range(STEPS)]
        sums = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in step_rows] for _ in neuron_rows]
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        multiply_add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{_WIDTH}f32")
        length = builder.extract_value(context.make_array(rows)(context, builder, values[0]).shape, 1)
        with cgutils.for_range(builder, builder.udiv(length, length.type(_WIDTH))) as loop:
            weights = [vector(start, loop.index) for start in neuron_rows]
            for j, start in enumerate(step_rows):
                step = vector(start, loop.index)
                for own, weighed in zip(sums, weights, strict=True):
                    builder.store(builder.call(multiply_add, [weighed, step, builder.load(own[j])]), own[j])
        for place, own in zip(places, sums, strict=True):
            totals = _totals(builder, [builder.load(part) for part in own])
            builder.store(totals, builder.bitcast(address(4, place), totals.type.as_pointer()), align=4)

    matrix = types.float32[:, ::1]
    return types.void(matrix, types.intp, matrix, types.intp[::1], matrix, types.intp), generate
