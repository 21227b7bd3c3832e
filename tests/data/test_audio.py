"""Audio files: what each sample's input may depend on, and the forms of a file that must not change it."""

from dataclasses import replace

import numpy as np
import pytest

from fedta.data import Reading
from fedta.data.sources import open_path
from fedta_hardware import InputError
from fedta_hardware.inputs import AudioEncoder, Selection

soundfile = pytest.importorskip("soundfile")

MS = 10**6
READING = Reading(10 * MS, audio=AudioEncoder(), role="scoring")


def noise(samples, size=0.01, seed=0):
    return np.random.default_rng(seed).normal(0, size, samples)


def samples_of(path, reading=READING):
    frames = open_path(path, reading).test.frames(10 * MS)
    return [frames.select(np.array([index])).sample(0).tolist() for index in range(len(frames))]


def forget_length(flac):
    """Make a FLAC file state no length, as one that was written to a pipe."""
    data = flac.read_bytes()
    flac.write_bytes(data[:22] + bytes(4) + data[26:])


@pytest.mark.parametrize(("name", "rate_hz"), [("a.wav", 16_000), ("a.wav", 8_000), ("a.flac", 44_100)])
def test_a_private_interval_is_read_as_a_file_of_its_own(tmp_path, name, rate_hz):
    pieces = [noise(rate_hz // 5, size, seed) for seed, size in enumerate((0.2, 0.002, 0.02))]
    (folder := tmp_path / "data/test").mkdir(parents=True)
    soundfile.write(folder / name, np.concatenate(pieces), rate_hz)
    (folder / "a.txt").write_text("0\t0.2\tx\n0.2\t0.4\ty\n0.4\t0.6\tx\n")
    found = samples_of(folder.parent, replace(READING, private=True, selection=Selection(intervals="*.txt")))
    for piece, sample in zip(pieces, found, strict=True):
        soundfile.write(tmp_path / name, piece, rate_hz)
        assert [sample] == samples_of(tmp_path / name)


@pytest.mark.parametrize("private", [False, True])
def test_a_flac_from_a_pipe_states_no_length_and_is_whole(tmp_path, private):
    soundfile.write(path := tmp_path / "a.flac", noise(16_000), 16_000)
    reading = replace(READING, private=private, selection=Selection(window_ns=250 * MS))
    whole = samples_of(path, reading)
    forget_length(path)
    assert samples_of(path, reading) == whole and len(whole) == 4
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match="damaged or cut off"):
        samples_of(path, reading)


def test_channels_that_cancel_are_refused_and_unused_ones_are_not(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.outer(noise(1600), np.eye(32)[0]), 16_000)
    assert np.any(samples_of(path))
    soundfile.write(path, np.outer(noise(1600), [1, -1]), 16_000)
    with pytest.raises(InputError, match="channels that cancel"):
        samples_of(path)
