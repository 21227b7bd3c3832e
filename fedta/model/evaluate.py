"""Scoring the float network."""

from dataclasses import dataclass

import numpy as np
import torch

from fedta.data.batches import Samples
from fedta.model.counts import estimate_counts
from fedta.model.network import Network
from fedta_sim.counts import LayerCounts


@dataclass(frozen=True, eq=False)
class Evaluation:
    accuracy: float
    predictions: np.ndarray
    counts: list[LayerCounts]


@torch.no_grad()
def evaluate(network: Network, samples: Samples, batch_size: int) -> Evaluation:
    predictions, correct, events = [], [], []
    for batch in samples.in_order(batch_size):
        output = network(batch.counts, batch.lengths)
        predictions.append(output.logits.argmax(1))
        correct.append(predictions[-1] == batch.labels)
        events.append(output.events)
    mean_events = torch.stack(events).double().sum(0) / len(samples)
    counts = estimate_counts(network, float(samples.lengths.mean()), mean_events.tolist())
    return Evaluation(int(torch.cat(correct).sum()) / len(samples), torch.cat(predictions).cpu().numpy(), counts)
