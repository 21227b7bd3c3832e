"""Merged and left-out labels, label files of all forms, and windows around events, against what was written."""

import logging

import numpy as np
import pytest

from fedta import InputError, Stream, run
from fedta.config.load import ConfigOrigin, load_config
from fedta.readers.annotations import annotated, without_overlap
from fedta.readers.recording import Timing
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta.stages.divide import validation_split
from fedta.stages.given_data import TestData as Given, open_given
from fedta.stages.load import open_data
from fedta.stages.start import config_from
from fedta_export.netx import write_netx

MS = 10**6
RAMP = {"source": "signals", "encoder": "value", "dt": "20ms", "scale": 0.8, "window": "400ms"}
FALLS = {"intervals": "*.lab", "labels": {"normal": ""}}
UNIX = 1_700_000_000  # 2023-11-14 22:13:20 in UTC


def ramp(seconds=4, labels=None, clock=lambda t: f"{t:.2f}"):
    """A table at 50 Hz whose signal is the time."""
    rows = [f"{clock(n / 50)},{n / 50:.2f}" for n in range(len(labels) if labels else 50 * seconds)]
    if labels:
        return "time (s),x,label\n" + "".join(f"{row},{label}\n" for row, label in zip(rows, labels, strict=True))
    return "time (s),x\n" + "\n".join(rows)


def table_of(root, files, data):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return {"data": {key: value for key, value in (RAMP | data).items() if value is not None} | {"path": str(root)}}


def opened(root, files, /, **data):
    return open_data(load_config(table_of(root, files, data)))


def samples(classes, windows):
    """Return each window's start in milliseconds, and its class."""
    names = [classes[label] if label >= 0 else None for label in windows.labels]
    return list(zip((windows.spans["start"] // MS).tolist(), names, strict=True))


def scored(dataset):
    return samples(dataset.classes, dataset.test)


def test_labels_are_merged_and_left_out_before_a_window_takes_its_majority(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    labels = ["1.0"] * 6 + ["Jog"] * 6 + ["sit"] * 8 + ["0"] * 5 + ["sit down"] * 20 + ["a"] * 20 + ["A"] * 20
    settings = {"labels": {"move": [1, "jog", "A", "swim"], "rest": "sit*"}, "leave_out": "*"}
    dataset = opened(tmp_path, {"test/x.csv": ramp(labels=labels)}, label_column="label", **settings)
    assert scored(dataset) == [(0, "move"), (500, "rest"), (1300, "move")]
    assert "left out, in this many recordings: 0 (1), a (1)" in caplog.text and ": swim. It has" in caplog.text


def test_folders_are_merged_and_one_that_is_left_out_is_not_read(tmp_path):
    files = {f"{label}/{n}.csv": "t (ms),x\n0,0\n30,1" for label in ("walk", "run", "sit") for n in range(5)}
    files["noise/broken.csv"] = "no,table\nat"
    data = {"source": "events", "encoder": None, "scale": None, "window": None}
    dataset = opened(tmp_path, files, labels={"move": ["walk", "run"]}, leave_out="noise", **data)
    assert dataset.classes == ("move", "sit")
    assert np.bincount(dataset.train.labels).tolist() == [8, 4] and np.bincount(dataset.test.labels).tolist() == [2, 1]


def test_listing_all_wanted_classes_leaves_out_the_others_but_a_misspelt_one_is_refused(tmp_path):
    files = {"test/x.csv": ramp(labels=["0"] * 10 + ["1"] * 20 + ["2"] * 20)}
    dataset = opened(tmp_path, files, label_column="label", classes=[1, 2])
    assert scored(dataset) == [(200, "1"), (600, "2")] and dataset.reading.selection.leave_out == ("0",)
    with pytest.raises(InputError, match=r"data\.classes lacks: 0\. To drop them"):
        opened(tmp_path, files, label_column="label", classes=[1, 3])


def zoned(t):
    return f"2023-11-14 23:13:{20 + t:05.2f}+01:00"


@pytest.mark.parametrize(
    ("track", "clock"),
    [
        (
            "onset\tduration\tsample\ttrial_type\tvalue\n0.5\t1\t25\ta\t1\n1\tn/a\t50\tb\t2\n2\t.4\t100\tb\t2\nn/a\t1\t0\ta\t1",
            str,
        ),
        ("Onset (s),Duration (ms),Description\n0.5,1000,a\n2,400,b", str),
        ("start_sample,end_sample,label\n25,75,a\n100,120,b", lambda t: f"{7 + t:.2f}"),
        (f"start,duration_s,label\n{UNIX}500,1,a\n{UNIX + 2}000,0.4,b", lambda t: f"{UNIX + t:.2f}"),
        (f"start,end,label\n{UNIX}.5,{UNIX + 1}.5,a\n{UNIX + 2},{UNIX + 2}.4,b", zoned),
        ("start,duration,label\n2023-11-14T22:13:20.5Z,1,a\n2023-11-14T22:13:22.0Z,0.4,b", zoned),
    ],
)
def test_all_forms_of_a_label_file_give_the_same_intervals(tmp_path, track, clock):
    files = {"test/x_eeg.csv": ramp(clock=clock), "test/x_events.tsv": track}
    dataset = opened(tmp_path, files, intervals="*_events.tsv", window=None)
    assert np.rint(np.array(dataset.test.spans[["start", "end"]].tolist()) / MS).tolist() == [[500, 1500], [2000, 2400]]
    assert [dataset.classes[label] for label in dataset.test.labels] == ["a", "b"]


def test_the_shortest_of_overlapping_annotations_holds_unless_they_are_private():
    timing = annotated(Timing(10 * 10**9), [(2, 1, "b"), (0, 8, "a"), (3, None, "1.0"), (9, 5, "c"), (20, 0, "z")])
    assert timing.points.times.tolist() == [3 * 10**9] and timing.points.names.tolist() == ["1"]
    for private, spans, names in ((False, [0, 2, 2, 3, 3, 8, 9, 10], "abac"), (True, [0, 2, 3, 8, 9, 10], "aac")):
        labels = without_overlap(*timing.labels, private)
        assert (labels.spans.ravel() / 1e9).tolist() == spans and "".join(labels.names) == names


def test_windows_lie_around_points_and_a_longer_past_scores_the_same_ones(tmp_path):
    files = {"test/x.csv": ramp(), "test/x.lab": "time,symbol\n0.1,N\n1,N\n1.5,+\n1.8,V\n3.95,N"}
    data = {"intervals": "*.lab", "leave_out": "+", "dt": "100ms", "offset": 0}
    short = opened(tmp_path, files, before="300ms", **data)
    assert scored(short) == [(700, "N"), (1500, "V")]
    long = opened(tmp_path, files, before="1400ms", window="1500ms", **data)
    assert scored(long) == [(-400, "N"), (400, "V")]
    # A step's input is the time at its middle, in tenths of a second. Before the recording there is none.
    frames = long.test.frames(200 * MS)
    assert frames.select([0]).sample(0).ravel().tolist() == [0, 0, 1, 3, 5, 7, 9]
    assert frames.select([1]).sample(0).ravel().tolist() == [5, 7, 9, 11, 13, 15, 17]


def test_overlapping_windows_around_points_do_not_reach_into_validation(tmp_path):
    beats = "time,label\n" + "".join(f"{n / 2},{'NNNV'[n % 4]}\n" for n in range(2, 118))
    files = {"train/x.csv": ramp(60), "train/x.lab": beats, "test/y.csv": ramp(), "test/y.lab": "time,label\n3,N"}
    config = load_config(table_of(tmp_path, files, {"intervals": "*.lab", "window": "3s", "before": "2800ms"}))
    kept, held = validation_split(open_data(config), config)
    assert set(held.labels) == set(kept.labels) == {0, 1}
    assert (np.abs(kept.spans["start"][:, None] - held.spans["start"]) >= 3000 * MS).all()


@pytest.mark.parametrize(
    ("track", "before", "falls", "unclear"),
    [
        ("onset,duration,label\n1.05,0.1,fall\n3.0,0.1,doubtful", None, [800, 1000], [2800, 3000]),
        ("time,label\n1.05,fall\n3.05,doubtful", "100ms", [800, 1000], [600, 1200, 2600, 2800, 3000, 3200]),
    ],
)
def test_background_keeps_clear_of_events_which_training_sees_anywhere_in_a_window(
    tmp_path, track, before, falls, unclear
):
    files = {
        f"{split}/x.{suffix}": text for split in ("train", "test") for suffix, text in (("csv", ramp()), ("lab", track))
    }
    dataset = opened(tmp_path, files, before=before, leave_out="doubtful", **FALLS)
    starts = [start for start in range(0, 3601, 200) if start not in unclear]
    assert scored(dataset) == [(start, "fall" if start in falls else "normal") for start in starts]
    train = samples(dataset.classes, dataset.train)
    assert [one for one in train if one[1] == "normal"] == [one for one in scored(dataset) if one[1] == "normal"]
    shifted = [start for start, name in train if name == "fall"]
    assert len(shifted) >= 7 and all(700 <= start <= 1100 for start in shifted)


def test_a_column_that_flags_the_events_is_no_signal(tmp_path):
    table = "time (s),x,flag\n" + "".join(f"{n / 50},{np.sin(n):.2f},{int(50 <= n < 100)}\n" for n in range(200))
    files = {"train/x.csv": table, "train/x.lab": "1\t2\tfall"}
    assert opened(tmp_path, files, scale=None, **FALLS).reading.encoder.columns == ("x",)


def test_an_export_reads_later_files_as_training_did(tmp_path):
    track = "time,label\n0.5,a\n1,+\n1.5,b\n2.5,c\n3.5,a"
    files = {
        f"{name}.{suffix}": text for name in ("train/x", "test/y") for suffix, text in (("csv", ramp()), ("lab", track))
    }
    data = {"intervals": "*.lab", "before": "0s", "labels": {"b.c": ["b", "c"]}, "leave_out": "+", "validation": 0}
    table = table_of(tmp_path / "data", files, data) | {"model": {"hidden": [4]}}
    table |= {"federation": {"resolutions": [1], "rounds": 1, "local_epochs": 1}}
    run(table, out=tmp_path / "run", export=False)
    model, file = load_model(RunFolder(tmp_path / "run").model_file).model, tmp_path / "r1.net"
    write_netx(to_integer_network(model, 20 * MS), file)
    expected = [(500, "a"), (1500, "b.c"), (2500, "b.c"), (3500, "a")]
    given = open_given(file, Given(str(tmp_path / "data")))
    assert samples(given.network.classes, given.test) == expected
    given = open_given(file, Given(str(tmp_path / "data/test/y.csv"), timeline=True))
    assert samples(given.network.classes, given.test) == expected
    (tmp_path / "data/test/y.lab").write_text("time,label\n1,+")
    given = open_given(file, Given(str(tmp_path / "data/test/y.csv"), timeline=True))
    assert samples(given.network.classes, given.test) == [(1000, None)]

    (tmp_path / "data/test/y.lab").unlink()
    with pytest.raises(InputError, match="has no labelled points"):
        open_given(file, Given(str(tmp_path / "data/test/y.csv"), timeline=True))
    with pytest.raises(InputError, match="knows only windows that are placed around points"):
        Stream(file)

    table["data"] = {key: value for key, value in table["data"].items() if key not in ("before", "labels", "leave_out")}
    later = config_from(tmp_path / "run", table, ConfigOrigin("the config"))
    assert later.reading().selection == model.config.reading().selection


@pytest.mark.parametrize("data", [FALLS, {"intervals": "*.lab", "before": "100ms"}])
def test_windows_around_events_are_private_only_for_whole_people(tmp_path, data):
    files = {
        f"{name}.{suffix}": text for name in "pq" for suffix, text in (("csv", ramp()), ("lab", "1\t2\ta\n3\t4\tb"))
    }
    table = table_of(tmp_path, files, data | {"files": "{person}.csv", "test_people": "q"})
    with pytest.raises(InputError, match=r'Protect whole people, with privacy\.unit = "person"'):
        open_data(load_config(table | {"privacy": {"epsilon": 8}}))
    private = open_data(load_config(table | {"privacy": {"epsilon": 8, "unit": "person"}}))
    assert np.array_equal(private.train.spans, open_data(load_config(table)).train.spans)


@pytest.mark.parametrize(
    ("track", "data", "message"),
    [
        ("time,label\n1,a", {}, r"mark a point and no interval: a\. Set data\.before"),
        ("1\t1\ta\n2\t3\tb", FALLS, r"mark a point and no interval: a\. Set data\.before"),
        ("time,label\n360,a\n720,b", {"before": "0s"}, "lie outside"),
        ("onset,duration,label\n1,-1,a", {}, "line 2: the interval must end after it starts"),
        ("onset,duration,label\n1,soon,a", {}, "line 2.*not a number"),
        ("1\t2\ta", {"leave_out": "*"}, "leaves out every label of .* which has a"),
        ("", {"labels": {"a": "x", "b": "x"}}, 'the label "x" in two classes, a and b'),
        ("", {"labels": {"a": "x"}, "leave_out": "x"}, r"both in data\.labels and in data\.leave_out"),
        ("", {"before": "1s"}, r"data\.window must hold it"),
        ("", {"before": "0s", "hop": "1s"}, r"leave data\.hop unset"),
        ("", FALLS | {"window": None}, r"needs data\.window"),
    ],
)
def test_bad_labels_and_settings_are_named(tmp_path, track, data, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, {"test/x.csv": ramp(), "test/x.lab": track}, **{"intervals": "*.lab"} | data)
