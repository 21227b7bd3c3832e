"""The encoder "value": each signal's mean over a time step goes in as a graded value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import floor, log10
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PositiveFloat
from typing_extensions import override

from fedta.encoders.base import Chunk, Steps
from fedta.encoders.means import LEVEL_BITS, rounded, step_levels, step_means, time_shift
from fedta.encoders.medians import Add, columns_of, lower_median, medians, order_statistics, upper_median
from fedta.encoders.outliers import moments, pooled_deviation
from fedta.encoders.scaling import Scaling
from fedta.encoders.signals import Excerpt, SignalEncoder, Summary, listed_sizes
from fedta.encoders.units import axis_triples
from fedta_hardware.inputs import LEVELS, TOP_LEVEL

SCALE_BITS = 21  # a sample is counted in so small parts of its scale, and is cut off at 256 to 512 scales


@dataclass(frozen=True)
class ValueEncoder(SignalEncoder):
    """In each time step, a column sends the mean of `LEVELS * (x - offset) / scale`, rounded, up to ±`TOP_LEVEL`."""

    kind = "value"
    graded = clips = skips_missing = True
    keys: ClassVar = SignalEncoder.keys | {"offset": "offsets", "scale": "scales", "integer_signals": "integer"}
    per_column, scaled_by = ("offsets", "scales"), "signals"
    top_level: ClassVar[int] = TOP_LEVEL
    holds: ClassVar[bool] = False  # whether a value lasts until the next, or changes towards it

    offsets: tuple[float, ...] = ()
    scales: tuple[PositiveFloat, ...] = ()
    integer: bool = True  # if not, it computes in floats, as the runs and exports from before release 1.2 do

    def __post_init__(self) -> None:
        if self.scales and not self.offsets:  # whoever states the scales has the data decide nothing
            object.__setattr__(self, "offsets", (0.0,) * len(self.scales))

    @property
    @override
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    @property
    @override
    def missing(self) -> str | None:
        return None if self.scales else "data.scale (or, for events, data.threshold)"

    @property
    @override
    def axes(self) -> list[tuple[int, float, float]]:
        return [(n, self.offsets[n], self.scales[n] / LEVELS) for triple in axis_triples(self.columns) for n in triple]

    @cached_property
    def scaling(self) -> Scaling:
        """How its samples become whole numbers."""
        return Scaling.of(self.offsets, self.scales, SCALE_BITS)

    @cached_property
    def level_sizes(self) -> np.ndarray:
        """One level of each column in those numbers, with `LEVEL_BITS` after the point."""
        sizes = self.scaling.units(self.scales) / LEVELS * 2**LEVEL_BITS
        return np.asarray(np.rint(sizes).clip(min=2**LEVEL_BITS), np.int64)

    @override
    def push(self, state: Any, chunk: Chunk) -> tuple[Any, Chunk]:
        return state, chunk._replace(values=self.scaling.whole(chunk.values)) if self.integer else chunk

    @override
    def steps(self, output: Chunk, edges_ns: np.ndarray, channels: int) -> Steps:
        if self.integer:
            shift = time_shift(int(np.diff(edges_ns[:2]).sum()))
            return step_levels(output.times_ns, output.values, edges_ns, shift, self.level_sizes)
        means = step_means(output.times_ns, output.values, edges_ns, self.holds)
        with np.errstate(over="ignore"):
            return rounded(LEVELS * (means - self.offsets) / self.scales, self.top_level)

    @override
    def usual(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.offsets), np.multiply(self.scales, self.top_level / TOP_LEVEL)

    @override
    def with_usual(self, offsets: Sequence[float], scales: Sequence[float]) -> Self:
        tidy = self._with_rounded(offsets, scales, significant=3)
        return replace(tidy, offsets=self.offsets or tidy.offsets)

    @override
    def summarise(self, excerpts: Sequence[Excerpt]) -> Summary:
        """Set each signal's offset to its typical mean, unless it is set, and its scale to its deviation from that."""
        offsets, scales = [], []
        for column, name in enumerate(self.columns):
            means, variances = moments([one.values[column, one.in_samples] for one in excerpts])
            typical = means[~np.isnan(means[:, 1]), 1]
            offset = self.offsets[column] if self.offsets else float(np.median(typical)) if len(typical) else 0.0
            scale = pooled_deviation(name, (means - offset) ** 2 + variances, excerpts)
            offsets.append(offset)
            scales.append(scale if 1e-12 * abs(offset) < scale < np.inf else 0)
        dead = tuple(name for name, scale in zip(self.columns, scales, strict=True) if not scale)
        tidy = self._with_rounded(offsets, [scale or 1.0 for scale in scales])
        return Summary(replace(tidy, offsets=self.offsets or tidy.offsets), dead)

    @override
    def pooled(self, found: Mapping[str, np.ndarray], usable: np.ndarray, all_dead: np.ndarray, add: Add) -> Self:
        means, counted = found["offsets"], usable | all_dead
        middles = columns_of(means, counted, lower_median) + columns_of(means, counted, upper_median)
        offsets = np.nan_to_num(order_statistics(middles, add)).reshape(2, -1).mean(axis=0)
        scales = medians(np.hypot(found["scales"] * usable, means - offsets), counted, add)
        tidy = self._with_rounded(offsets.tolist(), scales)
        return replace(tidy, offsets=self.offsets or tidy.offsets)

    @override
    def why_constant(self, levels: Sequence[int]) -> str:
        if max(map(abs, levels)) == self.top_level:
            return (
                f"since the signals lie far from their offsets ({listed_sizes(self.offsets)}), and are clipped. "
                "Correct data.offset and data.scale or leave them unset, and check the signals' unit."
            )
        return (
            f"since the signals change far less than their scales ({listed_sizes(self.scales)}). Lower data.scale or "
            "leave it unset, and check the signals' unit."
        )

    def _with_rounded(self, offsets: Sequence[float], scales: Sequence[float], significant: int = 2) -> Self:
        """Return the encoder with these offsets and scales, rounded to the digits of each scale that matter."""
        digits = [significant - 1 - floor(log10(scale)) for scale in scales]

        def tidy(numbers: Sequence[float]) -> tuple[float, ...]:
            return tuple(round(float(number), n) + 0.0 for number, n in zip(numbers, digits, strict=True))

        return replace(self, offsets=tidy(offsets), scales=tidy(scales))


@dataclass(frozen=True)
class ScaledValues(ValueEncoder):
    """The encoder for a network from another tool. Its input goes in row by row, times a factor."""

    top_level, holds = (1 << 15) - 1, True

    times: float = 1.0

    @classmethod
    def of(cls, factor: float) -> Self:
        """Return the encoder that multiplies by this factor."""
        return cls(scales=(LEVELS / factor,), times=factor, integer=False)

    @property
    @override
    def factor(self) -> float:
        return self.times
