"""A model that is fitted to new data keeps what it knew, in one process and behind `fedta serve`."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch

import fedta as api
from fedta import InputError
from fedta.api import config_for_run
from fedta.config.load import config_table
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device, RefusalError
from fedta.remote.server import serve as serving
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.folder import RunFolder
from fedta.runs.model_file import load_model
from tests.support.direct_link import Link

# The mean counts of a sample's four channels. The earlier model takes the newcomer's b for an a.
USUAL = {"a": (3, 0, 0, 0), "b": (0, 3, 0, 0), "c": (1, 1, 1, 0)}
NEWCOMER = USUAL | {"b": (2, 0, 0, 3)}
SMALL = {"model": {"hidden": [16]}, "federation": {"resolutions": [1], "rounds": 2, "local_epochs": 5}}
SMALL["augment"] = {"channel_jitter": 0, "channel_stretch": 0, "channel_gain": 0}
BRISK = {"training.learning_rate": 0.03, "federation.local_epochs": 15}


def write(path, means, train, each, seed=0, person=None):
    """Write `each` training samples of the classes `train`, and 20 test samples of every class."""
    rng, arrays = np.random.default_rng(seed), {}
    for split, labels in (("train", np.repeat([*train], each)), ("test", np.repeat([*means], 20))):
        arrays[f"x_{split}"] = rng.poisson([[means[label]] * 12 for label in labels]).astype(np.uint8)
        arrays[f"y_{split}"] = labels
        if person:
            arrays[f"person_{split}"] = np.full(len(labels), person)
    np.savez(path, **arrays)
    return path


def trained(data, out, start=None, settings=None, resume=False):
    table = SMALL | {"data": {"path": data, "dt": "10ms"}}
    return api.run(table, out, settings=settings, export=False, start_from=start and start.path, resume=resume)


def recalls(run, means):
    """Return the share of each class's new samples that the run's model gets right."""
    rng, found = np.random.default_rng(9), {}
    for name, mean in means.items():
        answers = run.network(1)(torch.from_numpy(rng.poisson(mean, (100, 12, 4))).float()).argmax(1)
        found[name] = float((answers == run.classes.index(name)).float().mean())
    return found


def assert_fitted(run):
    """The newcomer's b is mostly learnt, where the earlier model found under a tenth, and no other class is lost."""
    found = recalls(run, NEWCOMER)
    assert found["b"] > 0.6 and min(found["a"], found["c"]) > 0.95


def parameters(folder):
    return load_model(folder / "model.safetensors").model.parameters


def assert_same_model(first, second):
    torch.testing.assert_close(parameters(first), parameters(second), rtol=0, atol=0)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitting")
    run = trained(write(folder / "data.npz", USUAL, "abc", 60, person="ann"), folder / "earlier")
    assert min(recalls(run, USUAL).values()) > 0.95 and recalls(run, NEWCOMER)["b"] < 0.1
    return run


@pytest.mark.parametrize(("each", "check"), [(5, "folds"), (300, "validation")])
def test_a_newcomer_is_learnt_and_an_absent_class_is_kept(earlier, tmp_path, each, check):
    settings = BRISK | ({"federation.local_epochs": 10} if each > 5 else {})
    run = trained(write(tmp_path / "new.npz", NEWCOMER, "ab", each, 1), tmp_path / "run", earlier, settings)
    assert_fitted(run)
    fitting = run.results["started_from"]["fitting"]
    assert (fitting["absent_classes"], fitting["check"], fitting["kept_earlier"]) == (["c"], check, False)
    assert fitting["held_out"]["samples"] == (10 if check == "folds" else 60)


def test_a_fit_goes_all_the_way_where_that_is_clearly_better(earlier, tmp_path):
    data = write(tmp_path / "new.npz", NEWCOMER, "abc", 8, 1)
    run = trained(data, tmp_path / "run", earlier, BRISK | {"training.learning_rate": 0.02})
    assert run.results["started_from"]["fitting"]["share"] == 1 and min(recalls(run, NEWCOMER).values()) > 0.9


def test_the_earlier_model_is_kept_if_the_fitted_one_is_no_better(earlier, fedta, tmp_path):
    (config := tmp_path / "config.toml").write_text('[data]\ndt = "10ms"\n[federation]\nresolutions = [1]\nrounds = 1')
    data = write(tmp_path / "new.npz", USUAL, "abc", 5, 1)
    wild = "--set", f"data.path={data}", "--set", "training.learning_rate=3"
    done = fedta("train", config, "--from", earlier.path, "--out", tmp_path / "run", *wild)
    assert "The model of earlier is kept unchanged. Of 15 held-out samples, 15 were right before" in done.stdout
    assert_same_model(earlier.path, tmp_path / "run")


def test_training_on_with_plenty_of_the_same_data_goes_all_the_way(tmp_path):
    data, once = write(tmp_path / "data.npz", USUAL, "abc", 200), {"federation.rounds": 1, "federation.local_epochs": 1}
    first = trained(data, tmp_path / "first", settings=once | {"training.learning_rate": 1e-6})
    for seed, kept_earlier in (
        (0, False),
        (1, None),
    ):  # under another seed, the first run trained on the validation set
        run = trained(
            data,
            tmp_path / str(seed),
            first,
            {"seed": seed, "federation.local_epochs": 2} | {"training.learning_rate": 0.02},
        )
        fitting = run.results["started_from"]["fitting"]
        assert (fitting["share"], fitting["kept_earlier"]) == (1, kept_earlier)
        assert min(recalls(run, USUAL).values()) > 0.95 > min(recalls(first, USUAL).values())


@pytest.mark.parametrize(
    ("classes", "settings", "cause"),
    [
        ("abd", {}, "learning d"),
        ("ab", {"training.sparsity": 0.5}, "pruning further"),
        ("ab", {"training.freeze_statistics": False}, "training.freeze_statistics = false"),
    ],
)
def test_what_would_unlearn_a_class_is_refused(earlier, tmp_path, classes, settings, cause):
    means = {name: (USUAL | {"d": (0, 0, 0, 3)})[name] for name in classes}
    with pytest.raises(InputError, match=f"no training sample is of c, which the model would unlearn through {cause}"):
        trained(write(tmp_path / "new.npz", means, classes, 5), tmp_path / "run", earlier, settings)
    assert not (tmp_path / "run").exists()


def test_a_config_from_init_does_not_undo_the_defaults_for_fitting(fedta, tmp_path):
    data = write(tmp_path / "data.npz", USUAL, "abc", 5)
    settings = {"training.sparsity": 0.5, "federation.rounds": 1, "federation.local_epochs": 1}
    first = trained(data, tmp_path / "first", settings=settings)
    (config := tmp_path / "config.toml").write_text('[data]\ndt = "10ms"\npath = "data.npz"\n[model]\nhidden = [16]')
    config.write_text(fedta("init", config).stdout, encoding="utf-8")
    training = config_for_run(*config_table(config, {}), first.path, False).training
    assert (training.learning_rate, training.sparsity, training.activity_penalty) == (0.0025, 0.5, 0.015)
    chosen = {"training.learning_rate": 0.02, "training.sparsity": 0.0}
    training = config_for_run(*config_table(config, chosen), first.path, False).training
    assert (training.learning_rate, training.sparsity) == (0.02, 0)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    def run(start, out, settings, means=NEWCOMER, meddle=lambda name, task: None, resume=False):
        with ExitStack() as held:
            devices = []
            for seed, name in enumerate("xy", start=1):
                own = ClientConfig(
                    name=name, path=str(write(tmp_path / f"{name}.npz", means, "ab", 5, seed, "bob")), dt="10ms"
                )
                devices.append(Device(own, Budget(out / "budget" / name, None), out / name, CPU, held))
            monkeypatch.setattr(serving, "SuperLink", lambda _: Link(devices, meddle))
            config = config_for_run(*config_table(SMALL | {"data": {"dt": "10ms"}}, settings), start.path, False)
            hosting = serving.Hosting(None, None, 2, RoundPolicy(None, 60))
            serving.serve(config, RunFolder(out / "server"), hosting, resume, start.path)
        return api.load(out / "server")

    monkeypatch.setattr("fedta.remote.server.roster.POLL_SECONDS", 0)
    return run


def test_a_server_fits_a_model_and_resumes(earlier, serve, tmp_path):
    whole = serve(earlier, tmp_path / "whole", BRISK)
    assert_fitted(whole)
    origin = whole.results["started_from"]
    assert origin["fitting"]["held_out"]["samples"] == 20 and origin["fitting"]["absent_classes"] == ["c"]
    assert (whole.results["training_people"], origin["person"]) == (["ann", "bob"], "bob")
    assert "also trained on" not in str(whole.results["verdict"])
    device = api.load(tmp_path / "whole/x").results
    assert device["started_from"] == origin and len(device["rounds"]) == 2

    stops = [("train", 1, 1), ("train", None, 1), ("finish", None, 2)]

    def stopping(_, task):
        if stops and (task.kind, task.setting.fold, task.rounds) == stops[0]:
            stops.pop(0)
            raise KeyboardInterrupt

    while stops:
        with pytest.raises(KeyboardInterrupt):
            serve(earlier, tmp_path / "stopped", BRISK, meddle=stopping, resume=True)
    resumed = serve(earlier, tmp_path / "stopped", BRISK, resume=True)
    assert_same_model(whole.path, resumed.path)
    assert resumed.results["started_from"] == origin


def test_a_server_hands_out_the_earlier_model_if_the_fitted_one_is_no_better(earlier, serve, tmp_path):
    run = serve(earlier, tmp_path, {"training.learning_rate": 3, "federation.rounds": 1}, USUAL)
    assert run.results["started_from"]["fitting"]["kept_earlier"]
    assert_same_model(earlier.path, tmp_path / "x")


def test_private_devices_keep_an_unnamed_class_and_are_not_compared(serve, tmp_path):
    first = trained(
        write(tmp_path / "data.npz", USUAL, "abc", 5), tmp_path / "first", settings={"model.batch_norm": False}
    )
    private, means, kinds = {"privacy.epsilon": 8, "privacy.trains": "all"}, {name: USUAL[name] for name in "ab"}, set()
    run = serve(first, tmp_path / "run", private, means, lambda _, task: kinds.add(task.kind))
    assert kinds == {"train", "finish"} and run.results["started_from"]["fitting"]["kept_earlier"] is None
    before, after = (parameters(each.path)["readout.synapses.weight"] for each in (first, run))
    assert (before == after).all(0).tolist() == [False, False, True]
    assert "was not trained privately" in api.load(tmp_path / "run/x").results["privacy"]["notes"][-1]

    def in_a_fold(_, task):
        task.setting.fold = 0

    with pytest.raises(RefusalError, match="does not cross-validate"):
        serve(first, tmp_path / "asked", private, means, in_a_fold)


def test_a_fit_that_lacks_a_class_does_not_smooth_its_labels(earlier, tmp_path):
    """Smoothing would pull at the logit that is masked, and undo the others."""
    data = write(tmp_path / "new.npz", NEWCOMER, "ab", 5, 1)
    with pytest.raises(InputError, match=r"training\.label_smoothing"):
        trained(data, tmp_path / "stated", earlier, {"training.label_smoothing": 0.1})
    run = trained(data, tmp_path / "unset", earlier, {"federation.rounds": 1})
    assert RunFolder(run.path).read_config().training.label_smoothing == 0
