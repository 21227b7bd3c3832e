"""What the encoders of sampled signals share: their columns, and what a client finds out about its signals."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from typing_extensions import override

from fedta.encoders.base import Encoder
from fedta.encoders.medians import Add, medians

Count = Annotated[int, Field(ge=0, le=1000)]


class Excerpt(NamedTuple):
    """One training recording, from which an encoder is fitted."""

    name: str
    label: str | None  # None if it holds several classes
    times_ns: np.ndarray
    values: np.ndarray  # [column, row], with NaN where one is missing or is a sentinel
    in_samples: np.ndarray  # marks the rows that lie in a training sample


class Survey(NamedTuple):
    """What one client finds about the frequencies in its training samples. Powers are given for each column."""

    lowest_hz: tuple[NonNegativeFloat, ...]  # each column's lowest sample rate, or 0 if it has no values
    highest_hz: PositiveFloat
    finest_step: PositiveFloat  # in seconds
    coarsest_step: PositiveFloat
    sample_seconds: PositiveFloat
    needs_bands: bool | None  # None if its classes or its rate cannot show that
    needs_offsets: bool | None  # beside the bands; likewise
    needed_levels: tuple[Literal[0, 1, 2], ...]  # its changes (1) or all of it (2), where the classes clearly need that
    variances: tuple[NonNegativeFloat, ...]  # within a sample
    between: tuple[NonNegativeFloat, ...]  # the variance of the samples' means
    vibrations: tuple[NonNegativeFloat, ...]  # the power that is too fast both for the time step and for a movement
    above_level: tuple[NonNegativeFloat, ...]  # the power that the level of "bands" would not pass
    decibels: tuple[float | None, ...]  # each column's usual power in each cell of `periodogram.GRID_HZ`
    judged: Count = 0  # recordings that are long enough to show pulses
    pulsed: tuple[Count, ...] = ()  # of those, in how many each column has them
    paced: Count = 0  # and in how many the samples follow each other as pulses do


class Summary(NamedTuple):
    """What one client finds in its signals: the encoder that suits it, and the columns that never change there."""

    encoder: "SignalEncoder"
    dead_columns: tuple[str, ...] = ()
    survey: Survey | None = None  # where bands are to be chosen or fitted


@dataclass(frozen=True)
class SignalEncoder(Encoder):
    """An encoder of sampled signals. A subclass defines `shape`, `missing`, `summarise`, `usual` and `steps`."""

    takes = "signals"
    keys: ClassVar = {"columns": "columns", "steady": "steady", "gravity": "gravity"}
    # A sensor's columns have no order to stretch along, and its classes often differ in size or in speed.
    defaults: ClassVar = {"augment": dict.fromkeys(("time_stretch", "channel_stretch", "gain", "channel_gain"), 0.0)}
    per_column: ClassVar[tuple[str, ...]] = ()  # the fields that hold a number for each column
    skips_missing: ClassVar[bool] = False  # whether `push` takes NaN. If not, a missing value is interpolated first
    keeps_missing: ClassVar[bool] = False  # whether it needs each column's own samples, and NaN for any others
    clips: ClassVar[bool] = False  # whether a value is cut off at `TOP_LEVEL / LEVELS` usual scales from its offset
    # What a private run estimates for `with_usual`: the values' offset and scale, or the scale within a sample.
    scaled_by: ClassVar[Literal["signals", "changes"] | None] = None

    _: KW_ONLY
    steady: tuple[str, ...] | None = None  # the columns that may hold one value without a fault; None if unknown
    gravity: NonNegativeFloat | None = None  # in the accelerometer's unit; 0 if no signal holds it, and None if unknown

    def summarise(self, excerpts: Sequence[Excerpt]) -> Summary:
        """Find what is `missing` from one client's training recordings. The columns are known by then."""
        raise NotImplementedError

    def usual(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each signal's usual value, or NaN, and its usual distance from that. Faults are judged by them."""
        raise NotImplementedError

    def sends_offset(self, column: int) -> bool:
        """Tell whether a constant that is added to this column would change the network's input."""
        return not np.isnan(self.usual()[0][column])

    def with_usual(self, offsets: Sequence[float], scales: Sequence[float]) -> Self:
        """Return the encoder that is fitted to signals of these usual values and distances. See `scaled_by`."""
        raise NotImplementedError

    def objection(self, values: np.ndarray) -> str | None:
        """Return why a recording's values [column, row] cannot be encoded, or None."""
        return None

    def rate_objection(self, rates_hz: Sequence[float | None]) -> str | None:
        """Return why columns with these sample rates cannot be encoded, or None. An unknown rate is None."""
        return None

    def stream_objection(self, state: Any) -> str | None:
        """Return why the stream that has led `push` to this state cannot be encoded, or None."""
        return None

    def without_faint(self, steps: np.ndarray) -> np.ndarray:
        """Return a sample's input [step, channel], or zeros if it is as good as silence."""
        return steps

    def why_constant(self, levels: Sequence[int]) -> str:
        """Say why nearly all samples have these levels throughout, and what to do."""
        return "so check its settings and the signals' unit."

    def with_columns(self, columns: tuple[str, ...]) -> Self:
        """Return the encoder for these columns. A setting that is a single number is repeated for each."""
        single = [name for name in self.per_column if len(set(getattr(self, name))) == 1]
        return replace(self, columns=columns, **{name: getattr(self, name)[:1] * len(columns) for name in single})

    def settings_objection(self) -> str | None:
        """Say which stated setting does not suit the columns, once those are known."""
        for name in self.per_column:
            if len(getattr(self, name)) not in (0, len(self.columns)):
                return f"{name} needs one entry, or one for each column"
        return None

    def bridged(self, times_ns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return values [column, row] as a chunk's, with the missing ones interpolated unless `push` skips them."""
        if self.keeps_missing:
            return values.T
        values = np.array(values.T, order="C")
        for column in () if self.skips_missing else np.flatnonzero(np.isnan(values).any(axis=0)):
            known = ~np.isnan(values[:, column])
            if known.any():
                values[:, column] = np.interp(times_ns, times_ns[known], values[known, column])
            else:
                values[:, column] = self.silence()[column]
        return values

    def silence(self) -> np.ndarray:
        """Return what stands in for each signal while it has had no value at all."""
        offsets, _ = self.usual()
        return offsets if self.skips_missing else np.nan_to_num(offsets)

    def pooled(self, found: Mapping[str, np.ndarray], usable: np.ndarray, all_dead: np.ndarray, add: Add) -> Self:
        """Fill in each field from its numbers [client, column]. Medians let one client's fault change little.

        Only the clients at hand have a row, and `add` brings in the others. `usable` marks their sound sensors, and
        `all_dead` the columns for which no client has one.
        """
        fitted: dict[str, Any] = {name: medians(values, usable, add) for name, values in found.items()}
        return replace(self, **fitted)

    @override
    def check_fitted(self) -> None:
        super().check_fitted()
        if not 0 < len(self.columns) == len(set(self.columns)):
            raise ValueError("it needs columns with different names")
        for name in self.per_column:
            if len(getattr(self, name)) != len(self.columns):
                raise ValueError(f"its {name} do not match its columns")


def listed_sizes(sizes: Sequence[float]) -> str:
    """Return the first few of these numbers, for a message."""
    return ", ".join(f"{size:g}" for size in sizes[:6])
