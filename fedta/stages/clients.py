"""Making a run's clients, and checking the privacy ledgers of a run that resumes."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from zlib import crc32

import torch

from fedta.config import Config
from fedta.config.specs import client_spec, privacy_spec, server_spec, training_spec
from fedta.data.batches import Samples
from fedta.federation.client import Client, PlainClient, view_factors
from fedta.federation.server import participants
from fedta.model.global_model import initial_network
from fedta.model.spec import NetworkSpec
from fedta.privacy.client import PrivateClient, secret_generator
from fedta.privacy.ledger import Ledger
from fedta.privacy.trainer import PrivateTrainer
from fedta.runs.model import RunModel
from fedta.support.seeds import generator
from fedta.training.pool import TrainerPool
from fedta.training.trainer import Trainer, TrainingSpec
from fedta_hardware import InputError

log = logging.getLogger(__name__)

NOT_PRIVATE = "privacy.repeatable takes the noise from the seed, so the model is NOT private"


def make_clients(
    model: RunModel,
    shards: Mapping[int, Samples],
    ledger_file: Callable[[int], Path] | None,
    device: torch.device,
    steps_ns: Collection[int] = (),
) -> list[Client]:
    """Return a client for each shard. In a private run, each gets a ledger of the budget that it spends.

    `shards` are keyed by the client's index in the config. `steps_ns` are the time steps of clients on other machines.
    """
    config, spec, training = model.config, client_spec(model.config), training_spec(model.config)
    resolutions, names = config.client_resolutions, dict(enumerate(config.client_names))
    steps = {index: config.step_ns(resolutions[index]) for index in shards}
    others = [*steps.values(), *steps_ns]
    views = {dt_ns: view_factors(dt_ns, others + config.own_view_steps_ns(dt_ns)) for dt_ns in set(steps.values())}
    shares = [(index, steps[index], shard, views[steps[index]]) for index, shard in shards.items()]
    if (privacy := privacy_spec(config)) is None:
        trainers = TrainerPool(partial(_trainer, model.spec, training, device))
        return [PlainClient(spec, *share, name=names.get(share[0], ""), trainers=trainers) for share in shares]

    if privacy.repeatable:
        log.warning("%s.", NOT_PRIVATE)
    if privacy.delta * (largest := max(map(len, shards.values()))) >= 1:
        log.warning("privacy.delta should be well under 1/%d, or it allows a whole sample to be given away.", largest)
    network = partial(model.network_at, model.dt_ns, device)
    private, clients = TrainerPool(lambda: PrivateTrainer(network(), training, privacy)), list[Client]()
    for share in shares:
        index, dt_ns, shard, _ = share
        ledger = open_ledger(config, ledger_file(index) if ledger_file else None, config.client_name(index), len(shard))
        client = PrivateClient(spec, *share, name=names.get(index, ""), trainers=private, ledger=ledger)
        client.clip_norm(model.state_at(dt_ns))  # a bound that does not exist is refused before anything is written
        clients.append(client)
    return clients


def open_ledger(config: Config, path: Path | None, name: str, samples: int) -> Ledger:
    """Return the ledger of the private client with this name and this many samples."""
    privacy, epochs = config.privacy, config.federation.rounds * config.federation.local_epochs
    assert privacy is not None
    rng = generator(config.seed, "size", crc32(name.encode())) if privacy.repeatable else secret_generator()
    return Ledger.opened(path, (privacy.epsilon, privacy.delta), samples, config.training.batch_size, epochs, rng)


def _trainer(network: NetworkSpec, training: TrainingSpec, device: torch.device) -> Trainer:
    return Trainer(initial_network(network).to(device), training)


def times_drawn(model: RunModel, clients: Sequence[Client]) -> Counter[str]:
    """Count how often each client was drawn in the model's rounds, by its name."""
    spec = server_spec(model.config)
    return Counter(client.name for index in range(model.rounds) for client in participants(spec, index, clients))


def check_ledgers(model: RunModel, clients: Sequence[Client]) -> None:
    """Check the ledger of each private client against the rounds in which it was drawn."""
    turns = times_drawn(model, clients) if model.config.privacy else Counter()
    for client in clients:
        if isinstance(client, PrivateClient):
            check_ledger(client, turns[client.name])


def check_ledger(client: PrivateClient, rounds: int) -> None:
    """Refuse a ledger that is behind the model. One that was lost, or restored, would grant its budget again."""
    if client.ledger.steps < rounds * client.steps_per_round:
        raise InputError(
            f"cannot resume: {client.ledger.path} is missing or behind the model, "
            f"so it is unknown what {client.name} has spent. Put that file back."
        )
