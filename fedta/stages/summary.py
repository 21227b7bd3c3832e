"""The results of a run whose rounds have ended."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fedta.federation.rounds import RoundRecord
from fedta.runs.folder import RESULTS_FORMAT, Results
from fedta.runs.model import RunModel
from fedta.runs.results import COSTS
from fedta.support.version import VERSION

History = Sequence[RoundRecord]


def new_results(
    model: RunModel, history: History, clients: Sequence[dict[str, Any]], device: str, **parts: Any
) -> Results:
    """`clients` have a name, a resolution and a number of samples. `parts` are the resolutions and the privacy."""
    return {
        "format": RESULTS_FORMAT,
        "train_seconds": sum(entry.seconds for entry in history) if history else None,
        "classes": list(model.classes),
        **parts,
        "training_cost": _training_cost(model, clients, history) if history else None,
        "rounds": [entry.as_json() for entry in history],
        "environment": {
            "device": device,
            "python": platform.python_version(),
            "fedta": VERSION,
            **{package: version(package) for package in ("torch", "numba")},
        },
    }


def _training_cost(model: RunModel, clients: Sequence[dict[str, Any]], history: History) -> dict[str, Any]:
    """Operations follow from spike rates, so of a private run only the time is known."""
    known, entries = ("seconds",) if model.config.privacy else COSTS, []

    def totals(parts: list[dict[str, Any]]) -> dict[str, float | None]:
        return {cost: sum(part[cost] for part in parts) if cost in known else None for cost in COSTS}

    for client in clients:
        rounds = [entry.clients[client["name"]] for entry in history if client["name"] in entry.clients]
        entries.append(client | {"rounds": len(rounds)} | totals(rounds))
    return {"total": totals(entries), "clients": entries}
