"""The first step of an encoder that computes in whole numbers: from a raw sample to `floor(x * 2^shift) - offset`.

That is an exact function of the real number. So a microcontroller finds it from the bits of a float, of a double or of
an integer, with no floating-point arithmetic.
"""

from collections.abc import Sequence
from math import floor, frexp, ldexp
from typing import NamedTuple, Self

import numpy as np
from numba import njit

NARROW_LIMIT = (1 << 30) - 1  # so that the sum of two samples has 32 bits
WIDE_LIMIT = 1 << 61
OFFSET_BITS = 60
LARGEST_SHIFT = 1000  # a double holds 2 to this power


class Scaling(NamedTuple):
    """Each column's shift and offset. The results have 32 bits, or 64 if it is `wide`."""

    shifts: tuple[int, ...]
    offsets: tuple[int, ...]
    wide: bool = False

    @classmethod
    def of(cls, offsets: Sequence[float], scales: Sequence[float], bits: int, wide: bool = False) -> Self:
        """Return the scaling in which each offset is 0, and each scale is from `2^bits` up to twice that."""
        shifts = []
        for offset, scale in zip(offsets, scales, strict=True):
            shift = min(bits + 1 - frexp(scale)[1], LARGEST_SHIFT)
            shifts.append(min(shift, OFFSET_BITS - frexp(offset)[1]) if offset else shift)
        whole_offsets = (floor(ldexp(offset, shift)) for offset, shift in zip(offsets, shifts, strict=True))
        return cls(tuple(shifts), tuple(whole_offsets), wide)

    def units(self, scales: Sequence[float]) -> np.ndarray:
        """Return each column's scale in the unit of its whole numbers."""
        return np.asarray(np.ldexp(np.asarray(scales, np.float64), np.array(self.shifts, np.intc)))

    def whole(self, values: np.ndarray) -> np.ndarray:
        """Return samples [row, column] as whole numbers. NaN and infinity give the lowest number of the type."""
        dtype, limit = (np.int64, WIDE_LIMIT) if self.wide else (np.int32, NARROW_LIMIT)
        whole = np.full(values.shape, np.iinfo(dtype).min, dtype)
        factors = self.units([1.0] * len(self.shifts))
        _scale(np.asarray(values, np.float64), factors, np.array(self.offsets, np.int64), limit, whole)
        return whole


@njit(cache=True)
def _scale(values: np.ndarray, factors: np.ndarray, offsets: np.ndarray, limit: int, whole: np.ndarray) -> None:
    for row in range(len(values)):
        for column, factor in enumerate(factors):
            value = values[row, column]
            if np.isfinite(value):
                scaled = int(np.floor(min(max(value * factor, -WIDE_LIMIT), WIDE_LIMIT)))
                if value < 0 and scaled == 0:  # the product was too small for a double
                    scaled = -1
                whole[row, column] = min(max(scaled - offsets[column], -limit), limit)
