"""`rotate` in numba. The work is tiny, so what this saves is some thirty calls of torch."""

import numpy as np
import torch
from torch import Tensor

from fedta.kernels.arrays import Array, arrays, inner


@inner
def _rotate(
    counts: Array, lengths: Array, axes: Array, angles: Array, columns: Array, offsets: Array, units: Array
) -> Array:
    result, vector = counts.copy(), np.empty(3)
    for b in range(len(counts)):
        length = max(np.sqrt(axes[b, 0] ** 2 + axes[b, 1] ** 2 + axes[b, 2] ** 2), 1e-12)
        x, y, z = axes[b, 0] / length, axes[b, 1] / length, axes[b, 2] / length
        sine, versine = -np.sin(angles[b]), 1 - np.cos(angles[b])
        for t in range(min(lengths[b], counts.shape[1])):
            for first in range(0, len(columns), 3):
                for n in range(3):
                    vector[n] = counts[b, t, columns[first + n]] * units[first + n] + offsets[first + n]
                # Rodrigues's formula: the axis crossed with the vector, once and twice.
                once = y * vector[2] - z * vector[1], z * vector[0] - x * vector[2], x * vector[1] - y * vector[0]
                twice = y * once[2] - z * once[1], z * once[0] - x * once[2], x * once[1] - y * once[0]
                for n in range(3):
                    result[b, t, columns[first + n]] += (sine * once[n] + versine * twice[n]) / units[first + n]
    return result


def rotate(*tensors: Tensor) -> Tensor:
    """Compute what `reference.rotate` does."""
    return torch.from_numpy(_rotate(*arrays(*tensors)))
