"""Test data that are training data, cut elsewhere."""

import numpy as np
import pytest

import fedta as api
from fedta.config.load import load_config
from fedta.model.global_model import CPU
from fedta.stages.prepare import prepare
from fedta.stages.training_data import count_test_in_training, training_data

TABLES = {"source": "signals", "window": "400ms", "dt": "20ms"}


def wave(seed, rows, columns=3, noise=0.2):
    """The same periodic motion for every seed, but for its phase and its noise."""
    rng = np.random.default_rng(seed)
    phases = 2 * np.pi * np.arange(rows)[:, None] / 50 + rng.uniform(0, 6) + np.arange(columns)
    return 3 * np.sin(phases) + rng.normal(0, noise, (rows, columns))


def write_signals(path, seed, skip, values=None):
    values = (wave(seed, 407) if values is None else values)[skip : skip + 400]
    suffix, delimiter = (".tsv", "\t") if skip else (".csv", ",")
    header = delimiter.join(["time_s", "ax", "ay", "az"])
    np.savetxt(
        path.with_suffix(suffix), np.c_[np.arange(400) / 100, values], "%.3f", delimiter, header=header, comments=""
    )


def write_sound(path, seed, skip):
    soundfile = pytest.importorskip("soundfile")
    samples = (3000 * wave(seed, 16_007, columns=1)).astype(np.int16)[skip : skip + 16_000]
    soundfile.write(path.with_suffix(".flac" if skip else ".wav"), samples, 16_000)


def write_events(path, seed, skip):
    rng = np.random.default_rng(seed)
    times_us, channels = np.sort(rng.integers(0, 1_300_000, 600))[skip:], rng.integers(0, 8, 600)[skip:]
    rows = np.c_[times_us - times_us[0], channels]
    np.savetxt(path.with_suffix(".csv"), rows, "%d", ",", header="t_us,x", comments="")


def write_splits(root, write, test_seeds):
    """Write two recordings of each of two classes to train on, and one of each, less seven rows, to test on."""
    for split, seeds, skip in (("train", range(4), 0), ("test", test_seeds, 7)):
        for seed in seeds:
            (folder := root / split / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
            write(folder / f"{split}-{seed}", seed, skip)
    return root


def config_of(data):
    return {
        "data": {"validation": 0, **data},
        "model": {"hidden": [8]},
        "federation": {"resolutions": [1], "rounds": 1},
    }


def share_of_copies(data):
    prepared = prepare(load_config(config_of(data)), CPU)
    test = prepared.dataset.split("test")
    return count_test_in_training(training_data(prepared), test, prepared.config) / len(test)


@pytest.mark.parametrize(
    ("write", "data"),
    [
        (write_signals, TABLES),
        (write_signals, TABLES | {"window": None}),
        (write_signals, TABLES | {"encoder": "delta"}),
        (write_signals, TABLES | {"encoder": "delta", "window": None}),
        (write_sound, {"source": "audio"}),
        (write_sound, {"source": "audio", "window": "200ms"}),
        (write_events, {"source": "events"}),
        (write_events, {"source": "events", "window": "300ms"}),
    ],
)
def test_recordings_that_are_cut_elsewhere_are_found(tmp_path, write, data):
    data = {key: value for key, value in data.items() if value}
    assert share_of_copies(data | {"path": write_splits(tmp_path / "copies", write, (0, 1))}) == 1
    assert share_of_copies(data | {"path": write_splits(tmp_path / "half", write, (0, 5))}) == 0.5


@pytest.mark.parametrize("values", [np.zeros((407, 3)), wave(0, 407, noise=0)])
def test_silence_and_pure_tones_are_no_copies(tmp_path, values):
    def write(path, seed, skip):
        write_signals(path, seed, skip, values if seed % 2 else None)

    assert share_of_copies(TABLES | {"path": write_splits(tmp_path, write, (4, 5))}) == 0


def test_frames_that_begin_later_are_found(arrays, tmp_path):
    later = np.concatenate([arrays["x_train"][:15, 3:], arrays["x_test"][15:, 3:]])
    np.savez(tmp_path / "data.npz", **arrays | {"x_test": later})
    assert share_of_copies({"path": tmp_path / "data.npz"}) == 0.5


def test_the_verdict_holds_copies_against_a_run_and_against_one_that_starts_from_it(tmp_path):
    data = TABLES | {"path": write_splits(tmp_path / "first", write_signals, (0, 1))}
    first = api.run(config_of(data), tmp_path / "run", export=False)
    for path in (tmp_path / "first/train").rglob("*.csv"):
        write_signals(path, 10 + int(path.stem[-1]), 0)
    second = api.run(config_of(data), tmp_path / "again", export=False, start_from=first.path)
    for verdict in (first.results["verdict"], second.results["verdict"]):
        assert verdict["status"] == "failed" and "20 test samples are also in the training" in verdict["reasons"][0]
