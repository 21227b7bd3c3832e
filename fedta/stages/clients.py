"""Making a run's clients, and checking the privacy ledgers of a run that resumes."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import torch

from fedta.config.specs import client_spec, privacy_of, server_spec, training_spec
from fedta.data.batches import Samples
from fedta.federation.client import Client, view_factors
from fedta.federation.server import participants
from fedta.privacy.mechanism import Respondent
from fedta.privacy.policy import Share
from fedta.runs.model import Model


def make_clients(
    model: Model,
    shards: Mapping[int, Samples],
    ledger_file: Callable[[int], Path] | None,
    device: torch.device,
    steps_ns: Collection[int] = (),
    respondents: Mapping[int, Respondent] | None = None,
    held_out: Mapping[int, Samples] | None = None,
) -> list[Client]:
    """Return a client for each shard. In a private run, each gets a ledger of the budget that it spends.

    `shards` are keyed by the client's index in the config. `steps_ns` are the time steps of clients on other machines.
    Private clients go on with the `respondents` that have answered for them so far, and validate on `held_out`.
    """
    config, shares = model.config, []
    resolutions, names = config.client_resolutions, dict(enumerate(config.client_names))
    steps = {index: config.step_ns(resolutions[index]) for index in shards}
    others = [*steps.values(), *steps_ns]
    views = {dt_ns: view_factors(dt_ns, others + config.own_view_steps_ns(dt_ns)) for dt_ns in set(steps.values())}
    for index, dt_ns in steps.items():
        ledger = ledger_file(index) if ledger_file else None
        private = ledger, (respondents or {}).get(index), (held_out or {}).get(index)
        shares.append(Share(index, dt_ns, shards[index], views[dt_ns], names.get(index, ""), *private))
    training = training_spec(config, model.class_weights)
    return privacy_of(config).clients(model, client_spec(config), training, shares, device)


def times_drawn(model: Model, clients: Sequence[Client]) -> Counter[str]:
    """Count how often each client was drawn in the model's rounds, by its name."""
    spec = server_spec(model.config)
    return Counter(client.name for index in range(model.rounds) for client in participants(spec, index, clients))


def check_ledgers(model: Model, clients: Sequence[Client]) -> None:
    """Check the ledger of each private client against the rounds in which it was drawn."""
    turns = times_drawn(model, clients)
    for client in clients:
        client.check_resumable(turns[client.name])
