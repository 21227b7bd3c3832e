"""The round loop, with clients whose answers are known."""

from dataclasses import dataclass, field
from math import log

import pytest
import torch
from hypothesis import given, strategies as st

from fedta.config import load_config
from fedta.config.specs import server_spec
from fedta.federation.client import Update
from fedta.federation.requests import Request
from fedta.federation.server import aggregate
from fedta.federation.sums import pool
from fedta.runs.model import Model

MS = 10**6
STEP, WEIGHT, MEAN = "hidden.0.neuron.log_step", "hidden.0.synapses.weight", "hidden.0.norm.mean"


def model_with(**federation):
    federation = {"aggregator": "fedavg"} | federation
    overrides = {f"federation.{key}": value for key, value in federation.items()} | {"model.hidden": [4, 4]}
    return Model.initial(load_config("demo", overrides).for_duration(10**9), (3,), ("a", "b"), 10**9)


def run_round(model, clients):
    spec = server_spec(model.config)
    steps_ns = [client.dt_ns for client in clients]
    requests = [Request.of("train", spec, model, dt_ns, steps_ns) for dt_ns in steps_ns]
    answers = [(client, request.answer(client)) for client, request in zip(clients, requests, strict=True)]
    return aggregate(spec, model, pool(requests[0].sheet, answers, len(clients)), {})


@dataclass
class Scripted:
    """Answers with `value` in its weights and means, and adds it to Δ_log."""

    dt_ns: int
    value: float
    samples: int = 10
    name: str = "scripted"
    received: list = field(default_factory=list)

    def train(self, round_index, state):
        self.received.append(state)
        state = model_with().network_at(self.dt_ns).snapshot() | state
        changes = {name: torch.full_like(state[name], self.value) for name in (WEIGHT, MEAN)}
        return Update(state | changes | {STEP: state[STEP] + self.value}, self.samples, {"loss": 1.0})


def test_a_round_of_algorithm_1():
    clients = [Scripted(10 * MS, 1), Scripted(10 * MS, 2), Scripted(40 * MS, 6)]
    model, _ = run_round(model_with(server_resolution=2, norm="per-resolution"), clients)
    assert [float(client.received[0][STEP]) for client in clients] == pytest.approx([log(0.01), log(0.01), log(0.04)])
    assert float(model.parameters[STEP]) == pytest.approx(log(0.02) + 3)
    assert model.parameters[WEIGHT].numpy() == pytest.approx(3, abs=1e-6)
    assert [float(model.state_at(dt * MS)[MEAN][0]) for dt in (10, 40)] == [1.5, 6]


def test_shared_statistics_are_one_mean_over_all_time_steps():
    model, _ = run_round(model_with(), [Scripted(10 * MS, 1), Scripted(10 * MS, 2), Scripted(40 * MS, 6)])
    assert [float(model.state_at(dt * MS)[MEAN][0]) for dt in (5, 10, 40)] == [3, 3, 3]


def test_fedavg_adapts_nothing_and_averages_everything():
    model, _ = run_round(model_with(adaptation="none", norm="averaged"), [Scripted(10 * MS, 1), Scripted(40 * MS, 5)])
    for dt in (5, 10, 40):
        state = model.state_at(dt * MS)
        assert (float(state[STEP]), float(state[MEAN][0])) == pytest.approx((log(0.01) + 3, 3))


def test_larger_shards_weigh_more():
    model, _ = run_round(model_with(), [Scripted(10 * MS, 0, samples=30), Scripted(20 * MS, 4, samples=10)])
    assert model.parameters[WEIGHT].numpy() == pytest.approx(1, abs=1e-6)
    model, _ = run_round(model_with(weighting="equal"), [Scripted(10 * MS, 0, samples=30), Scripted(20 * MS, 4)])
    assert model.parameters[WEIGHT].numpy() == pytest.approx(2, abs=1e-6)


@pytest.mark.parametrize("aggregator", ["fedavg", "fedexp"])
def test_updates_that_cancel_are_extrapolated_by_fedexp_alone(aggregator):
    model = model_with(aggregator=aggregator, norm="per-resolution")
    trained, _ = run_round(model, [Scripted(dt * MS, value) for dt, value in ((10, 4), (10, -3), (40, 2), (40, -1))])
    start, factor = model.parameters[WEIGHT], 3 if aggregator == "fedexp" else 1
    torch.testing.assert_close(trained.parameters[WEIGHT], start + (0.5 - start) * factor)


@given(st.integers(MS, 200 * MS))
def test_adapting_there_and_back_is_the_identity(dt_ns):
    model = model_with()
    torch.testing.assert_close(model.moved_to(dt_ns).moved_to(model.dt_ns).parameters, model.parameters)


def test_the_time_constant_is_the_same_at_every_step():
    for dt in (10, 25, 40):
        alpha = model_with().network_at(dt * MS).layers[0].neuron.decay()
        assert -dt / log(alpha.item()) == pytest.approx(40, rel=1e-4)
