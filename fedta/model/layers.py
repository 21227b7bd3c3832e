"""A hidden layer, and the `Block` on which both hidden layers and the readout are built."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.axon import axon
from fedta.kernels.fused_layer import Arrived, fused_layer
from fedta.kernels.linear import linear
from fedta.kernels.linear.wide import is_wide
from fedta.kernels.moments import Drive
from fedta.kernels.moments.reference import total_before_padding
from fedta.kernels.spike_rates import spike_rates
from fedta.model.norm import BatchNorm, Norm
from fedta.model.roles import Role
from fedta.model.spec import NetworkSpec
from fedta.model.synapses import Dense, Pool, Synapses
from fedta.neurons.base import Membrane, Neuron
from fedta.neurons.reset_free import ResetFree, Voltage
from fedta.support.precision import full_float32
from fedta_hardware.target import FORMATS
from fedta_hardware.weights import weight_grid

Grid = tuple[Tensor | float, int]  # the weights' scale, for the layer or for each channel, and their bits


class Block(nn.Module):
    """Synapses and the norm after them, which an export folds into one weight matrix and a bias."""

    def __init__(self, synapses: Synapses, batch_norm: bool) -> None:
        super().__init__()
        self.synapses = synapses
        self.norm = (BatchNorm if batch_norm else Norm)(synapses.shape[0], synapses.outputs)
        self.grid: Grid | None = None  # set in quantization-aware training
        self.input_scale = 1.0
        self.measures_drive = batch_norm  # false where the norm measures something else, such as the drive after a leak

    def weight(self, scaled: bool = True) -> Tensor:
        """Return the weights for a forward pass, `scaled` by the input scale. Training adds any quantization error."""
        weight = self.synapses.weight
        if self.grid is not None and self.training:
            weight = weight + self.weight_error(*self.grid)  # the gradient passes straight through
        return weight * self.input_scale if scaled and self.input_scale != 1 else weight

    def folded_norm(self) -> tuple[Tensor, Tensor]:
        """Return the factor on each channel's stored weights, and each channel's bias, as an export uses them."""
        scale, shift = self.norm.settled()
        return scale * self.input_scale, shift

    @torch.no_grad()
    def scale_for_input(self, input_rms: float) -> None:
        """Divide the norm's scale by the size of the drive that inputs of this RMS give, in place of batch norm."""
        order = 1 if isinstance(self.synapses, Pool) else 2  # neighbours fire together; other inputs partly cancel
        self.norm.scale.div_(input_rms * self.synapses.weight.flatten(0, -2).norm(order, dim=0))

    @full_float32()
    def receive(self, received: Tensor, lengths: Tensor, leaked: bool = False) -> Drive:
        """Pass input [batch, time, in] through the synapses, and return the drive.

        With `leaked`, return the `Voltage` instead where one kernel can compute it, so that no drive is stored.
        """
        received, log_rate = self.synapses.arriving(received), self.fused_leak() if leaked else None
        # Wide synapses have far more weights than their drive has values, so the drive takes the input scale.
        scale = self.input_scale if isinstance(self.synapses, Dense) and is_wide(received) else 1
        drive: Drive
        if log_rate is None:
            drive = self.synapses(received, self.weight(scale == 1), lengths, self.measures_drive)
        else:
            drive = Voltage(*linear(received, self.weight(scale == 1), lengths, self.norm.training, log_rate))
        return drive if scale == 1 else type(drive)(drive.values * scale, drive.mean * scale, drive.variance * scale**2)

    def fused_leak(self) -> Tensor | None:
        """Return the rate of a leak that the kernel of the synapses can apply, or None."""
        return None

    def gain(self) -> Tensor | float:
        """Return the factor that the chip's weights carry in addition to the folded norm."""
        return 1.0

    def offset(self, scaled: Tensor) -> Tensor | float:
        """Return the amount that an export subtracts from these scaled weights before it rounds them."""
        return 0.0

    @torch.no_grad()
    def weight_error(self, scale: Tensor | float, bits: int, rounded: bool = True) -> Tensor:
        """Return the change to the weights from clipping to the chip's range and, with `rounded`, from rounding."""
        step, low, high = weight_grid(bits)
        unit = scale * self.gain() * self.folded_norm()[0]
        scaled = self.synapses.weight * unit
        scaled = scaled - self.offset(scaled)
        held = ((scaled / step).round() * step).clamp(low, high) if rounded else scaled.clamp(low, high)
        return ((held - scaled) / unit).nan_to_num(0, 0, 0)


class HiddenLayer(Block):
    """A hidden layer, which applies synapses, a norm, neurons, dropout and axonal delays, in that order."""

    roles: ClassVar[dict[str, Role]] = {"neuron": Role.DYNAMICS, "delay_seconds": Role.DELAY}
    delay_seconds: Tensor | None

    def __init__(self, synapses: Synapses, neuron: Neuron, spec: NetworkSpec, max_delay_ns: int) -> None:
        super().__init__(synapses, spec.batch_norm)
        self.neuron, self.max_delay_seconds = neuron, max_delay_ns / 1e9
        self.measures_drive &= type(neuron) is not ResetFree
        self.dropout = 0 if isinstance(synapses, Pool) else spec.dropout
        nn.init.constant_(self.norm.scale, neuron.initial_scale)
        delays = torch.rand(synapses.outputs) * self.max_delay_seconds if max_delay_ns else None
        self.register_parameter("delay_seconds", None if delays is None else nn.Parameter(delays, spec.learn_delays))

    def forward(
        self, drive: Drive, target: Block, lengths: Tensor, dt_ns: int, leaked: bool = False
    ) -> tuple[Drive, Tensor, Arrived]:
        """Run the neurons on this layer's drive, and send their output through the synapses of `target`.

        Return the drive of `target`, the sum of the outputs outside the padding, and the input that `target` received.
        A layer runs the next layer's synapses so that one kernel can do both. `leaked` is as in `receive`.
        """
        values, *affine = self.norm(self.neuron.before_norm(drive, lengths))
        path = self.delay_steps(dt_ns), self.dropout * self.training
        if isinstance(self.neuron, Membrane) and isinstance(target.synapses, Dense):
            current, alpha = self.neuron.scan_arguments(values)
            log_rate = target.fused_leak() if leaked else None
            kind, measured = (Drive, target.measures_drive) if log_rate is None else (Voltage, target.norm.training)
            neurons, synapses = (alpha, *affine, self.neuron.mode), (target.weight(), lengths, measured, log_rate)
            *sent, total, received = fused_layer(current, *neurons, *path, *synapses)
            return kind(*sent), total, received
        output = self.neuron.after_norm(values, *affine)
        received = axon(output, *path, isinstance(self.neuron, ResetFree))
        return target.receive(received, lengths, leaked), total_before_padding(output, lengths), received

    def rates(self, drive: Drive, shares: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Run reset-free neurons. Return their spikes, summed with these `shares` [batch, time], and their count."""
        normalised = self.norm(self.neuron.before_norm(drive, lengths))
        found: tuple[Tensor, Tensor] = spike_rates(*normalised, self.dropout * self.training, shares, lengths)
        return found

    def output(self, drive: Drive, lengths: Tensor) -> Tensor:
        """Return the neurons' output for this drive, before dropout and delays."""
        return self.neuron.after_norm(*self.norm(self.neuron.before_norm(drive, lengths)))

    @override
    def fused_leak(self) -> Tensor | None:
        return self.neuron.leak_rate() if type(self.neuron) is ResetFree and isinstance(self.synapses, Dense) else None

    @override
    @torch.no_grad()
    def scale_for_input(self, input_rms: float) -> None:
        super().scale_for_input(input_rms)
        if not self.neuron.resets:  # the leak comes first, and averages away this much of uncorrelated input
            alpha = self.neuron.decay()
            self.norm.scale.div_(((1 - alpha) / (1 + alpha)).sqrt())

    def chip_decays(self) -> tuple[Tensor, Tensor | None]:
        """Return the chip neuron's voltage decay `α` and current decay `β`, as `FoldedLayer` defines them."""
        decay = self.neuron.decay()
        return (decay, self.neuron.current_decay()) if self.neuron.resets else (torch.zeros_like(decay), decay)

    @override
    def folded_norm(self) -> tuple[Tensor, Tensor]:
        (scale, shift), gain = super().folded_norm(), self.neuron.gain_over_chip()
        return scale * gain, shift * gain

    @override
    def gain(self) -> Tensor:
        alpha, beta = self.chip_decays()
        return (1 - alpha) * (1 if beta is None else 1 - beta)

    def delay_steps(self, dt_ns: int, limit: int | None = FORMATS.max_delay_steps) -> Tensor | None:
        """Return each neuron's delay in time steps, or None. Delays are not rounded, so that they have a gradient."""
        if self.delay_seconds is None:
            return None
        return (self.delay_seconds * (1e9 / dt_ns)).clamp(0, limit)

    def constrain(self) -> None:
        """Bring the delays back into their range after a training step."""
        if self.delay_seconds is not None:
            self.delay_seconds.clamp_(0, self.max_delay_seconds)
