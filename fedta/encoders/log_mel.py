"""The audio front end: the level of each mel band, from past samples alone, so that it can run on a stream."""

from functools import cache
from math import gcd, inf

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from fedta_hardware.inputs import AudioEncoder

ZERO_CROSSINGS = 10  # of the resampling filter, on either side. It delays the audio by as many of the slower samples


class Resampler:
    """Changes a stream's sample rate with a causal polyphase filter."""

    def __init__(self, from_hz: int, to_hz: int) -> None:
        self._up, self._down = to_hz // gcd(from_hz, to_hz), from_hz // gcd(from_hz, to_hz)
        self._kept, self._sent = np.zeros(0), 0  # recent input, and how much of the output for it has been returned

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take the next samples, and return the output that they complete."""
        if self._up == self._down or not len(samples):
            return samples
        taps, kept = _low_pass(self._up, self._down), np.r_[self._kept, samples]
        ready = -(-len(kept) * self._up // self._down)
        output = signal.upfirdn(taps, kept, self._up, self._down)[self._sent : ready]
        cycles = max(len(kept) - len(taps) // self._up - 2, 0) // self._down  # after which the filter's phase repeats
        self._kept, self._sent = kept[cycles * self._down :], ready - cycles * self._up
        return np.asarray(output)


class GainControl:
    """Follows a stream's loudness, so that levels can be measured against it, and not against full scale.

    The peak alone would raise the noise in a pause to the level of speech, so the background is followed too.
    """

    def __init__(self, encoder: AudioEncoder) -> None:
        self._encoder, self._peak_db, self._background_db = encoder, -inf, inf

    def push(self, powers: np.ndarray) -> np.ndarray:
        """Take the total power of each of the next frames, and return each one's reference in decibels."""
        encoder, references = self._encoder, []
        for decibels in (10 * np.log10(powers.clip(min=10 ** (encoder.quietest_db / 10)))).tolist():
            self._peak_db = max(decibels, self._peak_db - encoder.peak_fall_db)
            self._background_db = min(decibels, self._background_db + encoder.background_rise_db)
            references.append(max(self._peak_db, self._background_db + encoder.margin_db))
        return np.array(references)


class LogMel:
    """Turns a stream of audio into frames of band levels. The pieces in which it arrives make no difference.

    Frame `n` is the spectrum of the audio that ends with hop `n`. The stream is taken to begin after silence.
    """

    def __init__(self, encoder: AudioEncoder, rate_hz: int) -> None:
        self._encoder, self._rate_hz, self._resampler = encoder, rate_hz, Resampler(rate_hz, encoder.rate_hz)
        self._kept = np.zeros(encoder.frame_samples - encoder.hop_samples)
        self._gain_control = GainControl(encoder)

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take the next mono samples, of full scale ±1, and return the levels [frame, band] that they complete."""
        encoder, audio = self._encoder, np.r_[self._kept, self._resampler.push(samples)]
        if len(audio) < encoder.frame_samples:
            self._kept = audio
            return np.zeros((0, encoder.bands), np.float32)
        frames = sliding_window_view(audio, encoder.frame_samples)[:: encoder.hop_samples]
        self._kept, (window, filters) = audio[len(frames) * encoder.hop_samples :], _analysis(encoder)
        centred = frames - frames.mean(axis=1, keepdims=True)  # a microphone's offset would leak into the low bands
        power = np.abs(np.fft.rfft(centred * window, 2 * (len(filters) - 1))) ** 2 @ filters
        if encoder.gain_control:
            power /= 10 ** (self._gain_control.push(power.sum(axis=1))[:, None] / 10)
        decibels = 10 * np.log10(1 + power / 10 ** (encoder.floor_db / 10))
        return np.asarray(decibels / encoder.level_db, np.float32)

    def finish(self) -> np.ndarray:
        """Return the levels of the last hop, which silence completes."""
        return self.push(np.zeros(self._encoder.hop_samples * self._rate_hz // self._encoder.rate_hz + 1))


@cache
def _low_pass(up: int, down: int) -> np.ndarray:
    slower = max(up, down)
    return np.asarray(up * signal.firwin(2 * ZERO_CROSSINGS * slower + 1, 1 / slower, window=("kaiser", 5.0)))


@cache
def _analysis(encoder: AudioEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Return a Hann window, and triangular filters [frequency, band] that are evenly spaced on HTK's mel scale.

    They are scaled so that the bands of a sine at full scale add up to a power of 1.
    """
    window, size = signal.get_window("hann", encoder.frame_samples), 1 << (encoder.frame_samples - 1).bit_length()
    mels = np.linspace(np.log1p(encoder.low_hz / 700), np.log1p(encoder.high_hz / 700), encoder.bands + 2)
    corners, frequencies = 700 * np.expm1(mels), np.fft.rfftfreq(size, 1 / encoder.rate_hz)
    filters = np.stack([np.interp(frequencies, corners[n : n + 3], [0, 1, 0]) for n in range(encoder.bands)], axis=1)
    return window, filters * 4 / (size * np.square(window).sum())
