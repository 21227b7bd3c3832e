"""The first layer for a row of channels: receptive fields, and channels that are delayed in turn."""

import numpy as np
import pytest
import torch

import fedta
from fedta.config import load_config
from fedta.config.specs import network_spec
from fedta.kernels.delayed.reference import delayed
from fedta.model.synapses import Staggered, receptive_fields
from fedta.runs.folder import RunFolder
from fedta.runs.migrate import stored_config
from fedta.runs.model_file import load_model
from fedta_export import read_netx

MS, CHANNELS = 10**6, 66


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("dt_ms", "lags"), [(10, [0, 4, 8]), (30, [0, 1, 3]), (40, [0, 1, 2]), (80, [0, 1, 1]), (1, [0, 40, 62])]
)
def test_staggered_channels_are_synapses_with_those_delays(dt_ms, lags, sparse):
    counts = torch.poisson(torch.full((2, 7, 10), 0.5), torch.Generator().manual_seed(0))
    synapses = Staggered(10, 4, 80 * MS)
    synapses.dt_ns = dt_ms * MS
    steps = torch.tensor((lags * 4)[:10])
    assert synapses.delay_steps().tolist() == steps.tolist()
    arrived = synapses.arriving(counts.to_sparse() if sparse else counts).to_dense()
    torch.testing.assert_close(arrived @ synapses.weight, delayed(counts, synapses.weight, steps[:, None], 62))


def test_fields_are_bands_that_cover_the_row():
    assert receptive_fields(8, 3, 0.5).T.int().tolist() == [
        [1, 1, 1, 0, 0, 0, 0, 0],
        [0, 0, 1, 1, 1, 1, 0, 0],
        [0, 0, 0, 0, 0, 1, 1, 1],
    ]
    assert receptive_fields(64, 16, 1e-6).any(0).all()


@pytest.mark.parametrize(
    ("settings", "shape", "expected"),
    [
        ({}, (140,), (0.33, 80 * MS)),
        ({}, (40,), (1, 0)),
        ({}, (2, 34, 34), (1, 0)),
        ({"model.max_delay": "0ms"}, (140,), (0.33, 0)),
        ({"model.hidden": [64]}, (140,), (0.33, 0)),
        ({"augment.channel_jitter": 0}, (140,), (1, 0)),
        ({"model.neuron": "delta-lif"}, (140,), (1, 0)),
        ({"privacy.epsilon": 3, "privacy.trains": "all", "model.neuron": "reset-free"}, (140,), (1, 0)),
    ],
)
def test_only_a_long_ordered_row_gets_them_by_default(settings, shape, expected):
    spec = network_spec(load_config("demo", settings).for_duration(1000 * MS), shape, 2)
    assert (spec.receptive_field, spec.channel_delay_ns) == expected


def test_a_federation_keeps_its_fields_and_exports_its_delays(small_config, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    counts = rng.poisson(0.2 + (np.arange(CHANNELS) // 33 == labels[:, None, None]), (60, 20, CHANNELS))
    np.savez(tmp_path / "row.npz", x_train=counts[:48], y_train=labels[:48], x_test=counts[48:], y_test=labels[48:])
    settings = {"data.path": tmp_path / "row.npz", "model.max_delay": "120ms", "federation.local_epochs": 1}
    folder = RunFolder(fedta.run(small_config, tmp_path / "run", settings=settings).path)
    weight = load_model(folder.model_file).model.parameters["hidden.0.synapses.weight"]
    assert torch.equal(weight != 0, receptive_fields(CHANNELS, 24, 0.33))
    assert (read_netx(folder.export_file(2)).layers[0].delay == np.arange(CHANNELS) % 3).all()


def test_a_stored_run_leaves_the_smoothing_to_the_trainer_as_it_was():
    config = load_config("demo").for_duration(1000 * MS)
    assert stored_config(config.model_dump(exclude_none=True), "a run").training.label_smoothing is None
