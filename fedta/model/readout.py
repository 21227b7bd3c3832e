"""From the readout's drive [batch, time, class] to logits [batch, class]."""

from typing import ClassVar

from torch import Tensor

from fedta.kernels.lif import NO_SPIKES
from fedta.kernels.moments import Drive
from fedta.kernels.moments.reference import step_mask
from fedta.model.layers import Block
from fedta.model.roles import Role
from fedta.model.spec import NetworkSpec
from fedta.model.synapses import Dense
from fedta.neurons.lif import DeltaLif, StandardLif


class Readout(Block):
    def __init__(self, inputs: int, spec: NetworkSpec) -> None:
        super().__init__(Dense(inputs, spec.classes), spec.batch_norm)

    def offset(self, scaled: Tensor) -> Tensor:
        return scaled.mean(1, keepdim=True)


class RateReadout(Readout):
    """Mean rate, linear, batch norm. On the chip this is a layer that neither leaks nor fires."""

    def forward(self, drive: Drive, lengths: Tensor) -> Tensor:
        share = step_mask(lengths, drive.values.shape[1]) / lengths[:, None]
        rate = (drive.values * share[..., None]).sum(1)
        _, scale, shift = self.norm(Drive(rate, rate.mean(0), rate.var(0, correction=0)))
        logits: Tensor = rate * scale + shift
        return logits


class LeakyReadout(Readout):
    """The paper's: linear, batch norm, leaky integrator, and the softmax summed over time."""

    roles: ClassVar[dict[str, Role]] = {"neuron": Role.DYNAMICS}

    def __init__(self, inputs: int, spec: NetworkSpec) -> None:
        super().__init__(inputs, spec)
        # The leak is dynamics too, so it takes a form that the hidden neurons' rules can adapt.
        self.neuron = (DeltaLif if "delta" in spec.neuron.rules else StandardLif)(spec.classes, NO_SPIKES)

    def forward(self, drive: Drive, lengths: Tensor) -> Tensor:
        voltage = self.neuron(*self.norm(drive))
        logits: Tensor = (voltage.softmax(2) * step_mask(lengths, voltage.shape[1])[..., None]).sum(1)
        return logits


def make_readout(inputs: int, spec: NetworkSpec) -> Readout:
    """Build the readout that the spec asks for."""
    return (RateReadout if spec.readout == "rate" else LeakyReadout)(inputs, spec)
