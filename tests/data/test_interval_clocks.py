"""Intervals that are given as dates or times of day, against the seconds that they stand for."""

from datetime import datetime, timedelta

import pytest

from fedta import InputError
from fedta.config.load import load_config
from fedta.stages.load import open_data

START = datetime.fromisoformat("2031-03-14 23:59:55.250+02:00")
WANTED = [(1, 3, "a"), (3, 6, "b"), (7, 9, "a")]  # the second runs past midnight
WRITTEN = {
    "date": lambda time: f"{time:%F %T.%f}",
    "German date": lambda time: f"{time:%d.%m.%Y %T.%f}",
    "month's name": lambda time: f"{time:%a %d %b %Y %T.%f}",
    "zone": datetime.isoformat,
    "UTC": lambda time: f"{time - timedelta(hours=2):%FT%T.%f}Z",
    "time of day": lambda time: f"{time:%T.%f}",
    "PM": lambda time: f"{time:%I:%M:%S.%f %p}",
    "elapsed": lambda time: str(time - START),
    "Unix": lambda time: f"{time.timestamp():.3f}",
}


@pytest.fixture
def spans(tmp_path):
    def read(clock, edges, intervals=WANTED, step=0.1, **data):
        def at(form, seconds):
            return WRITTEN[form](START + timedelta(seconds=seconds))

        (tmp_path / "test").mkdir(exist_ok=True)
        rows = "".join(f"{at(clock, n * step)},{n // 7 % 3}\n" for n in range(100))
        (tmp_path / "test/a.csv").write_text("time,x\n" + rows)
        rows = "".join(f"{at(edges, start)},{at(edges, end)},{label}\n" for start, end, label in intervals)
        (tmp_path / "test/a.lab").write_text("start,end,label\n" + rows)
        data = {"source": "signals", "path": tmp_path, "dt": "100ms", "intervals": "*.lab"} | data
        dataset = open_data(load_config({"data": data}))
        cuts = dataset.test.spans[["start", "end", "label"]].tolist()
        return [(start / 1e9, end / 1e9, dataset.classes[label]) for start, end, label in cuts]

    return read


@pytest.mark.parametrize(
    ("clock", "edges"),
    [
        *(("date", edges) for edges in ("date", "German date", "month's name", "time of day", "PM", "elapsed")),
        *(("zone", edges) for edges in ("date", "UTC", "time of day")),
        ("time of day", "time of day"),
        ("time of day", "elapsed"),
        ("Unix", "zone"),
        ("Unix", "elapsed"),
    ],
)
def test_intervals_find_their_place_across_midnight(spans, clock, edges):
    assert spans(clock, edges) == WANTED


@pytest.mark.parametrize("clock", ["date", "time of day"])
def test_events_take_times_of_day_too(spans, clock):
    assert spans(clock, "time of day", source="events") == WANTED


@pytest.mark.parametrize(
    ("clock", "edges", "more", "message"),
    [
        ("Unix", "date", {}, "need their time zone"),
        ("Unix", "time of day", {"intervals": [(1, 3, "a")]}, "lie outside"),
        ("date", "UTC", {}, "has a time zone, and its recording's clock has none"),
        ("time of day", "date", {}, "no usable clock with dates"),
        ("date", "date", {"intervals": [(86_401, 86_403, "a")]}, "lie outside"),
        ("date", "time of day", {"intervals": [(3, 6, "a"), (5, 8, "b")]}, "line 3: the interval overlaps"),
        ("date", "time of day", {"intervals": [(0, 9000, "a")], "step": 1800, "dt": "1min"}, "more than once"),
    ],
)
def test_times_that_cannot_be_placed_are_refused(spans, clock, edges, more, message):
    with pytest.raises(InputError, match=message):
        spans(clock, edges, **more)
