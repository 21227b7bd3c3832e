"""What an accuracy can hide: people who were trained on, classes that are never found, and people at chance."""

import json
from contextlib import ExitStack

import numpy as np
import pytest

import fedta as api
from fedta.config.load import load_config
from fedta.config.sections import ClientConfig
from fedta.data.windows import Windows
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.server import serve
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.confidence_intervals import samples_by_person, wilson_interval
from fedta.runs.folder import RunFolder
from fedta.runs.rasters import load_raster
from fedta.runs.verdict import judge
from tests.support.direct_link import Link
from tests.support.logs import CONTINUOUS, write_log, write_people

SMALL = {"model": {"hidden": [16]}, "federation": {"rounds": 2, "local_epochs": 4}, "training": {"batch_size": 10}}
ONE = {"federation.resolutions": [2]}


def with_people(arrays, path, train, test, **changes):
    np.savez(path, **arrays | changes, person_train=np.resize(train, 90), person_test=np.repeat(test, 30 // len(test)))
    return path


@pytest.fixture(scope="module")
def ready(arrays, tmp_path_factory):
    """Three classes, trained on ann and bob, and tested on cy and di."""
    folder = tmp_path_factory.mktemp("people")
    data = {"path": with_people(arrays, folder / "data.npz", ["ann", "bob"], ["cy", "di"])}
    return api.run(SMALL | {"data": data}, folder / "run", settings=ONE)


def verdict_on(run, **people):
    """Judge the run as if each person had these samples and correct answers, class by class."""
    rows = [
        (name, label, label if n < hits else (label + 1) % 3)
        for name, counts in people.items()
        for label, (samples, hits) in enumerate(counts)
        for n in range(samples)
    ]
    names, labels, answers = map(np.array, zip(*rows, strict=True))
    results = RunFolder(run.path).read_results()
    (entry,) = results.entries
    for precision in ("float", "quantized"):
        entry.record_predictions(precision, Windows.whole(None, labels, names), answers)
    entry.accuracy.back_to_back = entry.accuracy.quantized
    return judge(results, RunFolder(run.path))


GOOD, ONE_ANSWER = [(17, 17), (16, 16), (17, 16)], [(17, 17), (16, 0), (17, 0)]


@pytest.mark.parametrize(
    ("people", "status", "words"),
    [
        ({"cy": GOOD, "di": GOOD}, "ready", "for people like these 2"),
        ({"cy": GOOD}, "ready", "for cy alone"),
        ({"cy": GOOD, "Ann": GOOD}, "failed", "also trained on, so the scores are too high: Ann."),
        ({"cy": GOOD, "di": GOOD, "bob": [(3, 3)] * 3}, "ready", "98.0% in fixed point"),
        ({"cy": GOOD, "di": GOOD, "bob": [(3, 3)] * 3}, "ready", "also trained on: bob."),
        ({"cy": [(50, 50), (50, 50), (6, 0)]}, "failed", "never or hardly found: 2 (0 of 6)"),
        ({"cy": [(500, 500), (500, 500), (60, 9)]}, "failed", "never or hardly found: 2 (9 of 60)"),
        ({"cy": [(50, 50), (50, 50), (3, 2)]}, "unproven", "than by chance: 2 (2 of 3)"),
        ({"cy": [(50, 50), (50, 50), (6, 6)]}, "ready", ""),
        (
            {"cy": GOOD, "di": GOOD, "ed": GOOD, "flo": ONE_ANSWER},
            "failed",
            "people: flo (34%). Check that their files have the same units",
        ),
        ({"cy": GOOD, "di": GOOD, "ed": [(60, 60), (20, 0), (20, 0)]}, "failed", "chance for these test people: ed"),
        ({"cy": GOOD, "di": GOOD, "ed": [(60, 60), (2, 0), (0, 0)]}, "ready", ""),  # nearly all of one class
        ({f"p{n}": [(1, n % 12 > 0)] * 3 for n in range(90)}, "ready", ""),  # some with few samples are unlucky
    ],
)
def test_the_verdict_on_people_and_classes(ready, people, status, words):
    verdict = verdict_on(ready, **people)
    assert verdict.status == status and words in " ".join([verdict.summary, *verdict.reasons])


def test_the_interval_holds_for_new_people():
    rng, by_person, by_sample = np.random.default_rng(0), 0, 0
    for _ in range(300):
        accuracies = rng.binomial(300, rng.beta(17, 3, 12)) / 300  # 85%, give or take 8 points
        low, high = wilson_interval(accuracies.mean(), samples_by_person([(300, each) for each in accuracies]))
        by_person += low < 0.85 < high
        low, high = wilson_interval(accuracies.mean(), 3600)
        by_sample += low < 0.85 < high
    assert 0.9 * 300 < by_person < 0.99 * 300 and by_sample < 0.5 * 300


def test_two_people_who_differ_widen_the_interval(ready):
    alike = verdict_on(ready, cy=[(40, 30)] * 3, di=[(40, 30)] * 3)
    unlike = verdict_on(ready, cy=[(40, 38)] * 3, di=[(40, 22)] * 3)
    assert alike.ready and "75.0%" in unlike.summary and "Test on more people" in unlike.reasons[0]


def test_train_and_export_print_each_recall(ready, fedta):
    assert ready.results["verdict"]["ready"] and ready.results["training_people"] == ["ann", "bob"]
    assert ready.results["resolutions"][0]["recall"] == {"0": 1, "1": 1, "2": 1}
    for command in (["train", ready.path / "config.toml", "--out", ready.path, "--resume"], ["export", ready.path]):
        rows = [line.split()[:3] for line in fedta(*command).stdout.splitlines()]
        assert all([name, "10", "100.0%"] in rows for name in "012")


@pytest.mark.parametrize("private", [{}, {"privacy.epsilon": 50}])
@pytest.mark.usefixtures("any_noise")
def test_an_earlier_runs_training_people_are_no_test(arrays, tmp_path, private):
    first = {"path": with_people(arrays, tmp_path / "first.npz", ["ann", "bob"], ["cy"])}
    second = {"path": with_people(arrays, tmp_path / "second.npz", ["di"], ["BOB", "cy"])}
    settings = ONE | private | {"federation.rounds": 1}
    earlier = api.run(SMALL | {"data": first}, tmp_path / "first", settings=settings, export=False)
    run = api.run(SMALL | {"data": second}, tmp_path / "next", settings=settings, export=False, start_from=earlier.path)
    assert "also trained on, so the scores are too high: BOB." in " ".join(run.results["verdict"]["reasons"])


@pytest.mark.parametrize("served", [False, True])
def test_clients_are_judged_on_their_own_test_data(arrays, tmp_path, monkeypatch, served):
    """Client c has its channels in another order, and b tests on a person whom a trains on."""
    with_people(arrays, tmp_path / "a.npz", ["ann"], ["cy"])
    with_people(arrays, tmp_path / "b.npz", ["bob"], ["Ann"])
    np.savez(tmp_path / "c.npz", x_test=np.roll(arrays["x_test"], 4, axis=2), y_test=arrays["y_test"])
    clients = [{"name": name, "path": str(tmp_path / f"{name}.npz"), "dt": "10ms"} for name in "abc"]
    if served:
        with ExitStack() as held:
            budget = Budget(tmp_path / "budget", None)
            devices = [Device(ClientConfig(**own), budget, tmp_path / own["name"], CPU, held) for own in clients]
            monkeypatch.setattr(serve, "SuperLink", lambda _: Link(devices))
            hosting = serve.Hosting(None, None, 3, RoundPolicy(None, 60))
            serve.serve(load_config(SMALL), RunFolder(tmp_path / "run"), hosting, resume=False)
    else:
        api.run(SMALL | {"clients": clients}, tmp_path / "run", export=False)
    results = api.load(tmp_path / "run").results
    assert [score["accuracy"] for score in results["resolutions"][0]["clients"].values()] == [1, 1, 0]
    reasons = " ".join(results["verdict"]["reasons"])
    assert "chance for these clients: c (0%)" in reasons and "too high: Ann." in reasons


def test_the_report_shows_the_worst_recording(tmp_path):
    write_log(write_people(tmp_path / "data", people=4) / "p3/long.csv", seconds=4, seed=7)
    bad = tmp_path / "data/p4/1.csv"
    bad.write_text(bad.read_text().replace("lie", "?").replace("sit", "lie").replace("?", "sit"))
    data = CONTINUOUS | {"path": tmp_path / "data", "test_people": ["p3", "p4"]}
    run = api.run(SMALL | {"data": data}, tmp_path / "run", settings=ONE)
    raster = load_raster(run.path / "rasters/r2.npz")
    assert np.mean(raster.timeline[:, 2] == raster.timeline[:, 3]) < 0.4 and raster.label != raster.predicted
    assert "A recording of p4" in (run.path / "report.html").read_text()


def test_results_of_an_earlier_release_are_judged_on_what_they_hold(ready):
    stored = json.loads((ready.path / "results.json").read_text())
    (entry,) = stored["resolutions"]
    del stored["training_people"], entry["people_by_class"], entry["recall"]
    entry["people"]["di"]["accuracy"] = 1 / 3
    results = RunFolder(ready.path).read_results().model_validate(stored)
    assert "chance for these test people: di (33%)" in judge(results, RunFolder(ready.path)).reasons[0]


def test_a_model_that_finds_rare_classes_may_be_right_less_often_than_a_guess(ready):
    balanced, guessing = [(900, 720), (50, 40), (50, 40)], [(900, 900), (50, 0), (50, 0)]
    verdict = verdict_on(ready, cy=balanced, di=balanced)
    assert verdict.ready and "The balanced accuracy is 80.0%" in verdict.summary
    assert "no better than always guessing" in verdict_on(ready, cy=guessing, di=guessing).reasons[0]
