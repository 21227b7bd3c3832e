"""Every format of signals gives the values and times that were written to it, or one message."""

import datetime
import json

import cbor2
import edfio
import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io
import soundfile
import wfdb
import xlsxwriter

from fedta import InputError
from fedta.config.load import load_config
from fedta.readers import ReadOptions, limits, read
from fedta.readers.signals import select
from fedta.stages.load import open_data

HZ, AXES, SECOND = 50, ["x", "y", "z"], 10**9
WAVES = np.round(np.random.default_rng(0).uniform(-0.9, 0.9, (200, 3)), 3)
TIMES = np.arange(len(WAVES)) / HZ


def signal(values, name, rate_hz=HZ, unit="g", kind=edfio.EdfSignal, largest=1):
    return kind(values, rate_hz, label=name, physical_dimension=unit, physical_range=(-largest, largest))


def write_wfdb(path, values=WAVES, unit="g"):
    wfdb.wrsamp(path.stem, HZ, [unit] * 3, AXES, values, fmt=["16"] * 3, write_dir=str(path.parent))


def write_sheets(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 0, row)


def write_mat73(path, **variables):
    """MATLAB's HDF5 has its arrays transposed, and a header in the place that HDF5 leaves to its users."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            file.create_dataset(name, data=np.atleast_2d(array).T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def impulse(values=WAVES, unit="g"):
    sensors = [{"name": name, "units": unit} for name in AXES]
    return {"protected": {}, "payload": {"interval_ms": 1000 / HZ, "sensors": sensors, "values": values.tolist()}}


COLUMNS = dict(zip(AXES, WAVES.T, strict=True))
WRITERS = {
    "a.edf": lambda path: edfio.Edf([signal(COLUMNS[name], name) for name in AXES]).write(path),
    "a.bdf": lambda path: edfio.Bdf([signal(COLUMNS[name], name, kind=edfio.BdfSignal) for name in AXES]).write(path),
    "a.dat": write_wfdb,
    "vectors.mat": lambda path: scipy.io.savemat(
        path, COLUMNS | {"Fs": HZ, "rate": 15, "rpm": 900, "gains": [1, 2, 3]}
    ),
    "struct.mat": lambda path: scipy.io.savemat(path, {"rec": {"acc": WAVES.T, "t": TIMES, "channels": AXES}}),
    "new.mat": lambda path: write_mat73(path, acc=WAVES, fs=float(HZ)),
    "a.parquet": lambda path: pl.DataFrame({"time_s": TIMES} | COLUMNS).write_parquet(path),
    "a.xlsx": lambda path: write_sheets(path, data=[["time_s", *AXES], *np.c_[TIMES, WAVES]]),
    "a.npy": lambda path: np.save(path, WAVES),
    "a.npz": lambda path: np.savez(path, **COLUMNS, sample_rate=HZ),
    "a.json": lambda path: path.write_text(json.dumps(impulse())),
    "a.cbor": lambda path: path.write_bytes(cbor2.dumps(impulse())),
    "a.wav": lambda path: soundfile.write(path, WAVES, HZ),
}
NEEDS = {"a.npy": {"rate_hz": HZ, "column_names": tuple(AXES)}, "new.mat": {"column_names": tuple(AXES)}}
NEEDS["a.wav"] = NEEDS["new.mat"]


def signals(path, columns=(), **stated):
    options = ReadOptions(kind="signals", columns=tuple(columns), **stated)
    recording = read(path, options)
    return select(recording, columns, options) if columns else recording


def opened(root, **data):
    return open_data(
        load_config({"data": {"source": "signals", "path": root, "encoder": "value", "dt": "20ms"} | data})
    )


def placed(root, name):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return root / name


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_its_values_and_times(tmp_path, name):
    WRITERS[name](path := placed(tmp_path, f"a folder [1]/{name}"))
    recording = signals(path, AXES, **NEEDS.get(name, {}))
    assert np.array_equal(recording.times_ns, np.arange(200) * 20_000_000)
    assert np.allclose(recording.values, WAVES.T, atol=1e-4) and recording.timing.duration_ns == 4 * SECOND


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole = path.read_bytes()
    cases = [(whole[: int(share * len(whole)) | 1], "cut off") for share in (0.01, 0.3, 0.6, 0.98)]
    cases += [(b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"), (b"", "is empty|holds 0.0%")]
    if name != "a.dat":  # which has no signature
        cases += [(b"time,x,y,z\n" + b"0,1,2,3\n" * 100, r"text.*\.csv"), (b"\xd0\xcf\x11\xe0" + bytes(600), "old")]
    for content, cause in cases:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            signals(path, **NEEDS.get(name, {}))


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_past_the_limit_is_refused(tmp_path, name, monkeypatch):
    WRITERS[name](path := tmp_path / name)
    monkeypatch.setattr(limits, "MAX_VALUES", 500)
    with pytest.raises(InputError, match="the limit for one file is 500"):
        signals(path, **NEEDS.get(name, {}))


def test_a_binary_file_that_no_reader_takes_is_named(tmp_path):
    (tmp_path / "a.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(range(200)))
    WRITERS["a.parquet"](tmp_path / "a.csv")
    write_wfdb(tmp_path / "a.dat")
    (tmp_path / "a.hea").unlink()
    for name, cause in (("a.xls", r"Save it as \.xlsx"), ("a.csv", r"suffix \.parquet"), ("a.dat", r"header a\.hea")):
        with pytest.raises(InputError, match=cause):
            signals(tmp_path / name)


def test_a_pickle_is_not_opened(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"x": 1}]))
    with pytest.raises(InputError, match="pickled"):
        signals(tmp_path / "a.npy")


def test_edf_channels_at_other_rates_keep_their_own_times(tmp_path):
    fast, slow = np.linspace(-1, 1, 512), np.linspace(1, -1, 400)
    notes = [edfio.EdfAnnotation(0.5, 1.0, "walk"), edfio.EdfAnnotation(1.75, None, "step")]
    edfio.Edf([signal(fast, "fast", 256), signal(slow, "slow", 200)], annotations=notes).write(
        path := tmp_path / "a.edf"
    )
    both = signals(path)
    for values, written, rate_hz in zip(both.values, (fast, slow), (256, 200), strict=True):
        known = np.isfinite(values)
        assert np.allclose(values[known], written, atol=1e-4)
        assert np.allclose(both.times_ns[known], np.arange(len(written)) * 1e9 / rate_hz, rtol=0, atol=1)
    alone = select(both, ["slow"], ReadOptions())
    assert alone.values.shape == (1, 400) and alone.timing.period_ns == 5_000_000
    assert both.timing.labels.spans.tolist() == [[SECOND // 2, 3 * SECOND // 2]]
    assert (both.timing.points.times.tolist(), both.timing.points.names.tolist()) == ([1_750_000_000], ["step"])


def test_a_slower_channel_lacks_no_values(tmp_path, caplog):
    for number, name in enumerate(["train/a", "train/b", "test/a"]):
        channels = [signal(WAVES[:, number], "fast"), signal(WAVES[:160, number - 1], "slow", 40)]
        edfio.Edf(channels).write(placed(tmp_path, f"{name}/r.edf"))
    (table,) = opened(tmp_path).tables
    assert (table.rate_hz, table.gaps) == (HZ, 0) and "lack" not in caplog.text


def test_a_discontinuous_edf_file_keeps_its_gap(tmp_path):
    whole = edfio.Edf([signal(WAVES[:, 0], "x")], annotations=[edfio.EdfAnnotation(8.5, None, "late")]).to_bytes()
    whole = (
        whole.replace(b"EDF+C", b"EDF+D").replace(b"+2\x14\x14", b"+7\x14\x14").replace(b"+3\x14\x14", b"+8\x14\x14")
    )
    (tmp_path / "a.edf").write_bytes(whole)
    recording = signals(tmp_path / "a.edf")
    assert recording.times_ns[[99, 100]].tolist() == [1_980_000_000, 7 * SECOND]
    assert recording.timing.gaps.tolist() == [[2 * SECOND, 7 * SECOND]]
    assert recording.timing.points.times.tolist() == [8_500_000_000]


def test_hypnograms_label_their_own_recordings(tmp_path):
    for night, stage in enumerate(["wake", "sleep"]):
        edfio.Edf([signal(WAVES[:, night], "eeg")]).write(placed(tmp_path, f"train/N{night}E0-PSG.edf"))
        edfio.Edf([], annotations=[edfio.EdfAnnotation(0, 2 + 2 * night, stage)]).write(
            tmp_path / f"train/N{night}EC-Hypnogram.edf"
        )
    edfio.Edf([signal(WAVES[:, 2], "eeg")], annotations=[edfio.EdfAnnotation(0, 4, "wake")]).write(
        placed(tmp_path, "test/a.edf")
    )
    dataset = opened(tmp_path, window="1s")
    assert sorted(dataset.classes[label] for label in dataset.train.labels) == 4 * ["sleep"] + 2 * ["wake"]


def test_biosemi_triggers_are_points_and_no_signal(tmp_path):
    codes = np.zeros(200)
    codes[50:55], codes[120:125] = 3, 12
    full = (-(2**23), 2**23 - 1)
    status = edfio.BdfSignal(codes + 2**20, HZ, label="Status", physical_range=full)
    edfio.Bdf([signal(WAVES[:, 0], "x", kind=edfio.BdfSignal), status]).write(tmp_path / "a.bdf")
    recording = signals(tmp_path / "a.bdf")
    assert recording.names == ("x",) and recording.timing.points.names.tolist() == ["3", "12"]
    assert recording.timing.points.times.tolist() == [SECOND, 2_400_000_000]


def test_wfdb_segments_frames_invalid_samples_and_annotations(tmp_path):
    frames = np.arange(300, dtype="<i2").reshape(100, 3)  # two samples of ECG, then one of breath
    frames[10, 2] = -32768
    for part in ("r_1", "r_2"):
        frames.tofile(tmp_path / f"{part}.dat")
        lines = [
            f"{part} 2 100 100",
            f"{part}.dat 16x2 10/mV 16 0 0 0 0 ecg",
            f"{part}.dat 16 1(2)/l 16 0 0 0 0 breath",
        ]
        (tmp_path / f"{part}.hea").write_text("\n".join(lines))
    (tmp_path / "r_layout.hea").write_text("r_layout 2 100 0\n~ 0x2 10/mV 16 0 0 0 0 ecg\n~ 0 1/l 16 0 0 0 0 breath\n")
    (tmp_path / "r.hea").write_text("r/4 2 100 400\nr_layout 0\nr_1 100\n~ 200\nr_2 100\n")
    wfdb.wrann("r", "qrs", np.array([20, 350]), ["N", "V"], write_dir=str(tmp_path))
    wfdb.wrann("r", "rhy", np.array([0, 310]), ["+", "+"], aux_note=["(N", "(AFIB"], write_dir=str(tmp_path))

    ecg, breath = (signals(tmp_path / "r.hea", [name], label_column="qrs") for name in ("ecg", "breath"))
    assert np.allclose(ecg.values[0], np.tile(frames[:, :2].ravel() / 10, 2))
    assert ecg.times_ns[[1, 200]].tolist() == [5_000_000, 3 * SECOND]
    assert np.array_equal(breath.values[0, 9:12], [27, np.nan, 33], equal_nan=True)
    assert ecg.timing.points.times.tolist() == [200_000_000, 3_500_000_000]
    rhythms = signals(tmp_path / "r.hea", label_column="rhy").timing.labels
    assert (rhythms.names.tolist(), (rhythms.spans / 1e9).tolist()) == (["N", "AFIB"], [[0, 3.1], [3.1, 4]])
    with pytest.raises(InputError, match="annotator's suffix: qrs, rhy"):
        signals(tmp_path / "r.hea", label_column="annotations")
    wfdb.wrann("r", "odd", np.array([0, 9]), ['"', "N"], aux_note=["## by me", ""], write_dir=str(tmp_path))
    with pytest.raises(InputError, match="comment"):
        signals(tmp_path / "r.hea", label_column="odd")
    (tmp_path / "r.qrs").write_bytes((tmp_path / "r.qrs").read_bytes()[:-4])
    with pytest.raises(InputError, match=r"r\.qrs is cut off"):
        signals(tmp_path / "r.hea", label_column="qrs")


@pytest.mark.parametrize("files", [None, "*/{label}/*", "*/{label}/*.dat", "*/{label}/*.hea"])
def test_a_wfdb_record_counts_once(tmp_path, files, caplog):
    for number, name in enumerate(["train/a", "train/b", "test/a"]):
        write_wfdb(placed(tmp_path, f"{name}/r.hea"), np.roll(WAVES, number, axis=1))
        (tmp_path / name / "r.xws").write_text("view")
    (tmp_path / "RECORDS").write_text("r\n")
    dataset = opened(tmp_path, files=files)
    assert (len(dataset.train), len(dataset.test)) == (2, 1) and "not recordings" not in caplog.text


def write_bearings(root, ends):
    for number, name in enumerate(["train/a", "train/b", "test/a"]):
        arrays = {f"X{100 + number}_{end}_time": WAVES[:, [place]] + number for place, end in enumerate(ends)}
        scipy.io.savemat(placed(root, f"{name}/r.mat"), arrays | {f"X{100 + number}RPM": 1797})


def test_patterns_choose_among_arrays_whose_names_differ(tmp_path):
    write_bearings(tmp_path, ["DE", "FE"])
    with pytest.raises(InputError, match=r"neither a sample rate.*data\.rate_hz"):
        opened(tmp_path)
    with pytest.raises(InputError, match=r"X100_DE_time, X100_FE_time.*data\.columns"):
        opened(tmp_path, rate_hz=HZ)
    chosen = opened(tmp_path, rate_hz=HZ, columns=["*_FE_time"]).reading.encoder
    assert chosen.columns == ("*_FE_time",) and chosen.offsets[0] == pytest.approx(0.5, abs=0.1)
    assert opened(tmp_path, rate_hz=HZ, columns=["*_time"]).reading.encoder.columns == ("X*_DE_time", "X*_FE_time")
    write_bearings(tmp_path, ["DE"])
    assert opened(tmp_path, rate_hz=HZ).shape == (1,)


@pytest.mark.parametrize(
    ("columns", "places"), [(["emg*"], [0, 1]), (["emg[2-9]"], [1]), (["a[0]"], [2]), (["x*"], [4]), (["*"], range(6))]
)
def test_patterns_of_columns_give_way_to_names(tmp_path, columns, places):
    for name in ("train/a", "train/b", "test/a"):
        rows = np.c_[TIMES, np.tile(WAVES, 2) / 10 + 10 * np.arange(6)]
        header = "time_s,emg1,emg2,a[0],a0,x*,xy"
        np.savetxt(placed(tmp_path, f"{name}/r.csv"), rows, delimiter=",", header=header, comments="")
    encoder = opened(tmp_path, columns=columns).reading.encoder
    assert sorted(round(offset / 10) for offset in encoder.offsets) == list(places)


def test_several_matrices_need_a_choice_and_bring_their_labels(tmp_path):
    stored = {"emg": WAVES, "glove": WAVES[:, :2], "stimulus": np.repeat([1, 2], 100), "frequency": HZ}
    scipy.io.savemat(path := tmp_path / "a.mat", stored)
    with pytest.raises(InputError, match=r"emg \(200 × 3\), glove \(200 × 2\).*data\.columns"):
        signals(path)
    recording = read(path, ReadOptions(kind="signals", columns=("emg",), label_column="stimulus"))
    assert recording.headers == ("emg_1", "emg_2", "emg_3", "stimulus")
    assert recording.timing.labels.spans.tolist() == [[0, 2 * SECOND], [2 * SECOND, 4 * SECOND]]


def test_arrays_at_their_own_rates_are_joined_by_time(tmp_path):
    stored = {"emg": WAVES[:, 0], "acc": WAVES[:50, 1], "fs_emg": 200, "accFs": HZ}
    scipy.io.savemat(path := tmp_path / "a.mat", stored)
    recording = signals(path, ["emg", "acc"])
    assert np.array_equal(recording.values[1, ::4], WAVES[:50, 1]) and recording.timing.duration_ns == SECOND
    scipy.io.savemat(path, stored | {"accFs": 200})
    with pytest.raises(InputError, match="differ in length"):
        signals(path, ["emg", "acc"])


def test_parquet_keeps_every_digit_of_its_times_and_values(tmp_path):
    steps, values = np.arange(200) * 83_333, np.random.default_rng(1).normal(size=200)
    clocks = [
        pl.Series("when", 1_700_000_000_123_456_789 + steps).cast(pl.Datetime("ns", "Europe/Oslo")),
        pl.Series("timestamp", 1_700_000_000_123_456_789 + steps),
        pl.Series("__index_level_0__", steps).cast(pl.Duration("ns")),
    ]
    for clock in clocks:
        labels = pl.Series("label", 100 * ["sit"] + 100 * ["run"], pl.Categorical)
        pl.DataFrame([clock, pl.Series("x", values), labels]).write_parquet(tmp_path / "a.parquet")
        recording = signals(tmp_path / "a.parquet", ["x"], label_column="label")
        assert np.array_equal(recording.times_ns, steps) and np.array_equal(recording.values[0], values)
        assert recording.timing.labels.names.tolist() == ["sit", "run"]


@pytest.mark.parametrize("clock", [lambda time: time, datetime.datetime.time])
def test_a_workbook_is_read_as_its_table_would_be(tmp_path, clock):
    start, values = datetime.datetime(2026, 1, 31, 9, 30), [1.125, 1.2345678901234e-11] * 100
    rows = [[clock(start + datetime.timedelta(seconds=n / HZ)), x, "sit, still"] for n, x in enumerate(values)]
    table = [["Trial 4, left wrist"], [], ["Time", "x", "label"], *rows]
    write_sheets(path := tmp_path / "a.xlsx", notes=[["age", 31], ["mass", 70.5]], wrist=table)
    recording = signals(path, ["x"], label_column="label")
    assert np.array_equal(recording.times_ns, np.arange(200) * 20_000_000) and recording.values[0].tolist() == values
    assert recording.timing.labels.names.tolist() == ["sit, still"] and recording.lines[0] == 4
    write_sheets(path, wrist=table, ankle=table[:-50])
    with pytest.raises(InputError, match=r"wrist, ankle.*data\.sheet"):
        signals(path)
    assert len(signals(path, sheet="Ankle").times_ns) == 150


def test_an_edge_impulse_export_gives_its_labels_and_split(tmp_path):
    listed = []
    for number, (category, label) in enumerate([("training", "up"), ("training", "down"), ("testing", "down")]):
        (tmp_path / f"old.{number}.cbor").write_bytes(cbor2.dumps(impulse(np.roll(WAVES, number, axis=1))))
        listed.append({"path": f"old.{number}.cbor", "category": category, "label": {"type": "label", "label": label}})
    (tmp_path / "info.labels").write_text(json.dumps({"version": 1, "files": listed}))
    dataset = opened(tmp_path)
    assert dataset.classes == ("down", "up") and (len(dataset.train), dataset.test.labels.tolist()) == (2, [0])

    segments = [{"startIndex": 0, "endIndex": 49, "label": "up"}, {"startIndex": 50, "endIndex": 199, "label": "down"}]
    listed[2]["label"] = {"type": "multi-label", "labels": segments}
    (tmp_path / "info.labels").write_text(json.dumps({"version": 1, "files": listed, "": "longer"}))
    dataset = opened(tmp_path, window="1s")
    assert (len(dataset.train), dataset.test.labels.tolist()) == (8, [1, 0, 0, 0])


def test_what_lies_beside_the_recordings_is_no_recording(tmp_path):
    for number, name in enumerate(["train/a", "train/b", "test/a"]):
        edfio.Edf([signal(WAVES[:, number], "eeg")]).write(placed(tmp_path, f"{name}/r.edf"))
        (tmp_path / name / "r.json").write_text('{"SamplingFrequency": 50}')
        (tmp_path / name / "channels.tsv").write_text("name\tgain\neeg\t1\n")
        write_sheets(tmp_path / name / "notes.xlsx", notes=[["age", 31]])
    assert opened(tmp_path).reading.encoder.columns == ("eeg",)
    for name in ("train/a", "train/b", "test/a"):  # tables that were read before other formats were, still are
        pl.DataFrame({"time_s": TIMES, "x": WAVES[:, 0]}).write_csv(tmp_path / name / "channels.tsv", separator="\t")
        (tmp_path / name / "r.edf").rename(placed(tmp_path, f"{name}/raw/r.edf"))
    assert opened(tmp_path).reading.encoder.columns == ("x",)


def write_in_units(root, units):
    """Write the same three recordings of two classes, each in one of these units of acceleration or voltage."""
    sizes = {"g": 1, "m/s^2": 9.80665, "mg": 1000, "mV": 1, "uV": 1000}
    for number, (name, unit) in enumerate(zip(["train/a", "train/b", "test/a"], units, strict=True)):
        values = np.roll(WAVES, number, axis=1) / (np.pi + 4 * (number % 2)) + [0, 0, 1]
        placed(root, f"{name}/r.json").write_text(json.dumps(impulse(values * sizes[unit], unit)))
    return root


def inputs(dataset):
    return [split.frames(20_000_000).counts.toarray() for split in (dataset.train, dataset.test)]


@pytest.mark.parametrize("units", [("g", "m/s^2", "mg"), ("mV", "uV", "uV")])
def test_files_in_other_units_give_the_same_input(tmp_path, units):
    usual, mixed = write_in_units(tmp_path / "usual", [units[0]] * 3), write_in_units(tmp_path / "mixed", units)
    assert all(map(np.array_equal, inputs(opened(usual)), inputs(opened(mixed))))
    assert opened(mixed, units=units[1]).reading.encoder.offsets[2] == pytest.approx(
        1000 if "uV" in units else 9.8, 0.1
    )

    def of_clients(other):
        clients = [{"name": name, "path": str(path), "dt": "20ms"} for name, path in (("a", usual), ("b", other))]
        return open_data(load_config({"data": {"source": "signals", "encoder": "value"}, "clients": clients}))

    other = write_in_units(tmp_path / "other", [units[1]] * 3)
    assert all(map(np.array_equal, inputs(of_clients(usual)), inputs(of_clients(other))))


def test_a_unit_of_another_quantity_is_refused(tmp_path):
    with pytest.raises(InputError, match="x in mV, which cannot be converted to the g"):
        opened(write_in_units(tmp_path, ["g", "g", "mV"]))


def test_a_folder_without_recordings_says_what_it_holds(tmp_path):
    for name in ("a/1.xls", "a/2.xls", "b/1.tdms"):
        placed(tmp_path, name).write_bytes(b"?")
    with pytest.raises(InputError, match=r"no recordings.*2 \.xls, 1 \.tdms"):
        opened(tmp_path)
