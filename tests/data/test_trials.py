"""The files in which several sensors recorded one trial never lie on two sides of the split."""

import pytest

from fedta.config.load import load_config
from fedta.stages.load import open_data


def opened(root, layout, sensors, files=None):
    """Write five trials of two classes, in which every value is the trial's number."""
    for trial in range(10):
        for sensor in sensors:
            path = root / layout.format(label="ab"[trial % 2], trial=trial, sensor=sensor)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("time_ms,x\n" + "".join(f"{time},{trial}\n" for time in range(0, 50, 10)))
    data = {"source": "signals", "path": root, "files": files, "scale": 4, "check_signals": False}
    return open_data(load_config({"data": data}))


LAYOUTS = ["{label}/{trial}_{sensor}.csv", "{label}/{trial}/{sensor}.csv", "{label}/{sensor}/{trial}.csv"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_files_of_several_quantities_are_one_recording(tmp_path, layout):
    joined = opened(tmp_path, layout, ("Acc", "gyro"))
    assert (joined.reading.encoder.columns, len(joined.train), len(joined.test)) == (("acc x", "gyro x"), 8, 2)
    chosen = opened(tmp_path, layout, (), layout.format(label="{label}", trial="*", sensor="acc"))
    assert (len(chosen.train), len(chosen.test)) == (8, 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sensors_at_several_places_are_tested_together(tmp_path, layout):
    dataset = opened(tmp_path, layout, ("left_wrist", "ankle", "phone"))
    trained, tested = (set(split.frames(10**7).counts.data) for split in (dataset.train, dataset.test))
    assert not trained & tested and (len(dataset.train), len(dataset.test)) == (24, 6)
