"""The one model that the server holds, from which the network for each resolution is built."""

from dataclasses import dataclass, replace
from typing import Self

import torch

from fedta.model.network import Network
from fedta.model.roles import Role, part_of, placed_at
from fedta.model.spec import NetworkSpec
from fedta.model.statistics import statistics_at
from fedta.neurons.base import Neuron, State
from fedta.support.seeds import seeded
from fedta_hardware import IntegerNetwork

CPU = torch.device("cpu")


@dataclass(frozen=True)
class StateLayout:
    """The role of each tensor in a network's state, and its neurons' classes, for code that has only the state."""

    roles: dict[str, Role]
    neurons: dict[str, type[Neuron]]  # by their path in the network
    prunable: tuple[str, ...] = ()

    @classmethod
    def of(cls, network: Network) -> Self:
        """Read the layout from a network."""
        neurons = {path: type(module) for path, module in network.named_modules() if isinstance(module, Neuron)}
        return cls(
            network.tensor_roles,
            {path: kind for path, kind in neurons.items() if path.rpartition(".")[0] not in neurons},
            tuple(network.prunable_weights()),
        )

    def named(self, role: Role) -> set[str]:
        """Return the names of all tensors with this role."""
        return {name for name, declared in self.roles.items() if declared is role}

    @property
    def bounded(self) -> set[str]:
        """The names of the parameters that must stay within a range. All that change with the time step are here."""
        return self.named(Role.DYNAMICS) | self.named(Role.DELAY)

    def split(self, state: State) -> tuple[State, State]:
        """Divide a state into its parameters and its batch-norm statistics."""
        statistics = {name: value for name, value in state.items() if self.roles[name].measured}
        return {name: value for name, value in state.items() if name not in statistics}, statistics


def initial_network(spec: NetworkSpec, seed: int = 0) -> Network:
    """Build a network with the initial weights of this seed, without touching the caller's random stream."""
    with seeded(CPU, seed, "model"):
        return Network(spec)


@dataclass(frozen=True, eq=False)
class GlobalModel:
    """A network's parameters at one time step, with the statistics for every time step that was trained."""

    spec: NetworkSpec
    layout: StateLayout
    dt_ns: int  # the time step that the dynamics are for
    parameters: State
    statistics: dict[int, State]  # by the time step they were measured at; one entry where they are averaged
    rounds: int  # the number of finished rounds

    @property
    def class_weights(self) -> tuple[float, ...]:
        """What a miss of each class costs in training, or nothing if all cost the same."""
        return ()

    def integer_network(self, dt_ns: int) -> IntegerNetwork:
        """Return the network that an export would write for this time step. That takes a model that knows its run."""
        raise NotImplementedError

    def adapt(self, parameters: State, from_ns: int, to_ns: int) -> State:
        """Move parameters from one time step to another. Only the dynamics change, each by its neuron's rule."""
        if self.spec.adaptation == "none" or from_ns == to_ns:
            return parameters
        adapted = dict(parameters)
        for path, neuron in self.layout.neurons.items():
            if dynamics := part_of(parameters, path):
                adapted |= placed_at(path, neuron.adapt(dynamics, self.spec.adaptation, to_ns / from_ns))
        return adapted

    def moved_to(self, dt_ns: int) -> Self:
        """Return the same model, with its dynamics adapted to another time step."""
        return replace(self, dt_ns=dt_ns, parameters=self.adapt(self.parameters, self.dt_ns, dt_ns))

    def state_at(self, dt_ns: int) -> State:
        """Return the network's state at this time step. Before the first round it has no statistics."""
        statistics = statistics_at(self.statistics, dt_ns) if self.statistics else {}
        return self.adapt(self.parameters, self.dt_ns, dt_ns) | statistics

    def network_at(self, dt_ns: int, device: torch.device = CPU) -> Network:
        """Build the network for this time step, in evaluation mode."""
        network = initial_network(self.spec)
        network.load(self.state_at(dt_ns), dt_ns)
        return network.to(device).eval()
