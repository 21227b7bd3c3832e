"""A budget for the exports' modelled energy and synapse memory, and what a model takes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from fedta.federation.allocation import Choices, Ranking, allocate, beyond, counts_to_try, importance_of_inputs, ranked
from fedta.model.activity import as_activity, energy_spread
from fedta.model.global_model import GlobalModel
from fedta.neurons.base import State
from fedta_hardware import IntegerNetwork
from fedta_hardware.costs import LOIHI
from fedta_hardware.folded import Floats
from fedta_hardware.placement import RESOURCES, place, row_bytes
from fedta_hardware.target import Target
from fedta_hardware.weights import weight_grid
from fedta_sim.energy import Activity, count_events, event_energy_joules

# New people may cause more events than those in training. People explain only a part of the spread between samples.
MARGIN_PER_SPREAD, LEAST_MARGIN, MOST_MARGIN = 2 / 3, 0.03, 0.25
READOUT = "readout.synapses.weight"


@dataclass(frozen=True)
class ChipBudget:
    """The most that each export may take, with what else decides its cost."""

    joules: float | None  # of a mean sample, with Loihi's costs
    synapse_bytes: int | None
    weight_bits: int
    steps_ns: tuple[int, ...]  # of the exports, in ascending order
    chip: Target


class Cost:
    """What a model's export at one time step takes of a budget, and which weights must go if that is too much.

    The energy prices the clients' `measured` activity with the integer network's weights and placement.
    """

    def __init__(self, model: GlobalModel, budget: ChipBudget, dt_ns: int, measured: State | None = None) -> None:
        self.model, self.budget, self.network = model, budget, model.integer_network(dt_ns)
        self.activity = as_activity(measured) if measured else None
        spread = energy_spread(measured) if measured else 0
        self.margin = min(max(MARGIN_PER_SPREAD * spread, LEAST_MARGIN), MOST_MARGIN)
        self._names = [f"hidden.{index}.synapses.weight" for index in range(len(self.network.layers) - 1)]

    @classmethod
    def highest(cls, model: GlobalModel, budget: ChipBudget, measured: Mapping[int, State]) -> "Cost":
        """Return the cost at the measured time step that takes the most energy or, without any, at the finest."""
        costs = [cls(model, budget, dt_ns, measured[dt_ns]) for dt_ns in sorted(measured)]
        return max(costs, key=lambda cost: cost.excess[0]) if costs else cls(model, budget, budget.steps_ns[0])

    @cached_property
    def joules(self) -> float:
        """The energy of a mean training sample, or 0 if no activity was measured."""
        return self.joules_of(self.activity) if self.activity else 0.0

    def joules_of(self, activity: Activity) -> float:
        """Return the energy that this activity would take."""
        return event_energy_joules(count_events(self.network, place(self.network, self.budget.chip), activity), LOIHI)

    @cached_property
    def synapse_bytes(self) -> int:
        """The synapse memory that no export exceeds, at any time step."""
        usage = place(self._at_full_width, self.budget.chip).usage
        return ceil(usage[:, RESOURCES.index("synapse_bytes")].sum())

    @property
    def excess(self) -> Floats:
        """The shares by which the energy, with its margin, and the memory exceed their budgets."""
        return np.array([self.joules, self.synapse_bytes if self.budget.synapse_bytes else 0]) * self._per_budget - 1

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        """The ranking of each layer that can be pruned, by the name of its weights."""
        rankings, later = {}, self.model.parameters[READOUT].double().numpy()
        later, importance = later - later.mean(axis=1, keepdims=True), np.full(later.shape[1], 1 / later.shape[1])
        for index, name in reversed(list(enumerate(self._names))):
            if name not in self.model.layout.prunable:
                continue
            weight = self.model.parameters[name].flatten(0, -2).double().numpy()
            if self.network.layers[index].geometry:
                importance = np.full(weight.shape[1], 1 / weight.shape[1])
            else:
                importance = importance_of_inputs(later, self._events(index + 1), importance)
            rankings[name], later = ranked(weight, self._events(index), importance), weight
        return rankings

    def kept(self, slack: float = 0.0) -> dict[str, int]:
        """Return how many of its best weights each layer can keep, with this share of the energy left over."""
        excess = self.excess + np.array([slack if self.joules else 0, 0])
        return dict(zip(self.rankings, allocate(self._choices, excess), strict=True))

    @property
    def most_saved(self) -> Floats:
        """The shares of the two budgets that are saved if each neuron keeps only one weight."""
        return sum((layer.saved[-1] for layer in self._choices), np.zeros(2))

    @property
    def _per_budget(self) -> Floats:
        return np.array([1 + self.margin, 1]) / [self.budget.joules or np.inf, self.budget.synapse_bytes or np.inf]

    @cached_property
    def _at_full_width(self) -> IntegerNetwork:
        """The network as if no weight rounded to zero, and all took their full bits. Both vary with the time step."""
        (step, least, _), layers = weight_grid(self.budget.weight_bits), []
        for name, layer in zip([*self._names, READOUT], self.network.layers, strict=True):
            weight = np.full(layer.weight.shape, step, np.int32)
            if name in self.model.layout.prunable:
                weight *= self.model.parameters[name].movedim(-1, 0).numpy() != 0
            weight.flat[weight.argmax()] = least
            layers.append(replace(layer, weight=weight))
        return replace(self.network, layers=tuple(layers))

    @cached_property
    def _choices(self) -> list[Choices]:
        choices = []
        for name, ranking in self.rankings.items():
            index, counts = self._names.index(name), counts_to_try(ranking)
            layer, saved = self.network.layers[index], np.zeros((len(counts), 2))
            operations = (layer.weight.reshape(len(layer.weight), -1).T != 0) * self._events(index)[:, None]
            saved[:, 0] = LOIHI.synaptic_operation * beyond(operations.flat[ranking.order], counts)
            if layer.geometry is None:  # a conv's kernels are stored whole
                dense, sparse = row_bytes(self._at_full_width.layers[index], self.budget.chip)
                sizes = np.minimum(dense * layer.outputs, sparse * counts)
                saved[:, 1] = sizes[0] - sizes
            saved *= self._per_budget * [self.activity is not None, 1]
            choices.append(Choices(counts, beyond(ranking.losses, counts), saved))
        return choices

    def _events(self, index: int) -> Floats:
        """Return the events that pass through each of a neuron's or a kernel's weights. Unmeasured ones count alike."""
        layer = self.network.layers[index]
        if self.activity is None:
            return np.ones(layer.weight[0].size)
        received = np.asarray(self.activity.spikes[index], float)
        if layer.geometry is None:
            return received
        by_channel = received.reshape(layer.received_shape[0], -1).mean(axis=1) * layer.connections / layer.weight.size
        return np.repeat(by_channel, layer.weight[0, 0].size)
