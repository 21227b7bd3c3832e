"""One round of Algorithm 1: adapt and send, train, adapt back and average."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isfinite
from typing import TypeVar

from fedta.federation.messages import Client, MeasuringClient, Update, view_factors
from fedta.model.global_model import GlobalModel, split_state
from fedta.model.norm import PEAK
from fedta.neurons.base import State
from fedta.seeds import generator
from fedta_hardware.errors import RunError

Metrics = dict[str, dict[str, float]]  # by client
AnyClient = TypeVar("AnyClient", bound=Client)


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


def participants(model: GlobalModel, clients: Sequence[AnyClient]) -> list[AnyClient]:
    """Those drawn for the next round: at least one."""
    count = max(1, round(model.config.federation.participation * len(clients)))
    drawn = generator(model.config.seed, "participants", model.rounds).choice(len(clients), count, replace=False)
    return [clients[index] for index in sorted(drawn)]


def run_round(model: GlobalModel, clients: Iterable[Client]) -> tuple[GlobalModel, Metrics]:
    parameters, metrics = _Mean(), {}
    statistics: dict[int, _Mean] = defaultdict(_Mean)
    federation = model.config.federation
    per_resolution = federation.norm == "per-resolution"
    for client in clients:
        update = client.train(model.rounds, model.state_at(client.dt_ns))
        _check(update, client, model.rounds)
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


def settle_statistics(model: GlobalModel, clients: Sequence[MeasuringClient]) -> GlobalModel:
    """After the last round. Each client's running statistics were for its own weights, and not for their average."""
    federation, steps = model.config.federation, {client.dt_ns for client in clients}
    per_resolution = federation.norm == "per-resolution"
    pooled: dict[int, _Mean] = defaultdict(_Mean)
    for client in clients:
        factors = [1, *(view_factors(client.dt_ns, steps) if per_resolution else ())]
        states = {client.dt_ns * factor: model.state_at(client.dt_ns * factor) for factor in factors}
        for dt_ns, update in client.measure(states).items():
            pooled[dt_ns if per_resolution else model.dt_ns].add(_add_squared_means(update.state, 1), update.samples)
    statistics = {dt_ns: _add_squared_means(mean.result(), -1) for dt_ns, mean in pooled.items()}
    if not (per_resolution and federation.remeasure):  # an export still needs the peak
        statistics = {dt_ns: own | {PEAK: statistics[dt_ns][PEAK]} for dt_ns, own in model.statistics.items()}
    return replace(model, statistics=statistics)


def _add_squared_means(statistics: State, sign: int) -> State:
    """Variances to mean squares, and back. Averaging those takes in how the clients' means differ."""
    return statistics | {
        name: (value + sign * statistics[name.removesuffix("variance") + "mean"].square()).clamp(min=0)
        for name, value in statistics.items()
        if name.endswith("variance")
    }


def _check(update: Update, client: Client, finished: int) -> None:
    # A NaN voltage never fires, so the weights can be lost while the loss still looks well.
    if not (isfinite(update.metrics.get("loss", 0)) and all(value.isfinite().all() for value in update.state.values())):
        kept = f"The model of round {finished} is kept" if finished else "No round had finished"
        raise RunError(
            f"the loss or the weights of {client.name} turned NaN in round {finished + 1}. {kept}. "
            "Try a lower training.learning_rate."
        )
