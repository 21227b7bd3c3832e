"""The readouts, which turn their drive [batch, time, class] into logits [batch, class]."""

from typing import ClassVar

from torch import Tensor

from fedta.kernels.lif import NO_SPIKES
from fedta.kernels.moments import Drive
from fedta.kernels.moments.reference import step_mask
from fedta.kernels.time_shares import time_shares
from fedta.model.layers import Block
from fedta.model.roles import Role
from fedta.model.spec import NetworkSpec
from fedta.model.synapses import Dense
from fedta.neurons.lif import DeltaLif, StandardLif

STREAM_SHARE = 1 / 3


class Readout(Block):
    """The last block of a network, with one output for each class."""

    def __init__(self, inputs: int, spec: NetworkSpec) -> None:
        super().__init__(Dense(inputs, spec.classes), spec.batch_norm)

    def offset(self, scaled: Tensor) -> Tensor:
        """Return each input's mean weight over the classes. Subtracting it changes all logits equally."""
        return scaled.mean(1, keepdim=True)


class RateReadout(Readout):
    """A readout that is linear in the mean spike rates. On the chip it is a layer that neither leaks nor fires."""

    def __init__(self, inputs: int, spec: NetworkSpec) -> None:
        super().__init__(inputs, spec)
        self.stream_share = STREAM_SHARE if spec.for_streams else 0
        self.measures_drive = False

    def forward(self, drive: Drive, lengths: Tensor) -> Tensor:
        """Average the drive over each sample's time steps, and normalise it."""
        return self.logits(self.shares(lengths, drive.values)[:, None] @ drive.values)

    def shares(self, lengths: Tensor, like: Tensor) -> Tensor:
        """Return each time step's weight [batch, time] in its sample's mean, for values `like` these.

        In training, some windows are weighted as by a continuous network's leaks, so that one model serves both.
        """
        shares: Tensor = time_shares(like, lengths, self.stream_share if self.training else 0)
        return shares

    def logits(self, mean_drive: Tensor) -> Tensor:
        """Normalise each sample's mean drive [batch, 1, class]."""
        return self.norm.applied(mean_drive)


class LeakyReadout(Readout):
    """The FedTA paper's readout, which has a leaky integrator for each class."""

    roles: ClassVar[dict[str, Role]] = {"neuron": Role.DYNAMICS}

    def __init__(self, inputs: int, spec: NetworkSpec) -> None:
        super().__init__(inputs, spec)
        # The leak is dynamics too, so it takes a form that the hidden neurons' rules can adapt.
        self.neuron = (DeltaLif if "delta" in spec.neuron.rules else StandardLif)(spec.classes, NO_SPIKES)

    def forward(self, drive: Drive, lengths: Tensor) -> Tensor:
        """Normalise and integrate the drive, and sum the softmax of the voltages over each sample's time steps."""
        voltage = self.neuron(*self.norm(drive))
        logits: Tensor = (voltage.softmax(2) * step_mask(lengths, voltage.shape[1])[..., None]).sum(1)
        return logits


def make_readout(inputs: int, spec: NetworkSpec) -> Readout:
    """Build the readout that the spec asks for."""
    return (RateReadout if spec.readout == "rate" else LeakyReadout)(inputs, spec)
