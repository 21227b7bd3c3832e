"""A step of DP-SGD: Poisson sampling, clipping and Gaussian noise."""

import numpy as np
import torch
from torch import Tensor

from fedta.config import Config
from fedta.data.augment import augment, changes_anything
from fedta.data.batches import Samples, send
from fedta.model.network import Network
from fedta.privacy.fixed_layers import FixedSpikes
from fedta.privacy.gradients import clipped_sum, learned_weights
from fedta.support.seeds import seeded
from fedta.training.optimizer import Optimizer

# Values in the widest layer that pass through the network at once. On a CPU, few enough to stay in cache.
CPU_PART_VALUES, GPU_PART_VALUES = 1 << 20, 1 << 26


class PrivateTrainer:
    def __init__(self, network: Network, config: Config, shape: tuple[int, ...]) -> None:
        self.network, self.config, self.shape = network, config, shape
        self.optimizer = Optimizer(learned_weights(network), config)

    def step(
        self,
        samples: Samples,
        sample_rate: float,
        limit: float,
        noise: float,
        rng: np.random.Generator,
        factor: int = 1,
    ) -> None:
        """All chance comes from `rng`, since who is drawn and how each is augmented must be as secret as the noise.

        The network trains at `factor` times the samples' step.
        """
        chosen = torch.from_numpy(np.flatnonzero(rng.random(len(samples)) < sample_rate))
        with seeded(samples.device, int(rng.integers(2**63)), "private step"), self.network.coarser(factor):
            sums = self._clipped_sums(samples, chosen, limit, factor)
        for weight, total in zip(learned_weights(self.network).values(), sums, strict=True):
            drawn = send(torch.from_numpy(rng.standard_normal(weight.shape, np.float32)), weight.device)
            # By the expected size: the true one would tell whether a sample is there.
            weight.grad = total.add_(drawn, alpha=noise * limit).div_(sample_rate * len(samples))
        self.optimizer.step()

    def _clipped_sums(self, samples: Samples, chosen: Tensor, limit: float, factor: int) -> list[Tensor]:
        sums = [torch.zeros_like(weight) for weight in learned_weights(self.network).values()]
        if not len(chosen):
            return sums
        first = samples.depth if isinstance(samples, FixedSpikes) else 0
        for batch in samples.batches(chosen, -(-len(chosen) // part_size(self.network, samples, first))):
            batch = batch.coarsened(factor)
            if changes_anything(self.config.augment):
                counts, _ = augment(batch, self.config.augment, self.shape, self.network.dt_ns)
                batch = batch._replace(counts=counts)
            for total, part in zip(sums, clipped_sum(self.network, batch, limit, first), strict=True):
                total += part
        return sums


def part_size(network: Network, samples: Samples, first: int = 0) -> int:
    values = int(samples.lengths.max()) * max(block.synapses.outputs for block in network.blocks[first:])
    return min(512, max(4, (CPU_PART_VALUES if samples.device.type == "cpu" else GPU_PART_VALUES) // values))
