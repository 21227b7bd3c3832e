"""Making clients, and accounting for their privacy."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fedta.config import Config
from fedta.data.batches import Samples
from fedta.federation.client import BaseClient, LocalClient
from fedta.federation.messages import view_factors
from fedta.federation.server import participants
from fedta.federation.trainer import Trainer
from fedta.model.global_model import GlobalModel
from fedta.pipeline.rounds import History
from fedta.privacy.client import PrivateClient
from fedta.privacy.ledger import Ledger, Plan
from fedta.privacy.trainer import PrivateTrainer
from fedta_hardware import InputError

log = logging.getLogger(__name__)

ENDED_EARLY = "lost rounds used up the budget, so training ended after round {}"
NOT_PRIVATE = "privacy.repeatable takes the noise from the seed, so the model is NOT private"


def make_clients(
    model: GlobalModel,
    shards: Mapping[int, Samples],
    ledger_file: Callable[[int], Path],
    device: torch.device,
    steps_ns: Collection[int] = (),
) -> list[BaseClient]:
    """`shards` are by the client's place in the config. `steps_ns` are those of clients elsewhere."""
    config, network = model.config, model.network_at(model.dt_ns, device)
    resolutions, names = config.client_resolutions, dict(enumerate(client.name for client in config.clients))
    steps = {index: config.step_ns(resolutions[index]) for index in shards}
    views = {dt_ns: view_factors(dt_ns, [*steps.values(), *steps_ns]) for dt_ns in set(steps.values())}
    shares = [(index, steps[index], shard, views[steps[index]]) for index, shard in shards.items()]
    if config.privacy is None:
        trainer = Trainer(network, config, model.shape)
        return [LocalClient(*share, name=names.get(share[0], ""), trainer=trainer) for share in shares]

    if config.privacy.repeatable:
        log.warning("%s.", NOT_PRIVATE)
    if config.privacy.delta * (largest := max(map(len, shards.values()))) >= 1:
        log.warning("privacy.delta should be well under 1/%d, or it allows a whole sample to be given away.", largest)
    private, clients = PrivateTrainer(network, config, model.shape), list[BaseClient]()
    for index, dt_ns, shard, own_views in shares:
        ledger = Ledger(ledger_file(index), Plan.of(config, len(shard)))
        client = PrivateClient(
            index, dt_ns, shard, own_views, name=names.get(index, ""), trainer=private, ledger=ledger
        )
        client.clip_norm(model.state_at(dt_ns))  # a bound that does not exist is refused before anything is written
        clients.append(client)
    return clients


def _turns(model: GlobalModel, clients: Sequence[BaseClient]) -> Counter[str]:
    """How often each was drawn in the model's rounds."""
    return Counter(
        client.name for n in range(model.rounds) for client in participants(replace(model, rounds=n), clients)
    )


def check_ledgers(model: GlobalModel, clients: Sequence[BaseClient]) -> None:
    turns = _turns(model, clients) if model.config.privacy else Counter()
    for client in clients:
        if isinstance(client, PrivateClient):
            check_ledger(client, turns[client.name])


def check_ledger(client: PrivateClient, rounds: int) -> None:
    """A ledger that was lost, or put back from a copy, would grant its budget a second time."""
    if client.ledger.steps < rounds * client.steps_per_round:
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
    notes = []
    missed = _turns(model, clients) - Counter(name for entry in history for name in entry["clients"])
    if model.rounds < config.federation.rounds:
        notes.append(ENDED_EARLY.format(model.rounds))
    elif history and missed:
        notes.append(f"lost rounds used up the budget of {', '.join(missed)}, which then sat out")
    return privacy_summary(config, spending, notes)


def privacy_summary(config: Config, spending: list[dict[str, Any]], notes: Sequence[str] = ()) -> dict[str, Any]:
    assert config.privacy is not None
    return {
        "epsilon": max(own["epsilon"] for own in spending),
        "delta": config.privacy.delta,
        "private": not config.privacy.repeatable,
        "clipping": config.clipping,
        "clients": spending,
        "notes": [*[NOT_PRIVATE] * config.privacy.repeatable, *notes],
    }
