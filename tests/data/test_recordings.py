"""Folders, HDF5 files, Tonic's data sets, signals and [[clients]]."""

import json
import runpy
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, strategies as st

import fedta as api
from fedta.config.load import load_config
from fedta.data import Reading
from fedta.data.sources import matching_test_split, open_path, open_source
from fedta.encoders.base import Chunk
from fedta.encoders.delta import DeltaEncoder
from fedta.stages.load import open_data
from fedta.sweep.jobs import ScoringJob
from fedta_export import read_netx

MS = 10**6
SMALL = {"model.hidden": [24], "federation.rounds": 3, "federation.local_epochs": 3, "training.batch_size": 10}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    root = tmp_path_factory.mktemp("own") / "recordings"
    example = runpy.run_path(Path(__file__).parents[2] / "examples/make_recordings.py")
    example["SIZES"].update(train=20, test=5)
    example["write"](root / "door", ["in", "out", "turns back"], example["passing"])
    for name, rate_hz in (("watch", 100), ("band", 40)):
        example["write"](root / name, ["walk", "run", "stir"], partial(example["moving"], rate_hz=rate_hz))
    return root


def test_a_folder_as_people_keep_it(tmp_path, caplog):
    one = "t_ms,x\n15,2\n"
    files = {
        "Train/Walk/1.csv": one,
        "Train/Walk/day 2/1.TSV": "t_ms\tx\n1\t0\n",
        "Train/10/a.csv": "",
        "Train/9/a.csv": "t_ms,x\n",
    }
    files |= {"TEST/walk/1.csv": one, "Train/Walk/notes.txt": "hello", "val/Walk/1.csv": one}
    files |= dict.fromkeys((".DS_Store", "Train/Walk/._1.csv", "__MACOSX/Train/1.csv", "Train/9/Thumbs.db"), "\0")
    dataset = open_path(write(tmp_path, files), Reading(10 * MS))
    assert (dataset.classes, dataset.shape) == (("9", "10", "Walk"), (3,))
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([0, 1, 2, 2], [2])
    assert dataset.train.frames(10 * MS).lengths.tolist() == [1, 1, 2, 1]
    for words in (
        "are not recordings of a class, such as Train/Walk/notes.txt",
        "2 of 5 recordings hold no events",
        "1 of 5 recordings are shorter",
    ):
        assert words in caplog.text


def test_a_missing_test_split_is_cut_in_one_way(tmp_path, caplog):
    write(tmp_path / "a", {f"{label}/{n}.csv": f"t_ms,x\n15,{n}\n" for label in "ab" for n in range(10)})
    shutil.copytree(tmp_path / "a", tmp_path / "b/train")
    first, second = (open_path(tmp_path / name, Reading(10 * MS)) for name in "ab")
    assert first.test.labels.tolist() == [0, 0, 1, 1] and "4 of its 20 recordings are cut off" in caplog.text
    held, kept = (set(split.frames(MS).counts.indices) for split in (first.test, second.train))
    assert not held & kept and len(held | kept) == 10


def test_the_shape_is_found_or_given(tmp_path):
    write(tmp_path, {"train/a/1.csv": "t_ms,x,y,p\n11,3,1,1\n", "test/a/1.csv": "t_ms,x,y,p\n11,0,2,0\n"})
    for given_shape, shape, channel in ((None, (2, 3, 4), 19), ((2, 8, 8), (2, 8, 8), 75), ((1, 3, 4), (1, 3, 4), 7)):
        dataset = open_path(tmp_path, Reading(10 * MS, shape=given_shape))
        assert dataset.shape == shape and dataset.train.frames(MS).counts.indices.tolist() == [channel]
    with pytest.raises(api.InputError, match=r"1\.csv: event 1 is at x = 3, y = 1, outside"):
        open_path(tmp_path, Reading(10 * MS, shape=(2, 3, 3)))
    write(tmp_path, {"train/a/2.csv": "t_ms,x\n11,3\n"})
    with pytest.raises(api.InputError, match=r"2\.csv has x\. All need the same"):
        open_path(tmp_path, Reading(10 * MS))


def test_hdf5_and_tonic_agree_with_the_shd_source(real_data, tmp_path, monkeypatch):
    tonic = pytest.importorskip("tonic")
    monkeypatch.setattr(tonic.datasets.SHD, "_check_exists", lambda _: True)  # or Tonic would download
    root, reading = real_data("shd-layout-200.tar.xz"), Reading(10 * MS, shape=(700,))
    wanted = open_source("shd", root, reading)
    for found in (open_path(root / "SHD/shd_train.h5", reading), open_source("tonic:shd", root, Reading(10 * MS))):
        assert found.shape == (700,) and len(found.train) == 160
        assert [found.classes[n] for n in found.test.labels] == [wanted.classes[n] for n in wanted.test.labels]
        merged = found.test.frames(10 * MS).counts.toarray().reshape(-1, 140, 5).sum(2)
        np.testing.assert_array_equal(merged, wanted.test.frames(10 * MS).counts.toarray())
    for name, words in (("MVSEC", "no class for each recording"), ("nothing", "It has ASLDVS")):
        with pytest.raises(api.InputError, match=words):
            open_source(f"tonic:{name}", tmp_path, reading)


def test_one_hdf5_file_without_class_names(tmp_path):
    with h5py.File(tmp_path / "mine.h5", "w") as file:
        for name, kind, value in (("times", np.float32, 0.03), ("units", np.uint16, 4)):
            column = file.create_dataset(f"spikes/{name}", (10,), h5py.vlen_dtype(kind))
            for n in range(10):
                column[n] = np.full(n + 1, value, kind)
        file["labels"] = [3, 7] * 5
    dataset = open_path(tmp_path / "mine.h5", Reading(10 * MS))
    assert (dataset.classes, dataset.shape, len(dataset.test)) == (("3", "7"), (5,), 2)
    assert set(dataset.train.frames(10 * MS).lengths) == {4}


def delta_modulate(times_ns, values, threshold):
    return DeltaEncoder(("x",), (threshold,)).encoded([Chunk(times_ns, values[:, None])], None)[:2]


def test_delta_modulation_by_hand():
    times, rises = delta_modulate(np.array([0, 100, 200, 300]), np.array([5.0, 5.25, 5.15, 5.0]), 0.1)
    assert (times.tolist(), rises.tolist()) == ([40, 80, 233, 300], [1, 1, 0, 0])


@given(st.lists(st.floats(-50, 50), min_size=1, max_size=30), st.floats(0.1, 5))
def test_the_events_follow_the_signal_to_within_a_threshold(values, threshold):
    at = 10**9 * np.arange(len(values))
    times, rises = delta_modulate(at, np.array(values), threshold)
    for time, value in zip(at, values, strict=True):
        assert abs(values[0] + threshold * (2 * rises[times <= time] - 1).sum() - value) <= threshold * (1 + 1e-6)


def test_a_signals_events_do_not_depend_on_its_rate_or_its_file(tmp_path):
    def events(name, rate_hz, header, row):
        lines = (
            row.format(t=n / rate_hz, a=3.05 * np.sin(2 * np.pi * n / rate_hz), b=n / rate_hz)
            for n in range(rate_hz + 1)
        )
        write(tmp_path, {name: "\n".join([header, *lines])})
        table = {"data": {"source": "signals", "threshold": 0.3, "rate_hz": rate_hz}}
        return open_path(tmp_path / name, load_config(table).reading()).test.frames(100 * MS).counts.toarray()

    clean = events("a.csv", 1000, "t_s,a,b", "{t},{a},{b}")
    assert clean.sum(0).tolist() == [20, 0, 20, 3]
    assert np.abs(events("slow.csv", 40, "t_s,a,b", "{t},{a},{b}").cumsum(0) - clean.cumsum(0)).max() <= 1
    np.testing.assert_array_equal(events("moved.csv", 1000, "Watch\nB;label;Time (s);A", "{b};walk;{t};{a}"), clean)
    np.testing.assert_array_equal(events("timeless.csv", 1000, "a;b", "{a};{b}"), clean)
    np.testing.assert_array_equal(events("coarse.csv", 1000, "time,a,b,PacketCount", "9:30:00,{a},{b},{t}"), clean)


def test_a_clock_too_coarse_for_its_signal_is_refused(tmp_path):
    write(tmp_path, {"a.csv": "time,a\n" + "09:30:00,1\n09:30:00,2\n" * 5})
    with pytest.raises(api.InputError, match=r"line 3: .* set data\.rate_hz"):
        open_path(tmp_path / "a.csv", load_config({"data": {"source": "signals"}}).reading())


def test_a_test_folder_is_scored_whole_and_by_its_names(tmp_path):
    write(tmp_path, {f"test/{label}/{n}.csv": "t_ms,x\n15,1\n" for label in ("0", "1", "training") for n in range(3)})
    dataset = open_path(tmp_path / "test", Reading(10 * MS))
    assert (len(dataset.test), dataset.classes) == (9, ("0", "1", "training"))
    with pytest.raises(api.InputError, match="lacks: 0"):
        matching_test_split(dataset, (2,), ("1", "2", "training"))


def test_clients_are_matched_by_class_name_and_grow_to_one_shape(tmp_path):
    write(tmp_path / "a", {f"{split}/{label}/1.csv": "t,x\n20,1\n" for split in ("train", "test") for label in "yz"})
    write(tmp_path / "b", {f"{split}/{label}/1.csv": "t,x\n0.05,4\n" for split in ("train", "test") for label in "xz"})
    clients = [
        {"name": "a", "path": tmp_path / "a", "dt": "7ms"},
        {"name": "b", "path": tmp_path / "b", "dt": "25ms", "time_unit": "s"},
    ]
    config = load_config({"data": {"time_unit": "ms"}, "clients": clients})
    dataset = open_data(config)
    assert (config.resolutions, dataset.shape, dataset.classes) == ([0.7, 2.5], (5,), ("x", "y", "z"))
    assert dataset.test.labels.tolist() == [1, 2, 0, 2]
    frames = dataset.test.select(np.array([3, 0])).frames(7 * MS)
    assert (frames.lengths.tolist(), frames.counts.indices.tolist()) == ([8, 3], [4, 1])


@pytest.mark.parametrize("encoder", ["value", "delta"])
def test_signals_from_two_devices_to_one_recordings_class(recordings, tmp_path, encoder):
    clients = [{"name": name, "path": recordings / name, "dt": dt} for name, dt in (("watch", "7ms"), ("band", "25ms"))]
    run = api.run({"data": {"source": "signals", "encoder": encoder}, "clients": clients}, tmp_path, settings=SMALL)
    assert [(e["dt_seconds"], e["accuracy"]["quantized"] > 0.9) for e in run.results["resolutions"]] == [
        (0.007, True),
        (0.025, True),
    ]
    encoding = read_netx(file := tmp_path / "export/r2.5.net").encoding
    columns, sizes = (
        encoding.encoder.settings[key] for key in ("columns", "scales" if encoding.graded else "thresholds")
    )
    assert columns == ["ax", "ay", "az"] and str(sizes) in (tmp_path / "config.toml").read_text()
    script = "import sys, atexit, fedta.cli; atexit.register(lambda: print('torch' in sys.modules)); fedta.cli.main()"
    command = [sys.executable, "-c", script, "simulate", file, "--data", recordings / "band/test/stir/0.csv"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "stir\nFalse\n"
    assert api.run(tmp_path / "config.toml", tmp_path, resume=True, export=False).results == run.results


def test_check_says_what_a_run_would_meet(fedta, recordings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "few", {f"in/{n}.csv": "t_ms,x\n" + "500,1\n" * 4 * bool(n) for n in range(5)})
    clients = ("door", recordings / "door", "20ms"), ("[b]few", "few", "10ms")
    write(
        tmp_path, {"a.toml": "".join('[[clients]]\nname = "{}"\npath = "{}"\ndt = "{}"\n'.format(*c) for c in clients)}
    )
    before = set(tmp_path.rglob("*"))
    found = json.loads(fedta("check", "a.toml", "--json", "--set", "model.hidden=[16]").stdout)
    few, door = found["clients"]
    assert door["classes"] == {"in": 18, "out": 18, "turns back": 18} and not door["warnings"]
    assert (few["duration_seconds"]["most"], few["events_per_second"]["most"]) == pytest.approx((0.51, 4 / 0.51))
    assert "has no samples of out, turns back" in few["warnings"] and "has no test split" in str(found["warnings"])
    assert found["fit"]["fits"] and found["estimated_seconds"] > 0
    shown = fedta("check", "a.toml", "--set", "model.hidden=[16]", "--set", "chip.axons=4").stdout
    assert "will NOT fit" in shown and "[b]few" in shown and set(tmp_path.rglob("*")) == before


def test_a_sweep_tells_one_folder_from_another(recordings):
    def run_name(folder):
        config = load_config({"data": {"source": "signals", "path": recordings / folder}})
        return ScoringJob(config, "delta", config.export, 1, "float").run_name

    assert run_name("watch") != run_name("band")
