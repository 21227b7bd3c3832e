"""The one model that the server holds, from which each resolution's network comes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import torch

from fedta.config import Config
from fedta.model.network import Network, is_dynamics
from fedta.model.norm import is_statistic
from fedta.model.readout import leak_class
from fedta.model.statistics import statistics_at
from fedta.neurons import neuron_class
from fedta.neurons.base import State
from fedta.support.seeds import seeded

CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class GlobalModel:
    config: Config
    shape: tuple[int, ...]
    classes: tuple[str, ...]
    longest_ns: int  # of the training recordings; the integer readout leaves room for it
    dt_ns: int  # the step that the dynamics are for
    parameters: State
    statistics: dict[int, State]  # by the step they were measured at; one entry where they are averaged
    rounds: int = 0

    @classmethod
    def initial(cls, config: Config, shape: tuple[int, ...], classes: tuple[str, ...], longest_ns: int) -> Self:
        with seeded(CPU, config.seed, "model"):
            parameters, _ = split_state(Network(config, shape, len(classes)).snapshot())
        if config.federation.adapt_when == "end":
            # The model stays at the clients' step, so nothing is adapted until another step is asked for.
            return cls(config, shape, classes, longest_ns, config.step_ns(config.client_resolutions[0]), parameters, {})
        model = cls(config, shape, classes, longest_ns, config.data.dt, parameters, {})
        return model.moved_to(config.step_ns(config.server_resolution))

    def adapt(self, parameters: State, from_ns: int, to_ns: int) -> State:
        """Only dynamics change. Each neuron owns its rules."""
        rule = self.config.adaptation
        if rule == "none" or from_ns == to_ns:
            return parameters
        layers: dict[str, State] = defaultdict(dict)
        for name in filter(is_dynamics, parameters):
            layer, own_name = name.split(".neuron.")
            layers[layer][own_name] = parameters[name]
        hidden, leak = neuron_class(self.config.model.neuron), leak_class(self.config)
        return parameters | {
            f"{layer}.neuron.{name}": value
            for layer, state in layers.items()
            for name, value in (leak if layer == "readout" else hidden).adapt(state, rule, to_ns / from_ns).items()
        }

    def moved_to(self, dt_ns: int) -> Self:
        return replace(self, dt_ns=dt_ns, parameters=self.adapt(self.parameters, self.dt_ns, dt_ns))

    def state_at(self, dt_ns: int) -> State:
        """Before any round there are no statistics, and the state lacks them."""
        statistics = statistics_at(self.statistics, dt_ns) if self.statistics else {}
        return self.adapt(self.parameters, self.dt_ns, dt_ns) | statistics

    def network_at(self, dt_ns: int, device: torch.device = CPU) -> Network:
        """In evaluation mode."""
        with torch.random.fork_rng([]):
            network = Network(self.config, self.shape, len(self.classes))
        network.load(self.state_at(dt_ns), dt_ns)
        return network.to(device).eval()


def split_state(state: State) -> tuple[State, State]:
    """Parameters, and batch-norm statistics."""
    statistics = {name: value for name, value in state.items() if is_statistic(name)}
    return {name: value for name, value in state.items() if name not in statistics}, statistics
