"""A faulty sensor gives the same answers in a file and in a stream, however the stream is cut into pushes."""

import json
from dataclasses import replace

import numpy as np
import pytest

import fedta as api
from fedta import InputError
from fedta.config.load import load_config
from fedta.encoders import restored
from fedta.stages.given_data import TestData as Data, open_given
from fedta.stages.load import open_data
from fedta.stages.simulate import simulate
from fedta_export import read_netx, write_netx
from tests.support.logs import CONTINUOUS, POSTURES

ROW, COLUMNS = np.arange(300), ["ax", "ay", "az"]
SECONDS, LABELS = ROW / 50, np.repeat(list(POSTURES), 100)
VALUES = (np.array([POSTURES[name] for name in LABELS]) + np.random.default_rng(0).normal(0, 0.5, (300, 3))).round(3)


def changed(place, value):
    values = VALUES.copy()
    values[place] = value
    return values


def write(path, seconds, values):
    path.parent.mkdir(exist_ok=True)
    rows = (f"{t:.4f},{x},{y},{z},{name}\n" for t, (x, y, z), name in zip(seconds, values, LABELS, strict=True))
    path.write_text("time (s),ax,ay,az,label\n" + "".join(rows))
    return path


def streamed(file, seconds, values, size):
    stream, edges = api.Stream(file, columns=COLUMNS), range(size, len(values), size)
    pieces = zip(np.split(values, edges), np.split(seconds, edges), strict=True)
    return [answer for piece in pieces for answer in stream.push(*piece)] + stream.finish()


def answers(file, tmp_path, seconds=SECONDS, values=VALUES):
    """Return the labels of the windows, once the file and the streams have agreed on them."""
    _, result = simulate(open_given(file, Data(str(write(tmp_path / "a.csv", seconds, values)), timeline=True)))
    live = streamed(file, seconds, values, 300)
    assert live == streamed(file, seconds, values, 1) == streamed(file, seconds, values, 17)
    assert [answer[:2] for answer in live] == result.spans_seconds
    assert [answer.confidence for answer in live] == pytest.approx(result.confidences, abs=1e-3)
    assert [answer.label for answer in live] == result.answers
    return result.answers


def with_encoder(run, tmp_path, **changes):
    network = read_netx(run.path / "export/r1.net")
    encoding = replace(network.encoding, encoder=replace(restored(network.encoding.encoder, ""), **changes).stored())
    write_netx(replace(network, encoding=encoding), file := tmp_path / "changed.net")
    return file


@pytest.fixture
def file(run):
    return run.path / "export/r1.net"


def clear(labels):
    """Return the answers for windows that lie within one posture."""
    return [labels[n] for n in (0, 4, 8, 10, 14, 18, 20, 24, 28)]


@pytest.mark.parametrize(
    ("seconds", "values"),
    [
        (ROW // 10 / 5, VALUES),
        (ROW // 15 * 0.3 + ROW % 15 * 0.0002, VALUES),
        (SECONDS, changed(np.s_[::7], -9999)),
        (SECONDS, changed(np.s_[3::7, 1], 65535)),
        (SECONDS, changed(np.s_[3::7, 0], np.nan)),
    ],
    ids=["shared times", "bursts", "sentinel rows", "sentinels", "missing values"],
)
def test_a_fault_changes_no_answer(file, tmp_path, seconds, values):
    assert clear(answers(file, tmp_path, seconds, values)) == np.repeat(list(POSTURES), 3).tolist()


@pytest.mark.parametrize("start", [0, 30])
@pytest.mark.parametrize("steady", [(), None], ids=["recorded", "not recorded"])
def test_a_stuck_signal_sends_nothing(run, tmp_path, start, steady):
    file = with_encoder(run, tmp_path, steady=steady)
    offset = read_netx(file).encoding.encoder.settings["offsets"][0]
    silent = changed(np.s_[start:, 0], offset + 1e-6 * (ROW[start:] % 2))
    assert answers(file, tmp_path, values=changed(np.s_[start:, 0], 156.9)) == answers(file, tmp_path, values=silent)


def test_a_column_that_stops_is_a_gap(file, tmp_path):
    assert answers(file, tmp_path, values=changed(np.s_[100:200, 1], -9999)) == ["lie"] * 9 + ["stand"] * 9


@pytest.mark.parametrize("stray", [np.s_[0], np.s_[120], np.s_[120:125]])
@pytest.mark.parametrize("size", [1, 11])
def test_a_time_far_ahead_is_left_out(file, stray, size):
    ahead = SECONDS.copy()
    ahead[stray] += 3600
    without = streamed(file, np.delete(SECONDS, stray), np.delete(VALUES, stray, axis=0), 300)
    assert streamed(file, ahead, VALUES, size) == without and len(without) >= 28


@pytest.mark.parametrize("steady", [(), None], ids=["recorded", "not recorded"])
def test_a_frozen_sensor_gets_no_class(run, fedta, tmp_path, steady):
    file = with_encoder(run, tmp_path, steady=steady)
    labels = answers(file, tmp_path, values=changed(np.s_[50:200], VALUES[50]))
    assert labels[:5] == ["lie"] * 5 and set(labels[6:20]) == {"unknown"} and labels[20:] == ["stand"] * 9
    shown = json.loads(fedta("simulate", file, "--data", tmp_path / "a.csv", "--json").stdout)
    assert shown["answers"] == labels and shown["accuracy"] == 1


def test_a_sensor_that_rested_in_training_may_rest(run, file, tmp_path):
    coarse = (VALUES / 5).round() * 5
    for person in ("p1", "p2"):
        write(tmp_path / person / "a.csv", SECONDS, coarse + 5 * (ROW[:, None] % 100 > 80))
    found = open_data(load_config({"data": CONTINUOUS | {"path": tmp_path, "test_people": ["p2"]}})).reading.encoder
    assert found.steady == tuple(COLUMNS) and read_netx(file).encoding.encoder.settings["steady"] == []
    assert "unknown" in answers(file, tmp_path, values=coarse)
    for steady in (found.steady, None):
        labels = answers(with_encoder(run, tmp_path, steady=steady), tmp_path, values=coarse)
        assert clear(labels) == np.repeat(list(POSTURES), 3).tolist()


@pytest.mark.parametrize(
    ("gravity", "factor", "words"), [(None, 1 / 9.81, "in g, but"), (1.0, 1, "in m/s², but .* in g")]
)
def test_another_unit_is_refused_before_any_answer(run, file, tmp_path, gravity, factor, words):
    file = with_encoder(run, tmp_path, gravity=gravity) if gravity else file
    with pytest.raises(InputError, match=words):
        open_given(file, Data(str(write(tmp_path / "a.csv", SECONDS, VALUES * factor))))
    stream = api.Stream(file, columns=COLUMNS)
    with pytest.raises(InputError, match=words):
        for row in range(30):
            assert not stream.push(VALUES[row] * factor, SECONDS[row])
    with pytest.raises(InputError, match=words):
        stream.finish()
