"""Cutting continuous recordings into labelled samples, against the times and labels that were written."""

from itertools import groupby

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from fedta import InputError
from fedta.config.load import load_config
from fedta.data.batches import FrameSamples
from fedta.data.cutting import cut_windows, usable_stretches
from fedta.readers.recording import Labels, Timing
from fedta.stages.divide import validation_split
from fedta.stages.load import open_data

MS = 10**6
RAMP = {"source": "signals", "dt": "20ms", "scale": 0.8, "window": "400ms", "hop": "200ms"}


def ramp(labels, start=0, title="time (s)", unit=1):
    """A table at 50 Hz whose signal is the time. None leaves a row out."""
    rows = (
        f"{(start + n / 50) * unit:.3f},{n / 50:.2f},{label}\n" for n, label in enumerate(labels) if label is not None
    )
    return f"{title},x,label\n" + "".join(rows)


def opened(root, files, /, **data):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return open_data(load_config({"data": {key: v for key, v in (RAMP | data).items() if v} | {"path": root}}))


def samples(dataset, split="test"):
    part = dataset.split(split)
    spans = part.spans[["start", "end"]].tolist()
    return [(a // MS, b // MS, dataset.classes[label]) for (a, b), label in zip(spans, part.labels, strict=True)]


def test_windows_take_the_commonest_label_and_avoid_unlabelled_rows_and_long_gaps(tmp_path, caplog):
    labels = ["a"] * 15 + [None] * 5 + ["a"] * 7 + ["b"] * 13 + [""] * 3 + ["b"] * 22 + [None] * 14 + ["a"] * 21
    dataset = opened(tmp_path, {"test/x.csv": ramp(labels)}, label_column="label", scale=0.4)
    assert samples(dataset) == [(0, 400, "a"), (200, 600, "a"), (400, 800, "b"), (860, 1260, "b"), (1580, 1980, "a")]
    assert "long gaps, which are left out: 0.28 s at 1.3 s" in caplog.text
    # The mean of a ramp is its value in the middle of the step, also within the short gap.
    assert dataset.test.select(np.array([1])).frames(100 * MS).select([0]).sample(0).ravel().tolist() == [5, 7, 9, 11]


def test_a_slow_sensor_has_no_gap_between_its_samples(tmp_path):
    slow = ramp((["a"] + [None] * 24) * 4 + [None] * 100 + (["a"] + [None] * 24) * 4)  # 2 Hz, with five samples' gap
    assert len(opened(tmp_path, {"test/x.csv": slow}, label_column="label", window="6s").test) == 1


@given(
    st.lists(st.sampled_from([-2, -1, 0, 0, 0, 1, 1, 2]), min_size=1, max_size=40), st.integers(1, 6), st.integers(1, 7)
)
def test_windows_agree_with_counting(ticks, window, hop):
    """Each tick has a class, no label (−1), or lies in a gap (−2)."""
    spans, ticks = np.c_[np.arange(len(ticks)), np.arange(len(ticks)) + 1], np.array(ticks)
    labelled, classes = spans[ticks != -1], ticks[ticks != -1].clip(0)
    stretches = usable_stretches(Labels(labelled, classes), Timing(len(ticks), gaps=spans[ticks == -2]))
    cuts, starts, at = cut_windows(labelled, classes, stretches, window, hop), [], 0
    for usable, run in groupby(ticks >= 0):
        length = len(list(run))
        starts += range(at, at + length - window + 1, hop) if usable else ()
        at += length
    assert cuts["start"].tolist() == starts
    for cut in cuts:
        votes = np.bincount(ticks[cut["start"] : cut["end"]], minlength=3)
        assert votes[cut["label"]] == votes.max()


def test_overlapping_windows_share_their_rows(tmp_path):
    test = opened(tmp_path, {"test/x.csv": ramp(["a"] * 500)}, label_column="label", hop="20ms").test
    windows = test.frames(20 * MS)
    assert (len(windows), windows.counts.shape) == (481, (500, 1))
    held = FrameSamples(windows, test.labels, torch.device("cpu"), graded=True)
    assert held._frames.numel() == 500
    batch = next(held.batches(torch.tensor([300, 7]), 1))
    assert batch.counts.tolist() == windows.select([300, 7]).padded(np.float32).tolist()


@pytest.mark.parametrize("recordings", [1, 3, 12])
def test_no_moment_lies_on_two_sides_of_a_split(tmp_path, recordings):
    files = {f"{n}.csv": ramp(["a"] * 400 + ["b"] * 400) for n in range(recordings)}
    dataset = opened(tmp_path, files, label_column="label", hop="60ms")
    kept, held = validation_split(dataset, load_config({}))
    parts = kept.spans, held.spans, dataset.test.spans
    moments = [{(r, t) for _, r, _, _, a, b in part.tolist() for t in range(a, b, 20 * MS)} for part in parts]
    assert sum(map(len, moments)) == len(set.union(*moments)) and all(set(part["label"]) == {0, 1} for part in parts)
    whole = [not set(part["recording"]) & set(parts[0]["recording"]) for part in parts[1:]]
    assert whole == [recordings == 12, recordings > 1]


WANTED = [(0, 400, "sit down"), (200, 600, "sit down"), (400, 800, "walk"), (1400, 1800, "walk")]
INTERVALS = {
    "a table": (
        "l.csv",
        "file,start,end,label\ntest/x.csv,1.4,1.9,walk\ntest/x.csv,0,0.5,sit down\ntest/x.csv,0.5,0.9,walk",
        {},
    ),
    "a spreadsheet's": (
        "l.csv",
        "Activity;File name;Start (ms);End (ms)\nsit down;x;0;480\nwalk;x;500;900\nwalk;X.csv;1400;1900",
        {},
    ),
    "Audacity's": (
        "*.txt",
        "0,000\t0,500\tsit down\n\\\t0,0\t800,0\n0,500\t0,900\twalk\r\n1,000\t1,000\t\n1,4\t1,9\twalk\n",
        {},
    ),
    "from the start": ("*.txt", "0\t0.5\tsit down\n0.5\t0.9\twalk\n1.4\t1.9\twalk", {"start": 1.7e9}),
    "on the file's clock": (
        "*_labels.csv",
        "start,end,label\n@0000,@0500,sit down\n@0500,@0900,walk\n@1400,@1900,walk".replace("@", "170000000"),
        {"start": 1.7e9, "unit": 1000, "title": "timestamp"},
    ),
}


@pytest.mark.parametrize("case", INTERVALS)
def test_intervals_label_a_recording(tmp_path, case):
    name, text, clock = INTERVALS[case]
    files = {"test/x.csv": ramp([""] * 100, **clock), name.replace("*", "test/x"): text}
    assert samples(opened(tmp_path, files, intervals=name)) == WANTED


def test_all_intervals_are_read_in_one_unit_and_from_one_origin(tmp_path, caplog):
    files = {f"test/{name}.csv": ramp([""] * 600, 2, "time_ms", 1000) for name in "ab"}
    files["l.csv"] = "file,start,end,label\nC:\\old\\test\\a.csv,3,6,u\nb,0,6,u\nb,6,13,v\nb,7,7,marker\n"
    dataset = opened(tmp_path, files, intervals="l.csv", window=None, hop=None)
    assert samples(dataset) == [(3000, 6000, "u"), (0, 6000, "u"), (6000, 12000, "v")]
    assert "reach beyond them" in caplog.text and "mark a point and no interval" in caplog.text


def test_silence_between_events_has_only_the_label_that_it_is_given(tmp_path):
    rows = "".join(f"{t},0,{'uv'[t > 3000]}\n" for t in [*range(2000, 2401, 100), *range(4000, 4401, 100)])
    files = {"test/x.csv": "t_ms,x,label\n" + rows, "test/x.txt": "4\t4.4\tv\n5\t5.4\tquiet\n"}
    events = {"source": "events", "scale": None}
    assert samples(opened(tmp_path, files, label_column="label", **events)) == [(2000, 2400, "u"), (4000, 4400, "v")]
    assert samples(opened(tmp_path, files, intervals="*.txt", **events)) == [(4000, 4400, "v"), (5000, 5400, "quiet")]


def test_without_a_window_each_interval_is_a_sample(tmp_path):
    files = {"test/x.csv": ramp([""] * 100), "test/x.txt": "0.1\t0.5\tyes\n1\t1.72\tno\n"}
    dataset = opened(tmp_path, files, intervals="*.txt", window=None, hop=None)
    assert samples(dataset) == [(100, 500, "yes"), (1000, 1720, "no")]
    assert dataset.test.frames(200 * MS).counts.toarray().ravel().tolist() == [2, 4, 11, 13, 15, 17]


@pytest.mark.parametrize("labels", [{"label_column": "label"}, {"intervals": "*.txt"}])
def test_events_are_cut_into_windows(tmp_path, labels):
    rows = "".join(f"{t},{t // 400},{'ab'[t >= 500]}\n" for t in range(0, 1001, 50))
    files = {"test/x.csv": "t_ms,x,label\n" + rows, "test/x.txt": "0\t0.5\ta\n0.5\t1\tb\n"}
    dataset = opened(tmp_path, files, source="events", scale=None, **labels)
    assert samples(dataset) == [(0, 400, "a"), (200, 600, "a"), (400, 800, "b"), (600, 1000, "b")]
    assert dataset.test.frames(200 * MS).select([1]).sample(0).tolist() == [[4, 0, 0], [0, 4, 0]]


def test_a_recording_may_be_far_longer_than_a_sample(tmp_path):
    files = {"test/a/x.csv": "t_s,x\n0,0\n600,1\n"}
    assert len(opened(tmp_path, files, source="events", scale=None, dt="1ms", window="1s", hop=None).test) == 600


@pytest.mark.parametrize("title", ["label", "activityID", "target"])
def test_an_unused_label_column_gets_a_warning_and_is_no_signal(tmp_path, caplog, title):
    assert opened(tmp_path, {f"s{n}/x.csv": ramp([n] * 50).replace("label", title) for n in (1, 2)}).shape == (1,)
    assert f"label column that is not used: {title}" in caplog.text and f'label_column = "{title}"' in caplog.text


def test_numbers_are_labels_and_no_signal(tmp_path):
    text = ramp(["1.0"] * 20 + ["NaN"] * 5 + [2] * 20).replace("label", "move")
    dataset = opened(tmp_path, {"test/x.csv": text}, label_column="move")
    assert (dataset.shape, samples(dataset)) == ((1,), [(0, 400, "1"), (500, 900, "2")])


TABLE, HEAD = {"intervals": "l.csv"}, "file,start,end,label\n"


@pytest.mark.parametrize(
    ("data", "intervals", "words"),
    [
        ({"files": "{person}/*.csv"}, "", r'"\{person\}/\*.csv" matches no recording .* first file is a/b/x.csv'),
        ({"files": "{person}/{label}/*/*.csv"}, "", "matches no recording"),
        (TABLE, "x,0,1,a\nx,1,2,b\n", "needs the header file, start, end and label"),
        ({"files": "../*.csv"}, "", "stay within that folder"),
        ({"files": "{who}/*"}, "", "only .person., .label."),
        ({"label_column": "class"}, "", "x.csv has no single column class, and has time"),
        ({"label_column": "label", "window": "3s"}, "", "3s is longer than every recording .* lasts 2 s"),
        ({"label_column": "label", "window": "1.5s"}, "", "longer than every labelled stretch .* lasts 1.2 s"),
        ({"label_column": "label", "window": None, "hop": None}, "", "several labels: a, b. Cut it .* data.window"),
        ({"window": None}, "", "needs data.window"),
        ({"window": "50ms"}, "", "at least the longest time step, which is 80ms"),
        ({"duration": "1s"}, "", "leave data.duration unset"),
        ({"source": "frames", "scale": None}, "", "data.window needs data.source to be one of"),
        (TABLE, HEAD + "x,0,1,a\nx,0.9,2,b\n", r"l.csv, line 3: the interval overlaps that of .*l.csv, line 2"),
        (TABLE, HEAD + "x,1,0.5,a\n", "line 2: the interval must end after it starts"),
        (TABLE, HEAD + "x,0,900,a\nx,900,2000,b\n", "intervals lie outside .* lasts 2 s"),
        (TABLE, HEAD + "y,0,1,a\n", "names none of the recordings"),
        (TABLE, "file,at,until,label\nx,0,1,a\n", "needs one column called start"),
        (TABLE, "", "has no labelled intervals in l.csv"),
    ],
)
def test_bad_input_is_named(tmp_path, data, intervals, words):
    files = {"a/b/x.csv": ramp(["a"] * 30 + ["b"] * 30 + [""] * 40)} | ({"l.csv": intervals} if intervals else {})
    with pytest.raises(InputError, match=words):
        opened(tmp_path, files, **data)
