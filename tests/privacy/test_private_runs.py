"""Private runs as a whole: the budget, its ledger, and what must not leak."""

import csv
import json
from math import exp

import numpy as np
import pytest
import torch

from fedta import InputError
from fedta.config import load_config
from fedta.config.render import render_template
from fedta.privacy.answer_ledger import ESTIMATES_SHARE
from fedta.privacy.client import PrivateClient
from fedta.privacy.gaussian import mu_for
from fedta.privacy.ledger import Ledger, Plan
from fedta.runs.folder import RunFolder
from fedta.runs.model_file import load_model
from fedta.stages import train as training
from fedta.sweep.spec import load_sweep
from fedta_hardware.errors import RunError

SETTINGS = {"privacy.epsilon": 15, "data.duration": "220ms", "training.learning_rate": 0.02, "privacy.clip_norm": 1.0}
OPTIONS = [part for key, value in SETTINGS.items() for part in ("--set", f"{key}={value}")]


def train(config_file, folder, resume=False, **settings):
    return training.train(load_config(config_file, SETTINGS | settings), RunFolder(folder), "cpu", resume).model_dump()


def weights(folder):
    return load_model(folder / "model.safetensors").model.parameters["readout.synapses.weight"]


def test_a_private_run_keeps_its_budget_and_passes_lava(lava, fedta, small_config, tmp_path):
    from opacus.accountants import PRVAccountant

    done = fedta("run", small_config, "--out", tmp_path, *OPTIONS)
    assert done.returncode == 0 and done.stdout.count("8/8 exact") == 3 and "Privacy spent: ε = 15" in done.stdout
    results = json.loads((tmp_path / "results.json").read_text())
    privacy = results["privacy"]
    assert privacy["private"] and 14.9 < privacy["epsilon"] == max(own["epsilon"] for own in privacy["clients"]) <= 15
    for client, steps in zip(privacy["clients"], (22, 11, 6), strict=True):
        leak = exp(-client["resolution"])  # the time constant is one step
        beta = max(leak, 1 - leak)
        assert client["clip_norm"] == pytest.approx((1 - beta**steps) / (1 - beta), rel=1e-4)
        per_epoch = max(1, round(client["samples"] / 10))
        assert (client["sample_rate"], client["steps"]) == (1 / per_epoch, 3 * 4 * per_epoch)
    assert [cost["samples"] for cost in results["training_cost"]["clients"]] == [
        c["samples"] for c in privacy["clients"]
    ]
    accountant = PRVAccountant()
    estimates = 1 / (mu_for(15, 1e-5) * ESTIMATES_SHARE**0.5), 1.0, 1  # together they are one step on all samples
    accountant.history = [estimates, (client["noise_multiplier"], client["sample_rate"], client["steps"])]
    assert accountant.get_epsilon(1e-5) + 0.02 * 15 == pytest.approx(client["epsilon"], abs=0.05)

    assert "loss" not in done.stderr and "validation" not in done.stderr
    for entry in results["rounds"]:
        assert not entry["validation"] and all(
            own.keys() == {"clip_norm", "seconds"} for own in entry["clients"].values()
        )
    assert [cost for cost, value in results["training_cost"]["total"].items() if value is not None] == ["seconds"]
    done = fedta("export", tmp_path, "--calibrate", small_config.parent / "frames.npz")
    assert done.returncode == 2 and "is private" in done.stderr


@pytest.mark.usefixtures("any_noise")
def test_with_its_input_stated_only_the_weights_depend_on_the_training_data(small_config, arrays, tmp_path):
    np.savez(tmp_path / "other.npz", **arrays | {"x_train": arrays["x_train"] * 3})
    found = []
    for path in (small_config.parent / "frames.npz", tmp_path / "other.npz"):
        folder = tmp_path / path.stem
        one_client = {"federation.resolutions": [1], "privacy.repeatable": True}
        stated = {"data.path": str(path), "model.input_rms": 1.0, "export.input_peak": 96}
        results = train(small_config, folder, **stated | one_client)
        model = load_model(folder / "model.safetensors").model
        assert not any(model.statistics.values())
        rest = {name: value.tolist() for name, value in model.parameters.items() if "synapses" not in name}
        texts = [
            file.read_text().replace(str(path), "") for file in [folder / "config.toml", *folder.glob("privacy/*")]
        ]
        found.append((rest, model.longest_ns, sorted(texts), results["privacy"]))
        assert results["resolutions"][0]["accuracy"]["float"] > 0.6 or path.stem == "other"
    assert found[0] == found[1] and not torch.equal(weights(tmp_path / "frames"), weights(tmp_path / "other"))


@pytest.mark.parametrize("repeatable", [False, True])
@pytest.mark.usefixtures("any_noise")
def test_the_seed_decides_the_noise_only_when_asked(small_config, tmp_path, repeatable):
    for name in "ab":
        privacy = train(small_config, tmp_path / name, **{"privacy.repeatable": repeatable})["privacy"]
    assert torch.equal(weights(tmp_path / "a"), weights(tmp_path / "b")) == repeatable
    assert privacy["private"] != repeatable and ("NOT private" in str(privacy["notes"])) == repeatable


@pytest.fixture
def interrupted(small_config, tmp_path, monkeypatch, any_noise):
    """Client 0 has sent its update of round 2, which is lost."""
    honest = PrivateClient.train

    def failing(self, round_index, state):
        if (round_index, self.index) == (1, 1):
            raise KeyboardInterrupt
        update = honest(self, round_index, state)
        assert json.loads(self.ledger.path.read_text())["steps"] == self.ledger.plan.steps // 3 * (round_index + 1)
        return update

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PrivateClient, "train", failing)
        train(small_config, tmp_path)
    return tmp_path


def test_a_lost_round_counts(small_config, interrupted, caplog):
    _, tensors, notes = load_model(interrupted / "checkpoint.safetensors")
    assert notes.keys() == {"history"} and {name.split("/")[-1] for name in tensors} == {
        "step",
        "exp_avg",
        "exp_avg_sq",
    }
    results = train(small_config, interrupted, resume=True)
    assert [list(entry["clients"]) for entry in results["rounds"]][1:] == [
        ["client 0", "client 1", "client 2"],
        ["client 1", "client 2"],
    ]
    assert "used up their privacy budget: client 0" in caplog.text
    assert [client["steps"] * client["sample_rate"] for client in results["privacy"]["clients"]] == pytest.approx(
        [12] * 3
    )
    assert "client 0, which then sat out" in results["privacy"]["notes"][0]


def test_without_its_checkpoint_a_model_is_scored_and_never_trained_again(small_config, interrupted):
    (interrupted / "checkpoint.safetensors").unlink()
    before, privacy = weights(interrupted), train(small_config, interrupted, resume=True)["privacy"]
    assert torch.equal(weights(interrupted), before) and "ended after round 1" in privacy["notes"][0]
    for file in (interrupted / "results.json", interrupted / "privacy/client-2.json"):
        file.unlink()
    with pytest.raises(InputError, match="unknown what client 2 has spent"):
        train(small_config, interrupted, resume=True)


@pytest.mark.parametrize("harm", ["delete", "damage", "weaken"])
def test_a_budget_cannot_be_had_twice(small_config, interrupted, harm):
    ledger, settings = interrupted / "privacy/client-0.json", {"privacy.epsilon": 20} if harm == "weaken" else {}
    if harm != "weaken":
        ledger.unlink() if harm == "delete" else ledger.write_text("{")
    with pytest.raises(InputError, match=r"privacy\.epsilon = 15" if settings else "unknown what"):
        train(small_config, interrupted, resume=True, **settings)


def test_a_ledger_refuses_to_overspend(tmp_path):
    plan = Plan(15.0, 1e-5, 1 / 3, 36)
    Ledger(tmp_path / "ledger.json", plan).spend(30)
    ledger = Ledger(tmp_path / "ledger.json", plan)
    with pytest.raises(RunError, match="would pass the budget"):
        ledger.spend(7)
    assert ledger.steps == 30 and 12 < ledger.epsilon() < 14.5
    Ledger(tmp_path / "ledger.json", plan).spend(3)
    with pytest.raises(RunError, match="another process"):
        ledger.spend(6)


def test_the_stated_size_is_as_private_as_its_share_of_epsilon(tmp_path, any_noise):
    rng, path = np.random.default_rng(0), tmp_path / "ledger.json"
    sizes = np.array([Ledger.opened(path, (15, 1e-5), 500, 256, 1, rng).plan.size for _ in range(4000)])
    # Of a discrete Laplace distribution, each step outwards takes the factor e^−ε from the tail.
    assert np.mean(sizes > 500) / np.mean(sizes >= 500) == pytest.approx(exp(-0.3), abs=0.03)
    assert sizes.mean() == pytest.approx(500, abs=0.3)
    first = Ledger.opened(path, (15, 1e-5), 500, 256, 1, rng)
    first.spend(0)
    assert first.epsilon() == pytest.approx(0.3) and first.plan.training_epsilon == pytest.approx(14.7)
    assert all(Ledger.opened(path, (15, 1e-5), size, 256, 1, rng).plan == first.plan for size in (500, 501, 900))


def test_a_class_that_only_private_samples_have_must_be_listed(small_config, arrays, tmp_path):
    np.savez(tmp_path / "rare.npz", **arrays | {"y_train": np.r_[7, arrays["y_train"][1:]]})
    with pytest.raises(InputError, match=r"needs data\.classes.* has no 7"):
        train(small_config, tmp_path / "run", **{"data.path": str(tmp_path / "rare.npz")})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.batch_norm=true", "mix samples"),
        ("augment.cutmix=0.5", "augment.cutmix"),
        ("training.activity_penalty=0.1", "activity_penalty"),
        ("model.learn_delays=true", "learn_delays"),
        ("privacy.epsilom=3", "did you mean privacy.epsilon"),
        ("privacy.epsilon=0", "privacy.epsilon is 0"),
        ("model.time_constant=1us", "needs β < 1"),
    ],
)
def test_what_would_leak_is_refused(fedta, small_config, tmp_path, setting, message):
    options = "--set=privacy.epsilon=15", "--set=privacy.trains=all", f"--set={setting}"
    done = fedta("train", small_config, "--out", tmp_path / "run", *options)
    assert done.returncode == 2 and message in done.stderr and not (tmp_path / "run").exists()


def test_privacy_can_be_added_to_a_printed_config(tmp_path):
    text = (
        render_template(load_config("demo")).replace("# [privacy]", "[privacy]").replace("# epsilon =", "epsilon = 3")
    )
    (tmp_path / "mine.toml").write_text(text, "utf-8")
    config = load_config(tmp_path / "mine.toml")
    assert (config.privacy.epsilon, config.batch_norm, config.scale_input, config.validation) == (3, False, True, 0)
    assert config == load_config("demo", {"privacy.epsilon": 3})


def test_a_private_sweep(fedta, small_config, tmp_path):
    for preset in (None, "mnist", "cifar10", "cifar10-dvs", "private-dvs-gesture"):
        assert len(load_sweep("privacy", preset).cells) == 8
    options = "--only", "privacy.epsilon=15", "--set", "privacy.repeatable=true"
    done = fedta("sweep", "privacy", "--config", small_config, "--out", tmp_path, *options)
    assert done.returncode == 0 and "NOT private" in done.stdout
    with (tmp_path / "privacy-part.csv").open(newline="") as file:
        rows = [(row["privacy.clipping"], row["status"], row["macs"]) for row in csv.DictReader(file)]
    assert rows == [("naive", "done", ""), ("temporal", "done", "")]


def test_taf(fedta, small_config, tmp_path):
    options = "--set", "model.neuron=dp-lif", "--set", "model.time_constant=95ms", "--set", "model.input_rms=2"
    done = fedta("taf", small_config, "--out", tmp_path, "--steps", "16,1", *options)
    assert done.returncode == 0 and "not private" in done.stdout and (tmp_path / "taf.png").stat().st_size
    with (tmp_path / "taf.csv").open(newline="") as file:
        short, long = ({key: json.loads(value) for key, value in row.items()} for row in csv.DictReader(file))
    assert (short["bound"], long["bound"]) == pytest.approx((1, (1 - 0.9**16) / 0.1), rel=1e-3)
    assert long["taf"] == long["snn_norm"] / long["ann_norm"] > short["taf"]
    assert long["ann_norm"] == pytest.approx(short["ann_norm"], rel=0.05)
    assert fedta("taf", small_config, "--steps", "0").returncode == 2
