"""A client: one shard of data at one time step, which trains the model that the server sends."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import isfinite
from time import perf_counter
from typing import Any, Protocol, Self
from zlib import crc32

import torch

from fedta.data.batches import Samples
from fedta.data.folds import split_fold
from fedta.data.resampling import resampled
from fedta.federation.questions import NoisedSum
from fedta.federation.readout import rate_moments
from fedta.model.activity import measure_activity
from fedta.model.counts import estimate_counts, training_cost
from fedta.model.global_model import GlobalModel
from fedta.model.roles import part_of, placed_at
from fedta.model.statistics import BATCH_SIZE, align_norms, measure_statistics
from fedta.neurons.base import State
from fedta.secure import Group
from fedta.support.seeds import seeded, thread_generator
from fedta.support.threads import one_torch_thread
from fedta.training.pool import TrainerPool
from fedta.training.trainer import Trainer

ACTIVITY_BATCHES, FINAL_ACTIVITY_BATCHES = 6, 24


@dataclass(frozen=True)
class ClientSpec:
    """A client's schedule. docs/config.md explains the settings of these names."""

    seed: int
    rounds: int
    local_epochs: int
    coarser_views: float
    align_statistics: bool = False
    align_every_layer: bool = False  # and not only the first


@dataclass(frozen=True, eq=False)
class Update:
    """The outcome of a client's round: a network's state at its own time step, and figures about its training."""

    state: State
    samples: int
    metrics: dict[str, float]


class Member(Protocol):
    """What the server knows of a client, wherever that client runs."""

    name: str
    dt_ns: int


def view_factors(dt_ns: int, steps_ns: Iterable[int]) -> list[int]:
    """Return the federation's time steps that a client can bin its frames to, as multiples of its own."""
    return sorted({other // dt_ns for other in steps_ns if other > dt_ns and other % dt_ns == 0})


@dataclass(eq=False)
class Client(ABC):
    """A client in this process. While it trains, it has a network and a random generator to itself."""

    spec: ClientSpec
    index: int
    dt_ns: int
    samples: Samples
    views: Sequence[int] = ()  # the coarser time steps that it also trains at, as multiples of its own
    on_epoch: Callable[[], None] = lambda: None
    moments: State = field(default_factory=dict)  # the optimiser's and, if it aligns, the norms', from its last round
    name: str = ""

    def __post_init__(self) -> None:
        # A name decides its random draws, so that they are the same in whatever order devices join.
        self.stream = crc32(self.name.encode()) if self.name else self.index
        self.name = self.name or f"client {self.index}"

    @property
    def stated_size(self) -> int:
        """The number of samples that the client says it has, or 0. Nothing else of its size may be published."""
        return len(self.samples)

    @abstractmethod
    def train(self, round_index: int, state: State) -> Update:
        """Train for one round, starting from this state."""

    def can_train(self) -> bool:
        """Tell whether it may take part in another round."""
        return True

    @property
    def share_left(self) -> float:
        """The share of its privacy budget that it can still spend on answers for training."""
        return 0.0

    def can_answer(self, question: Any) -> bool:
        """Tell whether it has the privacy budget for this question."""
        return False

    def answer(self, question: Any, model: GlobalModel, group: Group) -> NoisedSum:
        """Pay for a question that is asked while the server has this model, and return its part of the group's sum."""
        raise NotImplementedError

    def keep_ledger(self) -> None:  # noqa: B027
        """Bring what it has spent so far together with its ledger's file, if it has one."""

    def check_resumable(self, rounds: int) -> None:  # noqa: B027
        """Raise an `InputError` if it cannot go on with a model that it has trained for these many rounds."""

    def spent(self, model: GlobalModel) -> dict[str, Any]:
        """Return what it has spent of a privacy budget, if it has one."""
        return {}

    def in_fold(self, fold: int) -> tuple[Self, Samples | None]:
        """Return a client that trains without this fold of the samples, and the samples that it leaves out."""
        kept, held_out = split_fold(self.samples, fold, self.stream)
        return replace(self, samples=kept, moments={}), held_out

    def view_factor(self, draw: Callable[[], float]) -> int:
        """Draw the time step of the next batch, as a multiple of the client's own."""
        share = self.spec.coarser_views
        if not (self.views and share):
            return 1
        drawn = draw()
        return self.views[int(drawn / share * len(self.views))] if drawn < share else 1


@dataclass(eq=False)
class PlainClient(Client):
    """A client that trains without differential privacy."""

    trainers: TrainerPool[Trainer] = field(kw_only=True)

    @one_torch_thread()
    def train(self, round_index: int, state: State) -> Update:
        """Train for the round's epochs, or until the loss turns NaN."""
        started, epochs = perf_counter(), self.spec.local_epochs
        with (
            self.trainers.lend() as trainer,
            seeded(self.samples.device, self.spec.seed, "training", self.stream, round_index),
        ):
            network, batch_size = trainer.network, trainer.spec.batch_size
            trainer.start_round(state, self.dt_ns, self.moments)
            self._align(trainer, part_of(self.moments, _sent_in(round_index - 1)))
            steps, all_epochs = self.samples.steps_per_epoch(batch_size), epochs * self.spec.rounds
            events, time_steps = torch.zeros(len(network.layers) + 1, dtype=torch.float64), 0
            for epoch in range(round_index * epochs, (round_index + 1) * epochs):
                trainer.start_epoch(epoch / all_epochs, int(self.samples.lengths.max()))
                taken = []
                for step, batch in enumerate(self.samples.shuffled(batch_size)):
                    factor = self.view_factor(lambda: float(torch.rand((), generator=thread_generator())))
                    taken.append(trainer.step(batch, (epoch + step / steps) / all_epochs, factor))
                loss = float(torch.stack([step.loss for step in taken]).mean())
                events += torch.stack([step.events for step in taken]).cpu().double().sum(0)
                time_steps += int(torch.cat([step.lengths for step in taken]).sum())
                if not isfinite(loss):
                    break
                self.on_epoch()
            self.moments, trained = trainer.optimizer.moments(), network.snapshot()
            if self.spec.align_statistics:
                statistics = {name: value for name, value in trained.items() if network.tensor_roles[name].measured}
                self.moments |= placed_at(_sent_in(round_index), statistics)
            cost = training_cost(estimate_counts(network, time_steps, events.tolist()))
        return Update(trained, self.stated_size, {"loss": loss, "seconds": perf_counter() - started, **cost})

    @one_torch_thread()
    def measure(self, states: Mapping[int, State], briefly: bool = False) -> dict[int, State]:
        """Measure each state's batch-norm statistics, as `measure_statistics` does. The keys are their time steps."""
        measured = {}
        with self.trainers.lend() as trainer:
            for dt_ns, state in states.items():
                trainer.network.load(state, dt_ns)
                with seeded(self.samples.device, self.spec.seed, "statistics", self.stream):
                    self._align(trainer)
                    measured[dt_ns] = measure_statistics(
                        trainer.network,
                        self.samples,
                        trainer.spec.batch_size,
                        self.dt_ns,
                        trainer.augmented_batch,
                        briefly,
                    )
        return measured

    @one_torch_thread()
    def rate_moments(self, state: State) -> State:
        """Summarise the spike rates that the samples cause under this state, for fitting the readout."""
        with self.trainers.lend() as trainer, seeded(self.samples.device, self.spec.seed, "rates", self.stream):
            trainer.network.load(state, self.dt_ns)
            batches = self.samples.in_order(min(BATCH_SIZE, trainer.spec.batch_size))
            return rate_moments(trainer.network.eval(), map(trainer.augmented_batch, batches))

    @one_torch_thread()
    def activity(self, states: Mapping[int, State], is_final: bool) -> dict[int, State]:
        """Count the events that some of the samples cause under each state. The keys are the states' time steps."""
        measured, count = {}, FINAL_ACTIVITY_BATCHES if is_final else ACTIVITY_BATCHES
        with self.trainers.lend() as trainer:
            network, size = trainer.network, min(BATCH_SIZE, trainer.spec.batch_size)
            for dt_ns, state in states.items():
                network.load(state, dt_ns)
                with seeded(self.samples.device, self.spec.seed, "activity", self.stream):
                    if state.keys() != network.tensor_roles.keys():  # a new model has no statistics
                        measure_statistics(network, self.samples, size, self.dt_ns, briefly=True)
                    batches = islice(self.samples.shuffled(size), count)
                    at_step = (resampled(batch, self.dt_ns, dt_ns, network.spec.graded) for batch in batches)
                    measured[dt_ns] = measure_activity(network.eval(), at_step)
        return measured

    def _align(self, trainer: Trainer, sent: State | None = None) -> None:
        if self.spec.align_statistics:
            batches = map(trainer.augmented_batch, self.samples.shuffled(trainer.spec.batch_size))
            align_norms(trainer.network.train(), batches, sent, self.spec.align_every_layer)


def _sent_in(round_index: int) -> str:
    """Return the path of the statistics that a client sent in this round. They serve only in the very next one."""
    return f"round {round_index}"
