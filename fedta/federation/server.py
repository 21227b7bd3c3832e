"""The server's part of the FedTA paper's Algorithm 1: draw clients, adapt their models back, and aggregate them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from fedta.federation.aggregators.base import Aggregator, Contribution, WeightedMean, aggregate_round
from fedta.federation.client import Member, Update, view_factors
from fedta.model.global_model import GlobalModel
from fedta.model.roles import Role
from fedta.model.statistics import add_squared_means, statistics_at, with_peaks
from fedta.neurons.base import State
from fedta.support.seeds import generator

Metrics = dict[str, dict[str, float]]  # by client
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
    align_statistics: bool = False
    refit_from_skew: float | None = None  # the least `class_skew` at which the readout is fitted anew, if ever


def draw_size(spec: ServerSpec, clients: int) -> int:
    """Return how many of these clients train in a round."""
    return max(1, round(spec.participation * clients))


def participants(
    spec: ServerSpec, round_index: int, clients: Sequence[AnyMember], at_least: int = 1
) -> list[AnyMember]:
    """Draw the clients that train in this round."""
    count = min(max(at_least, draw_size(spec, len(clients))), len(clients))
    drawn = generator(spec.seed, "participants", round_index).choice(len(clients), count, replace=False)
    return [clients[index] for index in sorted(drawn)]


def aggregate(
    spec: ServerSpec, model: Model, updates: Iterable[tuple[Member, Update]], state: State
) -> tuple[Model, State, Metrics]:
    """Return the model and the aggregator's state after a round with these updates, and what the clients reported."""
    metrics: Metrics = {}

    def contributions() -> Iterator[Contribution]:
        for client, update in updates:
            metrics[client.name] = update.metrics
            trained, measured = model.layout.split(update.state)
            weight = update.samples if spec.weighting == "size" else 1
            adapted = model.adapt(trained, client.dt_ns, model.dt_ns)
            measured = add_squared_means(measured, 1) if spec.align_statistics else measured
            yield Contribution(adapted, weight, measured, _statistics_step(spec, model, client.dt_ns))

    peaks, bounded = model.layout.named(Role.PEAK), model.layout.named(Role.DYNAMICS) | model.layout.named(Role.DELAY)
    result = aggregate_round(spec.aggregator, model.parameters, contributions(), state, peaks, bounded)
    statistics = model.statistics | {
        int(dt_ns): add_squared_means(pooled, -1) if spec.align_statistics else pooled
        for dt_ns, pooled in result.statistics.items()
    }
    after = replace(model, parameters=result.parameters, statistics=statistics, rounds=model.rounds + 1)
    return after, result.state, metrics


def states_to_measure(spec: ServerSpec, model: GlobalModel, dt_ns: int, steps_ns: Iterable[int]) -> dict[int, State]:
    """Return the model at each time step for which a client of the step `dt_ns` measures statistics."""
    coarser = view_factors(dt_ns, steps_ns) if spec.norm == "per-resolution" else []
    return {dt_ns * factor: model.state_at(dt_ns * factor) for factor in (1, *coarser)}


def settle_statistics(spec: ServerSpec, model: Model, measured: Iterable[Mapping[int, Update]]) -> Model:
    """Give the model the statistics that the clients measured after the last round.

    Each client's running statistics were for its own weights, and do not quite fit the aggregated ones.
    """
    pooled: dict[int, WeightedMean] = defaultdict(lambda: WeightedMean(model.layout.named(Role.PEAK)))
    steps_ns = []
    for answer in measured:
        for dt_ns, update in answer.items():
            pooled[_statistics_step(spec, model, dt_ns)].add(add_squared_means(update.state, 1), update.samples)
            steps_ns.append(dt_ns)
    found = {dt_ns: add_squared_means(mean.result(), -1) for dt_ns, mean in pooled.items()}
    # An export needs a peak even where nothing else is measured. A longer step holds at most that many more events.
    settled = {
        dt_ns: with_peaks(tracked, statistics_at(found, dt_ns), max(1, dt_ns / max(found)))
        for dt_ns, tracked in model.statistics.items()
    }
    if spec.remeasure and spec.norm != "averaged":
        settled |= found
    if spec.norm == "shared":  # the one set is filed under the finest time step for which its peaks hold
        settled = {min(steps_ns): settled[model.dt_ns]}
    return replace(model, statistics=settled)


def _statistics_step(spec: ServerSpec, model: GlobalModel, dt_ns: int) -> int:
    """Return the time step under which the model keeps statistics that were measured at `dt_ns`."""
    return dt_ns if spec.norm == "per-resolution" else model.dt_ns
