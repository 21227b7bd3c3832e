"""Caching the spikes of a network's first layers, where their weights are fixed.

Private training changes only weights, so such layers give the same spikes in every epoch and need to run only once.
"""

from itertools import takewhile

import torch
from torch import Tensor

from fedta.data.batches import Samples
from fedta.model.network import Network
from fedta_sim.frames import Indices

MAX_BYTES = 1 << 30  # for each client


class FixedSpikes(Samples):
    """Samples whose counts are the spikes that the first `depth` layers send for the original samples."""

    @torch.no_grad()
    def __init__(self, network: Network, samples: Samples, depth: int, batch_size: int) -> None:
        self.depth, shape = depth, (len(samples), int(samples.lengths.max()), network.blocks[depth].synapses.inputs)
        self._spikes, done, labels = torch.zeros(shape, dtype=torch.uint8, device=samples.device), 0, []
        for sent, lengths, batch_labels in samples.in_order(batch_size):
            for layer in network.layers[:depth]:
                sent = layer.output(layer.receive(sent, lengths), lengths)
            self._spikes[done : done + len(sent), : sent.shape[1]] = sent
            done += len(sent)
            labels.append(batch_labels)
        super().__init__(samples.lengths, torch.cat(labels).cpu().numpy(), 0, samples.device)

    def _counts(self, chosen: Indices, on_device: Tensor) -> Tensor:
        return self._spikes.index_select(0, on_device).float()


def fixed_depth(network: Network, samples: Samples) -> int:
    """Return the number of first layers that learn nothing, or 0 if their spikes would be too many to keep."""
    depth = len(list(takewhile(lambda layer: not layer.synapses.learns, network.layers)))
    size = len(samples) * int(samples.lengths.max()) * network.blocks[depth].synapses.inputs
    return depth if network.spec.spiking and size <= MAX_BYTES else 0
