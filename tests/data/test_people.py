"""People as the test set, the validation set and the clients, from their files to each one's score."""

import json
import re

import numpy as np
import pytest
import torch

import fedta as api
from fedta import InputError
from fedta.config.load import load_config
from fedta.data.people import names_of
from fedta.stages.divide import validation_split
from fedta.stages.load import open_data
from fedta.stages.prepare import prepare
from fedta_export import read_netx
from tests.support.logs import CONTINUOUS, write_log, write_people

CPU = torch.device("cpu")
SMALL = {"model.hidden": [12], "federation.rounds": 3, "federation.local_epochs": 4, "training.batch_size": 8}


def config_of(root, settings=None):
    return load_config({"data": CONTINUOUS | {"path": root}}, settings)


def test_whole_people_are_held_out_and_the_rest_are_clients(tmp_path):
    config = config_of(write_people(tmp_path, 15, files=1), {"federation.split": "person"})
    prepared = prepare(config, CPU)
    found = prepared.config
    tested, validated = found.data.test_people, names_of(validation_split(prepared.dataset, found)[1].people)
    assert (len(tested), len(validated), names_of(prepared.dataset.test.people)) == (3, 1, tested)
    assert sorted(tested + validated + found.federation.people) == sorted(f"p{n}" for n in range(1, 16))
    assert found.client_resolutions == [1, 2, 4] * 3 + [1, 2]
    assert [(len(shard), shard.lengths[0]) for shard in prepared.shards.values()][:3] == [(15, 20), (15, 10), (15, 5)]
    assert prepare(found, CPU).config == found


def test_test_people_do_not_choose_the_scale(tmp_path):
    config = config_of(write_people(tmp_path, 3), {"data.test_people": ["p2"]})
    before = open_data(config).reading.encoder
    (path := tmp_path / "p2/0.csv").write_text(
        re.sub(r"-?\d+\.\d{3}", lambda x: f"{2 * float(x[0])}", path.read_text())
    )
    assert open_data(config).reading.encoder == before
    assert before.offsets == pytest.approx((3.3, 3.3, -3.3), abs=0.11) and before.scales == pytest.approx(
        [4.65] * 3, abs=0.11
    )


def test_an_unknown_person_is_the_only_message(fedta, tmp_path):
    write_people(tmp_path, 2)
    done = fedta(
        "run",
        "activity",
        "--out",
        tmp_path / "run",
        *(f"--set=data.{key}" for key in (f"path={tmp_path}", "files={person}/*.csv", "test_people=p3")),
    )
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "Its people are p1, p2" in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("pattern", "name", "person", "label", "doubt"),
    [
        ("{person}/{label}_*.csv", "Zoë/walk_1.CSV", "Zoë", "walk", False),
        ("**/{label}-{person}-?.csv", "a/b/walk-p (1)-2.csv", "p (1)", "walk", False),
        ("{person}\\{person}_{label}.csv", "p_1/p_1_sit_down.csv", "p_1", "sit_down", False),
        ("{person}/{label}_[0-9]*.csv", "p/sit_down_1.csv", "p", "sit_down", False),
        ("{person}/{label}_*.csv", "p/sit_down_1.csv", "p", "sit", True),
        ("*/{person}.csv", "walk/p.csv", "p", "walk", False),
    ],
)
def test_a_pattern_names_the_person_and_the_label(tmp_path, caplog, pattern, name, person, label, doubt):
    write_log(tmp_path / name)
    dataset = open_data(load_config({"data": {"source": "signals", "path": tmp_path, "files": pattern}}))
    assert (dataset.classes, dataset.train.people.tolist()) == ((label,), [person])
    assert ("taken as sit, and not sit_down" in caplog.text) == doubt


@pytest.mark.parametrize("array", ["person", "speaker"])
def test_frames_name_their_people(tmp_path, arrays, array):
    np.savez(
        tmp_path / "a.npz", **arrays, **{f"{array}_train": np.arange(90) // 18, f"{array}_test": np.arange(30) // 15}
    )
    data = {"path": tmp_path / "a.npz", "validation": 0.0}
    prepared = prepare(load_config({"data": data, "federation": {"split": "person"}}), CPU)
    assert prepared.config.federation.people == list("01234") and len(prepared.dataset.test) == 30
    assert next(prepared.shards[3].in_order(18)).counts.tolist() == arrays["x_train"][54:72].tolist()
    dataset = open_data(load_config({"data": data | {"test_people": [1]}}))
    assert (len(dataset.train), dataset.test.people.tolist()) == (72, ["1"] * 33)


def test_a_client_for_each_person_needs_people(small_config):
    with pytest.raises(InputError, match=r"needs people, .* person_train"):
        api.run(small_config, small_config.parent / "none", settings={"federation.split": "person"})


def test_a_client_may_have_only_test_data(tmp_path):
    write_people(tmp_path, 3, files=3)
    clients = [{"name": f"p{n}", "path": tmp_path / f"p{n}", "dt": f"{20 * n}ms"} for n in (1, 2, 3)]
    table = {"data": CONTINUOUS | {"test_people": ["p1"]}, "clients": clients}
    run = api.run(table, tmp_path / "run", settings=SMALL, export=False)
    assert [client["name"] for client in run.results["training_cost"]["clients"]] == ["p2", "p3"]
    people = run.results["resolutions"][0]["people"]
    assert {name: score["samples"] for name, score in people.items()} == {"p1": 45, "p2": 15, "p3": 15}
    assert api.run(table, run.path, settings=SMALL, export=False, resume=True).results == run.results


def test_a_person_whom_one_client_holds_out_is_trained_on_by_none(tmp_path):
    write_people(tmp_path, 6)
    for person in (2, 4, 5):
        (tmp_path / f"p{person}/1.csv").unlink()
    clients = [{"name": f"c{n}", "path": tmp_path, "dt": "20ms", "files": f"{{person}}/{n}.csv"} for n in (0, 1)]
    prepared = prepare(load_config({"data": CONTINUOUS, "clients": clients}), CPU)
    trained, tested = (names_of(split.people) for split in (prepared.dataset.train, prepared.dataset.test))
    assert sorted(trained + tested) == [f"p{n}" for n in range(1, 7)] and prepared.config.data.test_people == tested


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run in which the test person p2 has the labels sit and lie the wrong way round."""
    root = write_people(tmp_path_factory.mktemp("people") / "data")
    for path in (root / "p2").iterdir():
        path.write_text(re.sub("sit|lie", lambda word: {"sit": "lie", "lie": "sit"}[word[0]], path.read_text()))
    table = {"data": CONTINUOUS | {"path": root, "test_people": ["p1", "p2"]}, "federation": {"split": "person"}}
    return api.run(table, root.parent / "run", settings=SMALL)


def test_each_persons_score_and_the_worst_are_reported(run, fedta):
    for entry in run.results["resolutions"]:
        assert entry["people"] == {
            "p1": {"samples": 30, "accuracy": 1},
            "p2": {"samples": 30, "accuracy": pytest.approx(1 / 3)},
        }
        assert entry["worst_person"] == "p2"
    sentence = "The worst of 2 test people is p2, with 33.3% at r = 1."
    assert sentence in (run.path / "report.html").read_text(encoding="utf-8")
    assert sentence in fedta("train", run.path / "config.toml", "--out", run.path, "--resume").stdout


def test_simulate_scores_the_same_people_with_confusion_and_f1(run, fedta):
    command = "simulate", run.path / "export/r2.net", "--data", run.path.parent / "data"
    result = json.loads(fedta(*command, "--json").stdout)
    assert result["people"] == run.results["resolutions"][1]["people"]
    assert result["confusion"] == [[0, 0, 10], [0, 1, 10], [1, 0, 10], [1, 1, 10], [2, 2, 20]]
    assert result["macro_f1"] == pytest.approx((0.5 + 0.5 + 1) / 3)
    assert re.search(r"Macro F1: 66.7%.*1 lie +10 +10 +·.*is p2, with 33.3%", fedta(*command).stdout, re.DOTALL)
    other = fedta(*command[:-1], command[-1] / "p4", "--json")
    assert json.loads(other.stdout)["samples"] == 30 and "none of the test people" in other.stderr


def test_simulate_takes_one_raw_log_at_another_rate(run, fedta, tmp_path):
    log = write_log(tmp_path / "new.csv", rate_hz=25, seed=9)
    assert "Accuracy: 100.0% on 15 samples" in fedta("simulate", run.path / "export/r1.net", "--data", log).stdout
    log.write_text(re.sub(r",[a-z]+\n", "\n", log.read_text()))
    shown = fedta("simulate", run.path / "export/r1.net", "--data", log).stdout
    assert " ".join(shown.split()) == "0.00 to 2.00 s lie 2.00 to 4.00 s sit 4.00 to 6.00 s stand"
    log.write_text("\n".join(log.read_text().split("\n")[:80]))
    assert run.predict(log, 1) == "lie"


def test_values_are_priced_as_one_message_each(run, fedta):
    network = read_netx(run.path / "export/r1.net")
    rows = (
        open_data(load_config({"data": CONTINUOUS | {"path": run.path.parent / "data", "test_people": ["p1", "p2"]}}))
        .test.frames(20 * 10**6)
        .select(range(60))
        .counts
    )
    operations = (rows != 0).sum(axis=0) @ np.count_nonzero(network.layers[0].weight, axis=0) / 60
    counts = run.results["resolutions"][0]["counts"]
    assert rows.min() < 0 and counts["simulated"][0]["multiplications"] == pytest.approx(operations)
    assert counts["simulated"] == counts["simulated_graded"] and counts["estimated"][0]["messages"] == pytest.approx(
        rows.nnz / 60
    )
    assert json.loads(fedta("energy", run.path, "--json").stdout)["input"] == "graded"


def test_signed_values_are_exact_in_lava(run, fedta, lava):
    data = "--data", run.path.parent / "data", "--samples", 12
    done = fedta("simulate", run.path / "export/r4.net", *data, "--backend", "lava", "--json")
    assert json.loads(done.stdout)["mismatches"] == 0


def test_a_private_run_says_that_a_person_has_many_windows(fedta, tmp_path):
    keys = f"data.path={write_people(tmp_path, 3)}", "data.files={person}/*.csv", "data.test_people=p3"
    settings = (f"--set={key}" for key in (*keys, "privacy.epsilon=8", "federation.rounds=1"))
    done = fedta("train", "activity", "--out", tmp_path / "run", *settings)
    assert done.returncode == 0 and "A person who gave many windows" in " ".join(done.stdout.split())


def test_sp_sw_gives_its_published_windows(real_data):
    people = [f"s{n:02}" for n in range(3, 22, 3)]
    dataset = open_data(
        load_config("activity", {"data.path": real_data("spsw.tar.xz") / "DATA", "data.test_people": people})
    )
    assert (len(dataset.train), len(dataset.test)) == pytest.approx((3380, 1540), rel=0.01) and len(
        dataset.classes
    ) == 5


def test_a_pattern_that_would_merge_classes_is_refused(tmp_path):
    for label in ("stop", "turn_left", "turn_right"):
        (tmp_path / f"{label}_1.csv").write_text("t_ms,x\n15,1\n")
    data = {"source": "events", "path": tmp_path, "files": "{label}_*.csv"}
    with pytest.raises(InputError, match="turn_left and turn_right one class"):
        open_data(load_config({"data": data}))
    assert len(open_data(load_config({"data": data | {"files": "{label}_[0-9]*.csv"}})).classes) == 3
