"""Making a live sensor's rows what they would be in a file: evenly timed, repaired, checked and bridged."""

import numpy as np
from numba import njit

from fedta.data.repair import STUCK, Frozen, Repair, Rows
from fedta.encoders.signals import SignalEncoder
from fedta.encoders.units import PIECE_NS, UnitCheck
from fedta.readers.packets import Packets
from fedta.readers.recording import GAP_NS, GAP_SAMPLES
from fedta_hardware import InputError
from fedta_sim.frames import Indices

LONGEST_WAIT_NS = 10**9  # for a column's next value. A slower column keeps its last one instead
LAST_VALUE = np.dtype([("value", float), ("period_ns", float), ("time_ns", np.int64), ("count", np.int64)], align=True)


class LiveSignals:
    """Each step may hold rows back for a moment, until later ones show what to make of them."""

    def __init__(self, encoder: SignalEncoder, window_ns: int) -> None:
        self.frozen = Frozen(np.zeros(0, np.int64), np.zeros(0, bool))
        self.stuck: list[str] = []  # the columns that the last push found so, and those that have stopped
        self.stopped: list[str] = []
        self._names, self._window_ns = np.array(encoder.columns), window_ns
        self._silence = encoder.silence()[:, None]
        self._packets, self._untimed = Packets(), np.zeros((len(encoder.columns), 0))
        self._repair, self._units = Repair(encoder), UnitCheck(encoder)
        self._keeps_missing = encoder.keeps_missing
        self._unchecked = self._unbridged = self._measured = Rows.none(len(encoder.columns))
        self._last = np.zeros(len(encoder.columns), LAST_VALUE)
        self._last["value"], self._last["time_ns"] = np.nan, -1

    def push(self, stamps_ns: Indices, samples: np.ndarray, last: bool) -> Rows:
        """Take the next samples [row, column], and return the rows that are settled, as the encoder takes them."""
        times_ns = self._packets.push(stamps_ns, last)
        values = np.hstack([self._untimed, np.where(np.isinf(samples), np.nan, samples).T])
        self._untimed = values[:, len(times_ns) :].copy()
        rows, marks, frozen = repaired = self._repair.push(Rows(times_ns, values[:, : len(times_ns)]), last)
        if self._keeps_missing:
            self._measured = self._measured.then(repaired.measured)
        self._check_units(Rows(rows.times_ns, np.where(marks, np.nan, rows.values)))
        self.stuck = self._names[(marks & STUCK).any(axis=1)].tolist()
        self.frozen = Frozen(*map(np.concatenate, zip(self.frozen, frozen, strict=True)))
        return self._bridged(rows, last)

    def forget(self, start_ns: int, end_ns: int) -> None:
        """Forget when the sensor was frozen, but in this span and in the rows that are still held back."""
        times_ns = self.frozen.times_ns
        kept = (times_ns >= start_ns) & (times_ns <= end_ns)
        kept[len(kept) - len(self._unbridged.times_ns) :] = True
        self.frozen = Frozen(times_ns[kept], self.frozen.marked[kept])

    def _check_units(self, rows: Rows) -> None:
        rows, piece_ns = self._unchecked.then(rows), min(PIECE_NS, self._window_ns)
        while len(rows.times_ns) and rows.times_ns[-1] - rows.times_ns[0] >= piece_ns:
            end = np.searchsorted(rows.times_ns, rows.times_ns[0] + piece_ns)
            self._units.add(rows.values[:, :end])
            rows = rows.select(slice(end, None))
        self._unchecked = rows
        if fault := self._units.fault():
            raise InputError(fault)

    def _bridged(self, rows: Rows, last: bool) -> Rows:
        """Fill in the missing values. Rows within a column's long gap are left out, which makes it a gap for all."""
        times_ns, values = rows = self._unbridged.then(rows)
        filled, lost = np.empty(values.shape), np.zeros(values.shape, bool)
        settled = _bridge(np.ascontiguousarray(times_ns), np.ascontiguousarray(values), filled, lost, self._last, last)
        self._unbridged = rows.select(np.arange(settled, len(times_ns)))
        filled, lost = filled[:, :settled], lost[:, :settled]
        self.stopped = self._names[(lost & np.isfinite(values[:, :settled]).any(axis=0)).any(axis=1)].tolist()
        kept = ~lost.any(axis=0) & np.isfinite(filled).any(axis=0)
        if self._keeps_missing:
            measured, self._measured = self._measured, self._measured.select(np.arange(settled, len(times_ns)))
            return measured.select(np.flatnonzero(kept))
        # A column that has had no value yet sends nothing, whatever the rows that follow in this push.
        return Rows(times_ns[:settled][kept], np.where(np.isnan(filled), self._silence, filled)[:, kept])


@njit(cache=True)
def _bridge(
    times_ns: Indices, values: np.ndarray, filled: np.ndarray, lost: np.ndarray, columns: np.ndarray, last: bool
) -> int:
    """Fill in the values [column, row], mark those in a long gap as `lost`, and return how many rows are settled."""
    for row, now in enumerate(times_ns):
        for place, column in enumerate(columns):
            filled[place, row] = values[place, row]
            if column.time_ns < 0:
                column.time_ns = now
            if not np.isnan(values[place, row]):
                continue
            patience = max(GAP_NS, GAP_SAMPLES * (LONGEST_WAIT_NS if column.count == 1 else column.period_ns))
            filled[place, row], deadline = column.value, column.time_ns + patience
            following = row
            while following < len(times_ns) and times_ns[following] <= deadline and np.isnan(values[place, following]):
                following += 1
            if patience > LONGEST_WAIT_NS:
                lost[place, row] = now > deadline
            elif following == len(times_ns):
                if not last:
                    return row
            elif times_ns[following] > deadline:
                lost[place, row] = column.count > 0  # a column that never had a value sends nothing
            elif column.count:
                share = (now - column.time_ns) / max(times_ns[following] - column.time_ns, 1)
                filled[place, row] += share * (values[place, following] - column.value)
            else:
                filled[place, row] = values[place, following]
        for place, column in enumerate(columns):
            if not np.isnan(values[place, row]):
                if column.count:  # a running mean, in which a gap counts for little
                    step = min(now - column.time_ns, 4 * column.period_ns + 1e6 if column.count > 1 else np.inf)
                    column.period_ns += (step - column.period_ns) / min(column.count, 16)
                column.value, column.time_ns, column.count = values[place, row], now, column.count + 1
    return len(times_ns)
