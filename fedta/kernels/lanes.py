"""A numba type for 64 floats side by side, which LLVM splits over the machine's vector registers.

Numba's own vectoriser keeps a running sum in memory and checks every short loop for overlap. With this type a
sum over events stays in registers. Its arithmetic is strict, so it rounds as the references do.

Only one such value fits in sixteen registers, so longer formulas take a cache line of 16 floats at a time.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model
from torch import Tensor
from torch.nn.functional import pad

from fedta.kernels.arrays import Array

WIDTH = 64
CACHE_LINE = 16  # floats

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
Lanes = Any  # exists only inside compiled code


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"lanes{width}")
        self.vector = ir.VectorType(_FLOAT, width)

    def __reduce__(self) -> tuple[Any, ...]:
        return _LanesType, (self.vector.count,)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, front_type.vector)


_LANES, _LINE = _LanesType(WIDTH), _LanesType(CACHE_LINE)


def padded(values: Tensor) -> Tensor:
    """Pad the last axis with zeros, up to a multiple of `WIDTH`."""
    missing = -values.shape[-1] % WIDTH
    return pad(values, (0, missing)) if missing else values


def empty_lanes(rows: int, size: int) -> Array:
    """Return an uninitialised matrix with room for `size` columns, in whole lanes that straddle no cache line."""
    count = rows * (size + -size % WIDTH)
    room = np.empty(count + CACHE_LINE, np.float32)
    skip = -room.__array_interface__["data"][0] // room.itemsize % CACHE_LINE
    return room[skip : skip + count].reshape(rows, size + -size % WIDTH)


def as_lanes(values: Tensor) -> Array:
    """Return values as a matrix whose columns are their last axis, padded with zeros to whole lanes."""
    matrix = values.numpy(force=True).reshape(-1, values.shape[-1])
    if matrix.shape[1] % WIDTH == 0:
        return np.ascontiguousarray(matrix)
    result = empty_lanes(*matrix.shape)
    result[:, : matrix.shape[1]], result[:, matrix.shape[1] :] = matrix, 0
    return result


def from_lanes(matrix: Array, shape: tuple[int, ...]) -> Tensor:
    """Return a tensor of this shape that shares the matrix's memory. This undoes `as_lanes`."""
    return torch.from_numpy(matrix.reshape(*shape[:-1], matrix.shape[-1])[..., : shape[-1]])


def _call(builder: Any, name: str, returns: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments, **options)


def _overloaded(builder: Any, name: str, *vectors: Any) -> Any:
    """Call the form of an LLVM function that takes and returns vectors like these."""
    kind = vectors[0].type
    return _call(builder, f"{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    if kind == lanes:
        return value
    first = builder.insert_element(lanes.vector(None), context.cast(builder, value, kind, types.float32), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, lanes.vector.count)(None))


def _on_lanes(emit: Callable[..., Any], *kinds: Any, returns: Any = None) -> tuple[Any, Callable[..., Any]]:
    """Return an intrinsic's signature and code. A number among its arguments stands for that value in every lane."""
    lanes = _LINE if _LINE in kinds else _LANES

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *pair, lanes) for pair in zip(values, kinds, strict=True)))

    return (returns or lanes)(*kinds), generate


def _address(context: Any, builder: Any, signature: Any, values: Any, target: Any) -> Any:
    kind, *index_kinds = signature.args[:3]
    index = [context.cast(builder, *pair, types.intp) for pair in zip(values[1:3], index_kinds, strict=True)]
    array = context.make_array(kind)(context, builder, values[0])
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, index), target.as_pointer())


def _is_matrix(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def _loading(lanes: _LanesType, matrix: Any, *index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes.vector), align=4)

    return (lanes(matrix, *index), generate) if _is_matrix(matrix) else None


def _prefetching(floats: int, matrix: Any, *index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, signature, values, _FLOAT)
        for lane in range(0, floats, CACHE_LINE):
            _call(builder, "prefetch.p0", ir.VoidType(), builder.gep(start, [_INDEX(lane)]), *map(_INDEX, (0, 2, 1)))

    return (types.void(matrix, *index), generate) if _is_matrix(matrix) else None


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Load `matrix[row, column : column + WIDTH]`, without checking the bounds."""
    return _loading(_LANES, matrix, row, column)


@intrinsic
def load_line(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Load `matrix[row, column : column + CACHE_LINE]`, without checking the bounds."""
    return _loading(_LINE, matrix, row, column)


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Store lanes in `matrix[row]`, from `column` on, without checking the bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values, lanes.vector), align=4)

    return (types.void(matrix, row, column, lanes), generate) if _is_matrix(matrix) else None


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Ask for lanes ahead of their use, since the CPU does not foresee a walk down a column. Any index is safe."""
    return _prefetching(WIDTH, matrix, row, column)


@intrinsic
def prefetch_line(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Ask for one cache line ahead of its use."""
    return _prefetching(CACHE_LINE, matrix, row, column)


@intrinsic
def add_powers(_: Any, sums: Any, column: Any, lanes: Any) -> Any:
    """Add lanes to `sums[0]` from `column` on, and their squares to `sums[1]`.

    The sums are float64, since a variance is their difference.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        wide = builder.fpext(values[2], ir.VectorType(ir.DoubleType(), lanes.vector.count))
        indexing = types.void(sums, types.int32, column)
        first, second = (
            _address(context, builder, indexing, (values[0], _INDEX(row), values[1]), wide.type) for row in range(2)
        )
        builder.store(builder.fadd(builder.load(first, align=8), wide), first, align=8)
        builder.store(_overloaded(builder, "fmuladd", wide, wide, builder.load(second, align=8)), second, align=8)

    return (types.void(sums, column, lanes), generate) if sums == types.float64[:, ::1] else None


@intrinsic
def prefetch_item(_: Any, vector: Any, index: Any) -> Any:
    """Ask for the cache line that holds `vector[index]`, of any type. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = context.cast(builder, values[1], index, types.intp)
        item = builder.gep(context.make_array(vector)(context, builder, values[0]).data, [place])
        start = builder.bitcast(item, _FLOAT.as_pointer())
        _call(builder, "prefetch.p0", ir.VoidType(), start, *map(_INDEX, (0, 2, 1)))

    return types.void(vector, index), generate


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """Return lanes that all hold this value."""
    return _on_lanes(lambda _, lanes: lanes, value)


@intrinsic
def filled_line(_: Any, value: Any) -> Any:
    """Return a cache line of lanes that all hold this value."""
    return _LINE(value), lambda context, builder, _, values: _spread(context, builder, values[0], value, _LINE)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a·b + c`, with a single rounding where the CPU has a fused instruction."""
    return _on_lanes(lambda builder, *lanes: _overloaded(builder, "fmuladd", *lanes), a, b, c)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes, added in an order that the compiler chooses."""

    def emit(builder: Any, vector: Any) -> Any:
        return _call(builder, f"vector.reduce.fadd.v{WIDTH}f32", _FLOAT, _FLOAT(-0.0), vector, fastmath=("reassoc",))

    return _on_lanes(emit, lanes, returns=types.float32)


@intrinsic
def where_above(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """Return `yes` in the lanes where `a > b`, and `no` in the rest."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), yes, no)

    return _on_lanes(emit, a, b, yes, no)


@intrinsic
def where_set(_: Any, word: Any, lanes: Any) -> Any:
    """Keep lane `n` where bit `n` of a 64-bit word is set, and clear the other lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        count = lanes.vector.count
        mask = builder.bitcast(builder.trunc(values[0], ir.IntType(count)), ir.VectorType(ir.IntType(1), count))
        return builder.select(mask, values[1], lanes.vector(None))

    return lanes(types.int64, lanes), generate


@intrinsic
def bits_above(_: Any, a: Any, b: Any) -> Any:
    """Return a 64-bit word whose bit `n` is set where `a > b` in lane `n`."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH))

    return _on_lanes(emit, a, b, returns=types.int64)


@intrinsic
def bits_nonzero(_: Any, lanes: Any) -> Any:
    """Return a 64-bit word whose bit `n` is set where lane `n` is not zero. NaN is not zero."""

    def emit(builder: Any, vector: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", vector, vector.type(None)), ir.IntType(WIDTH))

    return _on_lanes(emit, lanes, returns=types.int64)


@intrinsic
def magnitude(_: Any, lanes: Any) -> Any:
    """Return the absolute value of each lane."""
    return _on_lanes(lambda builder, vector: _overloaded(builder, "fabs", vector), lanes)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the index of a word's lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


@intrinsic
def bit_count(_: Any, word: Any) -> Any:
    """Return the number of set bits in a word."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


def _define(function: Callable[..., Any], instruction: str) -> None:
    """Make a Python operator work on lanes, as this LLVM instruction."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _on_lanes(lambda builder, *lanes: getattr(builder, instruction)(*lanes), a, b)

    # Numba wants an overload's two signatures to be alike, annotations included.
    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if {_LANES, _LINE} & {a, b} else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
