"""What the numba kernels share: decorators with their compiler options, and access to tensors as arrays."""

from typing import Any

import numpy as np
from numba import njit
from numba.core.cpu_options import ParallelOptions
from torch import Tensor

Array = np.ndarray

# Only fused multiply-adds are allowed. With reordering, freshly compiled code rounds differently from cached code.
_MATH = {"contract"}
_COMMON: dict[str, Any] = {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Only `prange` is spread over threads. Each array expression that numba spread too would be slow to compile.
_PRANGE = ParallelOptions(dict.fromkeys(("comprehension", "setitem", "numpy", "reduction", "inplace_binop"), False))
inner = njit(fastmath=_MATH, **_COMMON)
parallel = njit(fastmath=_MATH, parallel=_PRANGE, **_COMMON)
# These two are for code that uses `lanes`. It fuses explicitly, and must otherwise round as the references do.
# An `exact` function has no wrapper for Python, which spares compiling one. A call from Python would crash.
exact = njit(forceinline=True, no_cpython_wrapper=True, **_COMMON)
# For a function in an inner loop, which then cannot allocate. Numba would count references to its arrays at each call.
borrowing = njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_COMMON)
exact_parallel = njit(parallel=_PRANGE, **_COMMON)
exact_serial = njit(**_COMMON)  # for small work that must round as its reference does


def arrays(*tensors: Tensor) -> tuple[Array, ...]:
    """Return CPU tensors as NumPy arrays: views where they are contiguous, and copies where they are not."""
    return tuple([tensor.contiguous().numpy(force=True) for tensor in tensors])
