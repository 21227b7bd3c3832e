"""The record of what a client has spent of its privacy budget. It is written before the update is sent."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

from numpy.random import Generator
from scipy.stats import dlaplace

from fedta.data.shards import MIN_SHARD
from fedta.privacy.accountant import noise_for, spent
from fedta_export.atomic import write_text
from fedta_hardware import InputError
from fedta_hardware.errors import RunError

FORMAT = 2  # which adds the noised size
SIZE_SHARE = 0.02  # of ε, which pays for stating the number of samples


@dataclass(frozen=True)
class Plan:
    """A privacy budget, and how it is spent: on stating the number of samples, and on the training steps."""

    epsilon: float
    delta: float
    sample_rate: float
    steps: int
    size_epsilon: float = 0.0
    size: int | None = None  # with noise. Format 1 has none, as those runs have stated the exact size

    @property
    def training_epsilon(self) -> float:
        """The part of ε that is left for the training steps."""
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
        if path and path.is_file():
            self.noise, self.steps = self._read(path)
        else:
            self.noise, self.steps = noise_for(plan.training_epsilon, plan.delta, plan.sample_rate, plan.steps), 0

    @classmethod
    def opened(
        cls, path: Path | None, budget: tuple[float, float], samples: int, batch_size: int, epochs: int, rng: Generator
    ) -> Self:
        """Return the ledger that spends this ε and δ over these epochs.

        The exact number of samples would tell whether one was added, so it gets discrete Laplace noise from `rng`,
        once for each ledger. The whole plan follows from that noised size.
        """
        epsilon, delta = budget
        if path and path.is_file():
            stored = read_ledger(path).plan
            size_epsilon, size = stored.size_epsilon, stored.size
        else:
            size_epsilon = SIZE_SHARE * epsilon
            size = max(MIN_SHARD, samples + int(dlaplace.rvs(size_epsilon, random_state=rng)))
        per_epoch = max(1, round((size or samples) / batch_size))
        return cls(path, Plan(epsilon, delta, 1 / per_epoch, per_epoch * epochs, size_epsilon, size))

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
        if self.path and (self._read(self.path)[1] if self.path.is_file() else 0) != self.steps:
            raise RunError(f"{self.path} has changed during this round. Is another process training in that folder?")
        self.steps += steps
        stored = {"format": FORMAT, "plan": asdict(self.plan), "noise_multiplier": self.noise, "steps": self.steps}
        if self.path:
            write_text(self.path, json.dumps(stored, indent=1) + "\n")

    def epsilon(self) -> float:
        """Return the ε that has been spent so far."""
        plan = self.plan
        return plan.size_epsilon + spent(plan.training_epsilon, plan.delta, plan.sample_rate, self.steps, self.noise)

    def _read(self, path: Path) -> tuple[float, int]:
        plan, noise, steps = read_ledger(path)
        if plan != self.plan:
            raise InputError(
                f"{path} was written for another budget or schedule. Resume with the same, or begin another run."
            )
        return noise, steps


def read_ledger(path: Path) -> StoredLedger:
    """Read a ledger file. A damaged one raises an `InputError`, and never counts as empty."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(f"{path} has a newer format than {FORMAT}. Upgrade fedta.")
        return StoredLedger(Plan(**stored["plan"]), float(stored["noise_multiplier"]), int(stored["steps"]))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}), so it is unknown what this client has spent") from None
