"""One recording, saved in every way that people do, against counts that are worked out by hand."""

import time
from collections import Counter
from decimal import Decimal

import faery
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from fedta import InputError
from fedta.data import Reading
from fedta.data.sources import open_path
from fedta_hardware.read_options import ReadOptions

MS = 10**6
EVENTS = [("0", 0, 1), ("9.999", 2, 0), ("10", 2, 0), ("30", 1, 1), ("1234.5", 0, 0), ("30", 1, 1)]  # ms, x, p
WANTED = {(0, 3): 1, (0, 2): 1, (1, 2): 1, (3, 4): 2, (123, 0): 1}  # by step and channel
EPOCH_MS = Decimal("1766664123456.789")


def counts(path, shape=None, **options):
    rows = (
        open_path(path, Reading(10 * MS, shape=shape, options=ReadOptions(**options)))
        .test.frames(10 * MS)
        .counts.todok()
    )
    return {(int(step), int(channel)): int(count) for (step, channel), count in rows.items()}


def table(header="t_ms,x,p", row="{t},{x},{p}", t=str, p=str, end="\n"):
    return end.join([header, *(row.format(t=t(Decimal(time)), x=x, p=p(on)) for time, x, on in EVENTS)]) + end


def clock(ms):
    return f"{59 + ms / 1000:09.6f}" if ms < 1000 else f"{ms / 1000 - 1:09.6f}"


SAVED = {
    "clean": table(),
    "semicolons": table("t_ms;x;p", "{t};{x};{p}", lambda t: str(t).replace(".", ",")),
    "thousands": table("t_ms;x;p", "{t};{x};{p}", lambda t: f"{t:,}".translate(str.maketrans(",.", ".,"))),
    "quoted commas": table(row='"{t}","{x}",{p}', t=lambda t: str(t).replace(".", ",")),
    "tabs and CRLF": table("t_ms\tx\tp", "{t}\t{x}\t{p}", end="\r\n"),
    "old Mac": table(end="\r"),
    "mark": "\ufeff" + table(),
    "UTF-16": table().encode("utf-16"),
    "Windows µ": table("Time [µs],x,p", t=lambda t: t * 1000).encode("cp1252"),
    "title": 'sep=,\n"Door, time and x"\nTime,Channel\nlogged by,me\n\n' + table(),
    "synonyms": table("Polarity , Timestamp (Seconds), Channel ID", "{p}, {t}, {x}", lambda t: t / 1000),
    "units row": table("time,x,p\nms,,"),
    "index and notes": table(",t_ms,x,p,note,", '7,{t},{x}.0,{p},"a, b",'),
    "blank rows": table(end="\n,,\n\n# a comment\n"),
    "savetxt": table("# t_ms x p", "{t} {x:e}  {p}", lambda t: f"{float(t):e}"),
    "twice the header": table(row="{t},{x},{p}\nt_ms,x,p"),
    "signs": table(p=["-1", "+1"].__getitem__),
    "words": table(p=["FALSE", "True"].__getitem__),
    "Unix seconds": table("t_s,x,p", t=lambda t: (t + EPOCH_MS) / 1000),
    "Unix nanoseconds": table("t_ns,x,p", t=lambda t: int((t + EPOCH_MS) * MS)),
    "commas in titles": table("Time, ms;x, px;p", "{t};{x};{p}"),
    "midnight": table("time,x,p", t=lambda t: ("23:59:" if t < 1000 else "00:00:") + clock(t)),
    "wordy": table("row,Relative time (ms),x_addr,Polarity (0/1)", "9,{t},{x},{p}"),
    "two clocks": table("epoch (ms),elapsed (ms),x,on_off", "5,{t},{x},{p}"),
    "since boot": table(t=lambda t: t + Decimal("86400.123")),
    "ISO": table("time,x,p", t=lambda t: ("2026-12-31T23:59:" if t < 1000 else "2027-01-01T00:00:") + clock(t) + "Z"),
    "a local midnight": table(
        "time,x,p", t=lambda t: ("01/02/2026 23:59:" if t < 1000 else "02/02/2026 00:00:") + clock(t)
    ),
    "minutes": table("time,x,p", t=lambda t: ("59:" if t < 1000 else "00:") + clock(t)),
    "tenths": table("time (0.1 ms),x,p", t=lambda t: t * 10),
    "a note of two lines": table("t_ms,x,p,note", '{t},{x},{p},"one,\n2"'),
    "a month's name": table("time,x,p", t=lambda t: "1 Jun 2025 " + ("9:29:" if t < 1000 else "9:30:") + clock(t)),
    "a cut line": table() + "1300,",
    "loose quotes": table("t_ms, x, p, note", '"{t}" , {x}, {p}, a 5" disk'),
    "a local date": table("time,x,p", t=lambda t: "01/02/2026 " + ("9:29:" if t < 1000 else "9:30:") + clock(t)),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_gives_the_clean_result(tmp_path, way):
    (path := tmp_path / "a.CSV").write_bytes(SAVED[way] if isinstance(SAVED[way], bytes) else SAVED[way].encode())
    assert counts(path) == WANTED


@pytest.mark.parametrize("way", ["npy", "npz", "arrays", "float32", "wall clock", "aedat4", "es", "raw", "dat"])
def test_arrays_and_cameras_give_the_clean_result(tmp_path, way):
    rows = sorted((int(Decimal(time) * 1000), x, 0, bool(p)) for time, x, p in EVENTS)
    events, path = np.array(rows, [("t", "u8"), ("x", "u2"), ("y", "u2"), ("p", "?")]), tmp_path / "a.npz"
    if way in ("aedat4", "es", "raw", "dat"):
        path = path.with_suffix(f".{way}")
        faery.events_stream_from_array(np.array(rows, faery.EVENTS_DTYPE), (3, 1)).to_file(path, zero_t0=False)
    elif way == "npy":
        np.save(path := path.with_suffix(".npy"), events)
    elif way == "npz":
        np.savez(path, events=events)
    else:
        seconds = {"float32": (events["t"] / 1e6).astype(np.float32), "wall clock": events["t"] / 1e6 + 1766664123.25}
        times = {"t_s": seconds[way]} if way in seconds else {"t": events["t"]}
        np.savez(path, **times, x=events["x"], p=2 * events["p"].astype(np.int8) - 1)
    assert counts(path, time_unit="us") == WANTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x\n1,2\n", "what is the unit of t"),
        ("1,2\n3,4\n", "line 1: .* needs a header"),
        ("t_ms,x\n1,2\n\n1,5,2\n", "line 4: .* Decimal commas need"),
        ("t_ms,x\n1,2\n3\n4,5\n", "line 3: x is empty"),
        ("t_ms,x\n1,2\n,3\n", "line 3: t_ms is empty"),
        ("t_ms,x\n1,2\nnan,3\n", "line 3: t_ms is 'nan', which is not a number"),
        ("t_ms,x\n1,2\n#REF!,3\n", "line 3: t_ms is '#REF!'"),
        ("t_ms,x\n#DIV/0!,3\n1,2\n", "line 2: t_ms is '#DIV/0!'"),
        ("t_ms,x\n1,2\n3,-1\n", "line 3: x is '-1'"),
        ("t_ms,x,y,z\n1,0.3,9.8,0\n", 'line 2: .* data.source = "signals"'),
        ("t_ms,x,p\n1,2,2\n", "line 2: p is '2'"),
        ('t_ms,x,note\n1,2,"5 inch\n3,4,\n', "line 2: a quote is not closed"),
        ("time,ms,x\n09:30:00,20,1\n", "both time and ms"),
        ("t_ms;x\n120.000;1\n120.200;1\n", "line 2: .* decimals or thousands"),
        ("t_ms\tx\n980\t1\n1.020\t1\n", "line 3: .* decimals or thousands"),
        ("t_ms,x,channel\n1,2,3\n", "both x and channel"),
        ('t_us,x\n12,1\n"1,250",1\n', "line 3: .* decimals or thousands"),
        ("t_us;x\n12;1\n1.250;1\n", "line 3: .* decimals or thousands"),
        ("time,x\n01/02/2026 23:59:59,1\n03/02/2026 00:00:00,1\n", "line 2: .* read in two ways"),
        ("t_ms,x,y\n1,4000000,4000000\n", "channels, and the limit"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        counts(path)


@pytest.mark.parametrize(("last", "unit"), [(10**7, "us"), (2000, "ms"), (1766664123 * 10**6 + 10**7, "us")])
def test_a_wrong_unit_is_refused_with_the_right_one(tmp_path, last, unit):
    (path := tmp_path / "a.csv").write_text(f"t,x\n{max(0, last - 10**7)},0\n{last},1\n")
    with pytest.raises(InputError, match=f'set data.time_unit = "{unit}"'):
        counts(path, time_unit="s")


def test_bins_start_at_time_zero_and_counts_never_wrap(tmp_path):
    (path := tmp_path / "a.csv").write_text("t_ms,x\n" + "250,1\n" * 70_000)
    assert counts(path) == {(25, 1): 70_000}


EVENT = st.tuples(st.integers(0, 999), st.integers(0, 4), st.integers(0, 1))  # in tenths of a ms, x, p
DAMAGE = st.sampled_from(["ms", "-1", "2.5.1", "1e400", "9" * 25, "nan", "", '"', "12:00:00", "\0", "٣", "1_0"])


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    events=st.lists(EVENT, min_size=3, max_size=25).map(sorted),
    order=st.permutations(range(3)),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]),
    before=st.sampled_from(["", "# ", "# Columns: ", "Rig 7\n"]),
    between=st.sampled_from(["", "", "\n", "# paused\n", "#######\n"]),
    end=st.sampled_from(["\n", "\r\n", ";\n", " ;\r\n", ",;\n", "|\n"]),
    damage=DAMAGE,
)
def test_a_random_table_gives_its_counts_and_a_damaged_cell_is_named(
    tmp_path, events, order, marks, before, between, end, damage
):
    delimiter, mark = marks
    rows = [["t_ms", "x", "p"], *([f"{t // 10}{mark}{t % 10}", str(x), str(p)] for t, x, p in events)]

    def read():
        lines = (delimiter.join(row[column] for column in order) + end for row in rows)
        (path := tmp_path / f"{time.monotonic_ns()}.csv").write_bytes((before + between.join(lines)).encode())
        return counts(path, shape=(2, 5))

    assert read() == Counter((t // 100, 5 * p + x) for t, x, p in events)
    rows[2][1] = damage
    with pytest.raises(InputError, match=r"\d\.csv"):
        read()


@pytest.mark.parametrize("way", ["text", "rows", "columns"])
def test_events_without_names_are_read_once_named(tmp_path, way):
    rows, path = np.array([(x, p, float(time)) for time, x, p in EVENTS]), tmp_path / "a.npy"
    if way == "text":
        np.savetxt(path := path.with_suffix(".txt"), rows)
    else:
        np.save(path, rows if way == "rows" else rows.T)
    with pytest.raises(InputError, match=r"data\.column_names"):
        counts(path)
    assert counts(path, column_names=("x", "p", "t_ms")) == WANTED


def test_events_may_be_listed_by_channel_but_their_clock_may_not_restart(tmp_path):
    (path := tmp_path / "a.csv").write_text("t_ms,x\n" + "".join(f"{n % 30},{n // 30}\n" for n in range(60)))
    assert counts(path) == {(step, x): 10 for step in range(3) for x in range(2)}
    (path := tmp_path / "c.csv").write_text("t_ms,x\n10,0\n120,0\n200,0\n30,1\n150,1\n210,1\n")  # and no 8-bit wrap
    assert set(counts(path)) == {(1, 0), (12, 0), (20, 0), (3, 1), (15, 1), (21, 1)}
    (path := tmp_path / "d.csv").write_text("t_ms,x\n" + "".join(f"{n},0\n" for n in range(30)) + "5,0\n" * 50)
    assert counts(path) == {(0, 0): 60, (1, 0): 10, (2, 0): 10}
    (path := tmp_path / "b.csv").write_text("t_ms,x\n" + "".join(f"{n % 30},{n % 2}\n" for n in range(60)))
    with pytest.raises(InputError, match=r"line 32: .* the clock starts again"):
        counts(path)


def camera_file(kind, start_us):
    """Return a file, written word by word, with ON events at x = 0, 1, 2 and y = 1, 12.288 ms apart."""
    times = [start_us + 12_288 * x for x in range(3)]
    if kind == "raw":
        words = [
            [0x8000 | (times[0] >> 12) + n & 0xFFF, 0x6000, 1, 0x2800 | n // 3][: 1 if n % 3 else 4] for n in range(7)
        ]
        return b"% evt 3.0\n% geometry 3x2\n% end\n" + np.concatenate(words).astype("<u2").tobytes()
    if kind == "dat":
        return (
            b"% Version 2\n\0\x08"
            + np.array([(t, 1 << 28 | 1 << 14 | x) for x, t in enumerate(times)], "<u4").tobytes()
        )
    chip, shifts = (b"DAVIS346", (22, 12, 1 << 11)) if kind == "davis.aedat" else (b"DVS128", (8, 1, 0))
    records = [(1 << shifts[0] | x << shifts[1] | shifts[2], t) for x, t in enumerate(times)]
    return b"#!AER-DAT2.0\r\n# AEChip: " + chip + b"\r\n" + np.array(records, ">u4").tobytes()


@pytest.mark.parametrize("start_us", [0, 1500 << 12, 4094 << 12])
@pytest.mark.parametrize("kind", ["raw", "dat", "dvs.aedat", "davis.aedat"])
def test_a_cameras_recording_starts_with_its_first_event(tmp_path, kind, start_us):
    (path := tmp_path / f"a.{kind}").write_bytes(camera_file(kind, start_us))
    assert counts(path) == {(x, 9 + x): 1 for x in range(3)}
