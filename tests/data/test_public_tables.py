"""Tables as public data sets ship them: people, trials and channels in columns, footers, and a file for each sensor."""

import json
import re
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import fedta as package
from fedta import InputError
from fedta.config.load import load_config
from fedta.data.sources import open_path
from fedta.readers import ReadOptions, read, read_all, signal_tables
from fedta.stages.load import open_data
from fedta.stages.simulate import Measurer

MS, ROWS, PEOPLE, LABELS = 10**6, 75, (1, 2, 10), ("sit", "walk")
DATA = {"source": "signals", "encoder": "value", "dt": "20ms", "window": "1s", "scale": 8, "check_signals": False}


def study():
    """Return trials of 1.5 s at 50 Hz, in which x is the person's number and y the trial's. z counts its rows."""
    rows = [
        (person, label, take, row / 50, person, 2 * LABELS.index(label) + take, row + 0.1 * (row % 2))
        for person, label, take, row in product(PEOPLE, LABELS, (1, 2), range(ROWS))
    ]
    return pl.DataFrame(rows, ["subject", "activity", "trial", "time_s", "x", "y", "z"], orient="row")


def opened(path, others=(), **data):
    return open_data(load_config({"data": DATA | {"path": path} | data} | dict(others)))


def windows(split):
    """Return each window's person and label, and its input at the time steps 0 and 48, where levels are values."""
    steps = [one.sample(0)[[0, 48]].tolist() for one in split.frames(20 * MS).chunks(1)]
    return sorted(zip(split.people.tolist(), split.labels.tolist(), steps, strict=True))


def first_windows(people):
    """Return the same for the first second of each trial. A window that spanned two trials would be a further one."""
    trials = product(people, (0, 1), (1, 2))
    return sorted((str(p), c, [[p, 2 * c + take, 1], [p, 2 * c + take, 49]]) for p, c, take in trials)


def melted(frame, name="variable"):
    return frame.unpivot(["x", "y", "z"], index=[n for n in frame.columns if n not in "xyz"], variable_name=name)


RUNNING = pl.int_range(pl.len()).alias("time_s") / 50
SHAPES = {
    "a clock that restarts": (lambda f: f.drop("trial"), {}),
    "trials without a clock": (lambda f: f.drop("time_s"), {"rate_hz": 50}),
    "trials on a clock that runs on": (lambda f: f.with_columns(RUNNING), {}),
    "people take turns": (lambda f: f.drop("trial").sort(pl.int_range(pl.len()) % (4 * ROWS), maintain_order=True), {}),
    "other headers": (
        lambda f: f.drop("time_s").rename({"subject": "id", "trial": "go"}),
        {"person_column": "id", "trial_column": "go", "rate_hz": 50},
    ),
    "melted": (melted, {}),
    "melted, with restarts": (lambda f: melted(f.drop("trial"), "what"), {}),
    "melted, without a clock": (lambda f: melted(f.drop("time_s")), {"rate_hz": 50}),
    "channels take turns": (lambda f: melted(f, "kind").sort("subject", "activity", "trial", "time_s", "kind"), {}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_one_table_gives_each_person_s_trials_and_is_read_once(tmp_path, shape):
    change, data = SHAPES[shape]
    change(study()).write_csv(path := tmp_path / "all.csv")
    with patch.object(signal_tables, "read_table", wraps=signal_tables.read_table) as reads:
        dataset = opened(path, label_column="activity", test_people=[10], **data)
        assert (windows(dataset.train), windows(dataset.test)) == (first_windows([1, 2]), first_windows([10]))
    assert (dataset.reading.encoder.columns, reads.call_count) == (("x", "y", "z"), 1)


def test_people_in_several_files_without_a_header(tmp_path):
    frame = study().select("subject", "activity", (pl.col("time_s") * 1e9 + 4e13).cast(int), "x", "y", "z")
    for label in LABELS:
        text = frame.filter(activity=label).write_csv(include_header=False, line_terminator=";\n")
        (tmp_path / f"{label}.txt").write_text(text.replace("\n2,", f"\n2,{label},0,0,0,0;\n2,", 1))  # a time of 0
    names = ["user", "activity", "timestamp", "x", "y", "z"]
    dataset = opened(tmp_path, column_names=names, time_unit="ns", label_column="activity")
    assert sorted(windows(dataset.train) + windows(dataset.test)) == first_windows(PEOPLE)
    assert not set(dataset.train.people) & set(dataset.test.people)


def test_a_person_s_file_has_a_stretch_for_each_trial(tmp_path, caplog):
    for person in PEOPLE:
        study().filter(subject=person).drop("trial").write_csv(tmp_path / f"{person}.csv")
    dataset = opened(tmp_path, files="{person}.csv", label_column="activity", test_people=[10])
    assert windows(dataset.train) == first_windows([1, 2]) and "gaps" not in caplog.text
    study().write_csv(tmp_path / "1.csv")
    with pytest.raises(InputError, match=r"1\.csv holds several people.*data\.person_column"):
        opened(tmp_path, files="{person}.csv", label_column="activity")


def test_without_a_window_each_trial_is_a_sample(tmp_path):
    study().filter(subject=1).drop("subject").write_csv(path := tmp_path / "all.csv")
    dataset = opened(path, label_column="activity", window=None)
    assert [split.frames(20 * MS).lengths.tolist() for split in (dataset.train, dataset.test)] == [[ROWS] * 2] * 2


def test_a_column_of_people_is_no_signal(tmp_path):
    study().rename({"subject": "subject_id"}).write_csv(path := tmp_path / "all.csv")
    assert opened(path, label_column="activity", person_column="none").reading.encoder.columns == ("x", "y", "z")
    assert opened(path, label_column="activity", columns=["*"]).reading.encoder.columns == ("x", "y", "z")
    with pytest.raises(InputError, match="subject id is the person"):
        opened(path, label_column="activity", person_column="subject_id", columns=["x", "subject_id"])


def test_blocks_that_may_be_channels_or_trials_are_refused(tmp_path):
    frame = melted(study().head(ROWS).select("time_s", "x", "y", "z"), "was").rename({"value": "wert"})
    frame.write_csv(path := tmp_path / "a.csv")
    with pytest.raises(InputError, match=r'line 77: was is .y.*channel_column = "was".*trial_column = "was"'):
        read(path, ReadOptions(kind="signals"))
    assert read(path, ReadOptions(kind="signals", channel_column="was")).names == ("x", "y", "z")
    assert len(read_all(path, ReadOptions(kind="signals", trial_column="was"))) == 3


@pytest.mark.parametrize("shape", ["people take turns", "trials without a clock", "melted"])
def test_no_private_person_decides_how_another_is_read(tmp_path, shape):
    change, data = SHAPES[shape]
    odd = {"x": "1,5", "y": "ERR", "z": "", "activity": "NULL"}
    spoilt = study().with_columns(
        pl.when(pl.col("subject") == 1).then(pl.lit(cell)).otherwise(pl.col(name).cast(str)).alias(name)
        for name, cell in odd.items()
    )
    private = {"privacy": {"epsilon": 8, "unit": "person"}, "federation": {"split": "person"}}
    data = data | {"label_column": "activity", "test_people": [10], "classes": LABELS, "offset": 0}
    for frame in (study(), spoilt, study().filter(pl.col("subject") != 1)):
        change(frame).write_csv(path := tmp_path / "all.csv")
        assert [one for one in windows(opened(path, private, **data).train) if one[0] == "2"] == first_windows([2])


def test_an_export_reads_such_a_table_again(tmp_path, fedta):
    melted(study().rename({"subject": "who"})).write_csv(path := tmp_path / "all.csv")
    data = DATA | {"path": str(path), "label_column": "activity", "person_column": "who", "test_people": [2, 10]}
    federation = {"split": "person", "rounds": 1, "local_epochs": 1, "resolutions": [1]}
    config = {"data": data | {"validation": 0}, "model": {"hidden": [4]}, "federation": federation}
    with patch.object(Measurer, "check_in_lava"):
        package.run(config, out=tmp_path / "run")
    (network,) = (tmp_path / "run").rglob("*.net")
    scored = json.loads(fedta("simulate", network, "--data", path, "--json").stdout)
    assert (scored["samples"], set(scored["people"])) == (8, {"2", "10"})
    timeline = ("simulate", network, "--data", path, "--timeline", tmp_path / "out.csv", "--hop", "1s")
    assert "--person" in fedta(*timeline).stderr
    assert fedta(*timeline, "--person", "1").returncode == 0 and len(pl.read_csv(tmp_path / "out.csv")) == 4


FOOTERS = [
    "End of recording",
    "75 samples",
    "Samples:,75",
    "Mean,1,1,37",
    ",75,75,2778.7",
    "-----\nSaved 1 May 09:30:00",
]
FOOTERS += ["\nExported by Logger 2.1, on, a, Monday, at, noon\nDuration,1.5 s"]


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize("private", [False, True])
def test_a_footer_is_left_out(tmp_path, footer, private):
    frame, path = study().head(ROWS).select("time_s", "x", "y", "z"), tmp_path / "a.csv"
    path.write_text(frame.write_csv() + footer + "\n")
    assert read(path, ReadOptions(kind="signals", private=private)).values.T.tolist() == frame.to_numpy().tolist()
    if not footer.startswith(","):
        path.write_text(frame.rename({"time_s": "w"}).write_csv() + footer + "\n")
        assert len(read(path, ReadOptions(kind="signals", rate_hz=50, private=private)).times_ns) == ROWS


@pytest.mark.parametrize(
    ("last", "refused"), [("1.5,,,", None), ("1.5,1,1,75,end", None), (",1,1,9", "time_s is empty")]
)
def test_a_last_row_that_may_be_a_sample_is_no_footer(tmp_path, last, refused):
    frame, path = study().head(ROWS).select("time_s", "x", "y", "z", "activity"), tmp_path / "a.csv"
    path.write_text(frame.write_csv() + last + "\n")
    if refused:
        with pytest.raises(InputError, match=f"line 77: {refused}"):
            read(path, ReadOptions(kind="signals"))
    else:
        assert len(read(path, ReadOptions(kind="signals")).times_ns) == ROWS + 1
    path.write_text(frame.select("activity", "x", "z").write_csv() + "max,1,3\n")
    assert len(read(path, ReadOptions(kind="signals", rate_hz=50)).times_ns) == ROWS + 1


def write_sensor(path, rate_hz, start, origin=1_700_000_000):
    """Write a sensor whose value is 20 times the time since `origin`, until 4.1 s."""
    path.parent.mkdir(parents=True, exist_ok=True)
    times = np.arange(start, 4.1, 1 / rate_hz)
    path.write_text("time (s),x\n" + "".join(f"{origin + time:.4f},{20 * time:.3f}\n" for time in times))


@pytest.mark.parametrize(("rate_hz", "start"), [(100, 1.003), (40, 1.0), (333, 0.999)])
@pytest.mark.parametrize(
    ("names", "files"),
    [(("Accelerometer", "Gyroscope"), "{person}/{label}/*.csv"), ("ab", "{person}/{label}/{sensor}.csv")],
)
def test_sensors_are_joined_by_time(tmp_path, rate_hz, start, names, files):
    for folder in (tmp_path / person / label for person, label in product("pq", LABELS)):
        write_sensor(folder / f"{names[0]}.csv", 100, 0)
        write_sensor(folder / f"{names[1]}.csv", rate_hz, start)
        if names != "ab":
            (folder / "Metadata.csv").write_text("version,device name\n2,phone\n")
    dataset = opened(tmp_path, files=files)
    assert dataset.reading.encoder.columns == tuple(f"{name.lower()} x" for name in names)
    starts = [steps[0] for _, _, steps in windows(dataset.test)]
    assert starts == [[20, 20], [40, 40], [60, 60]] * 2
    alone = open_path(folder / f"{names[1]}.csv", dataset.reading.for_scoring())
    assert next(alone.test.frames(20 * MS).chunks(1)).sample(0)[0].tolist() == [20, 20]

    write_sensor(folder / f"{names[1]}.csv", rate_hz, start, origin=0)
    with pytest.raises(InputError, match="share no time"):
        opened(tmp_path, files=files)


def test_a_row_for_each_window_is_sent_to_the_example_in_the_docs(tmp_path, monkeypatch):
    rng, labels = np.random.default_rng(0), np.tile(np.repeat(LABELS, 10), 3)
    (tmp_path / "signals").mkdir()
    for axis in "xyz":
        phases = np.where(labels == "sit", 0.1, 0.5)[:, None] * np.arange(50) + rng.uniform(0, 6, (60, 1))
        np.savetxt(tmp_path / "signals" / f"{axis}.txt", np.sin(phases) + 2 * (labels == "sit")[:, None])
    np.savetxt(tmp_path / "labels.txt", labels, "%s")
    np.savetxt(tmp_path / "people.txt", np.repeat(["p1", "p2", "p3"], 20), "%s")
    with pytest.raises(InputError, match=r'"A row for each window" in docs/python\.md'):
        opened(tmp_path, files="signals/*.txt", header=False, rate_hz=50)

    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    example = re.search(r"### A row for each window.*?```python\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    exec(example.replace("rate_hz=50", "rate_hz=50, hidden=[16], rounds=3"), found := {})
    assert found["X"].shape == (60, 50, 3) and found["accuracy"] >= 0.9
