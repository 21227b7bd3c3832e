"""What a client has spent of its budget. It is on disk before the update that spent it is sent."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

from fedta.privacy.accountant import noise_for, spent
from fedta_export.atomic import write_text
from fedta_hardware import InputError
from fedta_hardware.errors import RunError

FORMAT = 1


@dataclass(frozen=True)
class Plan:
    """The steps that use up a budget."""

    epsilon: float
    delta: float
    sample_rate: float
    steps: int

    @classmethod
    def of(cls, epsilon: float, delta: float, samples: int, batch_size: int, epochs: int) -> Self:
        """Return the plan that spends this budget over these epochs."""
        per_epoch = max(1, round(samples / batch_size))
        return cls(epsilon, delta, 1 / per_epoch, per_epoch * epochs)


class Spent(NamedTuple):
    plan: Plan
    noise: float
    steps: int


class Ledger:
    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.plan = path, plan
        if path.is_file():
            self.noise, self.steps = self._read()
        else:
            self.noise, self.steps = noise_for(plan.epsilon, plan.delta, plan.sample_rate, plan.steps), 0

    def allows(self, steps: int) -> bool:
        return self.steps + steps <= self.plan.steps

    def check(self, steps: int) -> None:
        if not self.allows(steps):
            raise RunError(f"{self.path}: {steps} more steps would pass the budget of ε = {self.plan.epsilon:g}")

    def spend(self, steps: int) -> None:
        self.check(steps)
        if (self._read()[1] if self.path.is_file() else 0) != self.steps:
            raise RunError(f"{self.path} has changed during this round. Is another process training in that folder?")
        self.steps += steps
        stored = {"format": FORMAT, "plan": asdict(self.plan), "noise_multiplier": self.noise, "steps": self.steps}
        write_text(self.path, json.dumps(stored, indent=1) + "\n")

    def epsilon(self) -> float:
        return spent(self.plan.epsilon, self.plan.delta, self.plan.sample_rate, self.steps, self.noise)

    def _read(self) -> tuple[float, int]:
        plan, noise, steps = read_ledger(self.path)
        if plan != self.plan:
            raise InputError(
                f"{self.path} was kept for another budget, schedule or number of samples. "
                "Go on with the same ones, or begin another run."
            )
        return noise, steps


def read_ledger(path: Path) -> Spent:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(f"{path} has a newer format than {FORMAT}. Upgrade fedta.")
        return Spent(Plan(**stored["plan"]), float(stored["noise_multiplier"]), int(stored["steps"]))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}), so it is unknown what this client has spent") from None
