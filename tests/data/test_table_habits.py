"""What loggers put around a table's numbers, and the clocks and counters that they leave without a title."""

import json

import numpy as np
import pytest

from fedta import InputError
from fedta.config.load import load_config
from fedta.data.sources import open_path
from fedta.readers.tables.table import read_table
from fedta_hardware.read_options import GUESSED, ReadOptions

N = np.arange(200)
NOISE = np.random.default_rng(0).normal(size=(len(N), 4))
XYZ = (np.sin(N[:, None] / 5 + [0, 1, 2]) * 3).round(2)
NAMED = ReadOptions(column_names=("x", "y", "z"))


def lines(delimiter=",", end="", values=XYZ):
    return "".join(delimiter.join(f"{value:.15g}" for value in row) + end + "\n" for row in values)


@pytest.fixture
def saved(tmp_path):
    def save(contents):
        (path := tmp_path / "a.txt").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return save


def opened(path, **data):
    return open_path(path, load_config({"data": {"source": "signals", "dt": "20ms"} | data}).reading())


FORMS = {
    "semicolon": (lines(end=";"), NAMED),
    "comma and semicolon": (lines(end=",;"), NAMED),
    "blanks": (lines(", ", " ; "), NAMED),
    "mixed ends": (lines(end=";").replace(";", ",;", 9).replace(";", "", 4).removesuffix(";\n"), NAMED),
    "header too": ("x,y,z;\n" + lines(end=";"), GUESSED),
    "header without": ("x,y,z\n" + lines(end=";;;"), GUESSED),
    "MATLAB": (lines(" ", ";"), NAMED),
    "tabs": ("x\ty\tz\n" + lines("\t", ","), GUESSED),
    "decimal commas": ("x;y;z;\n" + lines(";", ";").replace(".", ","), GUESSED),
    "decimal commas, no header": (lines(";", ";").replace(".", ","), NAMED),
    "a key": ("# Rate (Hz):= 50\n# Labels:= x\ty\tz\n# Units:= g\tg\tg\n" + lines("\t"), GUESSED),
    "a key and spaces": ("#Fields: x y z\n#Place: on the bench\n" + lines(" "), GUESSED),
    "a key in its own cell": ("Columns:,x,y,z\n" + lines(), GUESSED),
    "sentences": ("# time is not logged here\n# x y z\n# worn on the left wrist\n" + lines(" "), GUESSED),
    "among comments": ("#A logger.\n#x,y,z\n#Trial: 4\n########\n\n@DATA\n" + lines(", ") + "########\n", GUESSED),
    "a rule": ("x y z\n=====\n" + lines(" "), GUESSED),
    "JSON above": ('{"device": "bench"}\nx\ty\tz\n' + lines("\t"), GUESSED),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_keeps_all_its_columns(saved, form):
    table = read_table(saved(FORMS[form][0]), FORMS[form][1])
    assert table.headers == ["x", "y", "z"]
    np.testing.assert_array_equal(table.values.T, XYZ)


@pytest.mark.parametrize("titles", [["acc:x", "acc:y", "acc:z"], ["time (hh:mm:ss)", "y", "z"], ["Time: s", "y", "z"]])
def test_a_colon_in_a_title_is_no_key(saved, titles):
    assert read_table(saved(f"# {','.join(titles)}\n{lines()}"), GUESSED).headers == titles


def test_names_tell_a_decimal_comma_from_two_numbers(saved):
    path = saved("1,5;\n-2,25;\n3,75;\n")
    with pytest.raises(InputError, match=r"line 1: 1,5 may be one number .* data\.column_names"):
        read_table(path, ReadOptions(header=False))
    assert read_table(path, ReadOptions(column_names=("a",))).values.tolist() == [[1.5, -2.25, 3.75]]
    assert read_table(path, ReadOptions(column_names=("a", "b"))).values.tolist() == [[1, -2, 3], [5, 25, 75]]
    assert read_table(saved("a;\n1,5;\n-2,25;\n"), GUESSED).values.tolist() == [[1.5, -2.25]]
    assert read_table(saved("a;b\n1,5;\n-2,25;\n"), GUESSED).headers == ["a", "b"]


def test_dates_and_notes_are_left_out(saved):
    rows = (f"31.01.2026;09:30:{n / 50:06.3f};{x};v1.2 at 3.3 V;{n}.csv\n" for n, x in enumerate(XYZ[:, 0]))
    assert opened(saved("Datum;Zeit;x;note;file\n" + "".join(rows))).tables[0].columns == ["x"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (json.dumps({"rate": 50, "values": XYZ.tolist()}), "is JSON"),
        (json.dumps(XYZ.tolist(), indent=1), "is JSON"),
        ("\n".join(json.dumps({"x": row}) for row in XYZ.tolist()), "is JSON"),
        (lines(values=[range(30_000)]), "line 1: it has 30,000 cells"),
        (lines(values=np.tile(XYZ.T, 2)), "400 columns and hardly any rows"),
        (lines(end="g"), r"line 1: 3 is '2.73g', which is not a number"),
        (
            "".join(f"09:30:{n / 50:06.3f} -> {x},{y}\n" for n, (x, y, _) in enumerate(XYZ)),
            "line 1: .* not a number",
        ),
        ("".join(f"({x}, {y}, {z})\n" for x, y, z in XYZ), r"line 1: 1 is '\(0.0', which is not a number"),
    ],
    ids=["object", "array", "lines", "one row", "transposed", "units", "serial monitor", "tuples"],
)
def test_what_is_no_table_is_refused(saved, contents, message):
    with pytest.raises(InputError, match=message):
        opened(saved(contents), header=False, rate_hz=50)


@pytest.mark.parametrize(
    ("title", "encoding"), [("Δt", "utf-8"), ("ω", "utf-8-sig"), ("½ µV €", "cp1252"), ("走", "utf-16")]
)
def test_a_title_keeps_its_letters(saved, title, encoding):
    assert read_table(saved(f"{title},y,z\n{lines()}".encode(encoding)), GUESSED).headers[0] == title


def test_a_comment_may_be_in_any_encoding(saved):
    table = read_table(saved(f"# 加速度、データ\nx,y,z\n{lines()}".encode("shift_jis")), GUESSED)
    np.testing.assert_array_equal(table.values.T, XYZ)


SKIPPING = N + np.cumsum(NOISE[:, 0] > 1.5)
TICKING = {
    "seconds": 7 + N / 50,
    "jitter": (1.7e12 + 20 * N + 6 * NOISE[:, 0]).round(),
    "packets": N // 5 * 100 + N % 5,
    "a crystal": (N * 655.36).round() % 65536,
    "rows": N + 1,
    "four bits": N % 16,
    "skipped rows": SKIPPING % 64,
}
SLOW = {
    "warming": (20 + N / 500).round(3),
    "warming up": (20 + 9 * (1 - np.exp(-N / 50))).round(2),
    "noisy pressure": (101_300 + N / 4 + 2 * NOISE[:, 1]).round(),
    "a battery": 4200 - N,
    "charging": 50 + N // 70,
    "a pedometer": np.cumsum(NOISE[:, 2] > 0.5),
    "a switch": N // 25 % 2,
}


@pytest.mark.parametrize(("header", "place"), [("", 0), ("", 3), ("V1,V2,V3,V4\n", 1)])
@pytest.mark.parametrize("kind", TICKING)
def test_an_untitled_clock_or_counter_is_no_signal(saved, kind, header, place):
    path = saved(header + lines(values=np.insert(XYZ, place, TICKING[kind], axis=1)))
    columns = opened(path, header=bool(header), rate_hz=50).tables[0].columns
    assert [int(name[-1]) - 1 for name in columns] == [column for column in range(4) if column != place]


@pytest.mark.parametrize("kind", SLOW)
def test_a_slow_signal_stays_one(saved, kind):
    assert opened(saved(lines(values=np.c_[XYZ, SLOW[kind]])), header=False, rate_hz=50).shape == (4,)
    assert opened(saved("level,x,y,z\n" + lines(values=np.c_[SLOW[kind], XYZ])), rate_hz=50).shape == (4,)


def test_a_counter_or_clock_with_an_unknown_title_is_no_signal_unless_it_is_chosen(saved):
    path = saved("Tijd,x,y,z,Nr,distance\n" + lines(values=np.c_[N / 50, XYZ, N % 256, N / 50]))
    assert opened(path, rate_hz=50).tables[0].columns == ["distance", "x", "y", "z"]
    assert opened(path, rate_hz=50, columns=["Nr"]).tables[0].columns == ["nr"]


@pytest.mark.parametrize(("start", "data"), [(7000, {"rate_hz": 50}), (7000, {"time_unit": "ms"}), (1.7e12, {})])
def test_an_untitled_clock_shows_where_rows_are_missing(saved, start, data):
    path = saved(lines(values=np.c_[XYZ, start + 20 * N, N][(N < 80) | (N >= 85)]))
    found = opened(path, header=False, **data).tables[0]
    assert (found.columns, found.gaps, found.longest_gap_seconds) == (["1", "2", "3"], 1, pytest.approx(0.12))


def test_a_row_number_is_not_taken_for_the_clock(saved):
    with pytest.raises(InputError, match="none of 1, 2, 3, 4 is known to be the time"):
        opened(saved(lines(values=np.c_[N, XYZ])), header=False, time_unit="ms")


def test_sensors_that_take_turns_in_one_column_are_not_one_signal(saved):
    def table(header, row):
        rows = (row(n).format(n / 100, ["acc", "gyro"][n % 2], XYZ[n // 2, 0] + 9 * (n % 2)) + "\n" for n in N)
        return saved(header + "\n" + "".join(rows))

    with pytest.raises(InputError, match="line 3: kind is 'gyro', so the rows of several sensors take turns"):
        opened(table("t_s,kind,x", lambda n: "{},{},{}"), channel_column="none")
    assert opened(table("t_s,kind,x", lambda n: "{},{},{}")).reading.encoder.columns == ("acc", "gyro")
    assert opened(table("t_s,kind,acc,gyro", lambda n: ["{},{},{},", "{},{},,{}"][n % 2])).shape == (2,)
