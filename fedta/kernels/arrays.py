"""What the numba kernels share: decorators with their compiler options, and access to tensors as arrays."""

import numpy as np
from numba import njit
from torch import Tensor

Array = np.ndarray

# Only fused multiply-adds are allowed. With reordering, freshly compiled code rounds differently from cached code.
_MATH = {"contract"}
inner = njit(cache=True, fastmath=_MATH, error_model="numpy")
parallel = njit(cache=True, fastmath=_MATH, error_model="numpy", parallel=True)
# These two are for code that uses `lanes`. It fuses explicitly, and must otherwise round as the references do.
exact = njit(cache=True, error_model="numpy", forceinline=True)
exact_parallel = njit(cache=True, error_model="numpy", parallel=True)


def arrays(*tensors: Tensor) -> tuple[Array, ...]:
    """Return CPU tensors as NumPy arrays: views where they are contiguous, and copies where they are not."""
    return tuple([tensor.contiguous().numpy(force=True) for tensor in tensors])
