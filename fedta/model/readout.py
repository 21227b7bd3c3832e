"""From the readout's drive [batch, time, class] to logits [batch, class]."""

from torch import Tensor

from fedta.config import Config
from fedta.kernels.lif import NO_SPIKES
from fedta.kernels.moments import Drive
from fedta.kernels.moments.reference import step_mask
from fedta.model.layers import Block
from fedta.model.synapses import Dense
from fedta.neurons import NEURONS
from fedta.neurons.lif import DeltaLif, Lif, StandardLif


class Readout(Block):
    def __init__(self, inputs: int, classes: int, config: Config) -> None:
        super().__init__(Dense(inputs, classes), config.batch_norm)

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

    def __init__(self, inputs: int, classes: int, config: Config) -> None:
        super().__init__(inputs, classes, config)
        self.neuron = leak_class(config)(classes, NO_SPIKES)

    def forward(self, drive: Drive, lengths: Tensor) -> Tensor:
        voltage = self.neuron(*self.norm(drive))
        logits: Tensor = (voltage.softmax(2) * step_mask(lengths, voltage.shape[1])[..., None]).sum(1)
        return logits


def leak_class(config: Config) -> type[Lif]:
    """The readout's leak is dynamics too, in a form that the hidden neurons' rules can adapt."""
    return DeltaLif if "delta" in NEURONS[config.model.neuron].rules else StandardLif


def make_readout(inputs: int, classes: int, config: Config) -> Readout:
    return (RateReadout if config.readout == "rate" else LeakyReadout)(inputs, classes, config)
