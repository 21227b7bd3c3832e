"""Where a convolution's kernel touches its input. It follows PyTorch: [channel, y, x], and no flipping."""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from fedta_hardware.errors import InputError

Pair = tuple[int, int]  # y, x


@dataclass(frozen=True)
class Geometry:
    """The sizes of a conv or pool layer. Each pair is (y, x)."""

    input_shape: tuple[int, ...]
    channels: int
    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1

    def __post_init__(self) -> None:
        if len(self.input_shape) != 3:
            raise InputError(f"a conv or pool layer needs an input [channel, y, x], not {list(self.input_shape)}")
        if min(self.channels, self.groups, *self.kernel, *self.stride, *self.dilation) < 1 or min(self.padding) < 0:
            raise InputError("a conv or pool layer's sizes must be positive, and its padding cannot be negative")
        if self.input_shape[0] % self.groups or self.channels % self.groups:
            raise InputError(f"{self.groups} groups do not divide {self.input_shape[0]} and {self.channels} channels")
        if min(self.shape) < 1:
            raise InputError(
                f"a kernel of {list(self.kernel)} is larger than its input of {list(self.input_shape[1:])}"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the output, [channel, y, x]."""
        axes = zip(self.input_shape[1:], self.kernel, self.stride, self.padding, self.dilation, strict=True)
        return self.channels, *((size + 2 * p - d * (k - 1) - 1) // s + 1 for size, k, s, p, d in axes)

    @property
    def weight_shape(self) -> tuple[int, ...]:
        """The shape of the weights, [channel, input channel of its group, y, x]."""
        return self.channels, self.input_shape[0] // self.groups, *self.kernel

    @property
    def connections(self) -> int:
        """The number of synapses, leaving out those that would start in the padding."""
        return prod(self.weight_shape[:2]) * prod(len(self._taps(axis)[0]) for axis in range(2))

    def matrix(self, weight: np.ndarray) -> sparse.csr_array:
        """Return the layer with these weights as a sparse matrix [in, out]."""
        (out_y, tap_y, in_y), (out_x, tap_x, in_x) = (self._taps(axis) for axis in range(2))
        target, member = (index[..., None, None] for index in np.indices(self.weight_shape[:2]))
        source = member + target // (self.channels // self.groups) * self.weight_shape[1]
        sources = np.ravel_multi_index((source, in_y[:, None], in_x), self.input_shape)
        targets = np.ravel_multi_index((target, out_y[:, None], out_x), self.shape)
        values = weight[target, member, tap_y[:, None], tap_x]
        kept = values != 0
        return sparse.csr_array(
            (values[kept], (sources[kept], targets[kept])), shape=(prod(self.input_shape), prod(self.shape))
        )

    def _taps(self, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the output, kernel and input positions along one axis of every tap that lies within the input."""
        output, tap = np.indices((self.shape[1 + axis], self.kernel[axis]))
        source = output * self.stride[axis] + tap * self.dilation[axis] - self.padding[axis]
        inside = (source >= 0) & (source < self.input_shape[1 + axis])
        return output[inside], tap[inside], source[inside]
