"""What the numba kernels share."""

import numpy as np
from numba import njit
from torch import Tensor

Array = np.ndarray

# Only fused multiply-adds are allowed. With reordering, freshly compiled code rounds differently from cached code.
_MATH = {"contract"}
inner = njit(cache=True, fastmath=_MATH, error_model="numpy")
parallel = njit(cache=True, fastmath=_MATH, error_model="numpy", parallel=True)
# For code on `lanes`, which needs no such help, and must round as the references do.
exact = njit(cache=True, error_model="numpy", forceinline=True)
exact_parallel = njit(cache=True, error_model="numpy", parallel=True)


def arrays(*tensors: Tensor) -> tuple[Array, ...]:
    """Views where the tensors are contiguous, and copies where not."""
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)
