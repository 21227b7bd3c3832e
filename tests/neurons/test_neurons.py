"""The paper's neurons and adaptation rules, against their equations."""

from math import exp

import numpy as np
import pytest
import torch
from scipy import signal

from fedta import InputError
from fedta.config import load_config
from fedta.neurons import NEURONS, RULES, adaptation
from fedta.neurons.lif import DeltaLif, StandardLif
from fedta.neurons.ssm import DeltaSsm, StandardSsm
from fedta.runs.model import Model

MS = 10**6
PAIRS = [(neuron, rule) for neuron, entry in NEURONS.items() for rule in entry.rules]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def model_of(neuron, rule, **settings):
    settings |= {"model.neuron": neuron, "federation.adaptation": rule, "model.hidden": [40, 40]}
    return Model.initial(load_config("demo", settings).for_duration(10**9), (3,), ("a", "b"), 10**9)


def states_of(neuron, u):
    """x[t] = A·x[t−1] + B·u[t] for each state, by SciPy: [state, neuron, time]."""
    a, b, _ = (part.detach().numpy().astype(complex) for part in neuron.system())
    return np.vectorize(lambda a, b: signal.lfilter([b], [1, -a], u), signature="(),()->(t)")(a, b)


def adapted(neuron, rule, ratio):
    other = type(neuron)(*neuron.c.shape[1::-1])
    other.load_state_dict(neuron.adapt(neuron.state_dict(), rule, ratio))
    return other


@pytest.mark.parametrize("kind", [StandardSsm, DeltaSsm])
def test_an_ssm_follows_its_equations(kind):
    neuron, u = kind(5, 4), np.random.default_rng(0).normal(size=30)
    mixed = (neuron.system()[2].detach().numpy()[..., None] * states_of(neuron, 2 * u + 0.5)).sum(0).T
    found = neuron(
        torch.tensor(u).float()[None, :, None].expand(1, 30, 5), torch.full((5,), 2.0), torch.full((5,), 0.5)
    )
    expected = torch.nn.functional.gelu(torch.tensor(mixed.real + mixed.imag).float())
    torch.testing.assert_close(found[0], expected, atol=1e-4, rtol=1e-3)


def test_both_ssms_start_as_s4d_lin():
    systems = []
    for kind in (StandardSsm, DeltaSsm):
        torch.manual_seed(0)
        a, b, c = kind(200, 4).system()
        systems.append((a, b * c))
    torch.testing.assert_close(*systems)
    step = -2 * a.abs().log()
    assert 1e-3 <= step.min() < 1.2e-3 and 0.08 < step.max() <= 0.1
    torch.testing.assert_close(a.angle(), step * torch.pi * torch.arange(4)[:, None], atol=1e-4, rtol=1e-3)


def test_the_lifs_start_in_the_papers_ranges():
    assert torch.aminmax(StandardLif(5000).decay().detach()) == pytest.approx((exp(-1 / 5), exp(-1 / 25)), abs=1e-3)
    assert torch.aminmax(DeltaLif(5000).decay().detach()) == pytest.approx((exp(-1), exp(-0.04)), abs=2e-3)


@pytest.mark.parametrize("ratio", [2, 3, 8])
def test_integral_keeps_the_states_under_held_input(ratio):
    fine, u = StandardSsm(50, 4), np.random.default_rng(0).normal(size=20)
    expected = states_of(fine, u.repeat(ratio))[..., ratio - 1 :: ratio]
    np.testing.assert_allclose(states_of(adapted(fine, "integral", ratio), u), expected, atol=1e-5)
    assert np.abs(states_of(adapted(fine, "euler", ratio), u) - expected).max() > 1e-2


def test_delta_keeps_an_ssms_output_under_held_input():
    fine, u = DeltaSsm(9, 4), torch.randn(2, 10, 9)
    affine = torch.ones(9), torch.zeros(9)
    expected = fine(u.repeat_interleave(3, 1), *affine)[:, 2::3]
    torch.testing.assert_close(adapted(fine, "delta", 3)(u, *affine), expected, atol=1e-4, rtol=1e-3)


def test_the_rules_on_a_lifs_decay(caplog):
    adaptation.warn_of_clamping.cache_clear()
    state = {"alpha": torch.tensor([0.9, 0.6])}
    assert StandardLif.adapt(state, "integral", 2)["alpha"].tolist() == pytest.approx([0.81, 0.36])
    assert StandardLif.adapt(state, "euler", 2)["alpha"].tolist() == pytest.approx([0.8, 0.2])
    assert not caplog.text
    for _ in range(2):
        assert StandardLif.adapt(state, "euler", 4)["alpha"].tolist() == pytest.approx([0.6, 0])
    assert caplog.text.count("clamped") == 1


def test_euler_stays_within_the_unit_circle():
    neuron = StandardSsm(50, 4)
    (a, b, c), (new_a, new_b, new_c) = neuron.system(), adapted(neuron, "euler", 4).system()
    wanted = 1 + 4 * (a - 1)
    assert wanted.abs().max() > 1 >= new_a.abs().max()
    torch.testing.assert_close((new_a, new_b, new_c), (wanted / wanted.abs().clamp(min=1), 4 * b, c))


@pytest.mark.parametrize(("neuron", "rule"), PAIRS)
def test_there_and_back_is_the_identity(neuron, rule):
    model = model_of(neuron, rule, **{"federation.server_resolution": 1})
    for dt_ms in (2.5, 7) if rule == "euler" else (2.5, 40, 170):  # Euler's clamp loses what it cuts off
        moved = model.moved_to(int(dt_ms * MS))
        changed = {name for name, value in moved.parameters.items() if not torch.equal(value, model.parameters[name])}
        layers = {"hidden.0", "hidden.1"} | ({"readout"} if NEURONS[neuron].readout == "leaky" else set())
        assert {name.split(".neuron.")[0] for name in changed} == (set() if rule == "none" else layers)
        torch.testing.assert_close(moved.moved_to(model.dt_ns).parameters, model.parameters)


def test_post_adapts_only_what_leaves_the_clients_step():
    federation = {"federation.resolutions": [4], "federation.server_resolution": 1}
    post = model_of("lif", "integral", **federation, **{"federation.adapt_when": "end"})
    fedavg = model_of("lif", "none", **federation).state_at(40 * MS)
    torch.testing.assert_close(post.state_at(40 * MS), fedavg, rtol=0, atol=0)
    name = "hidden.0.neuron.alpha"
    torch.testing.assert_close(post.state_at(10 * MS)[name], fedavg[name] ** 0.25)


@pytest.mark.parametrize(("neuron", "rule"), [(n, r) for n in NEURONS for r in RULES if (n, r) not in PAIRS])
def test_a_pair_that_makes_no_sense_is_refused(neuron, rule):
    with pytest.raises(InputError, match=f"does not suit .* Choose one of {', '.join(NEURONS[neuron].rules)}"):
        model_of(neuron, rule)
