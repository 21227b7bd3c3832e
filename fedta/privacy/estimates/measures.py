"""The few numbers by which a client describes each of its samples. They stay with the client."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from fedta.data.batches import Samples
from fedta.data.moments import without_codes
from fedta.data.repair import Rows
from fedta.data.windows import Windows
from fedta.encoders.bands import column_rates
from fedta.encoders.framing import measured_rate
from fedta.encoders.periodogram import Periodogram, bridged, middle_rows
from fedta_hardware import InputError

Table = Literal["signals", "changes", "duration", "rates", "input", "peaks"]
BATCH = 32


@dataclass(frozen=True, eq=False)
class Measures:
    """One client's training samples, as tables [sample, 3, column] of one value, the mean and the variance.

    A row depends on its own sample alone, and is NaN where that has no value.
    """

    windows: Windows | None  # before their frames exist
    dt_ns: int
    samples: Samples | None = None  # their frames, once the encoder and the duration are known
    input_scale: float = 1.0  # by which the network multiplies those frames
    chosen: np.ndarray | None = None  # the indices of one person's `samples`, if the tables are of those alone

    def __len__(self) -> int:
        return len(self.samples or self.windows or ()) if self.chosen is None else len(self.chosen)

    def table(self, name: Table) -> np.ndarray:
        """Return the table with this name."""
        table: np.ndarray = getattr(self, name)
        return table

    @cached_property
    def signals(self) -> np.ndarray:
        """The raw values of each signal."""
        return self._recordings.moments()

    @cached_property
    def changes(self) -> np.ndarray:
        """The same, less each sample's own mean."""
        value, mean, variance = self.signals.swapaxes(0, 1)
        return np.stack([value - mean, 0 * mean, variance], axis=1)

    @cached_property
    def duration(self) -> np.ndarray:
        """The duration in seconds."""
        return _of_single_values(self._recordings.durations_ns(self.dt_ns)[:, None] / 1e9)

    @cached_property
    def rates(self) -> np.ndarray:
        """The lowest and the highest sample rate among the columns, in Hz."""
        found = np.array([column_rates(*own) for own in self._raw()], float).reshape(len(self), -1)
        return _of_single_values(np.c_[np.fmin.reduce(found, axis=1), np.fmax.reduce(found, axis=1)])

    def periodograms(self) -> Iterator[tuple[Periodogram, np.ndarray]]:
        """Yield the spectrum and the columns' means of each sample that has enough rows."""
        for times_ns, values in self._raw():
            if rate_hz := measured_rate(times_ns)[0]:
                with np.errstate(all="ignore"):
                    signals = bridged(without_codes(middle_rows(values)))
                    found = Periodogram.of(signals, rate_hz), signals.mean(axis=1)
                yield found

    def _raw(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each sample's own times and values [column, row]."""
        for part in self._recordings.by_source() if len(self) else ():
            if not (read := part.sources[0].signals):
                raise InputError("these data are no signals, so they cannot help to choose the bands")
            for index, spans in groupby(part.spans, lambda span: int(span["recording"])):
                rows = Rows.of(read(index))
                for span in spans:
                    own = slice(*np.searchsorted(rows.times_ns, [span["start"], span["end"]]))
                    yield rows.times_ns[own], rows.values[:, own]

    @cached_property
    def input(self) -> np.ndarray:
        """The network's input, with all channels and time steps as one column."""
        mean, mean_square = self._of_frames[:, :2].T
        return np.stack([mean, mean, (mean_square - mean**2).clip(0)], axis=1)[..., None]

    @cached_property
    def peaks(self) -> np.ndarray:
        """The input's largest value, and the largest Euclidean length of one time step."""
        return _of_single_values(self._of_frames[:, 2:])

    @property
    def _recordings(self) -> Windows:
        if self.windows is None:
            raise InputError("the server asks about the recordings after the encoder is settled")
        return self.windows

    @cached_property
    def _of_frames(self) -> np.ndarray:
        if self.samples is None:
            raise InputError("the server asks about the network's input before the encoder is settled")
        order = torch.arange(len(self)) if self.chosen is None else torch.from_numpy(self.chosen)
        parts = [_sizes(counts, lengths) for counts, lengths, _ in self.samples.batches(order, -(-len(order) // BATCH))]
        return np.asarray(torch.cat(parts).cpu().double().numpy() * self.input_scale ** np.array([1, 2, 1, 1]))


def _of_single_values(values: np.ndarray) -> np.ndarray:
    return np.stack([values, values, np.zeros_like(values)], axis=1)


def _sizes(counts: Tensor, lengths: Tensor) -> Tensor:
    """Return each sample's mean, mean square, largest value and longest time step."""
    if counts.is_sparse:
        counts = counts.coalesce()
        (sample, step, _), events = counts.indices(), counts.values()
        sums = events.new_zeros(len(lengths)).index_add_(0, sample, events)
        squares = events.new_zeros(counts.shape[:2]).index_put_((sample, step), events.square(), accumulate=True)
        largest = torch.zeros_like(sums).scatter_reduce_(0, sample, events, "amax")
    else:
        sums, squares, largest = counts.sum((1, 2)), counts.square().sum(2), counts.abs().amax((1, 2))
    values = lengths * counts.shape[2]
    return torch.stack([sums / values, squares.sum(1) / values, largest, squares.amax(1).sqrt()], dim=1)
