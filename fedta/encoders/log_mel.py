"""The encoder of audio. It is the case of "bands" with one column, mel spacing and a gain control."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numba import njit
from pydantic import Field, NonNegativeFloat
from typing_extensions import override

from fedta.encoders.base import Chunk, Encoder, Steps
from fedta.encoders.fixed_point import LOG_PER_DB, MISSING, band_level, level_gain, log_sum
from fedta.encoders.float_log_mel import RATE_HZ, FloatLogMel
from fedta.encoders.framing import Framer
from fedta.encoders.means import held_means, rounded, step_means
from fedta.encoders.spectrum import Analysis, Band, Decibels
from fedta.readers.notes import Note

FULL_SCALE_BITS = 24
LOUDEST = 1 << 16  # times full scale. Only floats can exceed it, such as 16-bit samples that were saved unscaled
FULL_SCALE_LOG = round(10 * np.log10(4**FULL_SCALE_BITS / 2) * LOG_PER_DB)  # a sine's log power
GAIN_CONTROLLED_FLOOR_DB = -60.0


@dataclass(frozen=True)
class LogMelEncoder(Encoder):
    """In each time step, a band sends its mean level as graded input."""

    kind, takes, graded = "log-mel", "audio", True
    keys: ClassVar = {"gain_control": "gain_control", "integer_audio": "integer"}
    # Microphones differ in loudness, colour and sample rate, far more than a cochlea's spike counts do.
    defaults: ClassVar = {
        "data": {"gain_control": True, "integer_audio": True},
        "augment": {"gain": 1.0, "channel_gain": 0.9, "upper_bands": 0.4, "pauses": 0.25},
    }

    frame_ms: Annotated[float, Field(ge=2, le=1000)] = 25.0
    hop_ms: Annotated[float, Field(ge=0.1, le=250)] = 10.0
    bands: Annotated[int, Field(ge=1, le=1024)] = 40
    low_hz: NonNegativeFloat = 20.0
    high_hz: float = 7600.0
    floor_db: Decibels = -80.0  # relative to the reference, which is a sine at full scale. Silence has the level 0
    level_db: Annotated[float, Field(ge=0.1, lt=1000)] = 2.0
    # With gain control, the reference is the recent peak of the sound, and at least a margin above its background.
    gain_control: bool = False
    peak_fall_db: Annotated[float, Field(ge=0, lt=1000)] = 1.0  # in each hop
    background_rise_db: Annotated[float, Field(ge=0, lt=1000)] = 0.1  # likewise
    margin_db: Decibels = 25.0
    quietest_db: Decibels = -90.0  # a quieter sound is amplified no further
    integer: bool = False  # if not, the audio is resampled, and its spectrum is computed in floats

    def __post_init__(self) -> None:
        if self.frame_ms < self.hop_ms:
            raise ValueError("a frame must be at least a hop")
        if self.low_hz >= self.high_hz:
            raise ValueError("high_hz must lie above low_hz")
        if self.high_hz > RATE_HZ / 2 and not self.integer:
            raise ValueError(f"high_hz above {RATE_HZ // 2} needs data.integer_audio = true")

    @classmethod
    @override
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        floor = {"floor_db": GAIN_CONTROLLED_FLOOR_DB} if settings.get("gain_control") else {}
        return super().from_settings(floor | dict(settings))

    @property
    @override
    def shape(self) -> tuple[int, ...]:
        return (self.bands,)

    @property
    @override
    def decibels(self) -> float:
        return self.level_db

    @property
    def corners_hz(self) -> np.ndarray:
        """Band `n` is a triangle over corners `n` to `n + 2`, which are evenly spaced on HTK's mel scale."""
        return 700 * np.expm1(np.linspace(np.log1p(self.low_hz / 700), np.log1p(self.high_hz / 700), self.bands + 2))

    @property
    def analysis(self) -> Analysis:
        """What is measured in each hop."""
        corners, frame_ns = self.corners_hz.tolist(), round(self.frame_ms * 1e6)
        triangles = zip(corners, corners[1:], corners[1:], corners[2:], strict=False)
        return Analysis(tuple(Band(triangle, frame_ns, 0.0) for triangle in triangles))

    @property
    def hop_ns(self) -> int:
        """The time from one frame to the next."""
        return round(self.hop_ms * 1e6)

    @property
    def gain_logs(self) -> tuple[int, ...]:
        """The gain control's fall, rise, margin and quietest sound, as log powers."""
        settings = self.peak_fall_db, self.background_rise_db, self.margin_db, self.quietest_db
        return tuple(round(db * LOG_PER_DB) for db in settings)

    @override
    def start(self, rate_hz: float | None) -> "LogMel | FloatLogMel":
        assert rate_hz is not None
        return LogMel(self, round(rate_hz)) if self.integer else FloatLogMel(self, round(rate_hz))

    @override
    def push(self, state: "LogMel | FloatLogMel", chunk: Chunk) -> tuple["LogMel | FloatLogMel", Chunk]:
        return state, state.push(chunk.values, chunk.last)

    @override
    def steps(self, output: Chunk, edges_ns: np.ndarray, channels: int) -> Steps:
        if self.integer:
            return held_means(output.times_ns, output.values, edges_ns)
        return rounded(step_means(output.times_ns, output.values, edges_ns, True))

    @override
    def remarks(self, rate_hz: float, peak: float) -> list[Note]:
        notes = []
        if peak > 10 and not self.gain_control:
            notes.append(Note("exceed full scale by far", hint="Save them as integers, or as floats between -1 and 1."))
        if rate_hz < 2 * self.high_hz:
            notes.append(
                Note("have a sample rate too low for the highest bands, which stay silent", (f"{rate_hz} Hz",))
            )
        return notes


class LogMel:
    """Turns a stream of audio into frames of band levels, at its own rate. A band that it does not cover is silent."""

    def __init__(self, encoder: LogMelEncoder, rate_hz: int) -> None:
        analysis = encoder.analysis
        self._framer = Framer([analysis], encoder.hop_ns, rate_hz)
        # A sound begins after silence, which is what the gain control first takes for its background.
        before_ns = np.arange(-analysis.longest_ns * rate_hz // 10**9, 0) * 10**9 // rate_hz
        self._framer.push(before_ns, np.zeros((1, len(before_ns)), np.int64), 0, last=False)
        self._encoder, self._rate_hz, self._count = encoder, rate_hz, 0
        self._peak_and_background = np.array([MISSING, -MISSING])

    def push(self, sound: np.ndarray, last: bool) -> Chunk:
        """Take the next mono samples, of full scale ±1, and return the frames that they complete."""
        encoder, (seconds, rest) = self._encoder, divmod(self._count, self._rate_hz)
        edges_ns = seconds * 10**9 + (rest + np.arange(len(sound) + 1)) * 10**9 // self._rate_hz
        self._count += len(sound)
        samples = np.floor(sound.clip(-LOUDEST, LOUDEST) * (1 << FULL_SCALE_BITS)).astype(np.int64)
        starts_ns, found = self._framer.push(edges_ns[:-1], samples[None], int(edges_ns[-1]), last)
        logs = found[:, 0, :-1].astype(np.int64) - FULL_SCALE_LOG
        if encoder.gain_control:
            _control_gain(logs, self._peak_and_background, *encoder.gain_logs)
        levels = _levels(logs, round(encoder.floor_db * LOG_PER_DB), level_gain(encoder.level_db))
        return Chunk(starts_ns, levels, self._framer.done_ns, last)


@njit(cache=True)
def _control_gain(logs: np.ndarray, followed: np.ndarray, fall: int, rise: int, margin: int, quietest: int) -> None:
    """Measure log powers [frame, band] against the sound's loudness, and keep its peak and background up to date.

    The peak alone would raise the noise in a pause to the level of speech, so the background is followed too.
    """
    peak, background = followed
    for frame in logs:
        total = frame[0]
        for band in frame[1:]:
            total = log_sum(total, band)
        total = max(total, quietest)
        peak, background = max(total, peak - fall), min(total, background + rise)
        frame -= max(peak, background + margin)
    followed[0], followed[1] = peak, background


@njit(cache=True)
def _levels(logs: np.ndarray, floor: int, gain: int) -> np.ndarray:
    levels = np.empty(logs.shape, np.int16)
    for frame, band in np.ndindex(logs.shape):
        levels[frame, band] = band_level(logs[frame, band] - floor, 0, gain)
    return levels
