"""The corrections for unequal clients, each against a closed form or against the pooled data."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

import fedta
from fedta.config.load import load_config
from fedta.config.specs import client_spec, server_spec
from fedta.data.batches import Batch, ImageSamples
from fedta.federation import client, rounds
from fedta.federation.aggregators import make_aggregator
from fedta.federation.aggregators.base import next_parameters, parameter_slots
from fedta.federation.readout import SHRINKAGE, rate_moments, with_discriminant
from fedta.federation.sums import RunningMeans
from fedta.model.global_model import CPU
from fedta.model.statistics import align_norms
from fedta.runs.model import Model
from fedta.runs.model_file import load_model
from fedta.stages.clients import make_clients

MS = 10**6
SKEWED = {"federation.dirichlet": 0.05, "federation.local_epochs": 2}


def extrapolated(updates, averaged=(), state=None):
    start, fedexp, sums = {"w": torch.ones(len(updates[0]))}, make_aggregator("fedexp"), RunningMeans()
    for update in updates:
        sums.add(parameter_slots(fedexp, {"w": 1 + torch.tensor(update)}, start, averaged), 1)
    return (next_parameters(fedexp, start, sums.means(), state or {}, averaged)[0]["w"] - 1).tolist()


@pytest.mark.parametrize(
    ("clients", "factor", "momentum"), [(1, 1, 0), (2, 1, 0), (3, 1.5, 0), (4, 2, 1 / 6), (8, 2, 0.5)]
)
def test_fedexp_lengthens_the_mean_of_unrelated_updates(clients, factor, momentum):
    updates, first = np.eye(clients, dtype=np.float32), (1 + momentum) * factor / clients
    assert extrapolated(updates) == pytest.approx([first] * clients, abs=1e-6)
    moving = {"w": torch.full((clients,), 3.0)}
    assert extrapolated(updates, state=moving) == pytest.approx([first + 3 * momentum**2] * clients, abs=1e-6)


def test_momentum_persists_and_leaves_a_pruned_weight_at_zero():
    fedexp, start, mean = make_aggregator("fedexp"), torch.tensor([1.0, 0]), torch.tensor([2.0, 0])
    state = {"w": torch.tensor([0.0, 5])}
    for _ in range(30):
        result, state = fedexp.aggregate({"w": start}, {"w": mean}, {"w": torch.tensor(16.0)}, state)
    assert result["w"].tolist() == [5, 0]  # twice the mean update, and twice that again


def test_fedexp_leaves_the_mean_of_equal_opposed_or_bounded_updates():
    assert extrapolated([[2.0, 1.0]] * 5) == [2, 1]
    assert extrapolated([[1.0], [-1.0]]) == extrapolated([[0.0], [0.0]]) == [0]
    assert extrapolated(np.eye(4, dtype=np.float32), averaged=["w"]) == [0.25] * 4


def new_model(classes="abc"):
    config = load_config("demo", {"model.hidden": [12, 10], "model.dropout": 0}).for_duration(200 * MS)
    model = Model.initial(config, (6,), tuple(classes), 200 * MS)
    network = model.network_at(model.dt_ns).train()
    network(*batch_of(0)[:2])
    return replace(model, statistics={model.dt_ns: model.layout.split(network.snapshot())[1]})


def batch_of(seed, level=1.0):
    generator, labels = torch.Generator().manual_seed(seed), torch.arange(60) % 3
    rates = level * (0.3 + (torch.arange(6) // 2 == labels[:, None]))
    return Batch(torch.poisson(rates[:, None].expand(-1, 20, -1), generator), torch.full((60,), 20), labels)


def measured_on(network, counts, lengths):
    """Return a batch's logits in training, and the state with its statistics."""
    for block in network.blocks:
        block.norm.batches.zero_()
    return network(counts, lengths).logits, network.snapshot()


def test_an_aligned_client_gets_the_logits_of_the_pooled_batch():
    model, quiet, loud = new_model(), batch_of(1), batch_of(2, level=4)
    network = model.network_at(model.dt_ns).train()
    pooled, federation = measured_on(network, *map(torch.cat, zip(quiet[:2], loud[:2], strict=True)))
    alone = network(*quiet[:2]).logits
    network.load(federation, model.dt_ns)
    align_norms(network, [quiet])
    torch.testing.assert_close(network(*quiet[:2]).logits, pooled[:60], rtol=1e-2, atol=1e-2)
    assert not torch.allclose(alone, pooled[:60], atol=0.3)
    network.load(federation, model.dt_ns)  # the next client to borrow this network starts without the correction
    torch.testing.assert_close(network(*quiet[:2]).logits, alone)


@pytest.mark.parametrize(
    ("settings", "aligned"),
    [({}, 3), ({"federation.participation": 0.5}, 1), ({"training.class_weights": {"a": 9}}, 1)],
)
def test_later_layers_are_aligned_only_if_all_clients_train_and_no_class_is_rare(settings, aligned):
    spec, model = client_spec(load_config("activity", settings).for_duration(960 * MS)), new_model()
    network = model.network_at(model.dt_ns).train()
    align_norms(network, [batch_of(2, level=4)], every_layer=spec.align_every_layer)
    assert [block.norm.alignment is not None for block in network.blocks] == [n < aligned for n in range(3)]


def test_the_gap_to_what_a_client_sent_holds_when_the_weights_have_grown_since():
    model, quiet, loud = new_model(), batch_of(1), batch_of(2, level=4)
    network = model.network_at(model.dt_ns).train()
    pooled, federation = measured_on(network, *map(torch.cat, zip(quiet[:2], loud[:2], strict=True)))
    align_norms(network, [quiet])
    _, sent = model.layout.split(network.snapshot())
    # Batch norm undoes this growth, so the pooled batch's logits stay as they were.
    grown = federation | {"readout.synapses.weight": 3 * federation["readout.synapses.weight"]}

    def error(sent):
        network.load(grown, model.dt_ns)
        align_norms(network, [quiet], sent)
        return (network(*quiet[:2]).logits - pooled[:60]).abs().mean()

    assert error(sent) < 0.02 and error(None) > 0.3


def test_a_client_aligns_by_what_it_sent_only_in_the_very_next_round(monkeypatch):
    model, batch, given = new_model(), batch_of(1), []
    model = replace(model, config=model.config.changed("federation", align_statistics=True, local_epochs=1))
    shard = ImageSamples(np.zeros((4, 6), np.uint8), np.ones((20, 256)), batch.labels[:4].numpy(), CPU)
    (member,) = make_clients(model, {0: shard}, None, CPU)
    monkeypatch.setattr(client, "align_norms", lambda network, batches, sent, _: given.append(sent))
    first, *_ = [member.train(index, model.state_at(member.dt_ns)) for index in (0, 1, 3)]
    torch.testing.assert_close(given, [{}, model.layout.split(first.state)[1], {}])


def test_the_gradient_of_an_aligned_client_skips_the_first_layers_mean():
    model, batch = new_model(), batch_of(1)
    network = model.network_at(model.dt_ns).train()
    layer = network.layers[0]

    def through_the_mean():
        drive = layer.neuron.before_norm(layer.receive(*batch[:2]), batch.lengths)
        return torch.autograd.grad(layer.norm(drive)[2].sum(), drive.mean, materialize_grads=True)[0].any()

    assert through_the_mean()
    align_norms(network, [batch])
    assert not through_the_mean()


def test_the_readout_from_the_clients_sums_is_the_discriminant_of_all_samples():
    model, whole = new_model("abcd"), batch_of(3)
    network, pooled = model.network_at(model.dt_ns), RunningMeans()
    for chosen in (whole.labels == 0, whole.labels > 0):  # nobody has the class "d"
        pooled.add({"rates": rate_moments(network, [Batch(*(part[chosen] for part in whole))])}, int(chosen.sum()))
    logits = with_discriminant(model, pooled.means()["rates"]).network_at(model.dt_ns)(*whole[:2]).logits.detach()

    rates, labels = network.mean_rates(*whole[:2]).detach().double().numpy(), whole.labels.numpy()
    means = np.stack([rates[labels == label].mean(0) for label in range(3)])
    within = np.cov((rates - means[labels]).T, bias=True)
    precision = np.linalg.inv((1 - SHRINKAGE) * within + SHRINKAGE * within.trace() / 10 * np.eye(10))
    wanted = -np.einsum("nci,ij,ncj->nc", rates[:, None] - means, precision, rates[:, None] - means) / 2
    np.testing.assert_allclose(logits[:, :3], wanted - wanted.mean(1, keepdims=True), atol=0.02)
    assert (logits.argmax(1) < 3).all()


def test_silent_neurons_give_no_discriminant():
    silent = {"shares": torch.full((3,), 1 / 3), "rates": torch.zeros(10, 3), "products": torch.zeros(10, 10)}
    assert with_discriminant(new_model(), silent) is None


def test_the_readout_is_refitted_only_where_classes_differ_and_validation_agrees(
    small_config, tmp_path, caplog, monkeypatch
):
    def trained(name, settings):
        caplog.clear()
        with caplog.at_level(logging.INFO, "fedta"):
            run = fedta.run(small_config, tmp_path / name, settings=settings, export=False)
        parameters = load_model(run.path / "model.safetensors").model.parameters
        return "readout was fitted again" in caplog.text, parameters["readout.norm.shift"].tolist()

    assert not trained("even", {"federation.local_epochs": 1})[0]
    averaged, refitted = trained("off", SKEWED | {"federation.refit_readout": False}), trained("skewed", SKEWED)
    assert refitted[0] and not averaged[0] and refitted[1] != averaged[1]

    def ruined(model, _):
        return replace(model, parameters=model.parameters | {"readout.norm.shift": torch.tensor([1e3, 0, 0])})

    monkeypatch.setattr(rounds, "with_discriminant", ruined)
    assert trained("vetoed", SKEWED) == averaged


@pytest.mark.parametrize(
    ("name", "settings", "corrects"),
    [
        ("activity", {}, True),
        ("activity", {"federation.aggregator": "fedavg"}, False),
        ("activity", {"federation.resolutions": [1]}, False),
        ("activity", {"privacy.epsilon": 8, "data.hop": "960ms", "data.scale": 1, "data.columns": ["x"]}, False),
        ("activity", {"model.neuron": "delta-lif"}, False),
        *((preset, {}, False) for preset in ("paper-shd", "paper-dvs-gesture", "paper-mnist")),
    ],
)
def test_the_corrections_are_on_by_default_only_for_several_clients_with_shared_statistics(name, settings, corrects):
    config = load_config(name, settings).for_duration(10**9)
    spec = server_spec(config)
    assert (spec.align_statistics, spec.refit_from_skew is not None) == (corrects, corrects)
    assert (config.federation.aggregator == "fedexp") == (corrects or "federation.resolutions" in settings)


@pytest.mark.parametrize("key", ["align_statistics", "refit_readout"])
def test_privacy_rules_out_what_would_leave_a_client_without_noise(key):
    with pytest.raises(fedta.InputError, match=f"federation.{key} needs batch norm"):
        load_config(
            {"data": {"source": "synthetic"}, "privacy": {"epsilon": 8, "trains": "all"}, "federation": {key: True}}
        )
