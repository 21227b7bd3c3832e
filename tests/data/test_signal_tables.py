"""Tables of signals: their layout, clock and columns, against the times and values that were written."""

import logging
import re
import tomllib
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from fedta import InputError
from fedta.config.load import load_config
from fedta.data.sources import open_path
from fedta.readers.tables import table as tables
from fedta.readers.tables.signal_times import row_times
from fedta_hardware.read_options import GUESSED

MS = 10**6
ROWS = range(40)
AX = [round(float(np.sin(n / 3)), 3) for n in ROWS]
AY = [round(float(np.cos(n / 5)), 3) for n in ROWS]


def reading(**data):
    return load_config({"data": {"source": "signals", "threshold": 0.1} | data}).reading()


def text(header="time (s),ax,ay", row="{t},{ax},{ay}", t=lambda n: n / 50, rows=ROWS):
    return "\n".join([header, *(row.format(t=t(n), n=n, ax=AX[n], ay=AY[n]) for n in rows)]) + "\n"


@pytest.fixture
def read(tmp_path_factory):
    def opened(contents, **data):
        (path := tmp_path_factory.mktemp("table") / "a.csv").write_text(contents, encoding="utf-8")
        return open_path(path, reading(**data))

    return opened


def events(dataset):
    (found,) = dataset.test.sources[0].binner(0).args  # the events before they are binned
    return found.times_ns.tolist(), found.values.tolist(), dataset.test.spans["end"][0]


def at(start):
    return lambda n: datetime.fromisoformat(start) + timedelta(milliseconds=20 * n)


RATE = {"rate_hz": 50}
SAME = {  # the text, the settings, and words of the warning that it must give
    "units under the names": (
        text("Node_Timestamp_CAL,ax,ay,\nms,m/(s^2),uS,", t=lambda n: 1750000000000 + 20 * n),
        {},
        "",
    ),
    "a format under the names": (
        text("Node_Timestamp,ax,ay\nyyyy/mm/dd hh:mm:ss,uS,mV", t=at("2025-06-01 10:00:00.1")),
        {},
        "",
    ),
    "units alone": (text("Zeit,ax,ay\ns,g,g"), {}, ""),
    "keys and values": (text("StartTime:,2025-06-01 10:00:00,\nRate:,50,\n\ntime (s),ax,ay"), {}, ""),
    "a small table above": (text("rate,range,bits\n50,8,12\n\ntime (s),ax,ay"), {}, ""),
    "comments": (text("%Logger\n%Channels = 2, rate = 50, on\ntime (s), ax, ay\n# begun, at, last"), {}, ""),
    "no header": (text("1750000000,1750000000\n50,50", "{ax},{ay}"), {"skip_lines": 2, "header": False} | RATE, ""),
    "titles and no header": (text("Export,,\nBegin 10:00:00,,\n-----,,"), {"column_names": ["t_s", "ax", "ay"]}, ""),
    "numbers as titles": (text("0,1,2"), {"header": True, "time_column": "0", "time_unit": "s"}, ""),
    "replaced titles": (text("a,b,c"), {"header": True, "column_names": ["t_s", "ax", "ay"]}, ""),
    "another language": (text("Tijd,ax,ay"), {"time_column": "tijd", "time_unit": "s"}, ""),
    "a clock by its values": (text("Uhr,ax,ay", t=lambda n: at("2025-06-01 23:59:59.7")(n).time()), {}, "wraps"),
    "a temperature": (text("T,U", "{ax},{ay}"), {"time_unit": "s"} | RATE, ""),
    "a direction": (text("time,NS,WE"), {"time_unit": "s"}, ""),
    "a conductance": (text("uS,volts", "{ax},{ay}"), RATE, ""),
    "a counter": (text("timestamp,ax,ay", t=lambda n: n), RATE, "without a unit"),
    "another rate": (text(), {"rate_hz": 100}, "differs from data.rate_hz, and the clock wins: 50 Hz"),
    "an overruled clock": (text(t=lambda n: n), {"time_column": "none"} | RATE, "time s (a counter"),
    "minutes": (text("time (min),ax,ay", t=lambda n: n / 3000), {}, ""),
    "a fraction of a unit": (text("t [1/250 s],ax,ay", t=lambda n: 5 * n), {}, ""),
    "a 16-bit clock": (text("t_ms,ax,ay", t=lambda n: (65300 + 20 * n) % 65536), {}, "a.csv, line 14"),
    "a signed clock": (text("t_us,ax,ay", t=lambda n: (20_000 * n - 99_999) % 2**32 - 2**31), {}, "wraps"),
    "a restart, and a rate": (text(t=lambda n: n % 25 / 50), RATE | {"trial_column": "none"}, "not usable"),
    "reversed": (text(rows=ROWS[::-1]), {}, "sorted"),
    "shuffled": (text(rows=np.random.default_rng(0).permutation(40)), {}, "sorted"),
    "swapped rows": (text(rows=[1, 0, *range(2, 20), 21, 20, *range(22, 40)]), {}, "a.csv, line 3"),
    "swapped packets": (text(rows=[*range(8), *range(16, 24), *range(8, 16), *range(24, 40)]), {}, "sorted"),
    "a spare title": (text("time (s),ax,ay,note"), {}, "note (empty)"),
    "a cut line": (text() + "0.8,0.1", {}, "cut short, which is left out. The first is"),
    "labels and counters": (
        text(",time (s),ax,ay,id,seq", "{n},{t},{ax},{ay},7,{n}"),
        {},
        "id (a constant label or count), seq (a",
    ),
    "mSec": (text("Time (mSec),ax,ay", t=lambda n: 20 * n), {}, ""),
    "a colon for a point": (text("time,ax,ay", t=lambda n: f"10:15:00:{20 * n:03}"), {}, ""),
    "R's row names": (text(row="{t[0]},{t[1]},{ax},{ay}", t=lambda n: (n + 1, n / 50)), {}, "column 1 (a counter"),
    "packets without a unit": (text("timestamp,ax,ay", t=lambda n: n // 4 * 80 + n % 4), RATE, "without a unit"),
    "an empty clock": (text(t=lambda n: ""), RATE, "not usable"),
    "swapped halves": (text(rows=[*range(20, 40), *range(20)]), {}, "sorted"),
    "a busy label": (
        text("time (s),ax,ay,label", "{t[0]},{ax},{ay},{t[1]}", lambda n: (n / 50, n * n % 11)),
        {},
        "a label",
    ),
    "a time and a temperature": (text("time,T,U"), {"time_unit": "s"}, ""),
    "signs": (text("time (s),V+,V-"), {}, ""),
    "one title twice": (text("time (s),Ch,Ch"), {}, ""),
    "short titles": (text("time (s),Id,N"), {}, ""),
}


@pytest.mark.parametrize("way", SAME)
def test_a_table_gives_the_clean_events(read, caplog, way):
    contents, data, warning = SAME[way]
    assert events(read(contents, **data)) == events(read(text()))
    assert warning in caplog.text if warning else not caplog.text


def test_booleans_are_signals(read):
    rows = "\n".join(f"{n},{word}" for n, word in enumerate(["false", "TRUE", "true", "False"]))
    assert events(read(f"t_s,door\n{rows}", threshold=1))[:2] == ([10**9, 3 * 10**9], [1, 0])


def test_a_counter_without_a_unit_keeps_its_gaps(read):
    rows = [n for n in ROWS if n % 7 != 3]
    fine = read(text("SampleTimeFine,ax,ay", t=lambda n: 5_000_000 + 200 * n, rows=rows), **RATE)
    assert events(fine) == events(read(text(rows=rows))) and fine.tables[0].gaps == 6


def test_half_a_day_is_not_taken_for_midnight(read):
    found = read("time,a\n07:00:00,0\n11:00:00,1\n13:00:00,2\n20:00:00,3\n", threshold=1, dt="1s")
    assert events(found)[0] == [hours * 3600 * 10**9 for hours in (4, 6, 13)]


def test_sensors_that_take_turns_are_named(read, caplog):
    read(text("time (s),id,ax", "{t[0]},{t[1]},{ax}", lambda n: (n / 50, n % 2)))
    assert "since a column alternates: id" in caplog.text


@pytest.mark.parametrize(
    ("contents", "message", "cure"),
    [
        (text(t=lambda n: n // 10), "line 3: .* repeat a time", RATE),
        (text("T,U", "{ax},{ay}"), "line .*: T is .* goes back", RATE),
        (text("ax,ay", "{ax},{ay}"), "line 1: none of ax, ay is known to be the time", RATE),
        (text("time,ax,ay"), "what is the unit of time", {"time_unit": "s"}),
        (text("Tijd,ax,ay"), "line 1: none of Tijd", {"time_column": "Tijd", "time_unit": "s"}),
        (text("t_s,time (s),ax,ay", "{t},{t},{ax},{ay}"), "both t_s and time", {"time_column": "t_s"}),
        (text("9,9", "{ax},{ay}"), "line 1: the numbers begin here", {"header": False, "skip_lines": 1} | RATE),
        (
            text("time (s),ax,ay,z", "{t},{ax},{ay},{n}e").replace("e\n", "\n", 30),
            "line 32: z",
            {"columns": ["ax", "ay"]},
        ),
    ],
)
def test_a_refusal_names_a_setting_that_mends_it(read, contents, message, cure):
    with pytest.raises(InputError, match=rf"a\.csv.*{message}") as refusal:
        read(contents)
    assert f"data.{next(iter(cure))}" in str(refusal.value)
    assert events(read(contents, **cure)) == events(read(text()))


def test_the_step_that_a_refusal_advises_is_long_enough(read):
    with pytest.raises(InputError, match="limit is 50,000") as refusal:
        read(contents := text(t=lambda n: 100 * n), time_unit="s")
    assert "time_unit" not in str(refusal.value)  # the header would overrule it
    advice = tomllib.loads(re.search(r'data\.dt = "\w+"', str(refusal.value))[0])["data"]
    assert events(read(contents, **advice))[2] == 3900 * 10**9 + 1


def test_one_wrong_time_is_named(read):
    with pytest.raises(InputError, match=r"line 2: time \(s\) is '0', which is 1.75e\+09 s away"):
        read(text(t=lambda n: 0 if n == 0 else 1_750_000_000 + n / 50))


def test_a_binary_file_is_called_so(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match="is a binary file"):
        open_path(path, reading())


def test_chosen_columns_leave_the_others_out_without_a_warning(read, caplog):
    with caplog.at_level(logging.INFO, "fedta"):
        assert read(text(), columns=["AY"]).tables[0].left_out == {"ax": "not among the signals"}
    assert [record.levelno for record in caplog.records] == [logging.INFO]


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(
    values=st.lists(st.lists(st.integers(-(10**8), 10**8), min_size=3, max_size=3), min_size=1, max_size=30),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " .", " ,", ",,"]),
    cell=st.sampled_from(["{}", '"{}"', " {}", "{} ", ' "{}"']),
    grouped=st.booleans(),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\r\r\n"]),
    above=st.sampled_from(["", "Recording 7", "# a, b; c", "Start: 10:00", "sep=;"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    order=st.permutations(range(4)),
    block=st.sampled_from([40, 1 << 20]),
)
def test_a_random_dialect_is_read_back_exactly(
    tmp_path, values, marks, cell, grouped, end, above, encoding, order, block
):
    delimiter, mark = marks
    swapped = str.maketrans(".,", ",." if mark == "," else ".,")
    cell = '"{}"' if delimiter == "," and (grouped or mark == ",") else cell
    rows = [[1_750_000_000 + n / 100, *(value / 100 for value in row)] for n, row in enumerate(values)]
    written = [["t_s", "é", "b", "c"], *([f"{x:{',' * grouped}.2f}".translate(swapped) for x in row] for row in rows)]
    lines = [above, *(delimiter.join(cell.format(row[column]) for column in order) for row in written)]
    (path := tmp_path / "a.csv").write_bytes(end.join(lines).encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "BLOCK_CHARACTERS", block)
        table = tables.read_table(path, GUESSED)
        times = row_times(table, reading().read_options).nanoseconds
    np.testing.assert_array_equal(table.values.T, np.array(rows)[:, order])
    assert times.tolist() == [10 * MS * n for n in range(len(rows))]
    assert table.lines.tolist() == [1 + (n + 2) * (1 + (end in ("\n\n", "\r\r\n"))) for n in range(len(rows))]


@pytest.mark.parametrize(
    "contents", ["Recording 7\nt_s ,a ,b \n1.00 ,0.00 ,0.00 \n", "t_s;a;b\n1,750,000,000.00;0.07;1,000,000.00\n"]
)
def test_one_row_shows_its_delimiter(read, contents):
    assert read(contents).tables[0].columns == ["a", "b"]


def test_a_first_row_of_nan_is_a_sample(read):
    assert events(read("a,b\nNaN,NaN\n0,0\n1,0\n", threshold=1, **RATE)) == ([40 * MS], [2], 40 * MS + 1)


def test_a_date_in_its_own_column_counts(read):
    found = read("Date,Time,a\n2026-01-30,09:00:00,0\n2026-02-01,09:01:00,1\n", threshold=1, dt="1min")
    assert events(found)[0] == [(48 * 60 + 1) * 60 * 10**9]


def test_an_empty_time_column_means_none_and_columns_without_titles_are_numbered(read):
    bare = read(text("", row="{t},{ax},{ay}"), header=False, time_column="", rate_hz=50, columns=[2, "3"])
    assert events(bare) == events(read(text()))
