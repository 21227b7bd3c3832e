"""Audio files: what each sample's input may depend on, and the forms of a file that must not change it."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import fedta
from fedta.config import Config
from fedta.data.augment import AugmentSpec, augment
from fedta.data.batches import Batch
from fedta.data.sources import open_path
from fedta.encoders import restored
from fedta.encoders.log_mel import LogMel, LogMelEncoder
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta_export import read_netx
from fedta_hardware import InputError
from fedta_hardware.inputs import Selection

soundfile = pytest.importorskip("soundfile")

MS = 10**6
DEFAULTS = Config.model_validate({"data": {"source": "audio", "path": "words"}})
READING = replace(DEFAULTS.reading(), role="scoring")


def noise(samples, size=0.01, seed=0):
    return np.random.default_rng(seed).normal(0, size, samples)


def word(size=0.1):
    """Return half a second that swells and fades, over a faint background."""
    return noise(8000, size) * (np.hanning(8000) ** 2 + 0.01)


def levels_of(sound):
    return LogMel(READING.encoder, 16_000).push(sound, last=False).values / 256


def samples_of(path, reading=READING, split="test"):
    frames = open_path(path, reading).split(split).frames(10 * MS)
    return [frames.select(np.array([index])).sample(0).tolist() for index in range(len(frames))]


def forget_length(flac):
    """Make a FLAC file state no length, as one that was written to a pipe."""
    data = flac.read_bytes()
    flac.write_bytes(data[:22] + bytes(4) + data[26:])


def private_samples(path, selection):
    """Return the training samples of a folder that has this file in train/, and a copy of it in test/."""
    shutil.copytree(path.parent, path.parents[1] / "test", dirs_exist_ok=True)
    return samples_of(path.parents[1], replace(READING, private=True, selection=selection, role="run"), "train")


@pytest.mark.parametrize("window_ns", [None, 200 * MS])
@pytest.mark.parametrize(("name", "rate_hz"), [("a.wav", 16_000), ("a.wav", 8_000), ("a.flac", 44_100)])
def test_a_private_sample_is_read_as_a_file_of_its_own(tmp_path, name, rate_hz, window_ns):
    pieces = [noise(rate_hz // 5, size, seed) for seed, size in enumerate((0.2, 0.002, 0.02))]
    (folder := tmp_path / "data/train").mkdir(parents=True)
    soundfile.write(folder / name, np.concatenate(pieces), rate_hz)
    (folder / "a.txt").write_text("0\t0.2\tx\n0.2\t0.4\ty\n0.4\t0.6\tx\n")
    found = private_samples(folder / name, Selection(intervals="*.txt", window_ns=window_ns))
    for piece, sample in zip(pieces, found, strict=True):
        soundfile.write(tmp_path / name, piece, rate_hz)
        assert [sample] == samples_of(tmp_path / name)


def test_a_flac_from_a_pipe_states_no_length_and_is_whole(tmp_path):
    (folder := tmp_path / "train").mkdir()
    soundfile.write(path := folder / "a.flac", noise(16_000), 16_000)
    (folder / "a.txt").write_text("0\t1\tx\n")
    selection = Selection(intervals="*.txt", window_ns=250 * MS)
    whole, windows = samples_of(path), private_samples(path, selection)
    forget_length(path)
    assert samples_of(path) == whole and private_samples(path, selection) == windows and len(windows) == 4
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match="damaged or cut off"):
        samples_of(path)


def test_channels_that_cancel_are_refused_and_unused_ones_are_not(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.outer(noise(1600), np.eye(32)[0]), 16_000)
    assert np.any(samples_of(path))
    soundfile.write(path, np.outer(noise(1600), [1, -1]), 16_000)
    with pytest.raises(InputError, match="channels that cancel"):
        samples_of(path)


@pytest.mark.parametrize("gain", [0.1, 3, 30_000])
def test_loudness_changes_no_level(tmp_path, caplog, gain):
    for name, sound in (("a.wav", word()), ("b.wav", gain * word())):
        soundfile.write(tmp_path / name, sound, 16_000, "DOUBLE")
    usual = samples_of(tmp_path / "a.wav")
    changes = np.abs(np.subtract(samples_of(tmp_path / "b.wav"), usual))  # a few are rounded the other way
    assert changes.max() <= 1 and changes.mean() < 0.01 and np.max(usual) > 20 and not caplog.text


@pytest.mark.parametrize("size", [1e-5, 1e-3, 0.1])
def test_a_steady_background_stays_far_below_a_word(size):
    assert levels_of(noise(48_000, size))[100:].max() < levels_of(word()).max() - 9  # which is 18 dB
    assert not levels_of(np.zeros(1600)).any()


def test_a_bang_does_not_deafen_the_front_end():
    pause = noise(8000, 1e-4, seed=1)
    usual, after = (levels_of(np.r_[pause, sound, pause, word(0.01)]) for sound in (pause, noise(8000, 0.3)))
    assert np.abs(after - usual)[-40:].max() < 0.5


def test_the_gain_control_takes_pieces_of_any_size():
    sound, front_end = np.r_[word(), noise(8000, 0.003), word(0.01)], LogMel(READING.encoder, 16_000)
    edges = np.sort(np.random.default_rng(0).integers(0, len(sound), 200))
    pieces = [front_end.push(piece, last=False).values / 256 for piece in np.split(sound, edges)]
    np.testing.assert_array_equal(np.concatenate(pieces), levels_of(sound))


def train_on_tones(folder, settings=None, **options):
    """Train to tell a low tone from a high one, over noise."""
    for number in range(32):
        (person := folder / f"words/p{number // 8}").mkdir(parents=True, exist_ok=True)
        tone = 0.1 * np.sin((0.15, 0.6)[number % 2] * np.arange(3200))
        soundfile.write(person / f"{'lh'[number % 2]}_{number}.wav", tone + noise(3200, seed=number), 16_000)
    small = {"data.path": folder / "words", "federation.resolutions": [2], "federation.split": "even"}
    small |= {"model.hidden": [12], "federation.rounds": 2}
    return fedta.run("keywords", folder / "run", settings=small | (settings or {}), export=False, **options)


def test_a_run_from_before_the_gain_control_keeps_its_front_end(tmp_path):
    stored = read_netx(Path(__file__).parents[1] / "fixtures/format-2/audio/r2.net").encoding.encoder
    assert restored(stored, "") == LogMelEncoder(floor_db=-80, gain_control=False)
    added = {"data.gain_control": False, "data.integer_audio": False, "augment.upper_bands": 0, "augment.pauses": 0}
    old = train_on_tones(tmp_path / "old", added)
    config = old.path / "config.toml"
    lines = "(gain_control|integer_audio|upper_bands|pauses) = .*"
    config.write_text(re.sub(lines, "", config.read_text("utf-8")), "utf-8")
    resumed = train_on_tones(tmp_path / "old", resume=True)
    converted = train_on_tones(tmp_path / "for c", {"data.integer_audio": True}, start_from=old.path)
    for run in (resumed, train_on_tones(tmp_path / "new", start_from=old.path), converted):
        model = load_model(RunFolder(run.path).model_file).model
        encoder = restored(to_integer_network(model, 20 * MS).encoding.encoder, "")
        assert encoder == LogMelEncoder(floor_db=-80, gain_control=False, integer=run is converted)


def test_training_sees_the_upper_bands_kept_silent_and_changed():
    torch.manual_seed(0)
    spec = AugmentSpec(upper_bands=DEFAULTS.augment.upper_bands, encoder=READING.encoder)
    batch = Batch(torch.full((500, 2, 40), 20.0), torch.full((500,), 2), torch.zeros(500, dtype=torch.long))
    levels = augment(batch, spec, (40,), 10 * MS).counts.round()
    top = levels[:, 0, -1]
    assert (levels[..., :28] == 20).all()
    assert [(top == level).float().mean().item() for level in (20, 0)] == pytest.approx([0.6, 0.2], abs=0.06)


def test_training_sees_pauses_at_the_ends_and_never_in_the_padding():
    torch.manual_seed(0)
    counts = torch.full((500, 50, 40), 30.0) * (torch.arange(50) < 40)[:, None]
    batch = Batch(counts, torch.full((500,), 40), torch.zeros(500, dtype=torch.long))
    spec = AugmentSpec(pauses=DEFAULTS.augment.pauses, encoder=READING.encoder)
    loudest = augment(batch, spec, (40,), 10 * MS).counts.round().amax(2)
    assert (loudest[:, 10:30] == 30).all() and not loudest[:, 40:].any()
    for end in (loudest[:, 0], loudest[:, 39]):
        assert (end < 30).float().mean().item() == pytest.approx(0.475, abs=0.06) and end.min() < 5
