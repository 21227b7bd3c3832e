"""The server's part of the FedTA paper's Algorithm 1: draw clients, and make the next model from their sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from fedta.federation.aggregators.base import Aggregator, next_parameters
from fedta.federation.chip_budget import ChipBudget
from fedta.federation.client import Member
from fedta.federation.questions import Inquiry
from fedta.federation.sums import Pooled
from fedta.model.global_model import GlobalModel
from fedta.model.statistics import add_squared_means, blank_statistics, statistics_at, with_peaks
from fedta.neurons.base import State
from fedta.support.seeds import generator

AnyMember = TypeVar("AnyMember", bound=Member)
Model = TypeVar("Model", bound=GlobalModel)


@dataclass(frozen=True)
class ServerSpec:
    """How the server runs its rounds. docs/config.md explains the settings of these names."""

    seed: int
    rounds: int
    participation: float
    aggregator: Aggregator
    weighting: Literal["size", "equal"]
    norm: Literal["shared", "per-resolution", "averaged"]
    remeasure: bool
    sparsity: float = 0.0
    budget: ChipBudget | None = None  # to which the model is pruned
    align_statistics: bool = False
    freeze_statistics: bool = False
    refit_from_skew: float | None = None  # the least `class_skew` at which the readout is fitted anew, if ever
    secure_aggregation: bool = False
    inquiry: Inquiry | None = None  # of a private run


def draw_size(spec: ServerSpec, clients: int) -> int:
    """Return how many of these clients train in a round. A sum over one would hide nothing."""
    return max(2 if spec.secure_aggregation else 1, round(spec.participation * clients))


def participants(
    spec: ServerSpec, round_index: int, clients: Sequence[AnyMember], at_least: int = 1
) -> list[AnyMember]:
    """Draw the clients that train in this round."""
    count = min(max(at_least, draw_size(spec, len(clients))), len(clients))
    drawn = generator(spec.seed, "participants", round_index).choice(len(clients), count, replace=False)
    return [clients[index] for index in sorted(drawn)]


def statistics_step(spec: ServerSpec, model: GlobalModel, dt_ns: int) -> int:
    """Return the time step under which the model keeps statistics that were measured at `dt_ns`."""
    return dt_ns if spec.norm == "per-resolution" else model.dt_ns


def aggregate(spec: ServerSpec, model: Model, pooled: Pooled, state: State) -> tuple[Model, State]:
    """Return the model and the aggregator's state after a round with these sums."""
    parameters, state = next_parameters(spec.aggregator, model.parameters, pooled.means, state, model.layout.bounded)
    found = pooled.statistics()
    if spec.freeze_statistics and model.statistics:  # then clients send none
        found = {statistics_step(spec, model, dt_ns): {} for dt_ns in pooled.steps_ns.values()}
    statistics, blank = dict(model.statistics), blank_statistics(model.layout.roles, parameters)
    for dt_ns, tracked in found.items():
        before = statistics_at(model.statistics, dt_ns) if model.statistics else blank  # training measures no peaks
        statistics[dt_ns] = before | (add_squared_means(tracked, -1) if spec.align_statistics else tracked)
    return replace(model, parameters=parameters, statistics=statistics, rounds=model.rounds + 1), state


def settle_statistics(spec: ServerSpec, model: Model, measured: Pooled) -> Model:
    """Give the model the statistics that the clients measured after the last round.

    Each client's running statistics were for its own weights, and do not quite fit the aggregated ones.
    """
    found = {dt_ns: add_squared_means(statistics, -1) for dt_ns, statistics in measured.statistics().items()}
    # An export needs a peak even where nothing else is measured. A longer step holds at most that many more events.
    settled = {
        dt_ns: with_peaks(tracked, statistics_at(found, dt_ns), max(1, dt_ns / max(found)))
        for dt_ns, tracked in model.statistics.items()
    }
    if spec.remeasure and spec.norm != "averaged":
        settled |= found
    if spec.norm == "shared":  # the one set is filed under the finest time step for which its peaks hold
        settled = {min(measured.steps_ns.values()): settled[model.dt_ns]}
    return replace(model, statistics=settled)
