"""What a run's clients have spent of their privacy budgets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fedta.config import Config
from fedta.config.specs import server_spec
from fedta.federation.client import Client
from fedta.federation.server import participants
from fedta.privacy.client import PrivateClient
from fedta.runs.model import RunModel
from fedta.stages.summary import History
from fedta_hardware import InputError

ENDED_EARLY = "lost rounds used up the budget, so training ended after round {}"
NOT_PRIVATE = "privacy.repeatable takes the noise from the seed, so the model is NOT private"


def _turns(model: RunModel, clients: Sequence[Client]) -> Counter[str]:
    """How often each was drawn in the model's rounds."""
    spec = server_spec(model.config)
    return Counter(client.name for index in range(model.rounds) for client in participants(spec, index, clients))


def check_ledgers(model: RunModel, clients: Sequence[Client]) -> None:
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


def privacy_spent(model: RunModel, clients: Sequence[Client], history: History) -> dict[str, Any] | None:
    config = model.config
    if config.privacy is None:
        return None
    spending = [
        {"name": client.name, "samples": len(client.samples)}
        | asdict(client.spent(model.state_at(client.dt_ns)))
        | {"resolution": config.client_resolutions[client.index]}
        for client in clients
        if isinstance(client, PrivateClient)
    ]
    notes = []
    missed = _turns(model, clients) - Counter(name for entry in history for name in entry.clients)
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
