"""The encoder "bands": each signal's log power in bands of frequency, and its level. docs/encoders.md defines it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import exp, pi
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from numba import njit
from pydantic import Field, NonNegativeFloat, PositiveFloat
from typing_extensions import override

from fedta.encoders.base import Chunk, Spectra, Steps
from fedta.encoders.fixed_point import (
    FRACTION_BITS,
    FRAME_BITS,
    LOG_PER_DB,
    MISSING,
    band_level,
    clipped,
    level_gain,
)
from fedta.encoders.framing import LONGEST_FRAME, MOST_DOUBT, Framer, measured_rate
from fedta.encoders.means import held_means
from fedta.encoders.scaling import Scaling
from fedta.encoders.signals import SignalEncoder
from fedta.encoders.spectrum import Analysis, Band, Decibels, reaches
from fedta.encoders.units import axis_triples
from fedta_hardware.inputs import LEVELS

SCALE_BITS = 16  # a sample is counted in so small parts of its column's scale, or up to half that size
LEVEL_GAIN_BITS = 28  # after the point, in what turns a mean of samples into a level
USABLE = 0.8  # of the Nyquist rate. Above that, a device's own anti-alias filter weakens the signal
FRAME_CYCLES = 4  # of a band's width that its frame should last, so that its power is steady and its edges are sharp
LEVEL_HOPS = 4  # in the level's window, which then passes nothing above half the rate of the hops
DRIFT_HZ = 0.5  # under which the changes of a level are taken for drift
MOST_DOUBLINGS = 7
FAINT_DB = 40  # under its usual power, at which a column is as good as silent
MOST_VALUES = 1 << 16  # that are encoded at once

Milliseconds = Annotated[float, Field(ge=0, le=60_000)]


class State(NamedTuple):
    """What is remembered of a recording."""

    framer: Framer
    baselines: np.ndarray  # the drift of each column's level


class Gains(NamedTuple):
    """What turns means and log powers into the levels of a frame."""

    of_levels: np.ndarray  # for each column
    offsets: np.ndarray  # the log power [column, band] that sends 0
    of_bands: int
    floor: int


@dataclass(frozen=True)
class BandsEncoder(SignalEncoder):
    """The channels are the levels of the columns that send one, and then each column's bands from the lowest up.

    A band sends `(decibels - offset) / level_db`, and a level what "value" would for the low-passed signal. A
    band that the sample rate does not cover sends 0, as its usual power does, whereas silence lies far below that.
    """

    kind = "bands"
    graded = skips_missing = keeps_missing = True
    keys: ClassVar = SignalEncoder.keys | {"offset": "offsets", "scale": "scales"}
    defaults: ClassVar = {
        "augment": {
            "time_stretch": 0.0,
            "channel_stretch": 0.04,
            "gain": 0.4,
            "channel_gain": 0.9,
            "upper_bands": 0.35,
        },
    }
    per_column, scaled_by = ("offsets", "scales", "levels", "lowest_rates_hz"), "signals"

    edges_hz: tuple[NonNegativeFloat, ...] = ()  # a band lies between each two
    hop_ms: Annotated[float, Field(ge=0, le=250)] = 0.0  # this and the frame are 0 until they are fitted
    frame_ms: Milliseconds = 0.0  # of the narrowest bands. A wider band halves it, as long as it can
    levels: tuple[Literal["whole", "changes", "none"], ...] = ()  # what each column sends of its level
    offsets: tuple[float, ...] = ()  # of each column, as for "value". They also turn its samples into whole numbers
    scales: tuple[PositiveFloat, ...] = ()
    level_doublings: tuple[Annotated[int, Field(ge=0, le=MOST_DOUBLINGS)], ...] = ()  # of a level that is faint
    band_offsets_db: tuple[Decibels, ...] = ()  # of each column's bands in turn. 0 dB is a variance of 1
    level_db: Annotated[float, Field(ge=0.1, lt=1000)] = 1.0
    floor_db: Decibels = -50.0  # from a band's offset. This power is added, so that faint noise counts for little
    lowest_rates_hz: tuple[NonNegativeFloat, ...] = (0.0,)  # of each column, for which training prepared

    def __post_init__(self) -> None:
        if len(self.edges_hz) == 1 or any(low >= high for low, high in pairwise(self.edges_hz)):
            raise ValueError("edges_hz must be two or more frequencies, in ascending order")
        if 0 < self.hop_ms < 0.1 or 0 < self.frame_ms < max(self.hop_ms, 0.1):
            raise ValueError("a hop must be at least 0.1 ms, and a frame at least a hop")
        if self.scales and not self.offsets:
            object.__setattr__(self, "offsets", (0.0,) * len(self.scales))

    @property
    def bands(self) -> int:
        """How many bands each column has."""
        return max(len(self.edges_hz) - 1, 0)

    @property
    def leveled(self) -> list[int]:
        """The columns whose levels are the first channels, in this order."""
        return [column for column, level in enumerate(self.levels) if level != "none"]

    @property
    def band_channels(self) -> np.ndarray:
        """The channel [column, band] of each band."""
        return len(self.leveled) + np.arange(len(self.columns) * self.bands).reshape(len(self.columns), self.bands)

    @property
    def needed_rates_hz(self) -> np.ndarray:
        """The sample rate that covers each band: all of it is under the Nyquist rate, and its middle well under."""
        edges = np.array(self.edges_hz)
        return np.asarray(np.maximum(2 * edges[1:], (edges[:-1] + edges[1:]) / USABLE))

    def covered(self, rate_hz: float) -> int:
        """Return how many bands, from the lowest up, a sample rate covers."""
        return int(reaches(rate_hz, self.needed_rates_hz).sum())

    @property
    @override
    def shape(self) -> tuple[int, ...]:
        return (len(self.leveled) + len(self.columns) * self.bands,)

    @property
    @override
    def missing(self) -> str | None:
        fitted = all((self.edges_hz, self.scales, self.band_offsets_db, self.levels, self.hop_ms, self.frame_ms))
        return None if fitted else "its bands and their offsets"

    @property
    @override
    def spectra(self) -> Spectra:
        rates_hz = self.lowest_rates_hz * (len(self.columns) // len(self.lowest_rates_hz))
        fewest = tuple(self.covered(rate_hz) for rate_hz in rates_hz)
        return Spectra(len(self.leveled), self.edges_hz, self.band_offsets_db, self.level_db, rates_hz, fewest)

    @property
    @override
    def axes(self) -> list[tuple[int, float, float]]:
        axes, units = [], (np.array(self.scales) / LEVELS / 2**self._doublings).tolist()
        for triple in axis_triples(self.columns):
            sent = {self.levels[n] for n in triple}
            if sent in ({"whole"}, {"changes"}):
                offsets = {n: self.offsets[n] if sent == {"whole"} else 0.0 for n in triple}
                axes += [(self.leveled.index(n), offsets[n], units[n]) for n in triple]
        return axes

    @override
    def usual(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.offsets), np.array(self.scales)

    @override
    def sends_offset(self, column: int) -> bool:
        return self.levels[column] == "whole"

    @override
    def settings_objection(self) -> str | None:
        if len(self.level_doublings) not in (0, 1, len(self.columns)):
            return "level_doublings needs one entry, or one for each column"
        if len(self.band_offsets_db) not in (0, self.band_channels.size):
            return "band_offsets_db needs edges_hz, and an entry for each band of each column"
        return super().settings_objection()

    @override
    def start(self, rate_hz: float | None) -> State:
        """Return the state. The rate is always learned from the times, so that stating it makes no difference."""
        return State(Framer(self.analyses, self.hop_ns), np.full(len(self.columns), MISSING, np.int64))

    @override
    def push(self, state: State, chunk: Chunk) -> tuple[State, Chunk]:
        most, count = state.framer.most_frames(chunk.times_ns), 0
        times_ns, frames = np.empty(most, np.int64), np.empty((most, *self.shape), np.int16)
        for starts_ns, found in self._measured(state.framer, chunk):
            for column, level in enumerate(self.levels):
                if level == "changes":
                    state.baselines[column] = _high_pass(found[:, column, -1], state.baselines[column], self.drift)
            own, count = slice(count, count + len(found)), count + len(found)
            times_ns[own], frames[own] = starts_ns, _levels(found, np.array(self.leveled, np.int64), *self.gains)
        return state, Chunk(times_ns[:count], frames[:count], state.framer.done_ns, chunk.last)

    @override
    def steps(self, output: Chunk, edges_ns: np.ndarray, channels: int) -> Steps:
        return held_means(output.times_ns, output.values, edges_ns)

    @override
    def stream_objection(self, state: State) -> str | None:
        return self.rate_objection([column.rate_hz for column in state.framer.columns])

    @override
    def rate_objection(self, rates_hz: Sequence[float | None]) -> str | None:
        for name, rate_hz, lowest_hz in zip(self.columns, rates_hz, self.lowest_rates_hz, strict=True):
            if rate_hz is None:
                continue
            if rate_hz * self.frame_ms / 1000 > LONGEST_FRAME:
                return (
                    f"{name} is sampled at {rate_hz:.5g} Hz, which is too fast for frames of {self.frame_ms:g} ms. "
                    "Check the rate and the times' unit."
                )
            if rate_hz < (1 - MOST_DOUBT) * lowest_hz and self.covered(rate_hz) < self.covered(lowest_hz):
                needed_hz = min(self.needed_rates_hz[self.covered(lowest_hz) - 1], lowest_hz)
                found = f"is sampled at {rate_hz:.5g} Hz" if rate_hz else "has only a few samples a second"
                return (
                    f"{name} {found}, but the network needs a sample rate of at least {needed_hz:.5g} Hz, for its "
                    f"bands up to {self.edges_hz[self.covered(lowest_hz)]:.5g} Hz. Check the rate and the times' unit, "
                    "or train with recordings at this rate."
                )
        return None

    @override
    def without_faint(self, steps: np.ndarray) -> np.ndarray:
        usual = 10 ** (np.reshape(self.band_offsets_db, self.band_channels.shape) / 10)
        powers = (usual * 10 ** (steps[:, self.band_channels] * self.level_db / 10)).mean(axis=0)
        if self.bands and (powers.sum(axis=1) < usual.sum(axis=1) * 10 ** (-FAINT_DB / 10)).all():
            return np.zeros_like(steps)
        return steps

    @override
    def why_constant(self, levels: Sequence[int]) -> str:
        return (
            f"since the signals hardly change between {self.edges_hz[0]:g} and {self.edges_hz[-1]:g} Hz, or lie far "
            "from their offsets. Check their unit and their sample rate."
        )

    @override
    def check_fitted(self) -> None:
        super().check_fitted()
        if len(self.band_offsets_db) != self.band_channels.size:
            raise ValueError("its band_offsets_db do not match its columns and bands")

    def _measured(self, framer: Framer, chunk: Chunk) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Pass a chunk through the framer in pieces, so that a whole file needs no large arrays."""
        count, size = len(chunk.times_ns), max(MOST_VALUES // len(self.columns), 4096)
        for first in range(0, max(count, 1), size):
            times_ns, values, end_ns, last = chunk.select(slice(first, first + size))
            if first + size < count:
                end_ns, last = int(times_ns[-1]), False
            yield framer.push(times_ns, self.scaling.whole(values).T, end_ns, last)

    @property
    def _doublings(self) -> np.ndarray:
        return np.resize(np.array(self.level_doublings, np.int64), len(self.columns))

    @property
    def hop_ns(self) -> int:
        """The time from one frame to the next."""
        return round(self.hop_ms * 1e6)

    @property
    def drift(self) -> int:
        """The fraction of its distance from the level by which a baseline moves in a hop."""
        return round((1 - exp(-2 * pi * DRIFT_HZ * self.hop_ms / 1000)) * (1 << FRACTION_BITS))

    @cached_property
    def scaling(self) -> Scaling:
        """How samples become the whole numbers with which all else is computed."""
        return Scaling.of(self.offsets, self.scales, SCALE_BITS)

    @property
    def analyses(self) -> list[Analysis]:
        """What is measured in each column."""
        return [Analysis(self._bands, 0 if level == "none" else LEVEL_HOPS * self.hop_ns) for level in self.levels]

    @cached_property
    def _bands(self) -> tuple[Band, ...]:
        bands = []
        for (low, high), needed_hz in zip(pairwise(self.edges_hz), self.needed_rates_hz.tolist(), strict=True):
            frame_ms = self.frame_ms
            while frame_ms / 2 >= max(1000 * FRAME_CYCLES / (high - low), 2 * self.hop_ms):
                frame_ms /= 2
            # An edge is a slope of two bins, so that it matters little where a sample rate puts the bins.
            slope = 1000 / frame_ms
            inner = sorted([low + slope, high - slope])
            bands.append(Band((low - slope, inner[0], inner[1], high + slope), round(frame_ms * 1e6), needed_hz))
        return tuple(bands)

    @cached_property
    def gains(self) -> Gains:
        """What turns the measures of those whole numbers into levels."""
        unit_db = -20 * np.log10(2) * np.array(self.scaling.shifts)
        offsets_db = np.reshape(self.band_offsets_db, (len(self.columns), self.bands)) - unit_db[:, None]
        of_levels = (LEVELS << FRAME_BITS + LEVEL_GAIN_BITS + self._doublings) / self.scaling.units(self.scales)
        return Gains(
            np.rint(of_levels.clip(max=np.iinfo(np.int32).max)).astype(np.int64),
            np.rint(offsets_db * LOG_PER_DB).astype(np.int64),
            level_gain(self.level_db),
            round(self.floor_db * LOG_PER_DB),
        )


def column_rates(times_ns: np.ndarray, values: np.ndarray) -> list[float | None]:
    """Return the sample rate of each of a recording's signals [column, row], or None for one without any value."""
    first = slice(100_000)
    known = np.isfinite(values[:, first])
    common_hz = measured_rate(times_ns[first])[0]
    return [common_hz if own.all() else measured_rate(times_ns[first][own])[0] if own.any() else None for own in known]


@njit(cache=True)
def _high_pass(levels: np.ndarray, baseline: int, fraction: int) -> int:
    """Take a baseline, which starts at the first of the levels and follows them, from each. Return the last."""
    for frame, level in enumerate(levels):
        if level != MISSING:
            if baseline == MISSING:
                baseline = level
            levels[frame] = level - baseline
            baseline += (level - baseline) * fraction >> FRACTION_BITS
    return baseline


@njit(cache=True)
def _levels(
    found: np.ndarray, leveled: np.ndarray, gains: np.ndarray, offsets: np.ndarray, gain: int, floor: int
) -> np.ndarray:
    """Turn what was measured [frame, column, band + 1] into frames [frame, channel]."""
    columns, bands = offsets.shape
    frames = np.zeros((len(found), len(leveled) + columns * bands), np.int16)
    for frame in range(len(found)):
        for channel, column in enumerate(leveled):
            if found[frame, column, bands] != MISSING:
                frames[frame, channel] = clipped(found[frame, column, bands] * gains[column] >> LEVEL_GAIN_BITS)
        for column in range(columns):
            for band in range(bands):
                if found[frame, column, band] != MISSING:
                    above = found[frame, column, band] - offsets[column, band]
                    frames[frame, len(leveled) + column * bands + band] = band_level(above, floor, gain)
    return frames
