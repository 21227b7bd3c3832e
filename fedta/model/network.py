"""The float network at one resolution."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fedta.data.batches import Batch, total_events
from fedta.kernels.linear import Received
from fedta.model.filters import bands
from fedta.model.layers import Block, HiddenLayer
from fedta.model.norm import BatchNorm
from fedta.model.readout import make_readout
from fedta.model.roles import Role, declared_roles
from fedta.model.spec import NetworkSpec
from fedta.model.synapses import Dense, Synapses, conv_synapses
from fedta.neurons.base import Neuron, State

QUIET_BIAS = 0.95  # of the threshold: no spike without input, even after rounding
SPIKE_RMS = 0.3  # what a layer without batch norm expects: a spike in about a tenth of the steps


class Output(NamedTuple):
    logits: Tensor  # [batch, class]
    events: Tensor  # [1 + hidden layer]: the batch's input events, and then each layer's spikes
    flows: list[tuple[Received, Tensor]]  # what each block's synapses received, and their drive


class Network(nn.Module):
    """Hidden layers and a readout, at one time step."""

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
            # A delay before the readout, which sums over time, could only lose spikes.
            shape = append(Dense(prod(shape), size), spec.max_delay_ns if number < len(spec.hidden) else 0)
        self.hidden = nn.ModuleList(self.layers)
        self.readout = make_readout(prod(shape), spec)
        self._constrained = [module for module in self.modules() if isinstance(module, Neuron | HiddenLayer)]
        self.dt_ns, self.tensor_roles = spec.dt_ns, declared_roles(self)
        self._fresh_statistics = {n: v.clone() for n, v in self.state_dict().items() if self.tensor_roles[n].measured}
        if not spec.batch_norm:
            self._start_without_data()

    @torch.no_grad()
    def _start_without_data(self) -> None:
        """Under noise the weights cannot move far, so where they start matters."""
        spec, first = self.spec, self.layers[0].synapses.weight
        if len(spec.shape) == 1:
            first.copy_(bands(*first.shape) * first.norm(dim=0))
        for index, block in enumerate(self.blocks):
            block.expect(SPIKE_RMS if index else spec.input_rms)
        self.readout.synapses.weight.div_(spec.readout_gain)
        self.readout.norm.scale.mul_(spec.readout_gain)

    @property
    def dt_ns(self) -> int:
        return self._dt_ns

    @dt_ns.setter
    def dt_ns(self, dt_ns: int) -> None:
        self._dt_ns = dt_ns
        self.layers[0].input_scale = self.spec.dt_ns / dt_ns if self.spec.scale_input else 1.0

    @property
    def blocks(self) -> list[Block]:
        return [*self.layers, self.readout]

    def parameters_of(self, role: Role) -> State:
        """Return the parameters with this role, in the order of the layers."""
        return {name: value for name, value in self.named_parameters() if self.tensor_roles[name] is role}

    def forward(self, counts: Tensor, lengths: Tensor, first: int = 0) -> Output:
        """`counts` is [batch, time, channel]. Steps from `lengths` on are padding, and change nothing.

        They enter the block of the number `first`, and the output tells only of it and those after it.
        """
        blocks = self.blocks[first:]
        events, drive = [total_events(counts)], blocks[0].receive(counts, lengths)
        flows: list[tuple[Received, Tensor]] = [(counts, drive.values)]
        for layer, target in pairwise(blocks):
            drive, total, received = layer(drive, target, lengths, self.dt_ns)
            flows.append((received, drive.values))
            events.append(total if self.spec.spiking else torch.zeros_like(total))
        return Output(self.readout(drive, lengths), torch.stack(events), flows)

    @torch.no_grad()
    def measure_peak(self, batches: Iterable[Batch]) -> None:
        """An export leaves room for it in the chip's synaptic input."""
        first = self.layers[0]
        assert isinstance(first.norm, BatchNorm)
        sizes = [first.receive(batch.counts, batch.lengths).values.abs().amax((0, 1)) for batch in batches]
        first.norm.peak.copy_(torch.stack(sizes).amax(0).view(len(first.norm.peak), -1).amax(1))

    @torch.no_grad()
    def constrain(self) -> None:
        for module in self._constrained:
            module.constrain()

    @contextmanager
    def coarser(self, factor: int) -> Iterator[None]:
        """Within the block, train at a step this many times as long.

        The running statistics and the weights' grid are for the network's own step, so both are set aside.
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
    def _move_to(self, dt_ns: int, grids: Sequence[tuple[float, int] | None], tracking: bool) -> None:
        for neuron in self._constrained:
            if isinstance(neuron, Neuron) and self.spec.adaptation != "none":
                dynamics = neuron.state_dict()
                for name, value in neuron.adapt(dynamics, self.spec.adaptation, dt_ns / self.dt_ns).items():
                    dynamics[name].copy_(value)
        for block, grid in zip(self.blocks, grids, strict=True):
            block.grid = grid
            if isinstance(block.norm, BatchNorm):
                block.norm.tracking = tracking
        self.dt_ns = dt_ns

    def load(self, state: State, dt_ns: int) -> None:
        """Statistics that `state` lacks start afresh."""
        self.load_state_dict(self._fresh_statistics | state)
        self.dt_ns = dt_ns

    def snapshot(self) -> State:
        return {name: value.to("cpu", copy=True) for name, value in self.state_dict().items()}
