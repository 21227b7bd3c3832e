"""One bad file or value among many, and what the user is told of it."""

import json

import numpy as np
import pytest

from fedta import InputError
from fedta.config.load import load_config
from fedta.stages.load import open_data
from fedta_export import read_netx

MS = 10**6


def write(root, change=lambda name, rows: None, header="time (s),ax,az", files=6, splits=("train", "test")):
    for name in (f"{split}/{label}/{n}.csv" for split in splits for label in "ab" for n in range(files)):
        t = np.arange(50) / 50
        rows = np.c_[t, np.sin(2 * np.pi * t * (1 + ("/b/" in name))), 0.04 * np.cos(2 * np.pi * t)]
        change(name, rows)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(root / name, rows, "%.4f", ",", header=header, comments="")
    return root


def opened(root, **data):
    return open_data(load_config({"data": {"source": "signals", "path": root, "encoder": "delta"} | data}))


def in_first_file(rows_at, value):
    return lambda name, rows: rows.__setitem__(rows_at, value) if name == "train/a/0.csv" else None


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (np.s_[:, 2], np.nan, "without any value, which send nothing: az. The first is {}, line 2"),
        (np.s_[7, 1:], -9999, "taken as missing and bridged: ax = -9999, az = -9999. The first is {}, line 9"),
        (np.s_[10:30, 2], -999, "taken as missing and bridged: az = -999. The first is {}, line 12"),
        (np.s_[7:9, 1], (9999, -999), "taken as missing and bridged: ax = 9999. The first is {}, line 9"),
        (np.s_[7, 1], 4321.5, "far from all others: ax = 4321.5. The first is {}, line 9"),
        (np.s_[7, 1], 60, "far from all others: ax = 60. The first is {}, line 9"),
    ],
)
def test_one_files_values_move_no_threshold(tmp_path, caplog, place, value, words):
    delta = opened(write(tmp_path, in_first_file(place, value))).reading.encoder
    assert delta.columns == ("ax", "az")
    assert delta.thresholds == pytest.approx(
        (0.25 / 2**0.5, 0.01 / 2**0.5), rel=0.03
    )  # a quarter of a sine's deviation
    assert "1 of 24 recordings" in caplog.text and words.format(tmp_path / "train/a/0.csv") in caplog.text


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (np.s_[:, 2], np.nan, "signals without any value, which send nothing: az. The first is {}, line 2"),
        (np.s_[7, 1:], -9999, "taken as missing and bridged: ax = -9999, az = -9999. The first is {}, line 9"),
        (np.s_[7, 1], 4321.5, "far from all others, which are clipped: ax = 4321.5. The first is {}, line 9"),
        (
            np.s_[:, 1],
            1000 * np.sin(np.arange(50)),
            "often beyond the encoder's range, and are clipped: ax. The first is {}",
        ),
    ],
)
def test_one_files_values_move_no_scale(tmp_path, caplog, place, value, words):
    values = opened(write(tmp_path, in_first_file(place, value)), encoder="value").reading.encoder
    assert values.offsets == (0, 0) and values.scales == pytest.approx((1 / 2**0.5, 0.04 / 2**0.5), rel=0.03)
    assert "1 of 24 recordings" in caplog.text and words.format(tmp_path / "train/a/0.csv") in caplog.text


def test_a_glitch_sends_no_events(tmp_path):
    events = opened(write(tmp_path, in_first_file(np.s_[7, 1], 4321.5))).train.frames(10**7)
    assert events.sample(0).sum() == pytest.approx(events.sample(1).sum(), abs=2)


def test_a_file_in_another_unit_moves_no_threshold(tmp_path, caplog):
    def scale(name, rows):
        rows[:, 1] *= 1000 if name == "train/a/3.csv" else 1

    assert opened(write(tmp_path, scale)).reading.encoder.thresholds[0] == 0.18
    assert f"ax varies far more in {tmp_path / 'train/a/3.csv'}" in caplog.text


def test_knocks_that_a_class_has_are_signal(tmp_path, caplog):
    def knock(name, rows):
        rows[20, 2] += 9 * ("/b/" in name)

    dataset = opened(write(tmp_path, knock))
    assert dataset.reading.encoder.thresholds[1] == pytest.approx(0.25 * np.sqrt(81 * 0.02 * 0.98 / 2), rel=0.03)
    assert dataset.train.frames(10**7).sample(6)[:, 3].sum() >= 39 and not caplog.text


def test_a_rare_class_is_no_fault(tmp_path, caplog):
    write(tmp_path, files=30)
    for n in range(3):
        (tmp_path / "train/fall").mkdir(exist_ok=True)
        (tmp_path / f"train/fall/{n}.csv").write_text("t_s,ax,az\n0,0,0\n0.02,1,8\n0.04,0,-8\n0.06,1,0\n")
    assert opened(tmp_path).reading.encoder.thresholds[1] == pytest.approx(0.25 * np.sqrt(3 * 32 / 63), rel=0.03)
    assert not caplog.text


def test_a_file_that_lacks_a_column_is_named(tmp_path):
    (write(tmp_path) / "train/a/0.csv").write_text("time (s),ax\n0,1\n1,2\n")
    with pytest.raises(InputError, match=r"0\.csv, line 1: it needs one column called az, .* data\.columns"):
        opened(tmp_path)
    assert opened(tmp_path, columns=["ax"]).shape == (2, 1)


@pytest.mark.parametrize(("share", "words"), [(0, "never change: az"), (0.004, "az hardly")])
def test_a_dead_sensor_takes_the_other_clients_threshold(tmp_path, caplog, share, words):
    def scale(factor):
        return lambda _, rows: rows.__setitem__(np.s_[:, 2], 9.8 + factor * rows[:, 1])

    folders = {"good": write(tmp_path / "good", scale(100)), "dead": write(tmp_path / "dead", scale(100 * share))}
    clients = [{"name": name, "path": path, "dt": "20ms"} for name, path in folders.items()]
    dataset = open_data(load_config({"data": {"source": "signals", "encoder": "delta"}, "clients": clients}))
    assert dataset.reading.encoder.thresholds == (0.18, 18) and words in caplog.text
    values = open_data(load_config({"data": {"source": "signals"}, "clients": clients})).reading.encoder
    assert (values.offsets, values.scales) == ((0, 10), (0.71, 71))


def test_a_burst_is_named_and_thinned_for_training(tmp_path, caplog):
    for name in (f"{split}/{label}/{n}.csv" for split in ("train", "test") for label in "ab" for n in range(6)):
        burst = "25,1\n" * 5000 * (name == "train/b/2.csv")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"t_ms,x\n1,0\n2,0\n3,1\n{burst}45,1\n")
    data = {"source": "events", "path": tmp_path, "shape": [2], "duration": "50ms"}
    for table, kept in (({}, 3), ({"privacy": {"epsilon": 3}}, 5000)):
        frames = open_data(load_config({"data": data} | table)).train.select(np.array([8])).frames(10 * MS)
        assert frames.counts.toarray().sum(1).tolist() == [3, 0, kept, 0, 1]
    assert f"5,000 events at 20ms. The first is {tmp_path / 'train/b/2.csv'}, line 5" in caplog.text


def test_many_clients_give_each_warning_once(tmp_path, caplog):
    for n in range(4):
        write(tmp_path / str(n), in_first_file(np.s_[3, 1], np.nan), files=3, splits=["train"])
    clients = [{"name": f"c{n}", "path": tmp_path / str(n), "dt": "20ms"} for n in range(4)]
    open_data(load_config({"data": {"source": "signals"}, "clients": clients}))
    assert len(caplog.messages) == 2 and all("The same holds for 3 more" in message for message in caplog.messages)


def test_check_shows_what_it_took_from_a_table(fedta, tmp_path):
    def late(_, rows):
        rows[30:, 0] += 0.5
        rows[:, 2] = 7

    write(tmp_path, late, header="A logger\n\ntime (s),ax,id")
    options = "check", "demo", "--set", "data.source=signals", "--set", f"data.path={tmp_path}"
    shown = fedta(*options).stdout
    for words in (
        "Header: line 3",
        "Time: time (s), in units of 1s",
        "Rate: 50 Hz; gaps: 1, the longest of 0.52 s",
        "Columns used: ax",
        "Left out: id (a constant label or count)",
    ):
        assert words in shown
    assert json.loads(fedta(*options, "--json").stdout)["tables"][0]["columns"] == ["ax"]


def test_an_export_keeps_the_tables_settings_and_simulate_overrules_them(fedta, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "data", header="1,2,3")
    (tmp_path / "a.toml").write_text(
        '[data]\nsource = "signals"\npath = "data"\nskip_lines = 1\nheader = false\ntime_column = "at"\n'
        'time_unit = "s"\ncolumn_names = ["at", "ax", "az"]\n[model]\nhidden = [16]\n'
        "[federation]\nresolutions = [2]\nrounds = 3\n"
    )
    assert fedta("run", "a.toml", "--out", "run").returncode == 0
    stored = read_netx("run/export/r2.net").encoding.options
    assert tuple(stored.stated().values()) == (1, False, "at", ("at", "ax", "az"), "s")
    np.savetxt("other.csv", np.loadtxt("data/test/b/0.csv", delimiter=",", skiprows=1)[:, ::-1], header="x\ny\nz")
    simulate = "simulate", "run/export/r2.net", "--json", "--data"
    own = "--skip-lines", 3, "--no-header", "--column-names", "az,ax,when", "--time-column", "when"
    assert fedta(*simulate, "other.csv", *own).stdout == fedta(*simulate, "data/test/b/0.csv").stdout != ""
