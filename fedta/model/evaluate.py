"""Scoring the float network, and estimating event counts from its spike rates."""

from dataclasses import dataclass

import numpy as np
import torch

from fedta.data.batches import Samples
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
        events.append(torch.cat([batch.counts.sum()[None], output.spikes]))
    mean_events = torch.stack(events).double().sum(0) / len(samples)
    counts = estimate_counts(network, float(samples.lengths.mean()), mean_events.tolist())
    return Evaluation(int(torch.cat(correct).sum()) / len(samples), torch.cat(predictions).cpu().numpy(), counts)


def estimate_counts(network: Network, steps: float, events: list[float]) -> list[LayerCounts]:
    """`events` is a sample's mean number of input events, and then of spikes in each hidden layer."""
    weights = [layer.synapses.weight for layer in network.layers] + [network.readout.synapses.weight]
    states = [layer.neuron.states for layer in network.layers] + [1]
    return [
        LayerCounts(
            dense_macs=steps * weight.numel(),
            synaptic_operations=received * weight.shape[1],
            messages=received,
            neuron_updates=steps * weight.shape[1],
            state_updates=steps * weight.shape[1] * kept,
            spikes=sent,
        )
        for weight, kept, received, sent in zip(weights, states, events, [*events[1:], 0.0], strict=True)
    ]
