"""Making a run's clients, private or not."""

import logging
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

import torch

from fedta.config.specs import client_spec, privacy_spec, training_spec
from fedta.data.batches import Samples
from fedta.federation.client import Client, PlainClient, view_factors
from fedta.privacy.client import PrivateClient
from fedta.privacy.ledger import Ledger, Plan
from fedta.privacy.trainer import PrivateTrainer
from fedta.runs.model import RunModel
from fedta.stages.spending import NOT_PRIVATE
from fedta.training.pool import TrainerPool
from fedta.training.trainer import Trainer

log = logging.getLogger(__name__)


def make_clients(
    model: RunModel,
    shards: Mapping[int, Samples],
    ledger_file: Callable[[int], Path],
    device: torch.device,
    steps_ns: Collection[int] = (),
) -> list[Client]:
    """`shards` are by the client's place in the config. `steps_ns` are those of clients elsewhere."""
    config, spec, training = model.config, client_spec(model.config), training_spec(model.config)
    resolutions, names = config.client_resolutions, dict(enumerate(client.name for client in config.clients))
    steps = {index: config.step_ns(resolutions[index]) for index in shards}
    views = {dt_ns: view_factors(dt_ns, [*steps.values(), *steps_ns]) for dt_ns in set(steps.values())}
    shares = [(index, steps[index], shard, views[steps[index]]) for index, shard in shards.items()]
    network = partial(model.network_at, model.dt_ns, device)
    if (privacy := privacy_spec(config)) is None:
        trainers = TrainerPool(lambda: Trainer(network(), training))
        return [PlainClient(spec, *share, name=names.get(share[0], ""), trainers=trainers) for share in shares]

    if privacy.repeatable:
        log.warning("%s.", NOT_PRIVATE)
    if privacy.delta * (largest := max(map(len, shards.values()))) >= 1:
        log.warning("privacy.delta should be well under 1/%d, or it allows a whole sample to be given away.", largest)
    private, clients = TrainerPool(lambda: PrivateTrainer(network(), training, privacy)), list[Client]()
    for share in shares:
        index, dt_ns, shard, _ = share
        plan = Plan.of(privacy.epsilon, privacy.delta, len(shard), training.batch_size, spec.rounds * spec.local_epochs)
        ledger = Ledger(ledger_file(index), plan)
        client = PrivateClient(spec, *share, name=names.get(index, ""), trainers=private, ledger=ledger)
        client.clip_norm(model.state_at(dt_ns))  # a bound that does not exist is refused before anything is written
        clients.append(client)
    return clients
