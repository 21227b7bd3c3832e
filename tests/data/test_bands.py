"""The encoder "bands": its numbers, and that neither a device's rate and clock nor the cutting of a stream matters."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from fedta import InputError
from fedta.data import Reading
from fedta.data.live import LiveRecording
from fedta.data.sources import open_path
from fedta.encoders.bands import BandsEncoder
from fedta.encoders.base import Chunk
from fedta_hardware import Encoding

MS = 10**6
EDGES_HZ = (16, 32, 48, 80, 160, 400)
ONE = BandsEncoder(
    ("a",), EDGES_HZ, 10, frame_ms=128, levels=("whole",), offsets=(0.0,), scales=(1.0,), band_offsets_db=(-10.0,) * 5
)
TWO = replace(ONE, band_offsets_db=(-10.0,) * 10).with_columns(("a", "b"))


def clock(rate_hz, seconds=3):
    return np.arange(round(seconds * rate_hz)) / rate_hz


def nanoseconds(seconds):
    return np.rint(seconds * 1e9).astype(np.int64)


def tone(seconds, hertz, size=1.0):
    """Return a sine with this root mean square."""
    return size * np.sqrt(2) * np.sin(2 * np.pi * hertz * seconds + 1)


def hum(seconds, top_hz=90):
    """Return noise up to a frequency, which is the same signal whenever it is sampled."""
    hertz, phases = np.random.default_rng(0).uniform(0, [[top_hz], [2 * np.pi]], (2, 200))
    return np.sin(2 * np.pi * hertz * seconds[:, None] + phases).sum(axis=1) / 10


def decibels(seconds, values, encoder=ONE):
    """Return the power [frame, band] before it is rounded to a level, or NaN for a missing band."""
    raw = replace(encoder, levels=("none",), band_offsets_db=(-40.0,) * encoder.bands, floor_db=-200)
    frames = raw.encoded([Chunk(nanoseconds(seconds), values[:, None], last=True)], None).values
    return np.where(frames == 0, np.nan, frames / 256 - 40)


def steps(seconds, values, encoder=ONE, dt_ns=10 * MS):
    output = encoder.encoded([Chunk(nanoseconds(seconds), values.reshape(len(seconds), -1), last=True)], None)
    return encoder.steps(output, np.arange(0, round(seconds[-1], 1) * 1e9 + 1, dt_ns, dtype=np.int64), 0)


def streamed(seconds, values, encoder, cuts, rate_hz=None):
    """Return the time steps of a live stream, by their start."""
    stream = LiveRecording(encoder, Encoding(encoder.shape, 20 * MS, 20 * MS, 16), rate_hz, 500 * MS)
    parts = np.split(np.arange(len(values)), np.unique(np.random.default_rng(cuts).integers(1, len(values), cuts)))
    blocks = [block for n in parts for block in stream.push(values[n], seconds[n])]
    found, counts = {}, {}
    for anchor_ns, block in (*blocks, *stream.finish()):
        for row in block.tolist():
            found[anchor_ns + 20 * MS * counts.setdefault(anchor_ns, 0)] = row
            counts[anchor_ns] += 1
    return found


@pytest.mark.parametrize("rate_hz", [200, 360, 1000, 44_100])
def test_a_sine_has_its_mean_square_from_the_first_frame_on(rate_hz):
    seconds = clock(rate_hz, 0.5)
    assert decibels(seconds, tone(seconds, 64, 0.1))[:, 2] == pytest.approx(-20, abs=0.1)


def test_white_noise_has_its_density_times_each_bands_width():
    powers = 10 ** (decibels(clock(1000, 100), np.random.default_rng(0).normal(size=100_000)) / 10)
    assert powers.mean(axis=0) == pytest.approx(np.diff(EDGES_HZ) / 500, rel=0.06)


@pytest.mark.parametrize(("offset", "size"), [(0, 1), (5000, 1), (0, 3000)])
def test_bands_80_decibels_apart_agree_with_a_spectrum_in_floats(offset, size):
    seconds, encoder = clock(1000), replace(ONE, edges_hz=np.arange(20, 440, 40).tolist(), frame_ms=100)
    values = offset + size * (tone(seconds, 43) + np.random.default_rng(0).normal(0, 3e-4, len(seconds)))
    window = signal.get_window("hann", 100)
    hertz, _, density = signal.spectrogram(
        values, 1000, window, 100, 90, 128, lambda x: x - np.average(x, -1, window, keepdims=True)
    )
    weights = [np.interp(hertz, low + np.array([-10, 10, 30, 50]), [0, 1, 1, 0]) for low in encoder.edges_hz[:-1]]
    wanted = 10 * np.log10(weights @ density * 1000 / 128).T
    assert np.median(wanted[:, 0] - wanted[:, -1]) > 80
    errors = np.abs(decibels(seconds, values, encoder)[9:] - wanted)
    assert errors[:, :2].max() < 0.03 and errors.mean(axis=0).max() < 0.3 and errors.max() < 1.5


@pytest.mark.parametrize("dt_ns", [4 * MS, 10 * MS, 25 * MS])
def test_every_rate_gives_the_same_frames_in_the_bands_that_it_covers(dt_ns):
    slow, odd, fast = (steps(clock(rate_hz), hum(clock(rate_hz)), dt_ns=dt_ns) for rate_hz in (200, 360, 1000))
    assert fast[:, :4].std(axis=0).min() > 2
    for other in (slow, odd):
        assert np.abs(other - fast)[:, :4].max() <= 1
    assert not slow[:, 4:].any() and not odd[:, 5].any() and fast[:, 5].max() < -10  # missing is not silent


def test_what_lies_above_the_bands_changes_neither_them_nor_the_level():
    seconds = clock(4000)
    whine = sum(tone(seconds, hertz, 3) for hertz in (700, 1003, 1964))
    assert np.abs(steps(seconds, hum(seconds, 400) + whine) - steps(seconds, hum(seconds, 400))).max() <= 1


def test_a_level_is_the_slow_part_or_its_changes():
    seconds = clock(500)
    values = 5 + tone(seconds, 4) + tone(seconds, 130)
    slow = 8 * tone(0.01 * np.arange(300) - 0.01, 4)  # the middle of a step's window lies 10 ms before its start
    assert steps(seconds, values)[4:, 0] == pytest.approx(40 + slow[4:], abs=1)
    assert steps(seconds, values, replace(ONE, levels=("changes",)))[150:, 0] == pytest.approx(slow[150:], abs=2)


def test_a_wide_band_shows_a_short_burst_sharply():
    seconds = clock(1000)
    burst = tone(seconds, 280) * (np.abs(seconds - 1.01) < 0.01)
    assert np.flatnonzero(steps(seconds, burst)[:, 5] > 0).tolist() == [101, 102, 103]


def test_a_lone_window_is_as_in_its_stream_once_its_first_frame_is_whole():
    seconds = clock(360)
    values = 9.8 + hum(seconds)
    whole, alone = steps(seconds, values)[100:130], steps(seconds[:108], values[360:468])
    assert np.array_equal(alone[12:], whole[12:]) and np.abs(alone[:12, 1:4] - whole[12, 1:4]).max() <= 1
    assert decibels(seconds[:30], 9.8 + tone(seconds[:30], 64))[:, 2] == pytest.approx(0, abs=2)  # under a frame


def test_columns_keep_their_own_rates():
    seconds = np.union1d(nanoseconds(clock(1000)), nanoseconds(clock(256))) / 1e9
    own = [np.isin(nanoseconds(seconds), nanoseconds(clock(rate_hz))) for rate_hz in (1000, 256)]
    both = steps(seconds, np.where(own, hum(seconds), np.nan).T, TWO)
    for column, rate_hz in enumerate((1000, 256)):
        assert np.array_equal(both[:, [column, *TWO.band_channels[column]]], steps(clock(rate_hz), hum(clock(rate_hz))))


def test_an_uneven_clock_and_a_change_of_rate_move_no_tone():
    seconds, rng = np.r_[clock(360, 5), 5 + clock(200, 6)], np.random.default_rng(0)
    stamps = np.sort((seconds + rng.uniform(0, 0.004, len(seconds))).round(3))
    found = decibels(stamps, tone(seconds, 64))
    assert found[:450, 2] == pytest.approx(0, abs=0.3) and found[-400:, 2] == pytest.approx(0, abs=0.3)
    assert np.isfinite(found[:450, 3]).all() and np.isnan(found[-400:, 3]).all()


def troubled(seed):
    """Return a recording with a change of rate, gaps, lost and stuck values, and a slow second column."""
    rng = np.random.default_rng(seed)
    seconds = np.r_[clock(400, 4.5), 4.5 + clock(250, 3), 8.0037 + clock(250, 0.1), 9.001 + clock(250, 2)]
    values = np.c_[hum(seconds), rng.normal(size=len(seconds))]
    values[rng.random(len(values)) < 0.02, 0] = np.nan
    values[np.arange(len(values)) % (2, 150)[seed] > 0, 1] = np.nan
    values[600:800, 0] = 7
    return seconds, values


@pytest.mark.parametrize("seed", [0, 1])
def test_a_troubled_file_and_its_stream_give_the_same_frames(tmp_path, seed):
    (seconds, values), encoder = troubled(seed), replace(TWO, levels=("changes", "whole"), steady=())
    np.savetxt(tmp_path / "a.csv", np.c_[seconds, values], "%.17g", ",", header="t_s,a,b", comments="")
    whole, *others = (streamed(seconds, values, encoder, cuts) for cuts in (0, 7, 900))
    assert others == [whole, whole] and len(whole) > 470
    in_file = open_path(tmp_path / "a.csv", Reading(20 * MS, encoder=encoder, role="scoring")).test.frames(20 * MS)
    assert in_file.sample(0)[:370].tolist() == list(whole.values())[:370]
    assert not in_file.sample(0)[90:100, encoder.band_channels[0]].any()  # while it is stuck


def test_a_stream_that_has_a_rate_that_training_did_not_prepare_for_is_refused():
    encoder = replace(ONE, lowest_rates_hz=(200.0,))
    assert streamed(clock(170), hum(clock(170))[:, None], encoder, 5)
    for seconds, rate_hz, words in (
        (clock(100, 0.1), 100, "a is sampled at 100 Hz, .* at least 160 Hz"),
        (clock(100), None, "a is sampled at 100 Hz, .* at least 160 Hz"),
        (np.r_[clock(200), 3 + clock(100, 4)], None, "at least 160 Hz"),
        (clock(10**8, 1e-6), 10**8, "too fast for frames of 128 ms"),
        (clock(1, 30), None, "a has only a few samples a second"),
    ):
        with pytest.raises(InputError, match=words):
            streamed(seconds, hum(seconds)[:, None], encoder, 5, rate_hz)


def test_memory_does_not_grow_with_a_recordings_length():
    times_ns, values = np.arange(10**6) * MS // 10, np.random.default_rng(0).normal(size=(10**6, 1))
    ONE.encoded([Chunk(times_ns[:5000], values[:5000], last=True)], None)
    peaks = []
    for rows in (200_000, 10**6):
        tracemalloc.start()
        ONE.encoded([Chunk(times_ns[:rows], values[:rows], last=True)], None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
