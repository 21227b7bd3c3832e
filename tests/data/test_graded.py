"""Graded input: the value encoder, the audio front end, and what training does with their values."""

from functools import partial

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, strategies as st
from scipy import signal

import fedta as api
from fedta import InputError
from fedta.config.load import load_config
from fedta.data import Reading
from fedta.data.augment import AugmentSpec, augment
from fedta.data.batches import Batch
from fedta.data.sources import open_path
from fedta.encoders.log_mel import LogMel, LogMelEncoder
from fedta.encoders.means import step_means
from fedta.encoders.units import axis_triples
from fedta.encoders.value import ValueEncoder
from fedta_export import read_netx

MS, AUDIO = 10**6, LogMelEncoder(integer=True)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=20), st.integers(1, 40), st.booleans())
def test_a_step_holds_the_signals_mean(steps, dt, hold):
    times = np.cumsum(steps)
    values, edges = np.cos(times)[:, None], np.r_[0 : times[-1] + 9 : dt, times[-1] + 9]
    ticks = np.arange(edges[-1]) + 0.5
    fine = values[(np.searchsorted(times, ticks) - 1).clip(0), 0] if hold else np.interp(ticks, times, values[:, 0])
    wanted = np.add.reduceat(fine, edges[:-1]) / np.diff(edges)
    np.testing.assert_allclose(step_means(times, values, edges, hold)[:, 0], wanted, atol=1e-12)
    # A missing value before each sample, and one at the end, change nothing.
    places = np.arange(len(times) + 1)
    holed = np.insert(2 * times, places, np.r_[2 * times - 1, 2 * times[-1] + 1]), np.insert(values, places, np.nan, 0)
    np.testing.assert_allclose(step_means(*holed, 2 * edges, hold)[:, 0], wanted, atol=1e-12)


@pytest.mark.parametrize("rate_hz", [50, 104, 1000])
def test_any_sample_rate_gives_the_closed_form(tmp_path, rate_hz):
    t = np.arange(rate_hz) / rate_hz
    np.savetxt(
        tmp_path / "a.csv", np.c_[t, 9.8 + np.sin(2 * np.pi * t), -t * 1e3], "%.6f", ",", header="t_s,a,b", comments=""
    )
    reading = Reading(40 * MS, encoder=ValueEncoder(("a", "b"), (9.8, 0), (0.1, 1)))
    levels = open_path(tmp_path / "a.csv", reading).test.frames(40 * MS).sample(0)[:24]
    wanted = -80 * np.diff(np.cos(2 * np.pi * np.arange(25) * 0.04)) / (2 * np.pi * 0.04)
    assert np.abs(levels[:, 0] - wanted).max() < 0.7 and set(levels[:, 1]) == {-127}


@pytest.mark.parametrize(
    ("first", "step", "unit_s"),
    [(1.7e9, 0.02, 1), (1.7e12, 20, 1e-3), (1.7e15, 2e4, 1e-6), (1.7e12, 2e4, None), (5000, 20, None)],
)
def test_only_a_clear_unix_clock_needs_no_unit(tmp_path, first, step, unit_s):
    (tmp_path / "a.csv").write_text("timestamp,a\n" + "".join(f"{first + n * step:.2f},{n % 3}\n" for n in range(20)))
    if unit_s is None:
        with pytest.raises(InputError, match="what is the unit of timestamp"):
            open_path(tmp_path / "a.csv", Reading(MS, encoder=ValueEncoder()))
    else:
        (table,) = open_path(tmp_path / "a.csv", Reading(MS, encoder=ValueEncoder())).tables
        assert (table.unit_seconds, table.rate_hz) == pytest.approx((unit_s, 50))


@pytest.mark.parametrize(
    ("table", "encoder"),
    [
        ({}, "value"),
        ({"data.threshold": 1}, "delta"),
    ],
)
def test_a_threshold_selects_delta_modulation(table, encoder):
    config = load_config({"data": {"source": "signals"}}, table)
    assert config.encoder.kind == encoder and (config.augment.channel_stretch, config.augment.channel_gain) == (0, 0)


def batch_of(rows, lengths):
    return Batch(torch.tensor(rows, dtype=torch.float32), torch.tensor(lengths), torch.zeros(len(lengths)))


def test_a_coarser_step_averages_values():
    batch = batch_of([[[2], [-6], [5], [0]], [[1], [3], [5], [7]]], [3, 4]).coarsened(2, graded=True)
    assert batch.counts[..., 0].tolist() == [[-2, 5], [2, 6]]


def test_a_rotation_turns_all_sensors_alike_with_their_gravity():
    columns = "ax", "gyro x", "ay", "gyro y", "az", "gyro z", "pressure"
    assert axis_triples(columns) == [(0, 2, 4), (1, 3, 5)] and not axis_triples(["ax", "ay", "gz"])
    encoder = ValueEncoder(columns, (1, 0, -2, 0, 9, 0, 1000), (2, 1, 3, 1, 4, 0.5, 7))
    torch.manual_seed(0)
    counts = torch.randn(200, 3, 7) * 8 * (torch.arange(3) < 2)[:, None]
    turned = augment(batch_of(counts.tolist(), [2] * 200), AugmentSpec(rotation=20, encoder=encoder), (7,), MS).counts
    before, after = (
        (levels[:, :2] * torch.tensor(encoder.scales) / 8 + torch.tensor(encoder.offsets))[
            ..., [0, 2, 4, 1, 3, 5]
        ].reshape(200, 4, 3)
        for levels in (counts, turned)
    )
    torch.testing.assert_close(after @ after.mT, before @ before.mT, atol=1e-3, rtol=1e-4)  # lengths and angles
    degrees = torch.cosine_similarity(before, after, 2).clamp(max=1).acos().rad2deg()
    assert 17 < degrees.max() <= 20.01 and turned[..., 6].equal(counts[..., 6]) and not turned[:, 2].any()


def test_jitter_and_cutmix_do_not_add_values_up():
    torch.manual_seed(0)
    spec = AugmentSpec(time_jitter=3 * MS, encoder=ValueEncoder())
    batch = batch_of([[[-5]] * 8 + [[0]] * 2, [[5]] * 10], [8, 10])
    assert augment(batch, spec, (1,), MS).counts.equal(batch.counts)
    mixed, share = augment(batch, AugmentSpec(cutmix=1, cutmix_length=8 * MS, encoder=ValueEncoder()), (1,), MS)
    assert share.sum() > 0 and share.tolist() == pytest.approx(
        ((mixed != batch.counts).sum((1, 2)) / batch.lengths).tolist()
    )


def tone(hertz, rate_hz=16_000, seconds=0.3, size=0.5):
    return size * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate_hz)) / rate_hz)


def frames_of(sound, rate_hz=16_000, front_end=None):
    return (front_end or LogMel(AUDIO, rate_hz)).push(sound, last=False).values / 256


def test_a_gain_changes_levels_as_it_changes_the_sound():
    torch.manual_seed(1)
    sound = np.r_[np.zeros(800), np.random.default_rng(0).normal(0, 1e-3, 3200)]
    levels = frames_of(sound)
    louder = augment(batch_of([levels.tolist()], [len(levels)]), AugmentSpec(gain=2, encoder=AUDIO), (40,), MS).counts[
        0
    ]
    power = [10 ** (level[-1, -1].item() * AUDIO.level_db / 10) - 1 for level in (levels, louder)]
    gain = (power[1] / power[0]) ** 0.5
    assert abs(np.log(gain)) > 0.1
    np.testing.assert_allclose(louder, frames_of(gain * sound), atol=0.1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_front_end_agrees_with_librosas_filters():
    filters = pytest.importorskip("librosa.filters").mel(
        sr=16_000, n_fft=512, n_mels=40, fmin=20, fmax=7600, htk=True, norm=None
    )
    sound = np.random.default_rng(0).normal(0, 0.1, 1600)
    weighted_mean = partial(np.average, axis=-1, weights=signal.get_window("hann", 400), keepdims=True)
    *_, power = signal.spectrogram(
        np.r_[np.zeros(240), sound], 16_000, "hann", 400, 240, 512, lambda x: x - weighted_mean(x)
    )
    wanted = 10 * np.log10(1 + 1e8 * 2 * (16_000 / 512) * filters @ power) / 2
    np.testing.assert_allclose(frames_of(sound), wanted.T, atol=0.02)


@pytest.mark.parametrize("rate_hz", [8_000, 16_000, 22_050, 48_000])
def test_the_front_end_is_causal_and_takes_pieces_of_any_size(rate_hz):
    sound, front_end = np.random.default_rng(0).normal(0, 0.1, rate_hz // 5), LogMel(AUDIO, rate_hz)
    edges = [0, 1, 1, 7, rate_hz // 100, rate_hz // 10, rate_hz // 10 + 3]
    pieces = [frames_of(piece, rate_hz, front_end) for piece in np.split(sound, edges)]
    np.testing.assert_array_equal(np.concatenate(pieces), frames_of(sound, rate_hz))
    assert sum(map(len, pieces[:6])) == 10  # a frame comes as soon as its hop has


def levels_of(path):
    return open_path(path, Reading(10 * MS, encoder=AUDIO)).test.frames(10 * MS).sample(0)


@pytest.mark.parametrize(
    ("name", "rate_hz", "subtype", "channels"),
    [
        ("a.WAV", 44_100, "PCM_24", 2),
        ("a.flac", 48_000, "PCM_16", 2),
        ("a.wav", 8_000, "FLOAT", 1),
        ("é.wav", 11_025, "PCM_32", 1),
    ],
)
def test_any_form_of_a_sound_gives_the_same_levels(tmp_path, name, rate_hz, subtype, channels):
    soundfile.write(tmp_path / "plain.wav", tone(1000), 16_000)
    soundfile.write(
        tmp_path / name, np.outer(tone(1000, rate_hz), [1] if channels == 1 else [1.5, 0.5]), rate_hz, subtype
    )
    plain, other = levels_of(tmp_path / "plain.wav")[3:], levels_of(tmp_path / name)[3:]
    assert 10 * np.log10((10 ** (plain[0] * 0.2)).sum()) - 80 == pytest.approx(20 * np.log10(0.5), abs=1)
    allowed = np.where(plain < plain.max() - 10, 2, 1)  # far under a tone, it matters where the FFT's bins lie
    assert plain.shape == other.shape and (np.abs(plain - other) <= allowed)[:, :25].all()


@pytest.mark.parametrize(
    ("name", "kept"), [("a.wav", 5000), ("a.wav", 44), ("a.wav", 20), ("a.wav", 0), ("a.flac", 3000)]
)
def test_a_cut_off_file_is_refused(tmp_path, name, kept):
    soundfile.write(path := tmp_path / name, np.random.default_rng(0).normal(0, 0.1, 8000), 16_000)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{name} is (damaged or )?cut off"):
        levels_of(path)


@pytest.mark.parametrize("form", ["WAV", "RF64"])
def test_a_wav_that_holds_other_than_it_states_is_refused(tmp_path, form):
    soundfile.write(path := tmp_path / "a.wav", tone(500), 16_000, format=form)
    before, name, after = path.read_bytes().partition(b"data")
    whole = before + b"JUNK" + (3000).to_bytes(4, "little") + bytes(3000) + name + after
    path.write_bytes(whole + b"LIST" + (2000).to_bytes(4, "little") + bytes(2000))
    assert len(levels_of(path)) == 30
    for contents, words in ((whole[:-4800], "holds 50.0%"), (whole + b"\x01\x80" * 5000, "holds more audio")):
        path.write_bytes(contents)
        with pytest.raises(InputError, match=words):
            levels_of(path)


def test_a_wav_from_a_pipe_states_no_size_and_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(500), 16_000)
    whole, data = levels_of(path), path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert levels_of(path).tolist() == whole.tolist()


def test_from_wav_files_to_one_recordings_word(fedta, tmp_path):
    for person, rate_hz in enumerate((16_000, 44_100, 22_050, 16_000)):
        (folder := tmp_path / f"words/p{person}").mkdir(parents=True)
        for n, (word, hertz) in enumerate([("low", 300), ("high", 2000)] * 4):
            soundfile.write(folder / f"{word}_{n}.wav", tone(hertz + 10 * n, rate_hz, 0.2 + n / 50), rate_hz)
    settings = {"data.path": tmp_path / "words", "model.hidden": [12], "federation.rounds": 8}
    run = api.run("keywords", tmp_path / "run", settings=settings)
    assert [entry["accuracy"]["quantized"] for entry in run.results["resolutions"]] == [1, 1, 1]
    file = run.path / "export/r2.net"
    assert read_netx(file).encoding.encoder.settings["gain_control"]
    soundfile.write(tmp_path / "new.flac", tone(2000, 48_000), 48_000)
    assert fedta("simulate", file, "--data", tmp_path / "new.flac").stdout == "high\n"
    for text in (
        (run.path / "report.html").read_text("utf-8"),
        fedta("simulate", file, "--data", tmp_path / "words").stdout,
    ):
        assert "runs on the host, and is not in the energy" in text
