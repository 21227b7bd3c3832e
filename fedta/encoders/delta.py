"""The encoder "delta": an event whenever a signal has moved by a threshold since the last one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import PositiveFloat
from typing_extensions import override

from fedta.encoders.base import Chunk
from fedta.encoders.crossings import GAIN_BITS, LEAP, THRESHOLD_BITS, crossings, float_heights, whole_heights
from fedta.encoders.outliers import moments, pooled_deviation
from fedta.encoders.scaling import Scaling
from fedta.encoders.signals import Excerpt, SignalEncoder, Summary, listed_sizes
from fedta.readers.limits import MAX_RECORDING_EVENTS

THRESHOLD_SHARE = 0.25  # of a column's deviation, which is its default threshold


class Level(NamedTuple):
    """What is remembered of one column."""

    first: float  # its first value, from which thresholds are counted
    time_ns: int  # of its latest value
    value: float
    level: int  # in thresholds, after its latest event


@dataclass(frozen=True)
class DeltaEncoder(SignalEncoder):
    """Column `n` sends to channel `n` when it falls by its threshold, and to `len(columns) + n` when it rises.

    A signal is a straight line between its samples, so devices with different sample rates give nearly the same events.
    """

    kind, skips_missing = "delta", True
    keys: ClassVar = SignalEncoder.keys | {"threshold": "thresholds", "integer_signals": "integer"}
    per_column, scaled_by = ("thresholds",), "changes"

    thresholds: tuple[PositiveFloat, ...] = ()
    integer: bool = True  # if not, it computes in floats, as the runs and exports from before release 1.2 do

    @property
    @override
    def shape(self) -> tuple[int, ...]:
        return 2, len(self.columns)

    @property
    @override
    def missing(self) -> str | None:
        return None if self.thresholds else "data.threshold"

    @cached_property
    def scaling(self) -> Scaling:
        """How its samples become whole numbers. They are wide, since a signal may lie far from 0."""
        return Scaling.of([0.0] * len(self.thresholds), self.thresholds, THRESHOLD_BITS, wide=True)

    @cached_property
    def gains(self) -> np.ndarray:
        """Each column's thresholds in one of those numbers, with `GAIN_BITS` after the point."""
        return np.asarray(
            np.rint(2.0**GAIN_BITS / self.scaling.units(self.thresholds).clip(2**THRESHOLD_BITS)), np.int64
        )

    @override
    def start(self, rate_hz: float | None) -> dict[int, Level]:
        return {}  # a column is added with its first value

    @override
    def push(self, state: dict[int, Level], chunk: Chunk) -> tuple[dict[int, Level], Chunk]:
        parts, state = [(np.zeros(0, np.int64), np.zeros(0, np.int32))], dict(state)
        samples = self.scaling.whole(chunk.values) if self.integer else chunk.values
        for column, (signal, threshold) in enumerate(zip(chunk.values.T, self.thresholds, strict=True)):
            known = np.isfinite(signal)
            times_ns, values = chunk.times_ns[known], samples[known, column]
            # A column that would flood the memory sends nothing. Unless it is private, it has been refused before.
            if not len(values) or self._floods(signal[known], threshold):
                continue
            before = state.get(column) or Level(values[0], times_ns[0], values[0], 0)
            moved = np.concatenate([[before.value], values])
            if self.integer:
                heights = whole_heights(moved - before.first, self.gains[column])
            else:
                heights = float_heights(moved, before.first, threshold)
            event_times, rises, level = crossings(np.concatenate([[before.time_ns], times_ns]), heights, before.level)
            state[column] = Level(before.first, times_ns[-1], values[-1], level)
            parts.append((event_times, rises.astype(np.int32) * len(self.columns) + column))
        times_ns, channels = map(np.concatenate, zip(*parts, strict=True))
        return state, chunk._replace(times_ns=times_ns, values=channels)

    @override
    def usual(self) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(self.columns), np.nan), np.divide(self.thresholds, THRESHOLD_SHARE)

    @override
    def with_usual(self, offsets: Sequence[float], scales: Sequence[float]) -> Self:
        return replace(self, thresholds=tuple(float(f"{THRESHOLD_SHARE * scale:.3g}") for scale in scales))

    @override
    def summarise(self, excerpts: Sequence[Excerpt]) -> Summary:
        """Set each signal's threshold to a share of its deviation within a recording."""
        thresholds, dead = [], []
        for column, name in enumerate(self.columns):
            _, variances = moments([one.values[column] for one in excerpts])
            deviation = pooled_deviation(name, variances, excerpts)
            if 0 < deviation < np.inf:
                thresholds.append(float(f"{THRESHOLD_SHARE * deviation:.2g}"))
            else:
                thresholds.append(1.0)
                dead.append(name)
        return Summary(replace(self, thresholds=tuple(thresholds)), tuple(dead))

    @override
    def objection(self, values: np.ndarray) -> str | None:
        for name, threshold, signal in zip(self.columns, self.thresholds, values, strict=True):
            if self._floods(signal[np.isfinite(signal)], threshold):
                return (
                    f"{name} would give millions of events at a threshold of {threshold:g}. Raise data.threshold, or "
                    "check that column's unit."
                )
        return None

    @override
    def why_constant(self, levels: Sequence[int]) -> str:
        return (
            f"since no signal changes by its threshold ({listed_sizes(self.thresholds)}). Lower data.threshold or "
            "leave it unset, and check the signals' unit."
        )

    def _floods(self, values: np.ndarray, threshold: float) -> bool:
        """Tell whether a column would give more than its share of the events that fit in memory."""
        with np.errstate(over="ignore"):
            events = np.minimum(np.abs(np.diff(values)) / threshold, LEAP).sum()
        return bool(events > MAX_RECORDING_EVENTS / len(self.columns))
