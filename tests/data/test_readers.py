"""What `read` returns for any format, and adding a format."""

import json
from datetime import date

import numpy as np
import pytest

from fedta import InputError
from fedta.readers import FORMATS, Format, ReadOptions, read

MS = 10**6
SIGNALS = ReadOptions(kind="signals")


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.csv").write_text(text)
        return tmp_path / "a.csv"

    return save


def test_a_table_of_signals_gives_all_columns_in_order_of_time(saved):
    path = saved("t_ms,Acc X,kind\n20,2,a\n0,1,a\n40,,b\n")
    recording = read(path, ReadOptions(kind="signals", label_column="kind"))
    assert recording.names == ("t ms", "acc x", "kind")
    assert recording.not_signals == {"t ms": "the clock", "kind": "the labels"}
    assert (recording.times_ns.tolist(), recording.lines.tolist()) == ([0, 20 * MS, 40 * MS], [3, 2, 4])
    np.testing.assert_array_equal(recording.values[1], [1, 2, np.nan])
    assert recording.timing.labels.spans.tolist() == [[0, 40 * MS], [40 * MS, 60 * MS]]


@pytest.mark.parametrize(
    "form", ["%Y%m%d", "%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y", "%d-%b-%y", "%A %B %d %Y", "%Y_%m_%d", "%dth of %B %Y"]
)
def test_dates_are_read_in_the_one_format_that_fits_them_all(saved, form):
    days = date(2025, 12, 30), date(2026, 1, 4)
    recording = read(saved("time,x\n" + "".join(f"{day:{form}} 09:00:00,1\n" for day in days)), SIGNALS)
    assert recording.times_ns.tolist() == [0, 5 * 86_400_000 * MS]
    assert recording.timing.start.nanoseconds == np.datetime64("2025-12-30T09", "ns").astype(int)


def test_dates_that_fit_two_formats_or_none_are_refused(saved):
    for first, second in (("01/02/26", "04/02/26"), ("13/01/2026", "01/14/2026")):
        with pytest.raises(InputError, match="unknown or could be read in two ways"):
            read(saved(f"time,x\n{first} 09:00:00,1\n{second} 09:00:00,2\n"), SIGNALS)


def test_a_new_format_is_found_trained_on_and_simulated(fedta, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fedta.readers.FORMATS", [*FORMATS, Format("signals", (".raw16",), "tests.support.raw16")])
    random = np.random.default_rng(0)
    for folder in ("train/up", "train/down", "test/up", "test/down"):
        (tmp_path / "data" / folder).mkdir(parents=True)
        for n in range(10):
            values = random.normal([0, 0, 900 if "up" in folder else -900], 200, (20, 3))
            values.astype("<i2").tofile(f"data/{folder}/{n}.raw16")
    (tmp_path / "a.toml").write_text(
        '[data]\nsource = "signals"\npath = "data"\ndt = "20ms"\n[model]\nhidden = [16]\n'
        "[federation]\nresolutions = [1]\nrounds = 10\n"
    )
    assert json.loads(fedta("check", "a.toml", "--json").stdout)["tables"][0]["columns"] == ["x", "y", "z"]
    assert fedta("run", "a.toml", "--out", "run").returncode == 0
    assert json.loads(fedta("simulate", "run/export/r1.net", "--json", "--data", "data").stdout)["accuracy"] == 1


@pytest.mark.parametrize("cells", [["", ""], ["ERR", "ERR"], ["g", "g"], ["0,5", "1.234,5"], ["# 1", "x"]], ids=str)
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(("delimiter", "end"), [(";", "\n"), ("\t", "\n\n")])
def test_private_rows_change_no_other_rows_time_or_value(saved, cells, header, delimiter, end):
    values = np.random.default_rng(0).uniform(1, 4, (60, 2)).round(3)
    names = None if header else ("x", "y")
    options = ReadOptions(column_names=names, rate_hz=50, kind="signals", columns=("x", "y"), private=True)
    for changed in ([0], range(25), [30], range(50, 60)):
        rows = [cells if n in changed else [f"{value:.3f}" for value in row] for n, row in enumerate(values)]
        lines = map(delimiter.join, [["x", "y"], *rows] if header else rows)
        recording, others = read(saved(end.join(lines) + end), options), np.delete(np.arange(60), changed)
        assert recording.times_ns.tolist() == [20 * MS * n for n in range(60)]
        np.testing.assert_array_equal(recording.values.T[others], values[others])


def test_a_private_first_row_keeps_its_time_without_a_header(saved):
    options = ReadOptions(column_names=("t_ms", "x"), kind="signals", columns=("x",), private=True)
    assert read(saved("0,ERR\n20,1\n40,2\n60,3\n"), options).times_ns.tolist() == [0, 20 * MS, 40 * MS, 60 * MS]
