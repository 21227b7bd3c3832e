"""The encoder "rhythm", for signals such as an ECG: their levels, and how each pulse differs from the usual one.

docs/encoders.md defines it. The levels are those of "bands", and `pulses` finds and measures the pulses in them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from typing_extensions import override

from fedta.encoders import bands, pulses
from fedta.encoders.base import Chunk, Steps
from fedta.encoders.fixed_point import FRAME_BITS
from fedta.encoders.means import held_means
from fedta.encoders.spectrum import reaches
from fedta.encoders.value import ValueEncoder

LOWEST_HZ = 80.0  # twice the highest frequency that the level passes much of
ONE_PULSE_NS = 160_000_000, 240_000_000  # before and after it: its waveform and its measures, and none of a neighbour
# By these a column is found to come in pulses.
JUDGED_NS = 8 * 10**9, 30 * 10**9  # the least and the most of a recording
PULSES_HZ = 0.4, 4.0
PEAKED = 8  # times the median slope, which the steepest fiftieth reaches. A sine has 1.4, and noise 3.4
MOST_UNLIKE = pulses.TOP // 2  # of the median pulse


class State(NamedTuple):
    """What is remembered of a recording."""

    levels: bands.State
    detectors: list[np.ndarray]
    last_ns: int  # the time of the last frame


@dataclass(frozen=True)
class RhythmEncoder(ValueEncoder):
    """The channels are the columns' levels, and then `pulses.CHANNELS` for each column that comes in pulses.

    Offsets and scales are fitted as for "value". A pulsed column's baseline is drift, and is taken from its level.
    """

    kind = "rhythm"
    keeps_missing, clips = True, False

    pulsed: tuple[str, ...] = ()  # if there are none, all columns are
    labelled_pulses: bool = True  # whether a labelled point is one pulse, and not the start of an episode

    @property
    @override
    def waves(self) -> list[int]:
        return [column for column, name in enumerate(self.columns) if name in (self.pulsed or self.columns)]

    @property
    @override
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns) + len(self.waves) * pulses.CHANNELS,)

    @property
    @override
    def axes(self) -> list[tuple[int, float, float]]:
        return [] if any(column in self.waves for column, *_ in super().axes) else super().axes

    @property
    @override
    def around_point_ns(self) -> tuple[int, int] | None:
        return ONE_PULSE_NS if self.labelled_pulses else None

    @override
    def sends_offset(self, column: int) -> bool:
        return column not in self.waves

    @override
    def settings_objection(self) -> str | None:
        if unknown := [name for name in self.pulsed if name not in self.columns]:
            return f"pulsed names {unknown[0]}, which is no column"
        return super().settings_objection()

    @override
    def start(self, rate_hz: float | None) -> State:
        return State(self.of_levels.start(rate_hz), [pulses.start() for _ in self.waves], 0)

    @override
    def push(self, state: State, chunk: Chunk) -> tuple[State, Chunk]:
        levels, output = self.of_levels.push(state.levels, chunk)
        ticks, frames = np.diff(output.times_ns, prepend=state.last_ns) // pulses.TICK_NS, [output.values]
        for column, detector in zip(self.waves, state.detectors, strict=True):
            measures = pulses.push(detector, output.values[:, column].astype(np.int32), ticks)
            frames.append((measures << FRAME_BITS).astype(np.int16))
        last_ns = int(output.times_ns[-1]) if len(ticks) else state.last_ns
        return State(levels, state.detectors, last_ns), output._replace(values=np.hstack(frames))

    @override
    def steps(self, output: Chunk, edges_ns: np.ndarray, channels: int) -> Steps:
        return held_means(output.times_ns, output.values, edges_ns)

    @override
    def stream_objection(self, state: State) -> str | None:
        return self.rate_objection([column.rate_hz for column in state.levels.framer.columns])

    @override
    def rate_objection(self, rates_hz: Sequence[float | None]) -> str | None:
        for column in self.waves:
            if (rate_hz := rates_hz[column]) is not None and not reaches(rate_hz, LOWEST_HZ):
                return (
                    f"{self.columns[column]} is sampled at {rate_hz:.5g} Hz, but its pulses need a sample rate of at "
                    f"least {LOWEST_HZ:g} Hz. Check the rate and the times' unit, or train with another data.encoder."
                )
        return None

    @override
    def check_fitted(self) -> None:
        super().check_fitted()
        if not set(self.pulsed) <= set(self.columns):
            raise ValueError("its pulsed columns are not all among its columns")

    @cached_property
    def of_levels(self) -> bands.BandsEncoder:
        """The encoder of the first channels."""
        hop_ms = pulses.TICK_NS / 1e6
        return bands.BandsEncoder(
            self.columns,
            hop_ms=hop_ms,
            frame_ms=hop_ms,
            levels=tuple("changes" if column in self.waves else "whole" for column in range(len(self.columns))),
            offsets=self.offsets,
            scales=self.scales,
        )


def pulsed_columns(times_ns: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Mark the signals [column, row] that come in pulses, by a recording's start. None means that it is too short."""
    if not len(times_ns) or times_ns[-1] - times_ns[0] < JUDGED_NS[0]:
        return None
    rows = int(np.searchsorted(times_ns, times_ns[0] + JUDGED_NS[1]))
    times_ns, values = times_ns[:rows], values[:, :rows]
    return np.array([_is_pulsed(times_ns[np.isfinite(own)], own[np.isfinite(own)]) for own in values])


def at_pace_of_pulses(points_ns: np.ndarray) -> bool:
    """Tell whether a recording's labelled points follow each other as pulses do, and so are no starts of episodes."""
    return len(points_ns) > 1 and bool(np.median(np.diff(np.sort(points_ns))) < 1e9 / PULSES_HZ[0])


def _is_pulsed(times_ns: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether a signal has steep pulses of one shape, at a heart's pace, and little that is faster than a tick."""
    seconds = np.ptp(times_ns) / 1e9 if len(values) else 0
    if seconds < 1 or not reaches(len(values) / seconds, LOWEST_HZ):
        return False
    _, ticks = np.unique((times_ns - times_ns[0]) // pulses.TICK_NS, return_inverse=True)
    with np.errstate(all="ignore"):
        means, scale = np.bincount(ticks, values) / np.bincount(ticks), float(values.std())
        slopes, fast = np.abs(means[2:] - means[:-2]), (values - means[ticks]).std()
        peaked = len(slopes) and np.quantile(slopes, 0.98) > PEAKED * np.median(slopes)
    if not (peaked and fast < scale / 2 < np.inf):
        return False
    encoder = RhythmEncoder(("signal",), (float(values.mean()),), (scale,))
    measures = encoder.encoded([Chunk(times_ns, values[:, None], last=True)], None).values[:, 1:] >> FRAME_BITS
    found = measures[np.diff(measures[:, pulses.PULSE], prepend=0) > 0]
    if not PULSES_HZ[0] <= len(found) / seconds <= PULSES_HZ[1]:
        return False
    return bool(np.median(found[:, pulses.UNLIKE]) < MOST_UNLIKE)
