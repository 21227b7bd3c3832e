"""The float network at one resolution."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fedta.data.batches import Batch, total_events
from fedta.kernels.fused_layer import Arrived
from fedta.kernels.moments.reference import step_mask
from fedta.model.layers import Block, Grid, HiddenLayer
from fedta.model.norm import BatchNorm
from fedta.model.readout import RateReadout, make_readout
from fedta.model.roles import Role, declared_roles
from fedta.model.spec import NetworkSpec
from fedta.model.synapses import Delayed, Dense, Staggered, Synapses, band_filters, conv_synapses, receptive_fields
from fedta.neurons.base import Neuron, State
from fedta.neurons.reset_free import ResetFree
from fedta.support.precision import full_float32
from fedta_hardware.inputs import LEVELS

QUIET_BIAS = 0.95  # the largest bias, in thresholds, that fires no spike without input, even after rounding
BAND_SCALE = 0.55  # on the initial scales, with receptive fields: more of the drive then gets a surrogate gradient
SPIKE_RMS = 0.3  # what a layer without batch norm expects: a spike in about a tenth of the steps


class Output(NamedTuple):
    """The result of a forward pass."""

    logits: Tensor  # [batch, class]
    events: Tensor  # [1 + hidden layer]: the batch's input events, and then each layer's spikes
    flows: list[tuple[Arrived, Tensor]]  # each block's input and drive or, with batch norm, its `Voltage`


class Network(nn.Module):
    """The float network, which has hidden layers and a readout and runs at one time step."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec, shape = spec, spec.shape
        self.layers: list[HiddenLayer] = []

        def append(synapses: Synapses, max_delay_ns: int = 0) -> tuple[int, ...]:
            neuron = spec.neuron.from_config(synapses.shape[0], spec.neuron_config)
            self.layers.append(HiddenLayer(synapses, neuron, spec, max_delay_ns))
            if max_delay_ns and spec.spiking:
                # A chip cannot clear its delay buffers, so spikes fired between samples would reach the next one.
                for layer in self.layers:  # earlier layers would pass theirs on
                    layer.norm.max_shift = QUIET_BIAS
            return synapses.shape

        for conv in spec.conv:  # netx ignores a conv's delays
            shape = append(conv_synapses(conv))
        for number, size in enumerate(spec.hidden, start=1):
            synapses = Dense(prod(shape), size) if self.layers else _input_synapses(spec, size)
            # A delay before the readout, which sums over time, could only lose spikes.
            shape = append(synapses, spec.max_delay_ns if number < len(spec.hidden) else 0)
        self.hidden = nn.ModuleList(self.layers)
        self.readout = make_readout(prod(shape), spec)
        self._constrained = [module for module in self.modules() if isinstance(module, Neuron | HiddenLayer)]
        self.dt_ns, self.tensor_roles = spec.dt_ns, declared_roles(self)
        self._fresh_statistics = {n: v.clone() for n, v in self.state_dict().items() if self.tensor_roles[n].measured}
        if not spec.batch_norm:
            self._initialise_without_batch_norm()
        if spec.receptive_field < 1:
            self._initialise_in_bands()

    @torch.no_grad()
    def _initialise_in_bands(self) -> None:
        """Give the first layer its receptive fields. Training keeps their zeros, as it keeps pruned weights."""
        weight = self.layers[0].synapses.weight
        weight.mul_(receptive_fields(len(weight), weight.shape[1], self.spec.receptive_field))
        for layer in self.layers:
            layer.norm.scale.mul_(BAND_SCALE)

    @torch.no_grad()
    def _initialise_without_batch_norm(self) -> None:
        """Choose initial weights and scales that need no data. Private training cannot move them far."""
        spec, first = self.spec, self.layers[0].synapses.weight
        if len(spec.shape) == 1 and spec.ordered:
            first.copy_(band_filters(*first.shape) * first.norm(dim=0))
        for index, block in enumerate(self.blocks):
            block.scale_for_input(SPIKE_RMS if index else spec.input_rms)
        self.readout.synapses.weight.div_(spec.readout_gain)
        self.readout.norm.scale.mul_(spec.readout_gain)

    @property
    def dt_ns(self) -> int:
        """The time step that the network runs at. Setting it updates the input scale, but does not adapt dynamics."""
        return self._dt_ns

    @dt_ns.setter
    def dt_ns(self, dt_ns: int) -> None:
        self._dt_ns = self.layers[0].synapses.dt_ns = dt_ns
        counted = self.spec.dt_ns / dt_ns if self.spec.scale_input else 1.0
        self.layers[0].input_scale = 1 / LEVELS if self.spec.graded else counted

    @property
    def blocks(self) -> list[Block]:
        """The hidden layers, followed by the readout."""
        return [*self.layers, self.readout]

    def parameters_of(self, role: Role) -> State:
        """Return the parameters with this role, in the order of the layers."""
        return {name: value for name, value in self.named_parameters() if self.tensor_roles[name] is role}

    def prunable_weights(self) -> State:
        """Return the hidden layers' learned weights. An export shifts the readout's, so its zeros would not last."""
        return {n: weight for n, weight in self.parameters_of(Role.WEIGHT).items() if not n.startswith("readout.")}

    @full_float32()
    def forward(self, counts: Tensor, lengths: Tensor, first: int = 0) -> Output:
        """Run the network on `counts` [batch, time, channel]. Time steps from `lengths` on are ignored as padding.

        The counts enter at the block whose index is `first`, and the output covers only that block and the later ones.
        """
        # Only per-sample gradients need the drives before their leak, and batch norm rules those out.
        blocks, leaked = self.blocks[first:], self.spec.batch_norm
        messages = total_events(counts != 0).to(counts.dtype) if self.spec.graded else total_events(counts)
        events, drive = [messages], blocks[0].receive(counts, lengths, leaked)
        flows: list[tuple[Arrived, Tensor]] = [(counts, drive.values)]
        readout, last = self.readout, self.layers[-1]
        # A rate readout is linear, so the last layer's spikes can be added up before they pass its synapses.
        by_rates = isinstance(readout, RateReadout) and type(last.neuron) is ResetFree and len(blocks) > 1
        for layer, target in pairwise(blocks[:-1] if by_rates else blocks):
            drive, total, received = layer(drive, target, lengths, self.dt_ns, leaked)
            flows.append((received, drive.values))
            events.append(total if self.spec.spiking else torch.zeros_like(total))
        if by_rates and isinstance(readout, RateReadout):
            rates, total = last.rates(drive, readout.shares(lengths, drive.values), lengths)
            mean_drive = rates @ readout.weight()
            flows.append((rates, mean_drive))
            return Output(readout.logits(mean_drive), torch.stack([*events, total]), flows)
        return Output(readout(drive, lengths), torch.stack(events), flows)

    def mean_rates(self, counts: Tensor, lengths: Tensor) -> Tensor:
        """Return the mean output [batch, neuron] of the last hidden layer, over each sample's time steps."""
        drive = self.layers[0].receive(counts, lengths)
        for layer, target in pairwise(self.layers):
            drive = layer(drive, target, lengths, self.dt_ns)[0]
        output = self.layers[-1].output(drive, lengths)
        return (output * step_mask(lengths, output.shape[1])[..., None]).sum(1) / lengths[:, None]

    @torch.no_grad()
    def measure_peak(self, batches: Iterable[Batch]) -> None:
        """Record the first layer's largest input, so that an export can leave headroom for it.

        A current that is never reset can wrap in any layer, so reset-free layers all record theirs.
        """
        layers, training = self.layers[:1] if self.spec.neuron.resets else self.layers, self.training
        self.eval()
        sizes: list[list[Tensor]] = []
        for counts, lengths, _ in batches:
            drives = [layers[0].receive(counts, lengths)]
            for layer, target in pairwise(layers):
                drives.append(layer(drives[-1], target, lengths, self.dt_ns)[0])
            sizes.append([drive.values.abs().amax((0, 1)) for drive in drives])
        for layer, seen in zip(layers, zip(*sizes, strict=True), strict=True):
            assert isinstance(layer.norm, BatchNorm)
            layer.norm.peak.copy_(torch.stack(seen).amax(0).view(len(layer.norm.peak), -1).amax(1))
        self.train(training)

    @torch.no_grad()
    def constrain(self) -> None:
        """Bring the dynamics and the delays back into their ranges after a training step."""
        for module in self._constrained:
            module.constrain()

    @contextmanager
    def coarser(self, factor: int) -> Iterator[None]:
        """Adapt the network to a time step `factor` times as long, for the duration of a `with` statement.

        The running statistics and the quantization grid belong to the original time step, so meanwhile the statistics
        are not updated and the weights are not quantized.
        """
        if factor == 1:
            yield
            return
        dt_ns, grids = self.dt_ns, [block.grid for block in self.blocks]
        self._move_to(dt_ns * factor, [None] * len(grids), tracking=False)
        try:
            yield
        finally:
            self._move_to(dt_ns, grids, tracking=True)

    @torch.no_grad()
    def _move_to(self, dt_ns: int, grids: Sequence[Grid | None], tracking: bool) -> None:
        for neuron in self._constrained:
            if isinstance(neuron, Neuron) and self.spec.adaptation != "none":
                dynamics = neuron.state_dict()
                for name, value in neuron.adapt(dynamics, self.spec.adaptation, dt_ns / self.dt_ns).items():
                    if value is not dynamics[name]:
                        dynamics[name].copy_(value)
        for block, grid in zip(self.blocks, grids, strict=True):
            block.grid = grid
            if isinstance(block.norm, BatchNorm):
                block.norm.tracking = tracking
        self.dt_ns = dt_ns

    def load(self, state: State, dt_ns: int) -> None:
        """Load a state that is for this time step. Statistics that it lacks are reset to their initial values."""
        self.load_state_dict(self._fresh_statistics | state)
        self.dt_ns = dt_ns
        for norm in (block.norm for block in self.blocks):
            if isinstance(norm, BatchNorm) and norm.alignment is not None:
                norm.align_to(norm.mean, norm.variance)

    def snapshot(self) -> State:
        """Return a copy of the network's state, on the CPU."""
        return {name: value.to("cpu", copy=True) for name, value in self.state_dict().items()}


def _input_synapses(spec: NetworkSpec, size: int) -> Synapses:
    """Build the dense synapses from the input to a first layer of this size."""
    if spec.input_delay_ns:
        return Delayed(prod(spec.shape), size, spec.input_delay_ns)
    if spec.channel_delay_ns:
        return Staggered(prod(spec.shape), size, spec.channel_delay_ns)
    return Dense(prod(spec.shape), size)
