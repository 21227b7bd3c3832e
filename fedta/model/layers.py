"""What hidden layers and the readout share, and a hidden layer."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from fedta.kernels.axon import axon
from fedta.kernels.linear import Received
from fedta.kernels.moments import Drive
from fedta.kernels.moments.reference import total_before_padding
from fedta.kernels.relay import relay
from fedta.model.norm import BatchNorm, Norm
from fedta.model.roles import Role
from fedta.model.spec import NetworkSpec
from fedta.model.synapses import Dense, Pool, Synapses
from fedta.neurons.base import Membrane, Neuron
from fedta_hardware.formats import MAX_DELAY_STEPS
from fedta_hardware.quantize import weight_grid


class Block(nn.Module):
    """Synapses and their norm, which the chip takes as one matrix."""

    def __init__(self, synapses: Synapses, batch_norm: bool) -> None:
        super().__init__()
        self.synapses = synapses
        self.norm = (BatchNorm if batch_norm else Norm)(synapses.shape[0], synapses.outputs)
        self.grid: tuple[float, int] | None = None  # the integer scale and the bits to train with
        self.input_scale = 1.0

    def weight(self) -> Tensor:
        weight = self.synapses.weight
        if self.grid is not None and self.training:
            weight = weight + self.weight_error(*self.grid)  # the gradient passes straight through
        return weight if self.input_scale == 1 else weight * self.input_scale

    def folded_norm(self) -> tuple[Tensor, Tensor]:
        """The factor on each channel's stored weights, and its bias, once training is over."""
        scale, shift = self.norm.settled()
        return scale * self.input_scale, shift

    @torch.no_grad()
    def expect(self, input_rms: float) -> None:
        """In place of batch norm: divide by the size of the drive that inputs of this size would give."""
        order = 1 if isinstance(self.synapses, Pool) else 2  # neighbours fire together; other inputs partly cancel
        self.norm.scale.div_(input_rms * self.synapses.weight.flatten(0, -2).norm(order, dim=0))

    def receive(self, received: Tensor, lengths: Tensor) -> Drive:
        drive: Drive = self.synapses(received, self.weight(), lengths)
        return drive

    def gain(self) -> Tensor | float:
        """What the chip's weights carry besides batch norm's scale."""
        return 1.0

    def offset(self, scaled: Tensor) -> Tensor | float:
        """What the chip's weights leave out."""
        return 0.0

    @torch.no_grad()
    def weight_error(self, scale: float, bits: int, rounded: bool = True) -> Tensor:
        """What the chip's range, and its rounding, add to the weights."""
        step, low, high = weight_grid(bits)
        unit = scale * self.gain() * self.folded_norm()[0]
        scaled = self.synapses.weight * unit
        scaled = scaled - self.offset(scaled)
        held = ((scaled / step).round() * step).clamp(low, high) if rounded else scaled.clamp(low, high)
        return ((held - scaled) / unit).nan_to_num(0, 0, 0)


class HiddenLayer(Block):
    """Synapses, norm, neuron, dropout, axonal delay."""

    roles: ClassVar[dict[str, Role]] = {"neuron": Role.DYNAMICS, "delay_seconds": Role.DELAY}
    delay_seconds: Tensor | None

    def __init__(self, synapses: Synapses, neuron: Neuron, spec: NetworkSpec, max_delay_ns: int) -> None:
        super().__init__(synapses, spec.batch_norm)
        self.neuron, self.max_delay_seconds = neuron, max_delay_ns / 1e9
        self.dropout = 0 if isinstance(synapses, Pool) else spec.dropout
        nn.init.constant_(self.norm.scale, neuron.initial_scale)
        delays = torch.rand(synapses.outputs) * self.max_delay_seconds if max_delay_ns else None
        self.register_parameter("delay_seconds", None if delays is None else nn.Parameter(delays, spec.learn_delays))

    def forward(self, drive: Drive, target: Block, lengths: Tensor, dt_ns: int) -> tuple[Drive, Tensor, Received]:
        """The drive of `target`, the sum of this layer's outputs before padding, and what `target` received."""
        (values, *affine), path = self.norm(drive), (self.delay_steps(dt_ns), self.dropout * self.training)
        if isinstance(self.neuron, Membrane) and isinstance(target.synapses, Dense):
            current, alpha = self.neuron.scan_arguments(values)
            neurons = alpha, *affine, self.neuron.mode
            *sent, total, received = relay(current, *neurons, *path, target.weight(), lengths)
            return Drive(*sent), total, received
        output = self.neuron(values, *affine)
        received = axon(output, *path)
        return target.receive(received, lengths), total_before_padding(output, lengths), received

    def folded_norm(self) -> tuple[Tensor, Tensor]:
        (scale, shift), gain = super().folded_norm(), self.neuron.gain_over_chip()
        return scale * gain, shift * gain

    def gain(self) -> Tensor:
        current = self.neuron.current_decay()
        return (1 - self.neuron.decay()) * (1 if current is None else 1 - current)

    def delay_steps(self, dt_ns: int, limit: int | None = MAX_DELAY_STEPS) -> Tensor | None:
        """Not yet rounded, so that they have a gradient."""
        if self.delay_seconds is None:
            return None
        return (self.delay_seconds * (1e9 / dt_ns)).clamp(0, limit)

    def constrain(self) -> None:
        if self.delay_seconds is not None:
            self.delay_seconds.clamp_(0, self.max_delay_seconds)
