"""No value of a foreign netx file is wrapped, clipped or cut without a word."""

import json

import h5py
import numpy as np
import pytest


@pytest.fixture
def simulate(fedta, tmp_path):
    def run(**changed):
        entries = {"type": "dense", "shape": [2], "weight": np.float32([[2, -2, 0], [0, 2, 0]]), "bias": [0.0, 0.0]}
        entries |= {"neuron/type": "CUBA", "neuron/iDecay": 4096, "neuron/vDecay": 0, "neuron/vThMant": 2**17 - 1}
        with h5py.File(tmp_path / "a.net", "w") as file:
            for name, value in (entries | changed).items():
                file[f"layer/0/{name}"] = value
        np.save(tmp_path / "silence.npy", np.zeros((1, 5, 3), int))
        return fedta("simulate", tmp_path / "a.net", "--data", tmp_path / "silence.npy", "--dt", "1ms", "--json")

    return run


def test_whole_numbers_in_floats_draw_no_warning(simulate):
    done = simulate(bias=[4095.0, -4096.0], delay=np.full((2, 3), 62.0))
    assert json.loads(done.stdout)["fit"]["fits"] and "netx" not in done.stderr


@pytest.mark.parametrize(
    ("name", "values", "true"),
    [
        ("bias", [65636, 0], 65636),
        ("bias", [5, -65536], -65536),
        ("weight", [[2, -2, 0], [0, 900, 0]], 900),
        ("delay", [[0, 0, 70], [0, 0, 0]], 70),
    ],
)
def test_a_value_that_lava_wraps_or_clips_does_not_fit(simulate, name, values, true):
    done = simulate(**{name: values})
    fit = json.loads(done.stdout)["fit"]
    assert not fit["fits"] and f"has a {name} of {true}," in fit["problems"][0]["message"] and str(true) in done.stderr


def test_a_wrapped_bias_runs_as_in_lava(simulate):
    assert json.loads(simulate(bias=[65636, 101]).stdout)["predictions"] == [1]


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("weight", [[2.75, -2, 0], [0, 2, 0]], "weight to whole numbers, as 2.75 to 2"),
        ("bias", [0, -0.5], "bias to whole numbers, as -0.5 to 0"),
        ("delay", np.full((2, 3), 1.5), "delay to whole numbers, as 1.5 to 1"),
        ("neuron/vDecay", 0.25, "vDecay to whole numbers, as 0.25 to 0"),
        ("neuron/vThMant", 80.5, "vThMant to whole numbers, as 80.5 to 80"),
        ("neuron/vThMant", np.int16(600), "vThMant of 600 overflows in Lava as int16"),
    ],
)
def test_a_value_that_its_type_changes_is_named(simulate, name, values, words):
    assert words in " ".join(simulate(**{name: values}).stderr.split())
