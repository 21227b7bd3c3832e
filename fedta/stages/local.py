"""A federation whose clients take turns in this process."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from fedta.data.batches import Samples
from fedta.federation.client import BaseClient, LocalClient
from fedta.federation.messages import Member, Update
from fedta.federation.server import in_turn, participants, states_to_measure
from fedta.model.evaluate import evaluate
from fedta.model.global_model import GlobalModel
from fedta.neurons.base import State
from fedta.runs.model_file import grouped, prefixed
from fedta.stages.progress import RoundProgress
from fedta.stages.rounds import Federation, pooled_accuracy

log = logging.getLogger(__name__)


class LocalFederation(Federation):
    def __init__(self, clients: list[BaseClient], validation: dict[float, list[Samples]], device: torch.device) -> None:
        self.clients, self.validation, self.device = clients, validation, device
        self._drawn: list[BaseClient] = []

    def draw(self, model: GlobalModel) -> GlobalModel:
        drawn = participants(model, self.clients)
        if refusing := [client.name for client in drawn if not client.can_train()]:
            names = ", ".join(refusing)
            log.warning("Left out, as rounds that were lost have used up their privacy budget: %s.", names)
        self._drawn = [client for client in drawn if client.can_train()]
        return model

    def train(self, model: GlobalModel, progress: RoundProgress) -> Iterable[tuple[Member, Update]] | None:
        if not self._drawn:
            return None
        on_epoch = progress.start(len(self._drawn) * model.config.federation.local_epochs)
        for client in self._drawn:
            client.on_epoch = on_epoch
        return in_turn(model, self._drawn)

    def measure(self, model: GlobalModel) -> Iterable[Mapping[int, Update]]:
        steps = {client.dt_ns for client in self.clients}
        for client in self.clients:
            assert isinstance(client, LocalClient)
            yield client.measure(states_to_measure(model, client.dt_ns, steps))

    def review(self, model: GlobalModel) -> dict[str, Any]:
        config, scores = model.config, {}
        for resolution, parts in self.validation.items():
            network = model.network_at(config.step_ns(resolution), self.device)
            scores[resolution] = [
                (evaluate(network, samples, config.training.batch_size).accuracy, len(samples)) for samples in parts
            ]
        return {"validation": pooled_accuracy(scores)}

    def kept(self) -> tuple[State, dict[str, Any]]:
        moments: State = {}
        for client in self.clients:
            moments |= prefixed(f"client {client.index}", client.moments)
        return moments, {}

    def restore(self, moments: State) -> None:
        by_client = grouped(moments)
        for client in self.clients:
            client.moments = by_client.get(f"client {client.index}", {})
