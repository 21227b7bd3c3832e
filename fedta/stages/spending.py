"""What a run's clients have spent of their privacy budgets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fedta.config import Config
from fedta.federation.client import BaseClient
from fedta.federation.server import participants
from fedta.model.global_model import GlobalModel
from fedta.privacy.client import PrivateClient
from fedta.stages.rounds import History
from fedta_hardware import InputError

ENDED_EARLY = "lost rounds used up the budget, so training ended after round {}"
NOT_PRIVATE = "privacy.repeatable takes the noise from the seed, so the model is NOT private"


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
