"""What hidden layers and the readout share, and a hidden layer."""

import torch
from torch import Tensor, nn

from fedta.kernels.axon import axon
from fedta.kernels.moments.reference import step_mask
from fedta.model.norm import Norm
from fedta.model.synapses import Synapses
from fedta.neurons.base import Neuron
from fedta_hardware.formats import MAX_DELAY_STEPS
from fedta_hardware.quantize import weight_grid


class Block(nn.Module):
    """Synapses and their batch norm, which the chip takes as one matrix."""

    def __init__(self, synapses: Synapses) -> None:
        super().__init__()
        self.synapses, self.norm = synapses, Norm(synapses.shape[0], synapses.outputs)
        self.grid: tuple[float, int] | None = None  # the integer scale and the bits to train with

    def drive(self, received: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight = self.synapses.weight
        if self.grid is not None and self.training:
            weight = weight + self.weight_error(*self.grid)  # the gradient passes straight through
        normalised: tuple[Tensor, Tensor, Tensor] = self.norm(self.synapses(received, weight), lengths)
        return normalised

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
        unit = scale * self.gain() * self.norm.affine(self.norm.mean, self.norm.variance)[0]
        scaled = self.synapses.weight * unit
        scaled = scaled - self.offset(scaled)
        held = ((scaled / step).round() * step).clamp(low, high) if rounded else scaled.clamp(low, high)
        return ((held - scaled) / unit).nan_to_num(0, 0, 0)


class HiddenLayer(Block):
    """Synapses, batch norm, neuron, dropout, axonal delay."""

    delay_seconds: Tensor | None

    def __init__(
        self, synapses: Synapses, neuron: Neuron, dropout: float, max_delay_ns: int, learn_delays: bool
    ) -> None:
        super().__init__(synapses)
        self.neuron, self.dropout, self.max_delay_seconds = neuron, dropout, max_delay_ns / 1e9
        delays = torch.rand(synapses.outputs) * self.max_delay_seconds if max_delay_ns else None
        self.register_parameter("delay_seconds", None if delays is None else nn.Parameter(delays, learn_delays))

    def forward(self, received: Tensor, lengths: Tensor, dt_ns: int) -> tuple[Tensor, Tensor]:
        """What the next layer receives [batch, time, neuron], and the sum of the outputs before padding."""
        output = self.neuron(*self.drive(received, lengths))
        total = (output.sum(2) * step_mask(lengths, output.shape[1])).sum()
        return axon(output, self.delay_steps(dt_ns), self.dropout * self.training), total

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
