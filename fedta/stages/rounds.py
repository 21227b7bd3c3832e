"""The one round loop, for clients in this process and for devices behind Flower."""

import logging
import platform
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from time import perf_counter
from typing import Any

from fedta.federation.messages import Member, Update
from fedta.federation.server import aggregate, settle_statistics
from fedta.model.global_model import GlobalModel
from fedta.neurons.base import State
from fedta.runs.folder import RESULTS_FORMAT, Results, RunFolder
from fedta.runs.model_file import save_model
from fedta.runs.results import COSTS
from fedta.stages.progress import RoundProgress, round_progress
from fedta.support.version import VERSION

log = logging.getLogger(__name__)

History = list[dict[str, Any]]


class Federation(ABC):
    """How the loop reaches its clients."""

    @abstractmethod
    def draw(self, model: GlobalModel) -> GlobalModel:
        """Choose the next round's clients. The model's config gains any that are new."""

    @abstractmethod
    def train(self, model: GlobalModel, progress: RoundProgress) -> Iterable[tuple[Member, Update]] | None:
        """The sound updates of those drawn, in a fixed order. None where their privacy budgets allow no more."""

    @abstractmethod
    def measure(self, model: GlobalModel) -> Iterable[Mapping[int, Update]]:
        """Each client's answer to `states_to_measure`."""

    @abstractmethod
    def review(self, model: GlobalModel) -> dict[str, Any]:
        """The rest of the round's record, which includes `validation`."""

    @abstractmethod
    def kept(self) -> tuple[State, dict[str, Any]]:
        """The tensors and notes that a checkpoint holds beside the model."""


def run_rounds(model: GlobalModel, history: History, federation: Federation, folder: RunFolder) -> GlobalModel:
    """All that remain. Each is added to `history`, and saved."""
    rounds = model.config.federation.rounds
    with round_progress(rounds, model.rounds) as progress:
        while model.rounds < rounds:
            model, started = federation.draw(model), perf_counter()
            if (updates := federation.train(model, progress)) is None:
                log.warning("Training ends after round %d.", model.rounds)
                break
            model, metrics = aggregate(model, updates)
            if model.rounds == rounds and model.config.batch_norm:
                model = settle_statistics(model, federation.measure(model))
            review = federation.review(model)
            history.append({"round": model.rounds, "seconds": perf_counter() - started, "clients": metrics, **review})
            save_checkpoint(folder, model, federation, history)
            progress.finish(history[-1])
    return model


def save_checkpoint(folder: RunFolder, model: GlobalModel, federation: Federation, history: History) -> None:
    tensors, notes = federation.kept()
    # In this order, the model file is never ahead of the checkpoint, from which a run goes on.
    save_model(folder.checkpoint_file, model, tensors, history=history, **notes)
    if model.rounds:
        save_model(folder.model_file, model)


def pooled_accuracy(scores: Mapping[float, Sequence[tuple[float, int]]]) -> dict[str, float]:
    """From each client's accuracy and number of samples, by resolution."""
    return {
        str(resolution): sum(accuracy * samples for accuracy, samples in own) / sum(samples for _, samples in own)
        for resolution, own in sorted(scores.items())
        if own
    }


def new_results(
    model: GlobalModel, history: History, clients: Sequence[dict[str, Any]], device: str, **parts: Any
) -> Results:
    """`clients` have a name, a resolution and a number of samples. `parts` are the resolutions and the privacy."""
    return {
        "format": RESULTS_FORMAT,
        "train_seconds": sum(entry["seconds"] for entry in history) if history else None,
        "classes": list(model.classes),
        **parts,
        "training_cost": _training_cost(model, clients, history) if history else None,
        "rounds": history,
        "environment": {
            "device": device,
            "python": platform.python_version(),
            "fedta": VERSION,
            **{package: version(package) for package in ("torch", "numba")},
        },
    }


def _training_cost(model: GlobalModel, clients: Sequence[dict[str, Any]], history: History) -> dict[str, Any]:
    """Operations follow from spike rates, so of a private run only the time is known."""
    known, entries = ("seconds",) if model.config.privacy else COSTS, []

    def totals(parts: list[dict[str, Any]]) -> dict[str, float | None]:
        return {cost: sum(part[cost] for part in parts) if cost in known else None for cost in COSTS}

    for client in clients:
        rounds = [entry["clients"][client["name"]] for entry in history if client["name"] in entry["clients"]]
        entries.append(client | {"rounds": len(rounds)} | totals(rounds))
    return {"total": totals(entries), "clients": entries}
