"""The default neuron, which computes the same function of time at any time step."""

from math import log
from typing import Self

import torch
from torch import Tensor, nn
from typing_extensions import override

from fedta.kernels.leak import leak
from fedta.kernels.lif import HARD_RESET, lif_scan
from fedta.kernels.moments import Drive
from fedta.neurons.base import MIN_DECAY, DeltaDecay, Membrane, NeuronConfig, decay_count


class Voltage(Drive):
    """A drive that has passed its neurons' leak already, in the kernel of the synapses."""


class ResetFree(DeltaDecay, Membrane):
    """A neuron with no reset: `v = α·v + (1 − α)·u`, `s = scale·v + shift > 1`, with `α = exp(−exp(Δ_log + γ_log))`.

    The voltage is a linear filter of the input, for which Δ adaptation is exact. So if `u` is the mean input over a
    time step, the neuron fires in the same share of the time at any step, and its norm needs one set of statistics.
    """

    resets = False
    mode = HARD_RESET  # of the membrane after the norm, which keeps nothing from step to step
    initial_scale = 2.0

    def __init__(self, dt_seconds: float, voltage_seconds: float, decays: int = 1) -> None:
        super().__init__()
        self.log_step = nn.Parameter(torch.tensor([log(dt_seconds)]))
        self.log_rate = nn.Parameter(torch.full((decays,), -log(voltage_seconds)))

    @classmethod
    @override
    def from_config(cls, size: int, config: NeuronConfig) -> Self:
        return cls(config.data.dt / 1e9, config.model.time_constant / 1e9, decay_count(size, config))

    @override
    def before_norm(self, drive: Drive, lengths: Tensor) -> Drive:
        return drive if isinstance(drive, Voltage) else self._leaked(drive.values, lengths)

    @override
    def scan_arguments(self, drive: Tensor) -> tuple[Tensor, None]:
        return drive, None

    @override
    def after_norm(self, values: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        spikes: Tensor = lif_scan(values, torch.zeros_like(scale), scale, shift, self.mode)
        return spikes

    @override
    def respond(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        lengths = torch.full(drive.shape[:1], drive.shape[1], device=drive.device)
        return self.after_norm(self._leaked(drive, lengths).values, scale, shift)

    def leak_rate(self) -> Tensor:
        """Return `log(−log α)`, as the `leak` kernel takes it."""
        if type(self) is ResetFree:
            return self.log_step + self.log_rate
        return (-self.decay().clamp(min=MIN_DECAY).log()).log()  # a subclass may have a decay of its own

    def _leaked(self, drive: Tensor, lengths: Tensor) -> Drive:
        return Drive(*leak(drive, self.leak_rate(), lengths))
