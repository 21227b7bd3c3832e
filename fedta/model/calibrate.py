"""Measuring batch-norm statistics under fixed weights. It needs no labels."""

from collections.abc import Callable
from itertools import islice

import torch

from fedta.data.augment import Augmented
from fedta.data.batches import Batch, Samples
from fedta.model.global_model import split_state
from fedta.model.network import Network
from fedta.model.norm import MOMENTUM, BatchNorm
from fedta.neurons.base import State

BATCH_SIZE = 64
BATCHES = round(1 / MOMENTUM)  # over this many, the running statistics are a plain mean


@torch.no_grad()
def measure_statistics(
    network: Network, samples: Samples, factor: int = 1, augmented: Callable[[Batch], Augmented] | None = None
) -> State:
    """For a network at `factor` times the samples' step.

    Dropout stays on, since the weights were trained on statistics that include its variance.
    """
    network.train()
    for block in network.blocks:
        assert isinstance(block.norm, BatchNorm)
        block.grid = None
        block.norm.batches.zero_()
    size = min(BATCH_SIZE, network.config.training.batch_size)  # which is known to fit in memory
    for batch in islice(samples.shuffled(size), BATCHES):
        batch = batch.coarsened(factor)
        network(augmented(batch).counts if augmented else batch.counts, batch.lengths)
    network.measure_peak(batch.coarsened(factor) for batch in samples.in_order(size))
    return split_state(network.snapshot())[1]
