"""The record of a client's steps of DP-SGD. It is written before the update is sent."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

import scipy  # it imports `stats` on first use, which takes half a second
from numpy.random import Generator

from fedta.data.shards import MIN_SHARD
from fedta.privacy.accountant import noise_for, spent
from fedta.privacy.answer_ledger import damaged, read_file, update_file
from fedta_hardware import InputError
from fedta_hardware.errors import RunError

SIZE_SHARE = 0.02  # of ε, which pays for stating the number of samples


@dataclass(frozen=True)
class Plan:
    """A privacy budget, and how it is spent: on stating the number of samples, on answers, and on training steps."""

    epsilon: float
    delta: float
    sample_rate: float
    steps: int
    size_epsilon: float = 0.0
    size: int | None = None  # with noise. Format 1 has none, as those runs have stated the exact size
    answers_mu: float = 0.0  # what is set aside for answers to questions, as the μ of Gaussian DP

    @property
    def training_epsilon(self) -> float:
        """The part of ε that is left for the answers and the training steps."""
        return self.epsilon - self.size_epsilon


class StoredLedger(NamedTuple):
    """The contents of a ledger file: the plan, its noise multiplier and the training steps taken so far."""

    plan: Plan
    noise: float
    steps: int


class Ledger:
    """Counts one client's training steps in one run. In a file, it keeps a resumed run from overspending the budget."""

    def __init__(self, path: Path | None, plan: Plan) -> None:
        self.path, self.plan = path, plan
        if path and has_plan(path):
            self.noise, self.steps = self._read(path)
        else:
            self.noise = noise_for(plan.training_epsilon, plan.delta, plan.sample_rate, plan.steps, plan.answers_mu)
            self.steps = 0

    @classmethod
    def opened(
        cls,
        path: Path | None,
        budget: tuple[float, float],
        samples: int,
        batch_size: int,
        epochs: int,
        rng: Generator,
        answers_mu: float = 0.0,
    ) -> Self:
        """Return the ledger that spends this ε and δ over these epochs.

        The exact number of samples would tell whether one was added, so it gets discrete Laplace noise from `rng`,
        once for each ledger. The whole plan follows from that noised size.
        """
        epsilon, delta = budget
        if path and has_plan(path):
            stored = read_ledger(path).plan
            size_epsilon, size, answers_mu = stored.size_epsilon, stored.size, stored.answers_mu
        else:
            size_epsilon = SIZE_SHARE * epsilon
            size = max(MIN_SHARD, samples + int(scipy.stats.dlaplace.rvs(size_epsilon, random_state=rng)))
        per_epoch = max(1, round((size or samples) / batch_size))
        return cls(path, Plan(epsilon, delta, 1 / per_epoch, per_epoch * epochs, size_epsilon, size, answers_mu))

    def allows(self, steps: int) -> bool:
        """Tell whether the plan has this many training steps left."""
        return self.steps + steps <= self.plan.steps

    def check(self, steps: int) -> None:
        """Raise a `RunError` unless the plan has this many training steps left."""
        if not self.allows(steps):
            name = self.path or "a client's ledger"
            raise RunError(f"{name}: {steps} more steps would pass the budget of ε = {self.plan.epsilon:g}")

    def spend(self, steps: int) -> None:
        """Add these training steps to the count, and write the file. With none, it records the noised size."""
        self.check(steps)
        if self.path and (self._read(self.path)[1] if has_plan(self.path) else 0) != self.steps:
            raise RunError(f"{self.path} has changed during this round. Is another process training in that folder?")
        self.steps += steps
        if self.path:
            update_file(self.path, {"plan": asdict(self.plan), "noise_multiplier": self.noise, "steps": self.steps})

    def epsilon(self) -> float:
        """Return the ε that has been spent so far."""
        plan = self.plan
        budget = plan.training_epsilon, plan.delta
        return plan.size_epsilon + spent(*budget, plan.sample_rate, self.steps, self.noise, plan.answers_mu)

    def _read(self, path: Path) -> tuple[float, int]:
        plan, noise, steps = read_ledger(path)
        if plan != self.plan:
            raise InputError(
                f"{path} was written for another budget or schedule. Resume with the same, or begin another run."
            )
        return noise, steps


def read_ledger(path: Path) -> StoredLedger:
    """Read a ledger file. A damaged one raises an `InputError`, and never counts as empty."""
    stored = read_file(path)
    try:
        return StoredLedger(Plan(**stored["plan"]), float(stored["noise_multiplier"]), int(stored["steps"]))
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from None


def has_plan(path: Path) -> bool:
    """Tell whether the file exists, and is not one that holds only the answers that were given before training."""
    return path.is_file() and read_file(path).keys() != {"format", "epsilon", "delta", "answers"}
