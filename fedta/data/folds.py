"""Dividing a client's few samples for cross-validation."""

import numpy as np
import torch
from torch import Tensor

from fedta.data.batches import Samples
from fedta.data.shards import MIN_SHARD
from fedta.support.seeds import generator
from fedta_sim.frames import Indices

FOLDS = 3


class Subset(Samples):
    """Some of another set's samples, without a copy of their frames."""

    def __init__(self, whole: Samples, chosen: Indices) -> None:
        filled_bins = whole.filled_bins * len(chosen) // len(whole)  # an estimate serves for counting operations
        super().__init__(whole.lengths[chosen], whole.labels[chosen], filled_bins, whole.device)
        self._whole, self._chosen, self._on_device = whole, chosen, torch.from_numpy(chosen).to(whole.device)

    def _counts(self, chosen: Indices, on_device: Tensor) -> Tensor:
        return self._whole._counts(self._chosen[chosen], self._on_device[on_device])


def split_fold(samples: Samples, fold: int, stream: int) -> tuple[Samples, Samples | None]:
    """Return the samples to train on in this fold, and those held out, if any can be spared.

    A fold has an unbroken part of each class, since neighbouring windows resemble each other. Where the parts begin
    follows from the client's random `stream`, so that classes of one sample do not all fall into the same fold.
    """
    rng, folds = generator(0, "folds", stream), np.empty(len(samples), np.int64)
    for label in np.unique(samples.labels):
        members = np.flatnonzero(samples.labels == label)
        folds[members] = (np.arange(len(members)) + rng.random()) * FOLDS // len(members)
    kept, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
    if len(kept) < MIN_SHARD or not len(held):
        return samples, None
    return Subset(samples, kept), Subset(samples, held)
