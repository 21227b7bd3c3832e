"""Samples as padded tensors on the training device."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fedta.data.fingerprints import of_frames, of_images
from fedta.data.windows import Windows
from fedta.kernels.linear.rows import from_sparse
from fedta.kernels.rearrange.events import Spans, as_entries, merged
from fedta.support.seeds import thread_generator
from fedta_sim.frames import Binned, Frames, Indices, filled_bins

# Frames stay on the device as one dense array while that takes at most this many times their sparse size.
CPU_DENSE_ALLOWANCE, GPU_DENSE_ALLOWANCE = 2, 16
SPARSE_BELOW = 0.2  # otherwise a batch leaves the host as a list of events, if no more than this share is filled
LARGE_SAMPLE = 1 << 15  # bins, from which a CPU is quicker with such a list than with a dense batch


class Batch(NamedTuple):
    """Samples that are padded to one length."""

    counts: Tensor  # [batch, time, channel], dense or sparse; zero after each sample's end
    lengths: Tensor  # [batch]
    labels: Tensor  # [batch]

    def coarsened(self, factor: int, graded: bool = False) -> "Batch":
        """Return the batch at a time step `factor` times as long. A last, partial bin is kept.

        Counts are added up, and `graded` values, which are always dense, are averaged.
        """
        if factor == 1:
            return self
        size, steps, channels = self.counts.shape
        if self.counts.is_sparse:
            counts = from_spans(merged(from_sparse(self.counts), steps, channels, factor), size, channels)
        else:
            whole = pad(self.counts, (0, 0, 0, -steps % factor)) if steps % factor else self.counts
            counts = whole.unflatten(1, (-1, factor)).sum(2)
        if graded:
            parts = (self.lengths[:, None] - torch.arange(0, steps, factor, device=counts.device)).clamp(1, factor)
            counts = counts / parts[..., None]
        return Batch(counts, -(-self.lengths // factor), self.labels)


class Samples(ABC):
    """Labelled samples at one time step, which are handed out in batches."""

    fingerprints: np.ndarray  # of samples that come from recordings, as `Windows.fingerprints` gives them
    origin: Windows | None = None  # of which these are the frames
    people: Indices | None = None  # a number for each sample's person, where the person is the unit of privacy

    def __init__(self, lengths: Indices, labels: Indices, filled_bins: int, device: torch.device) -> None:
        self.lengths, self.labels, self.filled_bins, self.device = lengths, labels, filled_bins, device
        self._lengths, self._labels = (torch.from_numpy(part).to(device) for part in (lengths, labels))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getstate__(self) -> dict[str, object]:
        """Leave the recordings behind when the samples go to a worker process."""
        return vars(self) | {"origin": None}

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        """Yield all samples in their stored order."""
        return self.batches(torch.arange(len(self)), -(-len(self) // batch_size))

    def shuffled(self, batch_size: int) -> Iterator[Batch]:
        """Yield one epoch: all samples in a random order."""
        return self.batches(torch.randperm(len(self), generator=thread_generator()), self.steps_per_epoch(batch_size))

    def steps_per_epoch(self, batch_size: int) -> int:
        """Return the number of batches in an epoch. None has a single sample, which batch norm could not use."""
        return max(1, min(-(-len(self) // batch_size), len(self) // 2))

    def batches(self, order: Tensor, count: int) -> Iterator[Batch]:
        """Yield the samples with these indices, in `count` batches of nearly equal size."""
        parts = order.tensor_split(count), send(order, self.device).tensor_split(count)
        for chosen, on_device in zip(*parts, strict=True):
            yield Batch(self._counts(chosen.numpy(), on_device), self._lengths[on_device], self._labels[on_device])

    @abstractmethod
    def _counts(self, chosen: Indices, on_device: Tensor) -> Tensor: ...


class NoSamples(Samples):
    """The shard of a client whose people have no samples, or are held out. It answers questions all the same."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(np.zeros(0, np.int64), np.zeros(0, np.int64), 0, device)
        self.fingerprints = np.zeros(0, np.int64)

    def _counts(self, chosen: Indices, on_device: Tensor) -> Tensor:
        raise NotImplementedError


class FrameSamples(Samples):
    """Binned recordings. They stay on the device if they are dense enough, and are otherwise sent batch by batch.

    Windows that overlap go on sharing their rows. A batch of `graded` values is never a list of events.
    """

    def __init__(self, frames: Binned, labels: Indices, device: torch.device, graded: bool = False) -> None:
        super().__init__(frames.lengths, labels, int(filled_bins(frames).sum()), device)
        rows, self.fingerprints = frames.counts, of_frames(frames)
        longest = int(self.lengths.max(initial=0))
        steps = len(frames) * longest if isinstance(frames, Frames) else rows.shape[0]
        allowed_bytes = (CPU_DENSE_ALLOWANCE if device.type == "cpu" else GPU_DENSE_ALLOWANCE) * 8 * rows.nnz
        listed = not graded and (device.type != "cpu" or longest * frames.channels >= LARGE_SAMPLE)
        self._sparse_below = SPARSE_BELOW if listed else 0
        if listed and device.type == "cpu":
            allowed_bytes = min(allowed_bytes, int(rows.nnz / SPARSE_BELOW))
        self._frames: Binned | Tensor = frames
        self._starts: Tensor | None = None
        kind = np.int8 if graded else np.uint8
        if steps * frames.channels <= min(allowed_bytes, 1 << 32) and rows.max() <= np.iinfo(kind).max:
            if isinstance(frames, Frames):
                self._frames = torch.from_numpy(frames.padded(kind)).to(device)
            else:
                self._frames = torch.from_numpy(rows.astype(kind).toarray()).to(device)
                self._starts = torch.from_numpy(frames.starts).to(device)

    def _counts(self, chosen: Indices, on_device: Tensor) -> Tensor:
        if not isinstance(self._frames, Tensor):
            return _as_tensor(self._frames, chosen, self.device, self._sparse_below)
        steps = int(self.lengths[chosen].max())
        if self._starts is None:
            return self._frames[:, :steps].index_select(0, on_device).float()
        return self._frames[self._starts[on_device, None] + torch.arange(steps, device=self.device)].float()


class ImageSamples(Samples):
    """Still images, which are encoded a batch at a time. `table` [step, pixel value] holds the counts."""

    def __init__(self, pixels: np.ndarray, table: np.ndarray, labels: Indices, device: torch.device) -> None:
        self._pixels, self._table = torch.from_numpy(pixels).to(device), torch.from_numpy(table).float().to(device)
        filled_bins = self._pixels.flatten().bincount(minlength=256).cpu().numpy() @ np.count_nonzero(table, axis=0)
        super().__init__(np.full(len(pixels), len(table)), labels, int(filled_bins), device)
        self.fingerprints = of_images(pixels)

    def _counts(self, chosen: Indices, on_device: Tensor) -> Tensor:
        shape = len(chosen), len(self._table), -1
        return self._table.expand(shape).gather(2, self._pixels[on_device].long()[:, None].expand(shape))


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor from the host. From pinned memory the copy is queued, and the host need not wait for a GPU."""
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def sparse_counts(indices: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    """Return a list of events as a sparse tensor. It is left unsorted, and a place may occur more than once."""
    return torch.sparse_coo_tensor(indices, values, tuple(shape), check_invariants=False)


def from_spans(spans: Spans, samples: int, channels: int) -> Tensor:
    """Return these rows as a sparse tensor [batch, time, channel]."""
    steps = len(spans.sizes) // samples
    return sparse_counts(*as_entries(spans, steps), (samples, steps, channels))


def total_events(counts: Tensor) -> Tensor:
    """Add up dense or sparse counts."""
    return (counts._values() if counts.is_sparse else counts).sum()


def _as_tensor(frames: Binned, chosen: Indices, device: torch.device, sparse_below: float) -> Tensor:
    """Return these samples as a batch. Only the CPU's kernels gain from a list of events, so a GPU makes it dense."""
    lengths, rows = frames.lengths[chosen, None], frames.counts
    step = np.arange(lengths.max())
    shape, starts = (len(chosen), len(step), frames.channels), frames.starts[chosen, None]
    firsts, ends = (rows.indptr[starts + np.minimum(at, lengths)].astype(np.int64).ravel() for at in (step, step + 1))
    sizes = ends - firsts
    if sizes.sum() >= sparse_below * prod(shape):
        return send(torch.from_numpy(frames.select(chosen).padded(np.float32)), device)
    if device.type == "cpu":
        return from_spans(Spans(firsts, sizes, rows.indices, rows.data), len(chosen), frames.channels)
    rows = frames.select(chosen).counts
    values = send(torch.from_numpy(rows.data.astype(np.float32)), device)
    places = np.repeat(np.arange(len(sizes)) * frames.channels, sizes) + rows.indices
    return values.new_zeros(prod(shape)).scatter_add_(0, send(torch.from_numpy(places), device), values).view(shape)
