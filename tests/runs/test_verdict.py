"""The verdict, and the evidence behind it."""

import json
import shutil

import numpy as np
import pytest
from scipy.stats import binomtest

import fedta as api
from fedta.data.evidence import effective_samples
from fedta.data.windows import SPAN, Windows
from fedta.runs.confidence_intervals import wilson_interval
from fedta.runs.folder import RunFolder
from fedta.runs.results import Results
from fedta.runs.verdict import judge

TWO = {"federation.resolutions": [1, 2]}


@pytest.fixture(scope="module")
def ready(small_config, tmp_path_factory):
    return api.run(small_config, tmp_path_factory.mktemp("ready"), settings=TWO)


@pytest.fixture
def run(ready, tmp_path):
    return api.load(shutil.copytree(ready.path, tmp_path / "run"))


def stored_verdict(path):
    return json.loads((path / "results.json").read_text())["verdict"]


def windows(labels, hop=100, recordings=1):
    """Windows of 100 ns, whose frames are never asked for."""
    spans, numbers = np.zeros(len(labels), SPAN), np.arange(len(labels))
    spans["recording"], spans["start"] = numbers * recordings // len(labels), hop * numbers
    spans["end"], spans["label"] = spans["start"] + 100, labels
    return Windows((), spans)


@pytest.mark.parametrize(("hits", "samples"), [(0, 9), (9, 9), (17, 30), (2100, 2264)])
def test_the_interval_is_scipys(hits, samples):
    theirs = binomtest(hits, samples).proportion_ci(method="wilson")
    assert wilson_interval(hits / samples, samples) == pytest.approx((theirs.low, theirs.high))


def test_overlapping_windows_count_by_the_time_that_they_cover():
    labels, hits = np.arange(91) % 2, np.ones(91)
    assert effective_samples(windows(labels, 10), hits) == pytest.approx(10)
    assert effective_samples(windows(labels), hits) == 91 == effective_samples(Windows.whole(None, labels), hits)


def test_copies_and_the_windows_of_two_recordings_are_little_evidence():
    labels, hits = np.arange(40) // 20, np.ones(40)
    assert effective_samples(windows(labels, recordings=2), hits) < 3
    assert effective_samples(Windows.whole(None, labels), hits, np.arange(40) // 10 * 2 + 1) == 4
    assert effective_samples(Windows.whole(None, labels), hits, np.zeros(40, int)) == 40  # silence equals silence


def test_separate_recordings_count_in_full_whichever_are_wrong():
    rng, test = np.random.default_rng(0), windows(np.arange(30) % 3, recordings=30)
    assert {effective_samples(test, rng.permutation(30) < 28) for _ in range(50)} == {30}


def test_the_interval_holds_where_whole_recordings_are_right_or_wrong():
    rng, test = np.random.default_rng(0), windows(np.zeros(800, int), 50, recordings=40)
    covered = naive = 0
    for _ in range(300):
        hits = (rng.random(40) < 0.7).repeat(20)
        low, high = wilson_interval(hits.mean(), effective_samples(test, hits))
        covered += low < 0.7 < high
        low, high = wilson_interval(hits.mean(), 800)
        naive += low < 0.7 < high
    assert covered > 0.9 * 300 and naive < 0.5 * 300


def test_one_verdict_in_the_file_the_terminal_and_the_report(run, fedta):
    done, verdict = fedta("export", run.path, "--strict"), stored_verdict(run.path)
    assert (done.returncode, verdict["ready"], verdict["reasons"]) == (0, True, [])
    assert done.stdout.splitlines()[-1] == verdict["summary"] and verdict["summary"].startswith("Ready.")
    assert verdict["summary"].replace("'", "&#39;") in (run.path / "report.html").read_text()
    for entry in run.results["resolutions"]:
        assert entry["intervals"]["quantized"] == pytest.approx(wilson_interval(entry["accuracy"]["quantized"], 30))


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"lava": {"samples": 8, "mismatches": 1}}, "failed", "At r = 2: Lava disagrees"),
        ({"fit": {"fits": False, "problems": [{"limit": "cores", "message": ""}]}}, "failed", "fit the chip (cores)"),
        ({"accuracy": {"float": 0.33, "quantized": 0.33, "back_to_back": 0.33}}, "failed", "no better than"),
        ({"accuracy": {"float": 0.5, "quantized": 0.5, "back_to_back": 0.5}}, "unproven", "not clearly above"),
        ({"accuracy": {"float": 1, "quantized": 2 / 3, "back_to_back": 2 / 3}}, "failed", "100.0% to 66.7%"),
        ({"accuracy": {"float": 1, "quantized": 29 / 30, "back_to_back": 29 / 30}}, "unproven", "too small to be sure"),
        ({"accuracy": {"float": 1, "quantized": 1, "back_to_back": 0.5}}, "failed", "back to back"),
        ({"effective_samples": 12.5}, "unproven", "amount to only 12 independent"),
        ({"lava": None}, "unproven", "not checked in Lava"),
        ({"sha256": None}, "unproven", "recorded no hash"),
    ],
)
def test_the_verdict_tells_bad_from_too_little_evidence(ready, change, status, words):
    results = ready.results
    entry = results["resolutions"][1]
    entry |= {key: entry[key] | value if isinstance(value, dict) else value for key, value in change.items()}
    verdict = judge(Results.model_validate(results), RunFolder(ready.path))
    assert (verdict.ready, verdict.status) == (False, status) and words in verdict.reasons[0]


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda file: file.unlink(), "export/r2.net is missing"),
        (lambda file: shutil.copy(file.with_name("r1.net"), file), "export/r2.net has changed"),
        (lambda file: shutil.copy(file, file.with_name("r3.net")), "No check of export/r3.net"),
    ],
)
def test_the_verdict_is_about_the_files_on_disk(run, fedta, harm, words):
    harm(run.path / "export/r2.net")
    assert not run.results["verdict"]["ready"]
    done = fedta("report", run.path)
    assert done.returncode == 0 and words in done.stdout.splitlines()[-1]
    assert words in stored_verdict(run.path)["reasons"][0] and words in (run.path / "report.html").read_text()
    assert fedta("report", run.path, "--strict").returncode == 1


@pytest.mark.parametrize(
    ("test_of", "words"),
    [
        (lambda a: (a["x_test"][a["y_test"] == 0], a["y_test"][a["y_test"] == 0]), "no test samples"),
        (lambda a: (a["x_train"][::-1], a["y_train"][::-1]), "are also in the training data"),
        (lambda a: (np.r_[a["x_test"], a["x_train"]][:36], np.r_[a["y_test"], a["y_train"]][:36]), "also in the"),
    ],
)
def test_a_flawed_test_set_is_named_by_check_and_by_the_verdict(small_config, arrays, fedta, tmp_path, test_of, words):
    np.savez(tmp_path / "data", **arrays | dict(zip(("x_test", "y_test"), test_of(arrays), strict=True)))
    settings = [f"--set=data.path={tmp_path / 'data.npz'}", "--set=federation.resolutions=[2]"]
    assert words in fedta("check", small_config, *settings).stderr
    done = fedta("run", small_config, "--out", tmp_path / "run", "--set=federation.rounds=1", *settings, "--strict")
    assert done.returncode == 1 and words in " ".join(stored_verdict(tmp_path / "run")["reasons"])


@pytest.mark.usefixtures("any_noise")
def test_a_private_run_refuses_copies_and_keeps_no_record(small_config, arrays, fedta, tmp_path):
    np.savez(tmp_path / "data", **arrays | {"x_test": arrays["x_train"][:30]})
    command = "train", small_config, "--out", tmp_path / "run", "--set=privacy.epsilon=50", "--set=federation.rounds=1"
    done = fedta(*command, f"--set=data.path={tmp_path / 'data.npz'}")
    assert done.returncode == 2 and "30 of 30 test samples" in done.stderr and not (tmp_path / "run").exists()
    assert fedta(*command).returncode == 0 and not (tmp_path / "run/fingerprints.npz").exists()


def test_silent_samples_in_both_splits_are_no_copies(small_config, arrays, tmp_path):
    quiet = {name: values.copy() for name, values in arrays.items()}
    quiet["x_train"][:9], quiet["x_test"][:3] = 0, 0
    np.savez(tmp_path / "data", **quiet)
    settings = {"data.path": tmp_path / "data.npz", "federation.rounds": 1}
    results = api.run(small_config, tmp_path / "run", settings=settings, export=False).results
    assert [entry["test_in_training"] for entry in results["resolutions"]] == [0, 0, 0]


def test_data_that_an_earlier_run_trained_on_are_no_test(ready, small_config, arrays, tmp_path):
    swapped = {f"{part}_{a}": arrays[f"{part}_{b}"] for part in "xy" for a, b in (("train", "test"), ("test", "train"))}
    np.savez(tmp_path / "data", **swapped)
    settings = TWO | {"data.path": tmp_path / "data.npz", "federation.rounds": 1}
    results = api.run(small_config, tmp_path / "run", settings=settings, export=False, start_from=ready.path).results
    assert results["resolutions"][0]["test_in_training"] == 81  # all but those that it held out for validation
