"""A run's clients, and what they report when it ends."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from fedta.federation.client import BaseClient, LocalClient
from fedta.federation.messages import view_factors
from fedta.federation.server import participants
from fedta.federation.trainer import Trainer
from fedta.model.global_model import GlobalModel
from fedta.pipeline.folder import RunFolder
from fedta.pipeline.prepare import Prepared
from fedta.pipeline.results import COSTS
from fedta.privacy.client import PrivateClient
from fedta.privacy.ledger import Ledger, Plan
from fedta.privacy.trainer import PrivateTrainer
from fedta_hardware import InputError

log = logging.getLogger(__name__)

History = list[dict[str, Any]]
NOT_PRIVATE = "privacy.repeatable takes the noise from the seed, so the model is NOT private"


def make_clients(model: GlobalModel, prepared: Prepared, folder: RunFolder, device: torch.device) -> list[BaseClient]:
    config, network = prepared.config, model.network_at(model.dt_ns, device)
    steps = {index: config.step_ns(config.client_resolutions[index]) for index in prepared.shards}
    views = {dt_ns: view_factors(dt_ns, steps.values()) for dt_ns in set(steps.values())}
    shares = [(index, steps[index], shard, views[steps[index]]) for index, shard in prepared.shards.items()]
    if config.privacy is None:
        trainer = Trainer(network, config, model.shape)
        return [LocalClient(*share, trainer=trainer) for share in shares]

    if config.privacy.repeatable:
        log.warning("%s.", NOT_PRIVATE)
    if config.privacy.delta * (largest := max(map(len, prepared.shards.values()))) >= 1:
        log.warning("privacy.delta should be well under 1/%d, or it allows a whole sample to be given away.", largest)
    private, clients = PrivateTrainer(network, config, model.shape), list[BaseClient]()
    for index, dt_ns, shard, own_views in shares:
        ledger = Ledger(folder.ledger_file(index), Plan.of(config, len(shard)))
        clients.append(client := PrivateClient(index, dt_ns, shard, own_views, trainer=private, ledger=ledger))
        client.clip_norm(model.state_at(dt_ns))  # a bound that does not exist is refused before anything is written
    return clients


def _turns(model: GlobalModel, clients: Sequence[BaseClient]) -> Counter[str]:
    """How often each was drawn in the model's rounds."""
    return Counter(
        client.name for n in range(model.rounds) for client in participants(replace(model, rounds=n), clients)
    )


def check_ledgers(model: GlobalModel, clients: Sequence[BaseClient]) -> None:
    """A ledger that was lost, or put back from a copy, would grant its budget a second time."""
    turns = _turns(model, clients)
    for client in clients:
        if isinstance(client, PrivateClient) and client.ledger.steps < turns[client.name] * client.steps_per_round:
            raise InputError(
                f"cannot resume: {client.ledger.path} is missing or behind the model, "
                f"so it is unknown what {client.name} has spent. Put that file back."
            )


def privacy_spent(model: GlobalModel, clients: Sequence[BaseClient], history: History) -> dict[str, Any] | None:
    config = model.config
    if config.privacy is None:
        return None
    spending = [
        client.spending(model.state_at(client.dt_ns)) | {"resolution": config.client_resolutions[client.index]}
        for client in clients
        if isinstance(client, PrivateClient)
    ]
    notes = [NOT_PRIVATE] * config.privacy.repeatable
    missed = _turns(model, clients) - Counter(name for entry in history for name in entry["clients"])
    if model.rounds < config.federation.rounds:
        notes.append(f"lost rounds used up the budget, so training ended after round {model.rounds}")
    elif history and missed:
        notes.append(f"lost rounds used up the budget of {', '.join(missed)}, which then sat out")
    return {
        "epsilon": max(own["epsilon"] for own in spending),
        "delta": config.privacy.delta,
        "private": not config.privacy.repeatable,
        "clipping": config.clipping,
        "clients": spending,
        "notes": notes,
    }


def training_cost(model: GlobalModel, clients: Sequence[BaseClient], history: History) -> dict[str, Any]:
    """Operations follow from spike rates, so of a private run only the time is known."""
    known, resolutions, entries = ("seconds",) if model.config.privacy else COSTS, model.config.client_resolutions, []

    def totals(parts: list[dict[str, Any]]) -> dict[str, float | None]:
        return {cost: sum(part[cost] for part in parts) if cost in known else None for cost in COSTS}

    for client in clients:
        rounds = [entry["clients"][client.name] for entry in history if client.name in entry["clients"]]
        about = {"name": client.name, "resolution": resolutions[client.index], "samples": len(client.samples)}
        entries.append(about | {"rounds": len(rounds)} | totals(rounds))
    return {"total": totals(entries), "clients": entries}
