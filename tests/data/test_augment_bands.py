"""Augmented bands are compared with what the encoder gives for a signal that was changed in that way."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import resample_poly

from fedta.data.augment import AugmentSpec, augment
from fedta.data.batches import Batch
from fedta.encoders.bands import BandsEncoder
from fedta.encoders.base import Chunk

RATE_HZ, DT_NS, COPIES = 1000, 10**7, 400
ENCODER = BandsEncoder(
    columns=("a", "b"),
    scales=(1.0, 1.0),
    hop_ms=10,
    frame_ms=128,
    edges_hz=(20, 60, 100, 150, 200, 250, 300, 350, 400),
    levels=("whole", "none"),
    band_offsets_db=tuple(np.linspace(-25, -35, 16)),
    level_db=0.5,
    lowest_rates_hz=(500, 500),
)
LOWER, UPPER = ENCODER.band_channels[:, :4].ravel(), ENCODER.band_channels[:, 4:].ravel()


def signals(tone_hz=325):
    tone = np.sin(2 * np.pi * tone_hz * np.arange(2 * RATE_HZ) / RATE_HZ)
    return np.random.default_rng(0).normal(0, 0.1, (len(tone), 2)) + tone[:, None] * [1, 0] + 0.5


def encoded(values, rate_hz=RATE_HZ):
    times_ns = np.arange(len(values)) * 10**9 // rate_hz
    frames = ENCODER.encoded([Chunk(times_ns, values, last=True)], rate_hz)
    return torch.tensor(ENCODER.steps(frames, np.arange(20, 180) * DT_NS, *ENCODER.shape)).float()


def copies(frames, **strengths):
    """Return the mean over time [copy, channel] of many augmented copies."""
    torch.manual_seed(0)
    lengths, spec = torch.full((COPIES,), len(frames)), replace(AugmentSpec(**strengths), encoder=ENCODER)
    return augment(Batch(frames.expand(COPIES, -1, -1), lengths, lengths), spec, ENCODER.shape, DT_NS).counts.mean(1)


def share_like(changed, frames, within):
    return float(((changed - frames.mean(0))[:, 1:].abs().amax(1) < within).float().mean())


def test_training_meets_half_the_rate_with_and_without_an_anti_alias_filter():
    full = signals()
    changed = copies(encoded(full), upper_bands=0.5)
    assert share_like(changed, encoded(resample_poly(full, 1, 2), 500), 4) == pytest.approx(0.15, abs=0.05)
    assert share_like(changed, encoded(full[::2], 500), 9) == pytest.approx(0.15, abs=0.05)
    assert share_like(changed, encoded(full), 0.01) == pytest.approx(0.53, abs=0.08)
    assert changed[:, LOWER].all()


def test_a_gain_is_that_of_the_signal():
    changed = copies(encoded(signals()), gain=np.log(2))
    torch.testing.assert_close(changed.amax(0)[1:], encoded(2 * signals()).mean(0)[1:], atol=0.5, rtol=0)
    torch.testing.assert_close(changed.amin(0)[1:], encoded(signals() / 2).mean(0)[1:], atol=0.5, rtol=0)


def test_a_stretch_moves_a_tone_and_jitter_moves_it_to_the_next_column():
    frames = encoded(signals())
    bands = copies(frames, channel_stretch=0.15)[:, ENCODER.band_channels]
    assert set(bands[:, 0].argmax(1).tolist()) == {5, 6, 7}  # 325 Hz goes to between 280 and 378 Hz
    assert bands[:, 1].max() < 30
    tone = copies(frames, channel_jitter=0.5)[:, ENCODER.band_channels[1, 6]]
    swapped = encoded(signals()[:, ::-1]).mean(0)[ENCODER.band_channels[1, 6]]
    assert float(tone.max()) == pytest.approx(float(swapped), abs=2)


def test_missing_bands_padding_and_levels_stay_as_they_are():
    frames, lengths = encoded(signals()[::2], 500).repeat(8, 1, 1), torch.tensor([159, 100] * 4)
    frames[1::2, 100:] = 0
    spec = AugmentSpec(gain=1, channel_gain=0.9, channel_stretch=0.1, channel_jitter=0.2, upper_bands=0.9)
    changed = augment(Batch(frames, lengths, lengths), replace(spec, encoder=ENCODER), ENCODER.shape, DT_NS).counts
    assert not changed[..., UPPER].any() and not changed[1::2, 100:].any()
    assert torch.equal(changed[..., 0], frames[..., 0]) and (changed != frames)[:, :100, LOWER].all()
