"""One round of Algorithm 1: adapt and send, train, adapt back and average."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from fedta.config import Config
from fedta.federation.messages import Client, Member, Update, fault_of, view_factors
from fedta.model.global_model import GlobalModel, split_state
from fedta.model.norm import PEAK
from fedta.model.statistics import statistics_at
from fedta.neurons.base import State
from fedta.support.seeds import generator
from fedta_hardware.errors import RunError

Metrics = dict[str, dict[str, float]]  # by client
AnyMember = TypeVar("AnyMember", bound=Member)


class _Mean:
    """A running weighted mean, so that memory does not grow with the clients. Peaks take the largest."""

    def __init__(self) -> None:
        self.total: State = {}
        self.peaks: State = {}
        self.weight = 0.0

    def add(self, state: State, weight: float) -> None:
        for name, value in state.items():
            if name.endswith("norm.peak"):
                self.peaks[name] = value.maximum(self.peaks.get(name, value))
            elif name in self.total:
                self.total[name].add_(value, alpha=weight)
            else:
                self.total[name] = value.double() * weight
        self.weight += weight

    def result(self) -> State:
        return {name: (value / self.weight).float() for name, value in self.total.items()} | self.peaks


def draw_size(config: Config, clients: int) -> int:
    return max(1, round(config.federation.participation * clients))


def participants(model: GlobalModel, clients: Sequence[AnyMember], at_least: int = 1) -> list[AnyMember]:
    """Those drawn for the next round."""
    count = min(max(at_least, draw_size(model.config, len(clients))), len(clients))
    drawn = generator(model.config.seed, "participants", model.rounds).choice(len(clients), count, replace=False)
    return [clients[index] for index in sorted(drawn)]


def in_turn(model: GlobalModel, clients: Iterable[Client]) -> Iterator[tuple[Member, Update]]:
    """The updates of clients in this process. Here a NaN is no one device's fault, so it ends the run."""
    for client in clients:
        update = client.train(model.rounds, model.state_at(client.dt_ns))
        if fault := fault_of(update):
            kept = f"The model of round {model.rounds} is kept" if model.rounds else "No round had finished"
            raise RunError(
                f"the loss or the weights of {client.name} {fault} in round {model.rounds + 1}. {kept}. "
                "Try a lower training.learning_rate."
            )
        yield client, update


def aggregate(model: GlobalModel, updates: Iterable[tuple[Member, Update]]) -> tuple[GlobalModel, Metrics]:
    parameters, metrics = _Mean(), {}
    statistics: dict[int, _Mean] = defaultdict(_Mean)
    federation = model.config.federation
    per_resolution = federation.norm == "per-resolution"
    for client, update in updates:
        trained, measured = split_state(update.state)
        weight = update.samples if federation.weighting == "size" else 1
        parameters.add(model.adapt(trained, client.dt_ns, model.dt_ns), weight)
        statistics[client.dt_ns if per_resolution else model.dt_ns].add(measured, weight)
        metrics[client.name] = update.metrics
    return replace(
        model,
        parameters=parameters.result(),
        statistics=model.statistics | {dt_ns: mean.result() for dt_ns, mean in statistics.items()},
        rounds=model.rounds + 1,
    ), metrics


def states_to_measure(model: GlobalModel, dt_ns: int, steps_ns: Iterable[int]) -> dict[int, State]:
    """For a client of this step, in a federation of those."""
    coarser = view_factors(dt_ns, steps_ns) if model.config.federation.norm == "per-resolution" else []
    return {dt_ns * factor: model.state_at(dt_ns * factor) for factor in (1, *coarser)}


def settle_statistics(model: GlobalModel, measured: Iterable[Mapping[int, Update]]) -> GlobalModel:
    """After the last round. Each client's running statistics were for its own weights, and not for their average."""
    federation = model.config.federation
    per_resolution = federation.norm == "per-resolution"
    pooled: dict[int, _Mean] = defaultdict(_Mean)
    for own in measured:
        for dt_ns, update in own.items():
            pooled[dt_ns if per_resolution else model.dt_ns].add(_add_squared_means(update.state, 1), update.samples)
    found = {dt_ns: _add_squared_means(mean.result(), -1) for dt_ns, mean in pooled.items()}
    # An export needs a peak even where nothing else is measured. A longer step holds at most that many more events.
    running = {
        dt_ns: own | {PEAK: statistics_at(found, dt_ns)[PEAK] * max(1, dt_ns / max(found))}
        for dt_ns, own in model.statistics.items()
    }
    return replace(model, statistics=running | found if per_resolution and federation.remeasure else running)


def _add_squared_means(statistics: State, sign: int) -> State:
    """Variances to mean squares, and back. Averaging those takes in how the clients' means differ."""
    return statistics | {
        name: (value + sign * statistics[name.removesuffix("variance") + "mean"].square()).clamp(min=0)
        for name, value in statistics.items()
        if name.endswith("variance")
    }
