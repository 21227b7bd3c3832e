"""Measuring batch-norm statistics for one resolution on unlabelled samples."""

import torch

from fedta.data.batches import Samples
from fedta.model.global_model import GlobalModel, split_state
from fedta.model.norm import MOMENTUM
from fedta.neurons.base import State
from fedta.seeds import seeded

BATCH_SIZE = 64
MAX_SAMPLES = BATCH_SIZE * round(1 / MOMENTUM)  # over this many, the running statistics are a plain mean


@torch.no_grad()
def measure_statistics(model: GlobalModel, dt_ns: int, samples: Samples) -> State:
    """Dropout stays on, since the weights were trained on statistics that include its variance."""
    network = model.network_at(dt_ns).train()
    for name, buffer in network.named_buffers():
        if name.endswith("norm.batches"):
            buffer.zero_()
    with seeded(samples.device, model.config.seed, "calibration"):
        for batch in samples.shuffled(BATCH_SIZE):
            network(batch.counts, batch.lengths)
    network.measure_peak(samples.in_order(BATCH_SIZE))
    return split_state(network.snapshot())[1]
