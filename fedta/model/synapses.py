"""The connections between layers. They map [batch, time, in] to [batch, time, out], with images flattened."""

from abc import ABC, abstractmethod
from math import pi, prod
from typing import ClassVar

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.data.batches import sparse_counts
from fedta.kernels.conv import conv
from fedta.kernels.delayed import delayed
from fedta.kernels.linear import linear
from fedta.kernels.moments import Drive, as_drive
from fedta.model.roles import Role
from fedta.model.spec import ConvSpec
from fedta_hardware import Geometry
from fedta_hardware.target import FORMATS

# Fixed filters need no data, and so cost no privacy (after Tramèr and Boneh, 2021).
PHASES = 4  # an edge and a line detector, each with both signs, since a spike has no sign
WAVELENGTH, WIDTH = 0.8, 0.22  # as shares of the kernel. Never change them: model files do not store the filters
BAND_WIDTH, BAND_FREQUENCY = 0.043, 1.2  # as a share of the channels, and in radians per band width
TURNS = 3  # the delays that `Staggered` deals out


class Synapses(nn.Module, ABC):
    """The connections into one layer.

    The last axis of `weight` is the output channel, so that one input event reads contiguous memory.
    """

    roles: ClassVar[dict[str, Role]] = {"weight": Role.WEIGHT}
    weight: Tensor
    geometry: Geometry | None = None
    dt_ns = 1  # the network sets its own

    def __init__(self, inputs: int, shape: tuple[int, ...], connections: int) -> None:
        super().__init__()
        self.inputs, self.shape, self.outputs, self.connections = inputs, shape, prod(shape), connections

    @property
    def learns(self) -> bool:
        """Whether the weights are trained, and not fixed."""
        return isinstance(self.weight, nn.Parameter)

    def delay_steps(self, limit: int | None = FORMATS.max_delay_steps) -> Tensor | None:
        """Return the delay of each input [in] or of each synapse [in, out] in whole time steps, or None."""
        return None

    def arriving(self, received: Tensor) -> Tensor:
        """Return the input as `forward` takes it, which is after any delays that a whole input has."""
        return received

    @abstractmethod
    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor, measured: bool) -> Drive:
        """Return the drive for this input. `weight` is `self.weight`, or a scaled or quantized copy of it."""


class Dense(Synapses):
    """Synapses that connect every input to every output."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, (outputs,), inputs * outputs)
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))

    @override
    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor, measured: bool) -> Drive:
        drive: Drive = linear(received, weight, lengths, measured)
        return drive


class Staggered(Dense):
    """Dense synapses whose inputs are delayed by nothing, by half of `max_delay_ns` and by all of it, in turn.

    Neighbouring channels carry nearly the same signal. So a neuron sees each part of the row at three times, as if
    each synapse had a delay of its own, for the cost of one product.
    """

    def __init__(self, inputs: int, outputs: int, max_delay_ns: int) -> None:
        super().__init__(inputs, outputs)
        self.max_delay_ns = max_delay_ns

    def _lags(self, limit: int | None = FORMATS.max_delay_steps) -> list[int]:
        """Return the three delays in time steps. Half a step is rounded up."""
        lags = [(turn * self.max_delay_ns + self.dt_ns) // (2 * self.dt_ns) for turn in range(TURNS)]
        return lags if limit is None else [min(lag, limit) for lag in lags]

    @override
    def delay_steps(self, limit: int | None = FORMATS.max_delay_steps) -> Tensor:
        return torch.tensor(self._lags(limit))[torch.arange(self.inputs) % TURNS]

    @override
    def arriving(self, received: Tensor) -> Tensor:
        steps = received.shape[1]
        if received.is_sparse:
            sample, step, channel = received._indices()
            step = step + self.delay_steps()[channel]
            indices = torch.stack([sample, step, channel])
            return sparse_counts(indices[:, step < steps], received._values()[step < steps], received.shape)
        late = torch.zeros_like(received)
        for turn, lag in enumerate(self._lags()):
            late[:, lag:, turn::TURNS] = received[:, : max(steps - lag, 0), turn::TURNS]
        return late


class Delayed(Synapses):
    """Fixed dense synapses, each with a delay of its own, so that one neuron can compare its input at several times."""

    roles: ClassVar[dict[str, Role]] = Synapses.roles | {"delay_seconds": Role.DELAY}
    delay_seconds: Tensor  # [in, out]

    def __init__(self, inputs: int, outputs: int, max_delay_ns: int) -> None:
        super().__init__(inputs, (outputs,), inputs * outputs)
        self.max_delay_ns = max_delay_ns
        self.register_buffer("weight", nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.register_buffer("delay_seconds", torch.rand(inputs, outputs) * max_delay_ns / 1e9)

    @override
    def delay_steps(self, limit: int | None = FORMATS.max_delay_steps) -> Tensor:
        # Without the margin, the last bit of a float would decide which way half a step is rounded.
        return (self.delay_seconds * (1e9 / self.dt_ns) + 1e-3).round().clamp(0, limit).int()

    @override
    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor, measured: bool) -> Drive:
        longest = min(self.max_delay_ns // self.dt_ns + 1, FORMATS.max_delay_steps)
        return as_drive(delayed(received.to_dense(), weight, self.delay_steps(), longest), lengths, measured)


class Conv(Synapses):
    """A two-dimensional convolution, whose filters are learned unless `fixed` gives them."""

    geometry: Geometry

    def __init__(self, geometry: Geometry, fixed: Tensor | None = None) -> None:
        super().__init__(prod(geometry.input_shape), geometry.shape, geometry.connections)
        self.geometry = geometry
        if fixed is None:
            drawn = nn.init.xavier_uniform_(torch.empty(geometry.weight_shape))
            self.weight = nn.Parameter(drawn.movedim(0, -1).contiguous())
        else:
            self.register_buffer("weight", fixed.movedim(0, -1), persistent=False)

    @override
    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor, measured: bool) -> Drive:
        return as_drive(conv(received, weight, self.geometry), lengths, measured)


class Pool(Synapses):
    """Sum pooling. On the chip it is a strided convolution that keeps the channels apart."""

    geometry: Geometry

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(prod(geometry.input_shape), geometry.shape, geometry.connections)
        self.geometry = geometry
        self.register_buffer("weight", torch.ones(geometry.weight_shape).movedim(0, -1), persistent=False)

    @override
    def forward(self, received: Tensor, weight: Tensor, lengths: Tensor, measured: bool) -> Drive:
        if received.is_sparse:
            sums = self._pooled_events(received)
        else:
            images = received.reshape(-1, *self.geometry.input_shape)
            sums = nn.functional.avg_pool2d(images, self.geometry.kernel, divisor_override=1)
        return as_drive((sums * weight[0, 0, 0, :, None, None]).reshape(*received.shape[:2], -1), lengths, measured)

    def _pooled_events(self, counts: Tensor) -> Tensor:
        """Add each event to its pool. Pixels past the last whole pool go to a margin, which is cut off."""
        (batch, steps, _), (sample, step, pixel) = counts.shape, counts._indices()
        channels, height, width = self.shape
        channel, y, x = (torch.arange(extent, device=counts.device) for extent in self.geometry.input_shape)
        y, x = y // self.geometry.kernel[0], x // self.geometry.kernel[1]
        pools = ((channel[:, None, None] * (height + 1) + y[:, None]) * (width + 1) + x).flatten()
        sums = counts._values().new_zeros(batch * steps, channels, height + 1, width + 1)
        frame = sums.stride(0)
        places = pools.index_select(0, pixel).add_(step, alpha=frame).add_(sample, alpha=steps * frame)
        return sums.view(-1).scatter_add_(0, places, counts._values()).view_as(sums)[..., :height, :width]


def conv_synapses(spec: ConvSpec) -> Synapses:
    """Build the synapses of a convolutional or pooling layer."""
    if spec.kind == "pool":
        return Pool(spec.geometry)
    return Conv(spec.geometry, gabor_filters(*spec.geometry.weight_shape) if spec.kind == "gabor" else None)


def gabor_filters(channels: int, inputs: int, height: int, width: int) -> Tensor:
    """Return Gabor filters [channel, input channel, y, x] of zero mean and unit length.

    Each filter is the same on all input channels, so it responds to their sum.
    """
    y, x = ((torch.arange(size) - (size - 1) / 2) / max(height, width) for size in (height, width))
    y, number = y[:, None], torch.arange(channels)[:, None, None]
    angle, phase = pi * (number // PHASES) / -(-channels // PHASES), 2 * pi * number / PHASES
    window = torch.exp(-(x**2 + y**2) / (2 * WIDTH**2))
    wave = torch.cos(2 * pi / WAVELENGTH * (x * angle.cos() + y * angle.sin()) + phase)
    filters = window * (wave - (window * wave).sum((1, 2), keepdim=True) / window.sum())
    filters = filters[:, None].expand(-1, inputs, -1, -1)
    return filters / filters.square().sum((1, 2, 3), keepdim=True).sqrt()


def receptive_fields(inputs: int, outputs: int, share: float) -> Tensor:
    """Return a mask [in, out] that gives each neuron a band of this share of a row of channels, or less at its ends.

    A neuron that sees only a band cannot tell a speaker by the whole spectrum, so the network generalises better.
    """
    places, centres = (torch.arange(inputs) + 0.5) / inputs, torch.linspace(share / 3, 1 - share / 3, outputs)
    return (places[:, None] - centres).abs() <= max(share, 1.01 / inputs) / 2  # at least the nearest channel


def band_filters(inputs: int, outputs: int) -> Tensor:
    """Return weights [in, out] of unit length: for each neuron, a wavelet at a random place in a row of channels."""
    place, width, phase = torch.rand(3, outputs)
    x = (torch.arange(inputs)[:, None] + 0.5 - place * inputs) / (max(1, BAND_WIDTH * inputs) * (0.5 + width))
    filters = torch.exp(-(x**2) / 2) * torch.cos(BAND_FREQUENCY * x + 2 * pi * phase)
    return filters / filters.square().sum(0).sqrt()
