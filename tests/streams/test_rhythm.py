"""The encoder "rhythm", on made-up heartbeats whose times and shapes are known."""

import numpy as np
import pytest

import fedta as api
from fedta.config import load_config
from fedta.encoders import pulses
from fedta.encoders.base import Chunk
from fedta.encoders.rhythm import RhythmEncoder, pulsed_columns
from fedta.stages.prepare import open_tested

ENCODER = RhythmEncoder(("ecg",), (0.0,), (0.2,))


def beats(kinds, period, rate_hz=250, size=1.0):
    """Return a recording's times and values, and its beats' seconds. S and V come a third early, and V is wide."""
    at = np.cumsum(period * np.array([1 if kind == "N" else 2 / 3 for kind in kinds]))
    seconds = np.arange(0, at[-1] + 1, 1 / rate_hz)
    values = 0.3 * np.sin(seconds) + np.random.default_rng(len(seconds)).normal(0, 0.005, len(seconds))
    for kind, time in zip(kinds, at, strict=True):
        values += np.exp(-(((seconds - time) / (0.045 if kind == "V" else 0.015)) ** 2))
        values += 0.2 * np.exp(-(((seconds - time - 0.25) / 0.06) ** 2))
    return np.rint(seconds * 1e9).astype(np.int64), size * values, at


def encoded(times_ns, values, cuts=()):
    parts = zip(np.split(times_ns, cuts), np.split(values[:, None], cuts), strict=True)
    chunks = [Chunk(times, part, int(times[-1])) for times, part in parts]
    return ENCODER.encoded([*chunks[:-1], chunks[-1]._replace(last=True)], None)


@pytest.mark.parametrize(("period", "rate_hz", "size"), [(0.6, 360, 1), (1.2, 128, -0.2), (0.9, 1000, 2)])
def test_a_beat_is_measured_against_its_own_recording(period, rate_hz, size):
    kinds = "N" * 20 + "S" + "N" * 5 + "V" + "N" * 3
    times_ns, values, at = beats(kinds, period, rate_hz, size)
    output = encoded(times_ns, values)
    np.testing.assert_array_equal(encoded(times_ns, values, [1, 77, 1500, 1501]).values, output.values)
    measures = output.values[:, 1:] // 256
    starts = np.flatnonzero(np.diff(measures[:, pulses.PULSE], prepend=0) > 0)[-25:]
    delays = output.times_ns[starts] / 1e9 - at[-25:]
    assert delays.min() > 0.1 and delays.max() < 0.2
    found, kinds = measures[starts], np.array([*kinds[-25:]])
    assert found[:, pulses.EARLY] == pytest.approx(np.where(kinds == "N", 0, pulses.TOP), abs=16)
    for channel in (pulses.UNLIKE, pulses.WIDER):
        assert found[kinds == "V", channel] > found[kinds != "V", channel].max() + 10


def test_frequent_early_beats_are_not_an_irregular_rhythm():
    def irregular(*recording):
        return encoded(*beats(*recording)[:2]).values[-300:, 1 + pulses.IRREGULAR].max() // 256

    assert irregular("NS" * 20, 0.9) < 10 and irregular("NSSS" * 10, 0.9) < 10
    assert irregular("N" * 40, np.random.default_rng(0).uniform(0.5, 1.1, 40)) > 20


def test_only_steep_and_alike_pulses_count():
    times_ns, ecg, _ = beats("N" * 15, 0.8, 1000)
    noise, seconds = np.random.default_rng(1).normal(size=len(ecg)), times_ns / 1e9
    others = [noise, np.sin(9 * seconds), noise * (seconds % 1 < 0.05), 0 * ecg, np.nan * ecg]
    assert pulsed_columns(times_ns, np.array([ecg, *others])).tolist() == [True] + [False] * 5
    assert pulsed_columns(times_ns[:3000], ecg[None, :3000]) is None
    assert "at least 80 Hz" in ENCODER.rate_objection([50.0])


def recorded(folder, every=1):
    """Write four people's beats, label every so many, and return the data section that reads them."""
    kinds = ("N" * 9 + "S") * 8
    for person, period in {"a": 0.9, "b": 1.0, "c": 1.2, "new": 0.6}.items():
        times_ns, values, at = beats(kinds, period)
        rows = map("{:.3f},{:.3f}".format, times_ns / 1e9, values)
        (folder / f"{person}.csv").write_text("\n".join(["time_s,ecg", *rows]))
        points = map("{0:.3f}\t{0:.3f}\t{1}".format, at[::every], kinds[::every])
        (folder / f"{person}.txt").write_text("\n".join(points))
    data = {"source": "signals", "path": str(folder), "files": "{person}.csv", "intervals": "*.txt", "dt": "20ms"}
    return data | {"window": "3s", "before": "2500ms", "test_people": ["new"]}


def test_early_beats_are_found_in_a_new_person_whose_usual_beats_are_as_fast(tmp_path):
    table = {"data": recorded(tmp_path), "model": {"hidden": [16]}, "federation": {"resolutions": [1], "rounds": 2}}
    run = api.run(table, tmp_path / "run", export=False)
    assert 'encoder = "rhythm"' in (run.path / "config.toml").read_text()
    assert run.results["resolutions"][0]["macro_f1"] > 0.9


@pytest.mark.parametrize(
    ("every", "settings", "before_ms", "after_ms"),
    [
        (1, {}, 160, 240),
        (1, {"dt": "30ms"}, 160, 320),  # four steps of 120 ms
        (1, {"before": "3s"}, 3000, 0),  # what leads up to a beat
        (9, {}, 2500, 500),  # starts of episodes
    ],
)
def test_only_a_labelled_pulse_loses_its_neighbours(tmp_path, every, settings, before_ms, after_ms):
    config = load_config({"data": recorded(tmp_path, every) | settings})
    dataset = open_tested(config)
    at = beats(("N" * 9 + "S") * 8, 0.6)[2][::every]
    span, point_ms = dataset.test.spans[-5], round(1000 * at[-5])
    assert (span["start"] / 1e6, span["end"] / 1e6) == pytest.approx((point_ms - before_ms, point_ms + after_ms))
    assert config.with_found(dataset.reading).reading().selection == dataset.reading.selection  # as an export has it
