"""A step of DP-SGD: Poisson sampling, clipping and Gaussian noise."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fedta.data.batches import Samples, send
from fedta.model.network import Network
from fedta.model.roles import Role
from fedta.privacy.bound import amplification
from fedta.privacy.fixed_layers import FixedSpikes, fixed_depth
from fedta.privacy.gradients import clipped_sum
from fedta.support.seeds import seeded
from fedta.training.optimizer import Optimizer
from fedta.training.trainer import BaseTrainer, TrainingSpec

if TYPE_CHECKING:
    from fedta.privacy.policy import DpSgd

# Values in the widest layer that pass through the network at once. On a CPU, few enough to stay in cache.
CPU_PART_VALUES, GPU_PART_VALUES = 1 << 20, 1 << 26


class PrivateTrainer(BaseTrainer):
    """Trains a network's weights by DP-SGD (Abadi et al. 2016)."""

    def __init__(self, network: Network, spec: TrainingSpec, privacy: "DpSgd") -> None:
        super().__init__(network, spec, Optimizer(network, network.parameters_of(Role.WEIGHT), spec.optimizer))
        self.privacy = privacy

    def clip_norm(self, samples: Samples) -> float:
        """Return the longest gradient that one of these samples may add, for the network as it is now."""
        privacy, steps = self.privacy, int(samples.lengths.max())
        temporal = privacy.clipping == "temporal"
        return privacy.clip_norm * (amplification(self.network, privacy.surrogate_height, steps) if temporal else 1)

    def past_fixed_layers(self, samples: Samples) -> Samples:
        """Return the samples as the spikes of the fixed first layers, if those are the same in every epoch."""
        varies = self.network.spec.dropout or self.spec.quantization or self.spec.augment.changes_anything()
        depth = 0 if varies or isinstance(samples, FixedSpikes) else fixed_depth(self.network, samples)
        return FixedSpikes(self.network, samples, depth, part_size(self.network, samples)) if depth else samples

    def step(
        self,
        samples: Samples,
        sample_rate: float,
        limit: float,
        noise: float,
        rng: np.random.Generator,
        factor: int = 1,
        stated_size: int | None = None,
    ) -> None:
        """Take one noised step, at `factor` times the samples' time step.

        Every draw comes from `rng`, since the batch and its augmentation must be as secret as the noise. The sum is
        divided by the batch size that `stated_size` samples would give, as the true size would tell whether a sample
        is there. Only a step that is timed and then discarded does without one.
        """
        expected = sample_rate * (stated_size or len(samples))
        chosen = torch.from_numpy(np.flatnonzero(rng.random(len(samples)) < sample_rate))
        with seeded(samples.device, int(rng.integers(2**63)), "private step"), self.network.coarser(factor):
            sums = self._clipped_sums(samples, chosen, limit, factor)
        for weight, total in zip(self.network.parameters_of(Role.WEIGHT).values(), sums, strict=True):
            drawn = send(torch.from_numpy(rng.standard_normal(weight.shape, np.float32)), weight.device)
            weight.grad = total.add_(drawn, alpha=noise * limit).div_(expected)
        self.apply_gradients()

    def _clipped_sums(self, samples: Samples, chosen: Tensor, limit: float, factor: int) -> list[Tensor]:
        sums = [torch.zeros_like(weight) for weight in self.network.parameters_of(Role.WEIGHT).values()]
        if not len(chosen):
            return sums
        first = samples.depth if isinstance(samples, FixedSpikes) else 0
        for batch in samples.batches(chosen, -(-len(chosen) // part_size(self.network, samples, first))):
            batch = batch.coarsened(factor, self.network.spec.graded)
            if self.spec.augment.changes_anything():
                batch = batch._replace(counts=self.augmented(batch).counts)
            for total, part in zip(sums, clipped_sum(self.network, batch, limit, first), strict=True):
                total += part
        return sums


def part_size(network: Network, samples: Samples, first: int = 0) -> int:
    """Return how many samples pass through the network at once, from the block `first` on."""
    values = int(samples.lengths.max()) * max(block.synapses.outputs for block in network.blocks[first:])
    return min(512, max(4, (CPU_PART_VALUES if samples.device.type == "cpu" else GPU_PART_VALUES) // values))
