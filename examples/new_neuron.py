"""A neuron of your own in a federated run: python examples/new_neuron.py RUN"""

import sys
from math import log

import torch
from torch import nn

import fedta
from fedta.nn import Neuron, delta, register_neuron, spike


class Tiring(Neuron):
    """Each spike raises its threshold, which sinks back in 100 ms."""

    initial_scale = 2.0

    def __init__(self, dt_seconds):
        super().__init__()
        self.log_step = nn.Parameter(torch.tensor([log(dt_seconds)]))

    @classmethod
    def from_config(cls, size, config):
        return cls(config.data.dt / 1e9)  # durations are nanoseconds

    def decay(self):
        """The chip has no such threshold. An export keeps this leak, and reports what it loses."""
        return torch.exp(-self.log_step.exp() / 0.02)

    def respond(self, drive, scale, shift):
        alpha, recovery = self.decay(), torch.exp(-self.log_step.exp() / 0.1)
        voltage, tired, outputs = 0, 0, []
        for step in (scale * drive + shift).unbind(1):
            voltage = alpha * voltage + (1 - alpha) * step
            outputs.append(fired := spike(voltage - tired))
            voltage, tired = voltage * (1 - fired.detach()), recovery * tired + 0.1 * fired.detach()
        return torch.stack(outputs, 1)

    @staticmethod
    def adapt(state, rule, ratio):
        return state | {"log_step": delta(state["log_step"], ratio)}


register_neuron("tiring", Tiring)
settings = {
    "model.neuron": "tiring",
    "model.max_delay": "150ms",
    "federation.resolutions": [2, 4],
    "federation.rounds": 3,
}
run = fedta.run("demo", sys.argv[1], settings=settings, export=False)
run.export(4)
print(run.results["resolutions"][-1]["accuracy"])
