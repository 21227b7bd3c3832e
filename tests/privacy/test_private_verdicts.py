"""What a private run says of its guarantee, of the cost of its noise, and of a budget that is too small."""

import json
import re

import numpy as np
import pytest

import fedta as api
from fedta.runs.folder import RunFolder
from fedta.runs.results import NoisedScore, Results
from fedta.runs.verdict import judge

TOO_SMALL = "The privacy budget is too small"


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr("fedta.privacy.mechanism.secret_generator", lambda: rng)


@pytest.fixture
def config(tmp_path):
    """Write three classes, each loud on its own third of the channels, and return a function for their config."""

    def written(epsilon, samples=600, shuffled=False, test=True):
        rng, arrays = np.random.default_rng(0), {}
        for split, size in [("train", samples), ("test", 120)][: 1 + test]:
            labels = np.arange(size) % 3
            rate = 0.1 + 0.8 * (np.arange(12) // 4 == labels[:, None])
            arrays[f"x_{split}"] = rng.poisson(rate[:, None], (size, 10, 12)).astype(np.uint8)
            arrays[f"y_{split}"] = (labels + (shuffled and split == "train")) % 3
        np.savez(tmp_path / "frames.npz", **arrays)
        (tmp_path / "run.toml").write_text(
            f'[data]\npath = "frames.npz"\nduration = "100ms"\nclasses = ["0", "1", "2"]\n'
            f"[federation]\nresolutions = [1]\nrounds = 1\n[privacy]\nepsilon = {epsilon}\n"
        )
        return tmp_path / "run.toml"

    return written


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def test_a_run_says_what_it_protects_and_at_what_cost(config, fedta, tmp_path):
    done = fedta("run", config(8), "--out", tmp_path / "run", "--strict")
    results, page = results_of(tmp_path / "run"), (tmp_path / "run/report.html").read_text()
    assert done.returncode == 0 and results["privacy"]["unit"] == "sample"
    for words in (
        "Any one training sample",
        "against the server and the other clients",
        "training the readout",
        "point or less",
    ):
        assert words in done.stdout and words in page
    assert "not a whole person" in results["verdict"]["summary"] and "None" not in done.stdout

    for role, masked, honest, words in [
        (None, True, 12, "only simulated"),
        ("server", True, 12, "saw only sums. .* rests on secure aggregation, and on 12 of them being honest"),
        ("device", True, 1, "saw only sums of the devices' noised answers.(?!.*honest)"),
        ("server", False, 1, "saw each device's own"),
    ]:
        changed = {
            "role": role,
            "secure_aggregation": masked,
            "privacy": results["privacy"] | {"honest_clients": honest},
        }
        assert re.search(words, judge(Results.model_validate(results | changed), RunFolder(tmp_path / "run")).summary)

    results["privacy"]["unclear"] = ["the scale of ax"]
    verdict = judge(Results.model_validate(results), RunFolder(tmp_path / "run"))
    assert not verdict.ready and re.match(f"{TOO_SMALL}.*the scale of ax", verdict.reasons[0])


def test_a_small_budget_is_foretold_and_named_and_its_advice_works(config, fedta, tmp_path):
    checked = fedta("check", config(0.05, 60))
    assert "looks too small" in checked.stdout and not list(tmp_path.rglob("client-*.json"))
    failed = api.run(tmp_path / "run.toml", tmp_path / "small", export=False).results
    assert failed["verdict"]["status"] == "failed" and failed["verdict"]["reasons"][0].startswith(TOO_SMALL)
    assert "labels" not in str(failed["verdict"])

    advised = float(re.search(r"it takes ε = ([\d.]+)", " ".join(checked.stderr.split()))[1])
    helped = api.run(config(advised, 60), tmp_path / "advised", export=False).results
    assert helped["resolutions"][0]["accuracy"]["float"] > 0.75 > failed["resolutions"][0]["accuracy"]["float"]


def test_the_estimator_warns_of_a_small_budget(arrays):
    with pytest.warns(UserWarning, match=TOO_SMALL):
        api.SpikingClassifier(epsilon=0.05, classes=[0, 1, 2], rounds=1).fit(arrays["x_train"] > 0, arrays["y_train"])


def test_wrong_labels_are_not_blamed_on_the_budget(config, tmp_path):
    verdict = api.run(config(8, shuffled=True), tmp_path / "run", export=False).results["verdict"]
    assert verdict["status"] == "failed" and "budget" not in str(verdict) and "labels" in verdict["reasons"][0]


@pytest.mark.parametrize(("epsilon", "status"), [(8, "unproven"), (0.05, "failed")])
def test_a_run_without_a_test_set_has_a_noised_score_and_shows_no_sample(config, tmp_path, epsilon, status):
    results = api.run(config(epsilon, 450, test=False), tmp_path / "run").results
    (entry,), verdict = results["resolutions"], results["verdict"]
    assert entry["lava"] == {"samples": 8, "mismatches": 0} and entry["counts"]["checked"][1]["synaptic_operations"]
    assert verdict["status"] == status and ("counted with noise" in verdict["summary"]) == (epsilon == 8)
    assert verdict["reasons"][0].startswith(TOO_SMALL) == (status == "failed")
    assert entry["test_samples"] is None and not list((tmp_path / "run").rglob("*.npz"))


@pytest.mark.parametrize(("samples", "accuracy", "deviation"), [(100, 0.9, 1), (400, 0.6, 10), (60, 0.98, 8)])
def test_the_interval_of_a_noised_score_holds(samples, accuracy, deviation):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        counts = rng.multinomial(samples, np.repeat([accuracy, 1 - accuracy], 4) / 4) + rng.normal(0, deviation, 8)
        low, high = NoisedScore(right=list(counts[:4]), wrong=list(counts[4:]), deviation=deviation).interval
        covered += low <= accuracy <= high
    assert covered >= 0.93 * 400 and (high - low < 0.3 or deviation > 1)
