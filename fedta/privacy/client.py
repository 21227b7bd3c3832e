"""A client that sends nothing of its data but noised weights."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from fedta.federation.client import BaseClient
from fedta.federation.messages import Update
from fedta.model.fold import train_quantized, training_bits
from fedta.neurons.base import State
from fedta.privacy.bound import clip_norm
from fedta.privacy.fixed_layers import FixedSpikes, fixed_depth
from fedta.privacy.ledger import Ledger
from fedta.privacy.trainer import PrivateTrainer, part_size
from fedta.support.seeds import generator


@dataclass(eq=False)
class PrivateClient(BaseClient):
    trainer: PrivateTrainer = field(kw_only=True)
    ledger: Ledger = field(kw_only=True)

    @property
    def steps_per_round(self) -> int:
        return self.ledger.plan.steps // self.trainer.config.federation.rounds

    def can_train(self) -> bool:
        return self.ledger.allows(self.steps_per_round)

    def clip_norm(self, state: State) -> float:
        """For the model as it was broadcast, which this loads."""
        self.trainer.network.load(state, self.dt_ns)
        return clip_norm(self.trainer.network, int(self.samples.lengths.max()))

    def train(self, round_index: int, state: State) -> Update:
        self.ledger.check(self.steps_per_round)
        config, network, plan, started = self.trainer.config, self.trainer.network, self.ledger.plan, perf_counter()
        assert config.privacy is not None
        limit, per_epoch = self.clip_norm(state), self.steps_per_round // config.federation.local_epochs
        network.train()
        if not isinstance(self.samples, FixedSpikes) and (depth := fixed_depth(network, self.samples)):
            self.samples = FixedSpikes(network, self.samples, depth, part_size(network, self.samples))
        self.trainer.optimizer.restore(self.moments)
        # Without a seed, NumPy takes 128 bits from the operating system.
        repeatable = config.privacy.repeatable
        rng = generator(config.seed, "noise", self.stream, round_index) if repeatable else np.random.default_rng()
        for step in range(round_index * self.steps_per_round, (round_index + 1) * self.steps_per_round):
            if step % per_epoch == 0:
                train_quantized(network, training_bits(config, step / plan.steps), int(self.samples.lengths.max()))
            self.trainer.optimizer.advance_to(step / plan.steps)
            factor = self.view_factor(config.coarser_views, rng.random)
            self.trainer.step(self.samples, plan.sample_rate, limit, self.ledger.noise, rng, factor)
            if (step + 1) % per_epoch == 0:
                self.on_epoch()
        self.ledger.spend(self.steps_per_round)
        self.moments = self.trainer.optimizer.moments()
        return Update(network.snapshot(), len(self.samples), {"clip_norm": limit, "seconds": perf_counter() - started})

    def spending(self, state: State) -> dict[str, Any]:
        """Its entry in results.json."""
        return {
            "name": self.name,
            "samples": len(self.samples),
            "epsilon": self.ledger.epsilon(),
            "noise_multiplier": self.ledger.noise,
            "sample_rate": self.ledger.plan.sample_rate,
            "steps": self.ledger.steps,
            "clip_norm": self.clip_norm(state),
        }
