"""Event counts or graded values by sample, step and channel, stored sparsely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Frames:
    """Event counts for samples of any lengths, with no padding.

    `counts` is a sparse int32 matrix [step, channel] that holds the samples one after another, and sample
    `i` is its rows `offsets[i]:offsets[i + 1]`.
    """

    counts: sparse.csr_array
    offsets: Indices

    @classmethod
    def from_rows(cls, rows: ArrayLike | sparse.sparray, lengths: ArrayLike) -> Self:
        """Build frames from a matrix [step, channel], dense or sparse, and each sample's number of time steps."""
        counts = sparse.csr_array(rows).astype(np.int32, copy=False)
        if max(counts.nnz, *counts.shape) < 2**31:
            counts.indices, counts.indptr = (
                part.astype(np.int32, copy=False) for part in (counts.indices, counts.indptr)
            )
        return cls(counts, np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64))

    @classmethod
    def from_dense(cls, samples: NDArray[np.generic]) -> Self:
        """Build frames from whole numbers [sample, step, ...]."""
        (count, steps), channels, values = samples.shape[:2], prod(samples.shape[2:]), samples.ravel()
        # SciPy's own conversion, which goes through pairs of coordinates, takes several times as long.
        filled, starts = np.flatnonzero(values != 0), np.arange(count * steps + 1) * channels
        pointers = np.searchsorted(filled, starts)
        rows = values[filled].astype(np.int32), filled - np.repeat(starts[:-1], np.diff(pointers)), pointers
        return cls.from_rows(sparse.csr_array(rows, (count * steps, channels)), np.full(count, steps))

    @classmethod
    def concatenate(cls, parts: Sequence["Frames"]) -> Self:
        """Return the samples of all `parts`, in order."""
        counts = sparse.vstack([part.counts for part in parts], format="csr")
        return cls.from_rows(counts, np.concatenate([part.lengths for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def channels(self) -> int:
        """The number of channels."""
        return int(self.counts.shape[1])

    @property
    def lengths(self) -> Indices:
        """The number of time steps in each sample."""
        return np.diff(self.offsets)

    @property
    def starts(self) -> Indices:
        """The row at which each sample begins."""
        return self.offsets[:-1]

    def sample(self, index: int) -> NDArray[np.int32]:
        """Return one sample as a dense array [step, channel]."""
        return np.asarray(self.counts[self.offsets[index] : self.offsets[index + 1]].toarray())

    def select(self, indices: ArrayLike) -> Self:
        """Return the samples at `indices`, in that order."""
        return self.from_rows(*_selected(self, indices))

    def chunks(self, size: int) -> Iterator[Self]:
        """Yield the samples in batches of at most `size`."""
        for start in range(0, len(self), size):
            yield self.select(np.arange(start, min(start + size, len(self))))

    def coarsen(self, factor: int) -> Self:
        """Sum each `factor` neighbouring steps, and keep the last partial bin."""
        if factor == 1:
            return self
        lengths = -(-self.lengths // factor)
        return self._moved(_steps_within(self.lengths) // factor, lengths)

    def with_length(self, steps: int | Indices) -> Self:
        """Cut each sample to `steps`, or fill it with silence."""
        return self._moved(_steps_within(self.lengths), np.broadcast_to(steps, len(self)))

    def delayed(self) -> Self:
        """Put one silent time step before each sample."""
        return self._moved(_steps_within(self.lengths) + 1, self.lengths + 1)

    def padded(self, dtype: type[np.generic]) -> NDArray[np.generic]:
        """Return a dense array [sample, step, channel], with zeros after each sample's end."""
        steps = int(self.lengths.max())
        counts = self.counts if (self.lengths == steps).all() else self.with_length(steps).counts
        return np.asarray(counts.astype(dtype).toarray()).reshape(len(self), steps, self.channels)

    def channel_totals(self) -> Indices:
        """Return each channel's count, summed over all samples and time steps."""
        return np.asarray(self.counts.sum(axis=0, dtype=np.int64))

    def sample_totals(self) -> Indices:
        """Return the counts summed over time, as an array [sample, channel]."""
        whole = self._moved(np.zeros(self.counts.shape[0], np.int64), np.ones(len(self), np.int64))
        return np.asarray(whole.counts.toarray(), np.int64)

    def _moved(self, new_step: Indices, lengths: Indices) -> Self:
        """Add each row into `new_step` of its sample, if that lies within the sample's new length."""
        sample = np.repeat(np.arange(len(self)), self.lengths)
        kept = np.flatnonzero(new_step < lengths[sample])
        rows = ((np.cumsum(lengths) - lengths)[sample] + new_step)[kept]
        move = sparse.csr_array(
            (np.ones(len(kept), np.int32), (rows.astype(np.int32), kept.astype(np.int32))),
            shape=(int(lengths.sum()), len(sample)),
        )
        return self.from_rows(move @ self.counts, lengths)


@dataclass(frozen=True, eq=False)
class OverlappingFrames:
    """Samples that may overlap, and so share rows. Sample `i` is `lengths[i]` rows of `counts` from `starts[i]` on."""

    counts: sparse.csr_array
    starts: Indices
    lengths: Indices

    @classmethod
    def concatenate(cls, parts: Sequence["Frames | OverlappingFrames"]) -> Self:
        """Return the samples of all `parts`, in order."""
        firsts = np.cumsum([0, *(part.counts.shape[0] for part in parts[:-1])])
        return cls(
            sparse.vstack([part.counts for part in parts], format="csr"),
            np.concatenate([part.starts + first for part, first in zip(parts, firsts, strict=True)]),
            np.concatenate([part.lengths for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def channels(self) -> int:
        """The number of channels."""
        return int(self.counts.shape[1])

    def select(self, indices: ArrayLike) -> Frames:
        """Return copies of the samples at `indices`, in that order."""
        return Frames.from_rows(*_selected(self, indices))

    def chunks(self, size: int) -> Iterator[Frames]:
        """Yield copies of the samples, in batches of at most `size`."""
        for start in range(0, len(self), size):
            yield self.select(np.arange(start, min(start + size, len(self))))


Binned = Frames | OverlappingFrames


def filled_bins(samples: Binned) -> Indices:
    """Return the number of entries in each sample that are not zero."""
    before = samples.counts.indptr.astype(np.int64)
    return np.asarray(before[samples.starts + samples.lengths] - before[samples.starts])


def _selected(samples: Binned, indices: ArrayLike) -> tuple[sparse.csr_array, Indices]:
    chosen = np.asarray(indices, dtype=np.int64)
    lengths = samples.lengths[chosen]
    return samples.counts[np.repeat(samples.starts[chosen], lengths) + _steps_within(lengths)], lengths


def _steps_within(lengths: Indices) -> Indices:
    """Number the time steps within each sample: the lengths [2, 3] give [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
