"""A device's privacy budget over all runs.

Each run has a ledger, and the budgets in those ledgers add up. So a server gains nothing by starting a new run.
"""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from fedta.privacy import LEAST_DELTA, LEAST_EPSILON
from fedta.privacy.ledger import read_ledger
from fedta_hardware import InputError


class BudgetSpentError(InputError):
    """Earlier runs have left too little of a device's privacy budget for this one."""


@dataclass(frozen=True)
class Budget:
    """The total that one data set may spend, and the folder that holds a ledger for each run on it."""

    folder: Path
    total: tuple[float, float] | None  # ε and δ. Without them, each run gets what its server asks for

    @classmethod
    def of(cls, data_path: str, total: tuple[float, float] | None, folder: Path | None = None) -> Self:
        """Return the budget of the data at this path.

        Its folder is named after the path, because the server chooses the device's name and the run, and could
        otherwise get a fresh budget by changing them.
        """
        name = f"{Path(data_path).name}-{sha256(data_path.encode(errors='replace')).hexdigest()[:12]}"
        return cls(folder or user_data_path("fedta") / "budgets" / name, total)

    def ledger_file(self, run: str) -> Path:
        """Return the path of this run's ledger."""
        return self.folder / f"{run}.json"

    def left_for(self, run: str) -> tuple[float, float] | None:
        """Return the ε and δ that this run may spend, or None if there is no total.

        A run that has trained counts with its whole planned budget, even if it stopped early, and any other with the
        cost of its noised size. That sum is a valid bound however the server chose its runs.
        """
        if self.total is None:
            return None
        ledgers = {path.stem: read_ledger(path) for path in sorted(self.folder.glob("[!.]*.json"))}
        resumed = ledgers.pop(run).plan if run in ledgers else None
        epsilon = sum(plan.epsilon if steps else plan.size_epsilon for plan, _, steps in ledgers.values())
        delta = sum(plan.delta for plan, _, steps in ledgers.values() if steps)
        left = float(f"{self.total[0] - epsilon:.9g}"), float(f"{self.total[1] - delta:.9g}")
        if resumed and resumed.epsilon <= left[0] and resumed.delta <= left[1]:
            return resumed.epsilon, resumed.delta
        if resumed or left[0] < LEAST_EPSILON or left[1] < LEAST_DELTA:
            epsilon, delta = (epsilon + resumed.epsilon, delta + resumed.delta) if resumed else (epsilon, delta)
            raise BudgetSpentError(
                f"these data have given ε = {epsilon:g} and δ = {delta:g} to the runs in {self.folder}. "
                "--epsilon and --delta are totals over all runs, so raise both to spend more."
            )
        return left
