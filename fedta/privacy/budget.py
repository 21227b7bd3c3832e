"""A device's budget over all runs. Each has a ledger, and their plans add up, so a new run grants nothing new."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from fedta.privacy import LEAST_DELTA, LEAST_EPSILON
from fedta.privacy.ledger import read_ledger
from fedta_hardware import InputError


class BudgetSpentError(InputError):
    pass


@dataclass(frozen=True)
class Budget:
    folder: Path
    total: tuple[float, float] | None  # ε and δ. Without them, each run gets what its server asks for

    @classmethod
    def of(cls, data_path: str, total: tuple[float, float] | None, folder: Path | None = None) -> Self:
        """It belongs to the data, and not to a name or a run, which the server chooses."""
        name = f"{Path(data_path).name}-{sha256(data_path.encode(errors='replace')).hexdigest()[:12]}"
        return cls(folder or user_data_path("fedta") / "budgets" / name, total)

    def ledger_file(self, run: str) -> Path:
        return self.folder / f"{run}.json"

    def left_for(self, run: str) -> tuple[float, float] | None:
        """A run that has spent anything counts in full. That sum holds however a server chose its runs."""
        if self.total is None:
            return None
        plans = {path.stem: read_ledger(path).plan for path in sorted(self.folder.glob("[!.]*.json"))}
        own = plans.pop(run, None)
        epsilon, delta = sum(plan.epsilon for plan in plans.values()), sum(plan.delta for plan in plans.values())
        left = float(f"{self.total[0] - epsilon:.9g}"), float(f"{self.total[1] - delta:.9g}")
        if own and own.epsilon <= left[0] and own.delta <= left[1]:
            return own.epsilon, own.delta
        if own or left[0] < LEAST_EPSILON or left[1] < LEAST_DELTA:
            epsilon, delta = (epsilon + own.epsilon, delta + own.delta) if own else (epsilon, delta)
            raise BudgetSpentError(
                f"these data have given ε = {epsilon:g} and δ = {delta:g} to the runs in {self.folder}. "
                "--epsilon and --delta are totals over all runs, so raise both to spend more."
            )
        return left
