"""The connections between layers. They map [batch, time, in] to [batch, time, out], with images flattened."""

from abc import ABC, abstractmethod
from math import prod
from typing import ClassVar

import torch
from torch import Tensor, nn

from fedta.kernels.linear import linear
from fedta.kernels.moments import Drive, moments
from fedta.model.filters import gabor
from fedta.model.roles import Role
from fedta.model.spec import ConvSpec
from fedta_hardware import Geometry


class Synapses(nn.Module, ABC):
    """The last axis of `weight` is the output's channel, so that an event reads one run of memory."""

    roles: ClassVar[dict[str, Role]] = {"weight": Role.WEIGHT}
    weight: Tensor
    geometry: Geometry | None = None

    def __init__(self, inputs: int, shape: tuple[int, ...], connections: int) -> None:
        super().__init__()
        self.inputs, self.shape, self.outputs, self.connections = inputs, shape, prod(shape), connections

    @property
    def learns(self) -> bool:
        return isinstance(self.weight, nn.Parameter)

    @abstractmethod
    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor) -> Drive:
        """`weight` is its own, or a quantized copy."""


class Dense(Synapses):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, (outputs,), inputs * outputs)
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))

    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor) -> Drive:
        drive: Drive = linear(received, weight, lengths)
        return drive


class Conv(Synapses):
    geometry: Geometry

    def __init__(self, geometry: Geometry, fixed: Tensor | None = None) -> None:
        super().__init__(prod(geometry.input_shape), geometry.shape, geometry.connections)
        self.geometry = geometry
        if fixed is None:
            drawn = nn.init.xavier_uniform_(torch.empty(geometry.weight_shape))
            self.weight = nn.Parameter(drawn.movedim(0, -1).contiguous())
        else:
            self.register_buffer("weight", fixed.movedim(0, -1), persistent=False)

    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor) -> Drive:
        geometry = self.geometry
        images = received.to_dense().reshape(-1, *geometry.input_shape)
        drive = nn.functional.conv2d(images, weight.movedim(-1, 0), None, geometry.stride, geometry.padding)
        return Drive(*moments(drive.reshape(*received.shape[:2], -1), lengths))


class Pool(Synapses):
    """Sums over windows. On the chip it is a strided conv that keeps the channels apart."""

    geometry: Geometry

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(prod(geometry.input_shape), geometry.shape, geometry.connections)
        self.geometry = geometry
        self.register_buffer("weight", torch.ones(geometry.weight_shape).movedim(0, -1), persistent=False)

    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor) -> Drive:
        images = received.to_dense().reshape(-1, *self.geometry.input_shape)
        sums = nn.functional.avg_pool2d(images, self.geometry.kernel, divisor_override=1)
        return Drive(*moments((sums * weight[0, 0, 0, :, None, None]).reshape(*received.shape[:2], -1), lengths))


def conv_synapses(spec: ConvSpec) -> Synapses:
    """Build the synapses of a convolutional or pooling layer."""
    if spec.kind == "pool":
        return Pool(spec.geometry)
    return Conv(spec.geometry, gabor(*spec.geometry.weight_shape) if spec.kind == "gabor" else None)
