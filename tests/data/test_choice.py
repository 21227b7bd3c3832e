"""With no encoder set, the data choose between "value" and "bands", in every way in."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import fedta
from fedta import InputError, SpikingClassifier
from fedta.config.load import load_config
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.protocol.messages import Declined
from fedta.remote.server import serve as serving
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.folder import RunFolder
from fedta.stages.check import check
from fedta.stages.load import open_data
from fedta.stages.prepare import prepare
from fedta.stages.train import train
from tests.support.direct_link import Link

DATA = {"source": "signals", "files": "{person}/{label}.csv", "window": "250ms", "test_people": ["p0"]}
SMALL = {"model": {"hidden": [8]}, "federation": {"rounds": 1}}


def tone(times, hz, rng):
    return np.sin(2 * np.pi * hz * times + rng.uniform(0, 6))


# Each gives a column `a` for the times, the class (0 or 1) and a generator of the recording's own.
def slow(t, label, rng):
    return tone(t, 2 + 5 * label, rng)


def vibration(t, label, rng):
    return tone(t, 60 + 15 * label, rng)


def hum_on_movement(t, label, rng):
    return 9.81 + 5 * tone(t, 1.3, rng) + 0.1 * vibration(t, label, rng)


def slow_under_mains(t, label, rng):
    return slow(t, label, rng) + 30 * tone(t, 60, rng)


def drifting(t, label, rng):
    return vibration(t, label, rng) + rng.normal(0, 3)


def posture(t, label, rng):
    return 30 * tone(t, 60, rng) + 3 * label


def write(root, signal, rates=(400,) * 4, seconds=4):
    """Write a recording of each class for a person at each rate. Column `b` is noise."""
    for person, rate in enumerate(rates):
        (root / f"p{person}").mkdir(parents=True)
        for label in (0, 1):
            rng, t = np.random.default_rng([person, label]), np.arange(seconds * rate) / rate
            rows = np.c_[t, signal(t, label, rng) + rng.normal(0, 0.02, len(t)), rng.normal(0, 1, len(t))]
            np.savetxt(root / f"p{person}" / f"c{label}.csv", rows, "%.6f", ",", header="time_s,a,b", comments="")
    return root


def chosen(path, **data):
    return open_data(load_config({"data": DATA | {"path": str(path)} | data})).reading.encoder


@pytest.mark.parametrize(
    ("signal", "level"),
    [
        (slow, None),
        (vibration, "none"),
        (hum_on_movement, "changes"),
        (slow_under_mains, "changes"),
        (drifting, "none"),
        (posture, "whole"),
    ],
)
def test_bands_are_chosen_for_what_is_fast_and_a_level_is_kept_where_it_is_signal(tmp_path, signal, level):
    encoder = chosen(write(tmp_path, signal))
    assert encoder.kind == ("bands" if level else "value")
    assert not level or encoder.levels == (level, "none")
    if signal in (slow_under_mains, posture):  # the level is not dwarfed by the hum
        samples = open_data(load_config({"data": DATA | {"path": str(tmp_path)}})).train.frames(10**7)
        assert np.std([one.sample(0)[:, 0] for one in samples.chunks(1)]) > 3


@pytest.mark.parametrize(("frequencies_hz", "kind"), [((1.5, 3), "value"), ((10, 11.5), "bands")])
def test_a_brain_rhythm_gets_bands_although_the_time_step_shows_it(tmp_path, frequencies_hz, kind):
    write(tmp_path, lambda t, label, rng: tone(t, frequencies_hz[label], rng), rates=(100,) * 4, seconds=30)
    assert chosen(tmp_path, window="2s").kind == kind


def test_a_stated_scale_keeps_values_and_bands_are_centred(tmp_path):
    assert chosen(write(tmp_path, vibration), scale=1.0).kind == chosen(tmp_path, offset=0.0).kind == "value"
    dataset = open_data(load_config({"data": DATA | {"path": str(tmp_path)}}))
    frames = dataset.train.frames(10**7)
    noise = np.concatenate([one.sample(0) for one in frames.chunks(1)])[:, dataset.reading.encoder.band_channels[1]]
    assert np.abs(noise.mean(axis=0)).max() < 2.5  # decibels


@pytest.mark.parametrize(
    ("encoder", "name", "value"),
    [
        ("bands", "levels", ["whole", "none", "none"]),
        ("bands", "level_doublings", [1, 2, 3]),
        ("bands", "band_offsets_db", [0, 0]),
        ("rhythm", "pulsed", ["ecg"]),
    ],
)
def test_settings_that_do_not_suit_the_columns_are_refused(tmp_path, encoder, name, value):
    with pytest.raises(InputError, match=rf"data\.encoder_settings\.{name} .* are a, b"):
        chosen(write(tmp_path, vibration, seconds=1), encoder=encoder, encoder_settings={name: value})


def test_check_says_what_was_chosen(tmp_path):
    forecast = check(load_config(SMALL | {"data": DATA | {"path": str(write(tmp_path, vibration))}}), "cpu")
    assert forecast.choice.startswith('The data chose the encoder "bands"')


def test_bands_beyond_every_device_a_slow_test_person_and_another_unit_are_refused(tmp_path):
    write(tmp_path / "slow", vibration, (100, 400, 400))
    with pytest.raises(InputError, match=r"edges_hz has a band from 100 to 300 Hz.*Nyquist rate of 200 Hz"):
        chosen(tmp_path / "slow", encoder="bands", encoder_settings={"edges_hz": [20, 100, 300]})
    with pytest.raises(InputError, match=r"p0.c0.csv: a is sampled at 100 Hz"):
        chosen(tmp_path / "slow")
    for factor, message in ((1e3, "another unit"), (1e-3, "erases nearly every sample")):
        for path in write(tmp_path / str(factor), vibration).glob("p0/*"):
            rows = np.loadtxt(path, delimiter=",", skiprows=1) * [1, factor, factor]
            np.savetxt(path, rows, "%.9f", ",", header="time_s,a,b", comments="")
        with pytest.raises(InputError, match=message):
            chosen(tmp_path / str(factor))


@pytest.mark.parametrize(
    ("rates", "private"),
    [((200, 1000), False), ((200, 1000, 1000), False), ((1000,) * 3, True)],
    ids=["unmasked", "masked", "private"],
)
def test_devices_at_different_rates_get_the_bands_and_model_of_one_process(tmp_path, monkeypatch, rates, private):
    monkeypatch.chdir(write(tmp_path, vibration, rates))
    monkeypatch.setattr("fedta.privacy.readout.algorithm.STEPS", 3)
    clients = [{"name": f"p{n}", "path": str(tmp_path / f"p{n}"), "dt": "20ms"} for n in range(len(rates))]
    table = SMALL | {"data": {"source": "signals", "files": "{label}.csv", "window": "250ms", "classes": ["c0", "c1"]}}
    if private:
        table["privacy"] = {"epsilon": 100, "repeatable": True, "unit": "sample"}
    with ExitStack() as held:
        devices = [
            Device(ClientConfig(**c), Budget(tmp_path / "b" / c["name"], None), None, CPU, held) for c in clients
        ]
        link = Link(devices, lambda _, task: task.kind == "finish" and (Declined(reason="is busy"), {}))
        monkeypatch.setattr(serving, "SuperLink", lambda _: link)
        hosting = serving.Hosting(None, None, len(rates), RoundPolicy(None, 60))
        serving.serve(load_config(table), RunFolder(tmp_path / "server"), hosting, False)
    train(load_config(table | {"clients": clients}), RunFolder(tmp_path / "local"))
    served, local = (RunFolder(tmp_path / run).read_config() for run in ("server", "local"))
    assert served.encoder == local.encoder and served.augment == local.augment and served.data.encoder == "bands"
    assert 350 < served.encoder.edges_hz[-1] <= 450 and served.encoder.covered(min(rates)) >= 4
    torch.testing.assert_close(*(load_file(f"{run}/model.safetensors") for run in ("local", "server")), rtol=0, atol=0)


@pytest.mark.parametrize(("signal", "kind"), [(slow, "value"), (vibration, "bands")])
def test_a_private_run_asks_which_encoder_it_needs(tmp_path, signal, kind):
    data = DATA | {"path": str(write(tmp_path, signal, seconds=20)), "columns": ["a"]}
    privacy = {"epsilon": 50, "unit": "sample", "repeatable": True}
    encoder = prepare(load_config({"data": data, "privacy": privacy}), CPU).config.encoder
    assert encoder.kind == kind
    assert kind == "value" or (encoder.levels == ("none",) and 360 < encoder.lowest_rates_hz[0] <= 400)


def test_a_run_keeps_its_bands_when_it_resumes_and_in_one_that_starts_from_it(tmp_path):
    table = SMALL | {"data": DATA | {"path": str(write(tmp_path / "fast", vibration))}}
    table["federation"] = {"rounds": 1, "resolutions": [2]}
    fedta.run(table, tmp_path / "first", export=False)
    fedta.run(table, tmp_path / "first", export=False, resume=True)
    table["data"]["path"] = str(write(tmp_path / "slow", slow))
    fedta.run(table, tmp_path / "second", export=False, start_from=tmp_path / "first")
    first, second = (RunFolder(tmp_path / run).read_config() for run in ("first", "second"))
    assert first.data.encoder == "bands" and second.encoder == first.encoder


def test_the_estimator_chooses_bands_and_predicts_at_other_rates():
    def samples(rate_hz):
        rng, t = np.random.default_rng(rate_hz), np.arange(rate_hz // 5) / rate_hz
        return np.array([tone(t, 300 + 200 * (n % 2), rng) + rng.normal(0, 0.1, len(t)) for n in range(60)])

    labels = np.arange(60) % 2
    classifier = SpikingClassifier(rate_hz=4000, hidden=[16], rounds=4).fit(samples(4000), labels)
    assert classifier.encoder_ == "bands" and classifier.model_.config.data.dt == 10**7
    assert min(classifier.score(samples(rate), labels, rate_hz=rate) for rate in (2000, 4000, 8000)) > 0.9
    with pytest.raises(InputError, match="sampled at 500 Hz"):
        classifier.predict(samples(500), rate_hz=500)
