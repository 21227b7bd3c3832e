"""Finding a signal's sentinels, and its stuck or frozen sensors. Files and live streams share this one step.

It looks no further ahead than a quarter of a second, and the pieces in which the rows come make no difference.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from fedta.encoders.outliers import CODES, HUGE
from fedta.encoders.signals import SignalEncoder
from fedta.encoders.units import axis_triples
from fedta.readers import Recording
from fedta.readers.recording import GAP_NS
from fedta_hardware.inputs import LEVELS, TOP_LEVEL
from fedta_sim.frames import Indices

HELD_NS, HELD_ROWS = GAP_NS, 20  # a column holds its value once that has lasted for both
FROZEN_SHARE = 0.1  # of a sample's rows, from which it gets no class
UNLIKELY = 3  # scales from the offset, from which a stuck value would drown the other signals
FINE = 50  # steps in a scale, from which a sensor shows its noise even at rest
IMPOSSIBLE = 200_000  # scales from all earlier values, which is beyond any 16-bit converter

SENTINEL, HELD, STUCK = 1, 2, 4  # the marks of a value. A stuck one is held, and so unlikely that it sends nothing
COLUMN = np.dtype(
    [
        *((name, float) for name in ("offset", "scale", "least", "most", "finest_step", "value")),
        *((name, np.int64) for name in ("since_ns", "since_row", "repeats")),  # of the present value
        *((name, bool) for name in ("steady", "in_doubt", "stuck")),
    ],
    align=True,
)


class Rows(NamedTuple):
    """Signals that share their times. A missing value is NaN."""

    times_ns: Indices
    values: np.ndarray  # [column, row]

    @classmethod
    def none(cls, columns: int) -> Self:
        """Return no rows of so many columns."""
        return cls(np.zeros(0, np.int64), np.zeros((columns, 0)))

    @classmethod
    def of(cls, recording: Recording, names: Sequence[str] | None = None) -> Self:
        """Return these signals of a recording, or all."""
        assert recording.values is not None
        values = recording.values if names is None else recording.values[recording.columns_of(names)]
        return cls(recording.times_ns, values)

    def select(self, rows: slice | np.ndarray) -> "Rows":
        """Return some of the rows."""
        return Rows(self.times_ns[rows], self.values[:, rows])

    def then(self, later: "Rows") -> "Rows":
        """Return these rows, followed by others."""
        if not len(self.times_ns):
            return later
        return Rows(np.concatenate([self.times_ns, later.times_ns]), np.hstack([self.values, later.values]))


class Frozen(NamedTuple):
    """At which of a recording's rows a sensor had stopped measuring."""

    times_ns: Indices
    marked: np.ndarray

    def spoils(self, spans_ns: Indices) -> np.ndarray:
        """Mark the samples, given by their starts and ends, that can have no class."""
        first, after = np.searchsorted(self.times_ns, spans_ns).T
        before = np.r_[0, self.marked.cumsum()]
        return np.asarray(before[after] - before[first] > FROZEN_SHARE * (after - first))


class Repaired(NamedTuple):
    """Rows in which sentinels are missing, and stuck values have become their column's offset."""

    rows: Rows
    marks: np.ndarray  # [column, row]
    frozen: Frozen

    @property
    def measured(self) -> Rows:
        """The rows with the stuck values missing too."""
        stuck = self.marks & STUCK
        return Rows(self.rows.times_ns, np.where(stuck, np.nan, self.rows.values)) if stuck.any() else self.rows


class Repair:
    """Judges each value by the encoder, and by what its column has done before."""

    def __init__(self, encoder: SignalEncoder) -> None:
        self._columns = columns = np.zeros(len(encoder.columns), COLUMN)
        columns["offset"], columns["scale"] = encoder.usual()
        columns["least"] = columns["most"] = columns["offset"]
        columns["value"], columns["finest_step"] = np.nan, np.inf
        columns["steady"] = [name in (encoder.steady or ()) for name in encoder.columns]
        self._steady_known = encoder.steady is not None
        self._triples = [list(triple) for triple in axis_triples(encoder.columns)]
        self._waiting, self._marks, self._done = Rows.none(len(columns)), np.zeros((len(columns), 0), np.int8), 0

    def push(self, rows: Rows, last: bool = False) -> Repaired:
        """Take the next rows, and return those that are settled. An unlikely value waits until it is seen to change."""
        columns, judged = self._columns, len(self._waiting.times_ns)
        marks = np.hstack([self._marks, np.zeros(rows.values.shape, np.int8)])
        times_ns, values = rows = self._waiting.then(rows)
        contiguous = np.ascontiguousarray(times_ns), np.ascontiguousarray(values)
        _mark(*contiguous, marks, columns, judged, self._done, self._steady_known)
        doubtful = columns["in_doubt"]
        if last and (columns["finest_step"] < np.inf).any():  # a short recording may be stuck from start to end
            marks[doubtful & (columns["since_row"] == 0) & (columns["repeats"] >= HELD_ROWS // 2)] |= STUCK
        settled = len(times_ns)
        if doubtful.any() and not last:
            settled = max(int(columns["since_row"][doubtful].min()) - self._done, 0)
        self._waiting, self._marks = rows.select(np.arange(settled, len(times_ns))), marks[:, settled:].copy()
        self._done += settled

        (times_ns, values), marks = rows.select(slice(settled)), marks[:, :settled]
        if (marks & (SENTINEL | STUCK)).any():
            values = np.where(marks & SENTINEL, np.nan, np.where(marks & STUCK, columns["offset"][:, None], values))
        return Repaired(Rows(times_ns, values), marks, Frozen(times_ns, self._frozen(marks & HELD > 0)))

    def _frozen(self, held: np.ndarray) -> np.ndarray:
        """Mark the rows at which most signals that should change are held, or all three axes of one sensor."""
        if not self._steady_known:
            return np.asarray(held.all(axis=0))
        frozen = np.asarray(held.sum(axis=0) > np.sum(~self._columns["steady"]) / 2)
        for triple in self._triples:
            frozen |= held[triple].all(axis=0)
        return frozen


def repaired(rows: Rows, encoder: SignalEncoder) -> Repaired:
    """Repair a whole recording."""
    return Repair(encoder).push(rows, last=True)


@njit(cache=True)
def _mark(
    times_ns: Indices,
    values: np.ndarray,
    marks: np.ndarray,
    columns: np.ndarray,
    first: int,
    done: int,
    steady_known: bool,
) -> None:
    """Mark the rows from `first` on, and keep the `columns` up to date. `done` rows came before those that are given.

    If training did not say which columns are steady, any might be a switch. One is then held only if it has shown
    fine steps, or has had no other value than an impossible one while the others change.
    """
    for row in range(first, len(times_ns)):
        for place, column in enumerate(columns):
            value = values[place, row]
            if np.isnan(value):
                pass
            elif value == column.value:
                column.repeats += 1
            elif _is_sentinel(value, column):
                marks[place, row] = SENTINEL
            else:
                column.finest_step = np.fmin(column.finest_step, abs(value - column.value))
                column.least, column.most = np.fmin(column.least, value), np.fmax(column.most, value)
                column.value, column.since_ns, column.since_row, column.repeats = value, times_ns[row], done + row, 1
                column.in_doubt, column.stuck = _is_unlikely(column, steady_known), False

            if not column.repeats or column.steady:
                continue
            if times_ns[row] - column.since_ns < HELD_NS or done + row - column.since_row + 1 < HELD_ROWS:
                continue
            is_held = column.repeats >= HELD_ROWS
            should_change = steady_known or column.finest_step < column.scale / FINE
            if column.in_doubt:
                others_changed = False
                for other in columns:
                    others_changed |= other.since_row > column.since_row
                column.in_doubt, column.stuck = False, is_held and (should_change or others_changed)
                if column.stuck:
                    marks[place, max(column.since_row - done, 0) : row] |= STUCK
            if column.stuck:
                marks[place, row] |= STUCK
            if is_held and should_change:
                marks[place, row] |= HELD


@njit(cache=True)
def _is_sentinel(value: float, column: np.record) -> bool:
    """Tell whether a value is a code that lies far outside the column's earlier ones, or is simply impossible."""
    distance, width = abs(value), 0.0
    if not np.isnan(column.least):
        distance, width = max(column.least - value, value - column.most), column.most - column.least
    if column.repeats and not np.isnan(column.offset) and distance > IMPOSSIBLE * column.scale:
        return True
    # A sensor may well saturate at 32767 or pass through −99, but hardly jumps to −999.
    far = max(16 * column.scale, 2 * width) if value <= -999 and value != -32768 else max(50 * column.scale, 10 * width)
    return bool(distance > far and (abs(value) >= HUGE or np.any(value == CODES)))


@njit(cache=True)
def _is_unlikely(column: np.record, steady_known: bool) -> bool:
    """Tell whether the column's present value would be stuck, if it were to last. A dead sensor mostly gives zero."""
    scales = abs(column.value - column.offset) / column.scale
    if steady_known or column.finest_step < column.scale / FINE:
        return bool(scales > UNLIKELY and not column.steady)
    return bool(column.finest_step == np.inf and scales > (TOP_LEVEL / LEVELS if column.value else UNLIKELY))
