"""From a data set to a trained model, with all clients in this process. It needs no folder."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fedta.config import Config
from fedta.config.specs import server_spec
from fedta.data.dataset import Dataset
from fedta.federation.local import LocalFederation
from fedta.federation.rounds import Checkpoint
from fedta.model.global_model import CPU
from fedta.runs.model import Model
from fedta.runs.results import Privacy
from fedta.stages.chip_budget import plan_sentence, planned_locally
from fedta.stages.clients import make_clients
from fedta.stages.compile_ahead import compiling_ahead
from fedta.stages.fixed_model import first_model, log_unused
from fedta.stages.prepare import Prepared, column_order, prepare, sample_rates
from fedta.stages.summarize import History, privacy_spent, with_temperature

log = logging.getLogger(__name__)

Federation = LocalFederation[Model]


class Store:
    """Where training starts from, and what is kept of it. This one is in memory; `RunStore` is a run folder."""

    ledger_file: Callable[[int], Path] | None = None  # of each private client. Without one, its ledger is in memory

    def __init__(self, after_round: Callable[[], Any] = lambda: None) -> None:
        self.after_round = after_round
        self.history: History = ()
        self.privacy: Privacy | None = None

    def first_model(self, prepared: Prepared) -> Model:
        """Return the model before the first round."""
        return first_model(prepared.config, *about_data(prepared))

    def run_rounds(self, first: Model, federation: Federation) -> Checkpoint[Model]:
        """Run the rounds that remain, and return the last checkpoint."""
        return federation.run(Checkpoint(first), lambda _: self.after_round())

    def finish(self, last: Checkpoint[Model], federation: Federation) -> None:
        """Keep the record of the rounds, and of the privacy that they spent."""
        self.history = last.history
        self.privacy = privacy_spent(last.model, federation.clients, last.history, last.aggregator_state)


def about_data(prepared: Prepared) -> tuple[tuple[int, ...], tuple[str, ...], int, int]:
    """Return what a model knows of its data: their shape, their classes, and their longest and typical duration."""
    return prepared.dataset.shape, prepared.dataset.classes, prepared.longest_ns, prepared.typical_ns


def fit(data: Dataset, settings: Config, store: Store | None = None, device: torch.device = CPU) -> Model:
    """Divide the training samples among the clients, run the rounds, and scale the model's confidence."""
    store, prepared = store or Store(), prepare(settings, device, data)
    log_unused(settings)
    if settings.isolates_samples:
        log.info("Faults in private data are not reported here, as that would reveal them. fedta check lists them.")
    first = planned_locally(store.first_model(prepared), settings, prepared, device)
    if plan := plan_sentence(first.config):
        log.info("%s", plan)
    if not first.column_order:  # a model that goes on from another keeps its rows
        first = replace(first, column_order=column_order(prepared, settings.data.columns or ()))
    clients = make_clients(
        first, prepared.shards, store.ledger_file, device, (), prepared.respondents, prepared.held_out
    )
    federation = Federation(server_spec(first.config), clients, prepared.validation, first.config.training.batch_size)
    with compiling_ahead(device):
        last = store.run_rounds(first, federation)
        temperature = with_temperature(last.model, prepared.validation, device).temperature
        model = replace(last.model, temperature=temperature or last.model.temperature)
        model = replace(model, rates_hz=sample_rates(prepared.config, prepared.dataset))
        store.finish(replace(last, model=model), federation)
    return model
