"""A validation set that comes with the data is validated on, and is neither trained on nor a class."""

import numpy as np
import pytest
import torch

from fedta.config.load import load_config
from fedta.data.people import names_of
from fedta.runs.migrate import stored_config
from fedta.stages.divide import validation_split
from fedta.stages.prepare import prepare
from tests.support.logs import CONTINUOUS, write_log

ONE_CLIENT = {"federation.resolutions": [1]}


def prepared(data, settings=ONE_CLIENT, **table):
    return prepare(load_config({"data": data, **table}, settings), torch.device("cpu"))


def as_an_older_run(run):
    stored = run.config.model_dump(exclude_none=True, exclude={"data": {"validation_from"}})
    return prepare(stored_config(stored, "an older run"), torch.device("cpu"))


def sizes(run):
    """Return the numbers of training, validation and test samples."""
    validation = sum(len(part) for parts in run.validation.values() for part in parts)
    return sum(map(len, run.shards.values())), validation, len(run.dataset.test)


def write_events(root, layout, counts):
    for split, count in counts.items():
        for label in ("a", "b"):
            for n in range(count):
                path = root / layout.format(split=split, label=label, n=n)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"t_ms,x\n15,{n}\n")
    return {"source": "events", "path": root}


@pytest.mark.parametrize("name", ["val", "Valid", "VALIDATION", "dev"])
@pytest.mark.parametrize("files", [None, "**/*.csv"])
@pytest.mark.parametrize("layout", ["{split}/{label}/{n}.csv", "{label}/{split}/{n}.csv"])
def test_a_folder_is_the_validation_set(tmp_path, name, files, layout):
    run = prepared(write_events(tmp_path, layout, {"train": 10, name: 3, "test": 2}) | {"files": files})
    assert (run.dataset.classes, sizes(run)) == (("a", "b"), (20, 6, 4))


def test_the_test_set_is_cut_from_the_training_folder(tmp_path):
    assert sizes(prepared(write_events(tmp_path, "{split}/{label}/{n}.csv", {"train": 10, "val": 3}))) == (16, 6, 4)


def test_a_folder_beside_the_classes_is_the_validation_set(tmp_path):
    run = prepared(write_events(tmp_path, "{split}/{label}/{n}.csv", {".": 10, "val": 3}))
    assert (run.dataset.classes, sizes(run)) == (("a", "b"), (16, 6, 4))


@pytest.mark.parametrize(("files", "other"), [(None, "prod"), (None, "train"), ("{label}/*.csv", "test")])
def test_a_class_may_have_the_name_of_a_split(tmp_path, files, other):
    run = prepared(write_events(tmp_path, "{split}/{label}{n}.csv", {"dev": 5, other: 5}) | {"files": files})
    assert (run.dataset.classes, sizes(run)) == (("dev", other), (14, 2, 4))


def test_validation_people_set_no_scale_and_are_no_clients(tmp_path):
    for n, name in enumerate(["train/p1", "train/Val", "val/p3", "test/p4"]):
        write_log(tmp_path / name / "0.csv", seed=n)
    data = CONTINUOUS | {"path": tmp_path, "files": "*/{person}/*.csv"}
    run = prepared(data, ONE_CLIENT | {"federation.split": "person"})
    assert (run.config.federation.people, sizes(run)) == (["p1", "Val"], (30, 15, 15))
    write_log(tmp_path / "val/p3/0.csv", seed=9)
    assert prepared(data).config.data.scale == run.config.data.scale


@pytest.mark.parametrize("source", ["value", "delta"])
def test_each_client_has_its_own_folder_or_holds_out_a_share(tmp_path, source):
    for n, name in enumerate(["a/train", "a/val", "a/test", "b/train", "b/test"]):
        write_log(tmp_path / name / "0.csv", seed=n, seconds=4)
    clients = [{"name": name, "path": tmp_path / name, "dt": "20ms"} for name in "ab"]
    run = prepared(CONTINUOUS | {"files": None, "encoder": source}, {}, clients=clients)
    assert len(run.shards[0]) == 30 and [len(part) for part in run.validation[1]] == [30, 3]


def test_a_private_run_and_an_older_run_leave_the_folder_out(tmp_path):
    data = write_events(tmp_path, "{split}/{label}/{n}.csv", {"train": 10, "val": 3, "test": 2})
    data |= {"files": "**/*.csv", "shape": [10], "duration": "20ms"}
    assert sizes(prepared(data, privacy={"epsilon": 8})) == (20, 0, 4)
    assert sizes(as_an_older_run(prepared(data))) == (18, 2, 4)


def test_frames_bring_their_validation_set(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays, x_val=arrays["x_test"][:7], y_val=arrays["y_test"][:7])
    run = prepared({"path": tmp_path / "a.npz"})
    assert sizes(run) == (90, 7, 30) and run.validation[1][0].labels.tolist() == arrays["y_test"][:7].tolist()


@pytest.mark.parametrize(("tested", "older", "whole"), [(10, False, True), (9, False, False), (10, True, False)])
def test_frames_are_validated_on_new_speakers_if_they_are_tested_on_new_ones(tmp_path, arrays, tested, older, whole):
    np.savez(tmp_path / "a.npz", **arrays, speaker_train=np.arange(90) // 9, speaker_test=np.full(30, tested))
    run = prepared({"path": tmp_path / "a.npz"})
    run = as_an_older_run(run) if older else run
    kept, held = (names_of(part.people) for part in validation_split(run.dataset, run.config))
    assert set(kept).isdisjoint(held) == whole
