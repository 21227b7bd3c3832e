"""Scoring the float network."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fedta.data.batches import Samples
from fedta.model.counts import estimate_counts
from fedta.model.network import Network
from fedta_sim.energy import LayerCounts

MAX_BATCH = 128  # limits memory, since a private run can have a very large batch size
MAX_LOSS = 1e6  # of a sample whose logits overflow


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A network's accuracy and predictions on some samples, with the estimated event counts of a mean sample."""

    accuracy: float
    loss: float  # the mean cross-entropy, in which a sample without a label counts as zero
    predictions: np.ndarray
    counts: list[LayerCounts]
    graded_counts: list[LayerCounts]  # the same for graded input, where a count is one message


@torch.no_grad()
def evaluate(network: Network, samples: Samples, batch_size: int) -> Evaluation:
    """Score a network on these samples. The caller puts it in evaluation mode."""
    predictions, correct, losses, events = [], [], [], []
    for batch in samples.in_order(min(batch_size, MAX_BATCH)):
        output = network(batch.counts, batch.lengths)
        predictions.append(output.logits.argmax(1))
        correct.append(predictions[-1] == batch.labels)
        losses.append(cross_entropy(output.logits, batch.labels, reduction="none", ignore_index=-1))
        events.append(output.events)
    steps = float(samples.lengths.mean())
    received, *spikes = (torch.stack(events).double().sum(0) / len(samples)).tolist()
    counts = estimate_counts(network, steps, [received, *spikes])
    first, *rest = estimate_counts(network, steps, [samples.filled_bins / len(samples), *spikes])
    graded = [replace(first, multiplications=first.synaptic_operations), *rest]
    accuracy = int(torch.cat(correct).sum()) / len(samples)
    loss = float(torch.cat(losses).nan_to_num(MAX_LOSS, MAX_LOSS).cpu().numpy().mean())
    return Evaluation(accuracy, loss, torch.cat(predictions).cpu().numpy(), counts, graded)
