"""Runs that start from a trained model."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import fedta as api
from fedta import InputError
from fedta.federation.local import LocalFederation
from fedta.runs.model_file import load_model
from fedta_export import read_netx
from tests.support.logs import CONTINUOUS, write_log, write_people

STILL = {"federation.rounds": 1, "federation.local_epochs": 1, "training.learning_rate": 1e-9}


def table(root, **data):
    return {"data": CONTINUOUS | {"path": root} | data, "federation": {"resolutions": [1]}}


def first_network(run, dt_ns):
    return load_model(run.path / "start.safetensors").model.network_at(dt_ns)


def logits(network, counts):
    return network(counts, torch.full((len(counts),), counts.shape[1])).logits


def test_a_new_person_at_another_step_keeps_the_model_its_scale_and_its_classes(run, tmp_path):
    for n in range(3):
        log = write_log(tmp_path / f"data/new/{n}.csv", seed=n)
        log.write_text(log.read_text().replace(",lie", ","))
    config = table(tmp_path / "data", dt="50ms", columns=["AZ", "ax", "ay"])
    fitted = api.run(config, tmp_path / "run", settings=STILL, start_from=run.path)
    counts = torch.randn(4, 8, 3) * 8
    torch.testing.assert_close(logits(first_network(fitted, 50 * 10**6), counts), run.network(2.5)(counts))
    before, after = (read_netx(each.path / "export/r1.net") for each in (run, fitted))
    assert (after.classes, after.encoding.encoder, after.encoding.dt_ns) == (
        before.classes,
        before.encoding.encoder,
        50e6,
    )
    assert fitted.results["resolutions"][0]["accuracy"]["quantized"] == 1
    means = (load_file(each.path / "model.safetensors") for each in (run, fitted))
    assert len({str(x) for tensors in means for key, x in tensors.items() if key.endswith("0.norm.mean")}) == 1
    origin = fitted.results["started_from"]
    assert origin.pop("fitting")["absent_classes"] == ["lie"]
    assert origin == {"run": "run", "rounds": 3, "private": False, "person": "new"}
    assert "also trained on" not in str(fitted.results["verdict"])


def test_new_classes_are_learnt_and_known_ones_keep_their_weights(run, tmp_path):
    for log in write_people(tmp_path / "data", 2).glob("*/*.csv"):
        log.write_text(log.read_text().replace(",lie", ",walk"))
    settings = {"federation.rounds": 4, "data.classes": ["sit", "stand", "walk"]}
    fitted = api.run(table(tmp_path / "data"), tmp_path / "run", settings=settings, start_from=run.path, export=False)
    counts = torch.randn(4, 20, 3) * 8
    torch.testing.assert_close(logits(first_network(fitted, 20 * 10**6), counts)[:, :2], run.network(1)(counts)[:, 1:])
    assert fitted.classes == ["sit", "stand", "walk"] and fitted.results["resolutions"][0]["accuracy"]["float"] == 1


@pytest.mark.parametrize("neuron", ["reset-free", "loihi"])
def test_counts_mean_the_same_under_another_data_dt(small_config, arrays, tmp_path, neuron):
    earlier = api.run(
        small_config, tmp_path / "a", settings={"model.neuron": neuron, "federation.rounds": 1}, export=False
    )
    coarse = {key: x.reshape(len(x), -1, 2, 12).sum(2) if x.ndim > 1 else x for key, x in arrays.items()}
    np.savez(tmp_path / "coarse.npz", **coarse)
    later = {"data": {"path": tmp_path / "coarse.npz", "dt": "20ms"}, "federation": {"resolutions": [1]}}
    fitted = api.run(later, tmp_path / "b", settings=STILL, start_from=earlier.path, export=False)
    counts = torch.from_numpy(coarse["x_test"].astype(np.float32))
    torch.testing.assert_close(logits(first_network(fitted, 20 * 10**6), counts), earlier.network(2)(counts))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model.hidden": [12]}, r"has model.hidden = \[12, 12\], and --set has \[12\]"),
        ({"model.neuron": "loihi"}, "model.neuron = 'reset-free', and --set has 'loihi'"),
        ({"data.encoder": "delta"}, "data.encoder = 'value', and --set has 'delta'"),
        ({"data.threshold": 1}, "has no data.threshold"),
        ({"data.columns": ["ax", "ay"]}, "has data.columns = .*'az'"),
        ({"data.source": "events"}, "takes sampled signals, and --set has events or frames"),
        ({"privacy.epsilon": 5, "privacy.trains": "all"}, r"batch_norm, which \[privacy\] rules out"),
    ],
)
def test_a_model_that_does_not_match_is_refused(run, tmp_path, settings, words):
    with pytest.raises(InputError, match=words):
        api.run(table(run.path.parent / "data"), tmp_path / "run", settings=settings, start_from=run.path)
    assert not (tmp_path / "run").exists()


def test_data_that_do_not_match_are_refused(fedta, small_config, arrays, tmp_path):
    api.run(small_config, tmp_path / "a", settings=STILL, export=False)
    np.savez(tmp_path / "narrow.npz", **{key: x[..., :9] if x.ndim > 1 else x for key, x in arrays.items()})
    done = fedta("run", small_config, "--from", tmp_path / "a", "--set", f"data.path={tmp_path / 'narrow.npz'}")
    assert done.returncode == 2 and "takes the shape [12], and the data have [9]" in done.stderr
    assert "no run folder with a trained model" in fedta("run", small_config, "--from", tmp_path).stderr


@pytest.mark.usefixtures("any_noise")
def test_privacy_is_not_inherited(fedta, small_config, tmp_path, any_noise):
    private = "--set", "privacy.epsilon=5", "--set", "privacy.trains=all", "--set", "federation.rounds=1"
    assert fedta("train", small_config, "--out", tmp_path / "a", *private).returncode == 0
    plain = fedta("train", small_config, "--out", tmp_path / "b", "--from", tmp_path / "a")
    assert api.load(tmp_path / "b").results["privacy"] is None and "does not cover the data" in plain.stdout
    again = fedta("train", small_config, "--out", tmp_path / "c", "--from", tmp_path / "b", *private)
    assert "this run's training alone, and it started from the model of b, which was not trained" in again.stdout
    assert fedta("train", small_config, "--out", tmp_path / "d", "--from", tmp_path / "c", *private).returncode == 0
    assert not api.load(tmp_path / "d").results["started_from"]["private"]


def test_a_person_whom_a_private_run_trained_on_is_no_test(tmp_path):
    root = write_people(tmp_path / "data", 2)
    known = {"columns": ["ax", "ay", "az"], "scale": 5, "classes": ["lie", "sit", "stand"], "test_people": ["p1"]}
    settings = STILL | {"privacy.epsilon": 5, "model.hidden": [8]}
    private = api.run(table(root, **known), tmp_path / "a", settings=settings, export=False)
    with pytest.raises(InputError, match="has trained on p2, so a test on"):
        api.run(table(root / "p2", files="*.csv"), tmp_path / "b", export=False, start_from=private.path)


def test_a_run_that_stopped_in_its_first_round_resumes_from_the_same_model(run, tmp_path, monkeypatch):
    def stopped(*_):
        raise KeyboardInterrupt

    config, options = table(run.path.parent / "data"), {"settings": {"federation.rounds": 1}, "export": False}
    whole = api.run(config, tmp_path / "whole", start_from=run.path, **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalFederation, "run", stopped)
        api.run(config, tmp_path / "run", start_from=run.path, **options)
    resumed = api.run(config, tmp_path / "run", resume=True, **options)
    torch.testing.assert_close(
        *(load_file(each.path / "model.safetensors") for each in (whole, resumed)), rtol=0, atol=0
    )
    assert resumed.results["started_from"] and list(resumed.results["resolutions"][0]["people"]) == ["p1"]
