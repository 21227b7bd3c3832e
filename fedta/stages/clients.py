"""Making a run's clients, private or not."""

import logging
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import torch

from fedta.data.batches import Samples
from fedta.federation.client import BaseClient, LocalClient
from fedta.federation.messages import view_factors
from fedta.model.global_model import GlobalModel
from fedta.privacy.client import PrivateClient
from fedta.privacy.ledger import Ledger, Plan
from fedta.privacy.trainer import PrivateTrainer
from fedta.stages.spending import NOT_PRIVATE
from fedta.training.trainer import Trainer

log = logging.getLogger(__name__)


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
