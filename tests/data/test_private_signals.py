"""A private sample of signals is encoded from its own rows alone."""

import numpy as np
import pytest

from fedta.config.load import load_config
from fedta.stages.load import open_data

MS = 10**6
ENCODERS = {"value": {"offset": [0, 9.8], "scale": 2}, "delta": {"threshold": 0.25}}


def frames(root, values, encoder, private=True):
    """Return the training windows [window, step, channel] of a log that has these values at 100 Hz."""
    for split, rows in (("train", values), ("test", signals())):
        (root / split).mkdir(exist_ok=True)
        lines = (f"{n / 100},{ax},{az},{'ab'[n // 200]}\n" for n, (ax, az) in enumerate(rows))
        (root / split / "log.csv").write_text("time (s),ax,az,label\n" + "".join(lines))
    data = {"source": "signals", "path": root, "label_column": "label", "window": "400ms", "dt": "20ms"}
    data |= {"columns": ["ax", "az"], "classes": ["a", "b"]} | ENCODERS[encoder]
    config = load_config({"data": data} | ({"privacy": {"epsilon": 3}} if private else {}))
    train = open_data(config).split("train")
    return train.frames(20 * MS).select(np.arange(len(train))).padded(np.int32)


def signals():
    t = np.arange(400) / 100
    return np.c_[2 * np.sin(9 * t), 9.8 + np.cos(7 * t)].round(3).astype(object)


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(
    ("place", "value"),
    [
        (np.s_[0], 5.0),  # the level at which delta modulation starts
        (np.s_[39], 50.0),  # the last row, from which a line would run into the next window
        (np.s_[5, 0], -9000.0),  # beside it, the sentinel below would look like a value
        (np.s_[:40, 1], ""),  # a gap in one column
        (np.s_[:40, 1], 0.0),  # the start of a stuck sensor
        (np.s_[:40:2], 1e25),  # far too many events
        (np.s_[3, 0], "oops"),
    ],
)
def test_a_change_in_one_window_leaves_the_others(tmp_path, encoder, place, value):
    values = signals()
    values[210, 0], values[40:50, 1] = -9999, 0
    before = frames(tmp_path, values, encoder)
    values[place] = value
    after = frames(tmp_path, values, encoder)
    assert len(before) == 10 and ((after[0] != before[0]).any() or value == "oops")
    np.testing.assert_array_equal(after[1:], before[1:])


@pytest.mark.parametrize("encoder", ENCODERS)
def test_the_input_is_nearly_that_of_a_run_without_privacy(tmp_path, encoder):
    private, plain = (frames(tmp_path, signals(), encoder, private) for private in (True, False))
    if encoder == "delta":  # compare the levels, each of which is within a threshold of the signal
        private, plain = ((events[..., 2:] - events[..., :2]).cumsum(axis=1) for events in (private, plain))
    assert np.abs(private - plain).max() <= 2 and np.abs(plain).max() >= 8
