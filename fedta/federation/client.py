"""A client in this process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from time import perf_counter
from zlib import crc32

import torch

from fedta.data.batches import Samples
from fedta.federation.messages import Update
from fedta.model.calibrate import measure_statistics
from fedta.model.counts import estimate_counts, training_cost
from fedta.neurons.base import State
from fedta.support.seeds import seeded
from fedta.training.trainer import Trainer


@dataclass(eq=False)
class BaseClient(ABC):
    index: int
    dt_ns: int
    samples: Samples
    views: Sequence[int] = ()  # the coarser steps that it also trains at, as multiples of its own
    on_epoch: Callable[[], None] = lambda: None
    moments: State = field(default_factory=dict)  # the optimiser's, kept from round to round
    name: str = ""

    def __post_init__(self) -> None:
        # A name decides its random draws, so that they are the same in whatever order devices join.
        self.stream = crc32(self.name.encode()) if self.name else self.index
        self.name = self.name or f"client {self.index}"

    @abstractmethod
    def train(self, round_index: int, state: State) -> Update: ...

    def can_train(self) -> bool:
        return True

    def view_factor(self, share: float, draw: Callable[[], float]) -> int:
        """One of its views for this share of the draws, and otherwise 1."""
        if self.views and share and (drawn := draw()) < share:
            return self.views[int(drawn / share * len(self.views))]
        return 1


@dataclass(eq=False)
class LocalClient(BaseClient):
    trainer: Trainer = field(kw_only=True)

    def train(self, round_index: int, state: State) -> Update:
        config, network, started = self.trainer.config, self.trainer.network, perf_counter()
        epochs, batch_size = config.federation.local_epochs, config.training.batch_size
        steps = self.samples.steps_per_epoch(batch_size)
        network.load(state, self.dt_ns)
        network.train()
        self.trainer.optimizer.restore(self.moments)
        events = torch.zeros(len(network.layers) + 1, dtype=torch.float64)
        binned, total = 0, epochs * config.federation.rounds
        with seeded(self.samples.device, config.seed, "training", self.stream, round_index):
            for epoch in range(round_index * epochs, (round_index + 1) * epochs):
                self.trainer.start_epoch(epoch / total, int(self.samples.lengths.max()))
                taken = []
                for step, batch in enumerate(self.samples.shuffled(batch_size)):
                    factor = self.view_factor(config.coarser_views, lambda: float(torch.rand(())))
                    taken.append(self.trainer.step(batch, (epoch + step / steps) / total, factor))
                loss = float(torch.stack([step.loss for step in taken]).mean())
                events += torch.stack([step.events for step in taken]).cpu().double().sum(0)
                binned += int(torch.stack([step.steps for step in taken]).sum())
                if not isfinite(loss):
                    break
                self.on_epoch()
        self.moments = self.trainer.optimizer.moments()
        cost = training_cost(estimate_counts(network, binned, events.tolist()))
        return Update(
            network.snapshot(), len(self.samples), {"loss": loss, "seconds": perf_counter() - started, **cost}
        )

    def measure(self, states: Mapping[int, State]) -> dict[int, Update]:
        """The batch-norm statistics of each state on its data. The keys are its own step, and multiples of it."""
        config, network, measured = self.trainer.config, self.trainer.network, {}
        for dt_ns, state in states.items():
            network.load(state, dt_ns)
            with seeded(self.samples.device, config.seed, "statistics", self.stream):
                statistics = measure_statistics(network, self.samples, dt_ns // self.dt_ns, self.trainer.augmented)
            measured[dt_ns] = Update(statistics, len(self.samples), {})
        return measured
