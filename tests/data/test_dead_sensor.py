"""A sensor that is stuck must not drown the signals that work."""

import numpy as np
import pytest

from fedta.config.load import load_config
from fedta.stages.load import open_data


@pytest.mark.parametrize(("stuck_at", "level"), [(0, 0), (4095, 0), (1100, 8)])
def test_a_signal_that_is_stuck_at_an_unlikely_value_sends_nothing(tmp_path, caplog, stuck_at, level):
    for split, label in np.ndindex(2, 2):
        (folder := tmp_path / ("train", "test")[split] / "ab"[label]).mkdir(parents=True)
        rows = (f"{step / 100},{100 * (step % 2) + label},{stuck_at}" for step in range(20))
        (folder / "0.csv").write_text("\n".join(["time (s),ax,az", *rows]))
    data = {"source": "signals", "path": str(tmp_path), "dt": "10ms", "columns": ["ax", "az"]}
    config = load_config({"data": data | {"offset": [0, 1000], "scale": 100}})
    frames = open_data(config).split("train").frames(10**7).padded(np.int32)
    assert frames[..., 0].any() and (frames[..., 1] == level).all()
    assert ("stuck far from their usual values, and send nothing: az" in caplog.text) == (level == 0)
