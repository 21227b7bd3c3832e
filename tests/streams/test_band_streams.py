"""A network on bands, from its netx file: on a timeline and on a stream, at the training rate and at others."""

import json

import numpy as np
import pytest

from fedta import InputError, Stream, run

PITCHES_HZ = {"low": 60, "high": 130}
LABELS = ["low"] * 5 + ["high"] * 5


def recorded(path, rate_hz, seed=0):
    """Write a second of each class's hum, on an offset, and return the times and the values."""
    seconds = np.arange(2 * rate_hz) / rate_hz
    labels = np.where(seconds < 1, "low", "high")
    noise = np.random.default_rng(seed).normal(0, 0.1 * np.sqrt(rate_hz / 1000), len(seconds))
    values = 3 + np.sin(2 * np.pi * seconds * [PITCHES_HZ[label] for label in labels]) + noise
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (f"{time:.9f},{value:.17g},{label}" for time, value, label in zip(seconds, values, labels, strict=True))
    path.write_text("\n".join(["time_s,hum,label", *rows]))
    return seconds, values


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    root = tmp_path_factory.mktemp("hums")
    for number in range(8):
        recorded(root / "data" / ("train" if number else "test") / f"{number}.csv", 1000, number)
    data = {"source": "signals", "path": root / "data", "label_column": "label", "window": "200ms", "encoder": "bands"}
    training = {"model": {"hidden": [16]}, "federation": {"rounds": 3, "local_epochs": 8, "resolutions": [1]}}
    return run({"data": data} | training, root / "run").path / "export/r1.net"


@pytest.mark.parametrize("rate_hz", [512, 1000, 4410])
def test_a_timeline_and_a_stream_agree_at_any_rate_that_training_prepared_for(file, tmp_path, fedta, rate_hz):
    seconds, values = recorded(tmp_path / "a.csv", rate_hz, seed=9)
    assert json.loads(fedta("simulate", file, "--data", tmp_path / "a.csv", "--json").stdout)["answers"] == LABELS
    stated, timed = Stream(file, rate_hz=rate_hz), Stream(file)
    whole = stated.push(values) + stated.finish()
    parts = np.array_split(np.arange(len(values)), 37)
    assert [answer for n in parts for answer in timed.push(values[n], seconds[n])] + timed.finish() == whole
    assert [answer.label for answer in whole] == LABELS


def test_a_lower_rate_is_refused_before_any_answer(file, tmp_path, fedta):
    seconds, values = recorded(tmp_path / "a.csv", 300)
    words = r"hum is sampled at 300 Hz, but the network needs a sample rate of at least \d+"
    with pytest.raises(InputError, match=words):
        Stream(file, rate_hz=300)
    for rows in (60, 600):  # a lone window is refused too
        stream = Stream(file)
        with pytest.raises(InputError, match=words):
            assert not stream.push(values[:rows], seconds[:rows]) + stream.finish()
    refused = fedta("simulate", file, "--data", tmp_path / "a.csv")
    assert refused.returncode and "hum is sampled at 300 Hz" in refused.stderr
