"""A class or a person is the same however its name is spelled, unless the case is what tells two classes apart."""

from unicodedata import normalize

import numpy as np
import pytest
import torch

from fedta import InputError
from fedta.config.load import load_config
from fedta.data.people import names_of
from fedta.data.sources import matching_test_split, open_path
from fedta.runs.model import Model
from fedta.runs.model_file import model_from_parts, model_parts
from fedta.stages.load import open_data
from fedta.stages.prepare import prepare
from tests.support.logs import CONTINUOUS, write_log, write_people

EVENTS = {"source": "events", "shape": [2]}


def write_labelled(root, way, labels):
    """Write a recording for each label, and return the settings that read them."""
    root.mkdir(exist_ok=True)
    for n, label in enumerate(labels):
        path = root / {"folders": f"{n}/{label}/0.csv", "names": f"{label}-{n}.csv"}.get(way, f"{n}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"t_ms,x,label\n0,0,{label}\n50,1,{label}\n", encoding="utf-8")
    rows = "".join(f"{n}.csv,0,0.05,{label}\n" for n, label in enumerate(labels))
    (root / "labels.txt").write_text("file,start,end,label\n" + rows, encoding="utf-8")
    ways = {
        "folders": {"files": "*/{label}/*.csv"},
        "names": {"files": "{label}-*.csv"},
        "column": {"label_column": "label"},
        "intervals": {"intervals": "labels.txt"},
    }
    return EVENTS | {"path": root} | ways[way]


def counts(dataset):
    labels = np.concatenate([split.labels for split in (dataset.train, dataset.test) if split])
    return dict(zip(dataset.classes, np.bincount(labels).tolist(), strict=True))


def opened(data, **table):
    return open_data(load_config({"data": data, **table}))


@pytest.mark.parametrize("way", ["folders", "names", "column", "intervals"])
def test_spellings_of_a_word_are_one_class(tmp_path, way):
    labels = ["WALK", "Walk ", "walk", normalize("NFD", "Café"), "café"]
    dataset = opened(write_labelled(tmp_path, way, labels))
    assert {name.lower(): count for name, count in counts(dataset).items()} == {"café": 2, "walk": 3}
    assert dataset.test.labels.tolist() in ([0, 1], [1, 0])


def test_spellings_in_frames_are_one_class(tmp_path):
    frames = np.ones((2, 3, 2), int)
    np.savez(tmp_path / "a.npz", x_train=frames, y_train=["walk", "Run"], x_test=frames, y_test=["run", "Walk"])
    dataset = opened({"path": tmp_path / "a.npz"})
    assert (dataset.classes, dataset.test.labels.tolist()) == (("Run", "walk"), [0, 1])


def test_clients_and_networks_match_classes_in_any_spelling(tmp_path):
    data = write_labelled(tmp_path / "a", "column", ["Walk", "Walk", "run", "run"])
    write_labelled(tmp_path / "b", "column", ["walk", "walk", "sit", "sit", "RUN", "RUN"])
    clients = [{"name": name, "path": tmp_path / name, "dt": "10ms"} for name in "ab"]
    assert counts(opened(data | {"path": None}, clients=clients)) == {"RUN": 4, "sit": 2, "walk": 4}
    given = open_path(tmp_path / "a", load_config({"data": data}).reading())
    assert sorted(matching_test_split(given, (2,), ("walk", "sit", "Run")).labels) == [0, 2]
    assert sorted(matching_test_split(given, (2,), ("walk", "Walk", "run")).labels) == [1, 2]


def test_letters_side_by_side_are_two_classes(tmp_path):
    for n, labels in enumerate(["aA", "aA", "be", "bE"]):
        rows = "".join(f"{time},0,{labels[time // 100 % 2]}\n" for time in range(0, 210, 10))
        (tmp_path / f"{n}.csv").write_text("t_ms,x,label\n" + rows)
    dataset = opened(EVENTS | {"path": tmp_path, "label_column": "label", "window": "100ms"})
    assert dataset.classes == ("A", "a", "b", "E", "e")


@pytest.mark.parametrize("twins", [("a", "A"), ("Walk", "walk")])
def test_data_classes_decides_where_spellings_are_in_doubt(tmp_path, twins):
    """Letters that never meet may be one class, and words that share a file may be two."""
    first, second = twins
    for name, labels in {"train/0": first, "train/1": second, "train/2": "b", "test/0": "b"}.items():
        labels = [first, second] if len(labels) > 1 else [labels, labels]
        rows = "".join(f"{time},0,{labels[time // 100 % 2]}\n" for time in range(0, 210, 10))
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.csv").write_text("t_ms,x,label\n" + rows)
    data = EVENTS | {"path": tmp_path, "label_column": "label", "window": "100ms"}
    with pytest.raises(InputError, match=r"may be one class or two.*data\.classes"):
        opened(data)
    assert counts(opened(data | {"classes": [first, "b"]})) == {first: 4, "b": 4}
    assert counts(opened(data | {"classes": [first, second, "b"]})) == {first: 2, second: 2, "b": 4}


def test_a_private_label_does_not_spell_a_class(tmp_path):
    (tmp_path / "train").mkdir(), (tmp_path / "test").mkdir()
    write_labelled(tmp_path / "train", "column", ["walk", "WALK", "run"])
    data = write_labelled(tmp_path / "test", "column", ["Walk", "Run"]) | {"path": tmp_path, "duration": "50ms"}
    assert counts(opened(data, privacy={"epsilon": 8})) == {"Run": 2, "Walk": 3}


@pytest.mark.parametrize("clients", [False, True])
def test_a_test_person_is_not_trained_on_in_another_spelling(tmp_path, clients):
    write_people(tmp_path / "a", 3, files=1)
    for person in ("P1", "P2", "P3"):
        write_log(tmp_path / "b" / person / "0.csv", seed=int(person[1]))
    table = {"data": CONTINUOUS | {"path": tmp_path, "files": "*/{person}/*.csv"}}
    if clients:
        table = {"data": CONTINUOUS, "clients": [{"name": c, "path": tmp_path / c, "dt": "20ms"} for c in "ab"]}
    for settings in ({}, {"data.test_people": ["P2"]}):
        dataset = prepare(load_config(table, settings), torch.device("cpu")).dataset
        trained, tested = ({name.lower() for name in names_of(part.people)} for part in (dataset.train, dataset.test))
        assert not trained & tested and len(dataset.test) == 30 * len(tested)
    assert tested == {"p2"}


def test_a_stored_model_with_both_spellings_is_scored_on_both(tmp_path):
    config = load_config({"data": write_labelled(tmp_path, "column", ["Walk", "Walk", "walk", "walk", "run", "run"])})
    model = Model.initial(config.for_duration(config.data.dt), (2,), ("run", "Walk", "walk"), config.data.dt)
    stored = model_from_parts(*model_parts(model))
    assert counts(open_data(stored.config)) == {"run": 2, "Walk": 2, "walk": 2}
