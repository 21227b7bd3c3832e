"""The corrections for unequal clients, each against a closed form or against the pooled data."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

import fedta
from fedta.config.load import load_config
from fedta.config.specs import client_spec, server_spec
from fedta.data.batches import Batch
from fedta.federation import rounds
from fedta.federation.aggregators import make_aggregator
from fedta.federation.aggregators.base import next_parameters, parameter_slots
from fedta.federation.readout import SHRINKAGE, rate_moments, with_discriminant
from fedta.federation.sums import RunningMeans
from fedta.model.statistics import align_norms
from fedta.runs.model import Model
from fedta.runs.model_file import load_model

MS = 10**6
SKEWED = {"federation.dirichlet": 0.05, "federation.local_epochs": 2}


def extrapolated(updates, averaged=()):
    start, fedexp, sums = {"w": torch.ones(len(updates[0]))}, make_aggregator("fedexp"), RunningMeans()
    for update in updates:
        sums.add(parameter_slots(fedexp, {"w": 1 + torch.tensor(update)}, start, averaged), 1)
    return (next_parameters(fedexp, start, sums.means(), {}, averaged)[0]["w"] - 1).tolist()


@pytest.mark.parametrize(("clients", "factor"), [(1, 1), (2, 1), (3, 1.5), (4, 2), (8, 2)])
def test_fedexp_lengthens_the_mean_of_unrelated_updates(clients, factor):
    assert extrapolated(np.eye(clients, dtype=np.float32)) == pytest.approx([factor / clients] * clients)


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


def test_an_aligned_client_normalises_as_the_pooled_batch_does():
    model, quiet, loud = new_model(), batch_of(1), batch_of(2, level=4)
    network = model.network_at(model.dt_ns).train()
    layer = network.layers[0]

    def affine(counts, lengths, _):
        return layer.norm(layer.neuron.before_norm(layer.receive(counts, lengths), lengths))[1:]

    layer.norm.batches.zero_()
    pooled = affine(*map(torch.cat, zip(quiet, loud, strict=True)))
    federation = network.snapshot()
    alone = affine(*quiet)
    network.load(federation, model.dt_ns)
    align_norms(network, [quiet])
    torch.testing.assert_close(affine(*quiet), pooled, rtol=1e-2, atol=1e-2)
    assert not torch.allclose(alone[0], pooled[0], rtol=0.3)
    network.load(federation, model.dt_ns)  # the next client to borrow this network starts without the correction
    torch.testing.assert_close(affine(*quiet), alone)


def test_a_client_that_aligns_every_layer_gets_the_logits_of_the_pooled_batch():
    model, quiet, loud = new_model(), batch_of(1), batch_of(2, level=4)
    network = model.network_at(model.dt_ns).train()
    for block in network.blocks:
        block.norm.batches.zero_()
    pooled = network(*map(torch.cat, zip(quiet[:2], loud[:2], strict=True))).logits[:60]
    federation = network.snapshot()
    alone = network(*quiet[:2]).logits
    network.load(federation, model.dt_ns)
    align_norms(network, [quiet], every_layer=True)
    torch.testing.assert_close(network(*quiet[:2]).logits, pooled, rtol=1e-2, atol=1e-2)
    assert not torch.allclose(alone, pooled, atol=0.3)
    network.load(federation, model.dt_ns)
    torch.testing.assert_close(network(*quiet[:2]).logits, alone)


@pytest.mark.parametrize(("encoder", "every_layer"), [("bands", True), ("value", False)])
def test_only_with_bands_does_the_gradient_skip_the_first_layers_mean(encoder, every_layer):
    spec = client_spec(load_config("muscle", {"data.encoder": encoder}).for_duration(260 * MS))
    model, batch = new_model(), batch_of(1)
    network = model.network_at(model.dt_ns).train()
    layer = network.layers[0]
    align_norms(network, [batch], spec.align_every_layer)
    drive = layer.neuron.before_norm(layer.receive(*batch[:2]), batch.lengths)
    _, _, shift = layer.norm(drive)
    assert torch.autograd.grad(shift.sum(), drive.mean, materialize_grads=True)[0].any() != every_layer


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
