"""The training stage: all rounds, with a checkpoint after each, and then the float model's scores."""

import logging
import platform
from dataclasses import replace
from importlib.metadata import version
from time import perf_counter

import torch

from fedta.config import Config
from fedta.data.dataset import Dataset
from fedta.federation.client import BaseClient, LocalClient
from fedta.federation.server import participants, run_round, settle_statistics
from fedta.model.evaluate import evaluate
from fedta.model.global_model import GlobalModel
from fedta.model.store import load_model, prefixed, save_model, within
from fedta.neurons.base import State
from fedta.pipeline.clients import History, check_ledgers, make_clients, privacy_spent, training_cost
from fedta.pipeline.folder import RESULTS_FORMAT, Results, RunFolder
from fedta.pipeline.prepare import Prepared, choose_device, prepare
from fedta.pipeline.score import float_entry
from fedta.report.progress import round_progress
from fedta_hardware import InputError
from fedta_hardware.errors import RunError

log = logging.getLogger(__name__)


def train(
    config: Config, folder: RunFolder, device_name: str = "auto", resume: bool = False, dataset: Dataset | None = None
) -> Results:
    resume = resume and folder.has_begun()
    if not resume:
        folder.check_free()
    device = choose_device(device_name)
    prepared = prepare(config, device, dataset)
    config = prepared.config
    if resume:
        folder.check_same(config)
        if folder.results_file.is_file():
            log.info("%s has finished training.", folder.path)
            folder.follow_data(config)
            return folder.read_results()
    model = GlobalModel.initial(config, prepared.dataset.shape, prepared.dataset.classes, prepared.longest_ns)
    clients = make_clients(model, prepared, folder, device)
    folder.write_config(config)

    model, history = _run_rounds(model, clients, prepared, folder, device)
    test = prepared.dataset.split("test")
    results = {
        "format": RESULTS_FORMAT,
        "train_seconds": sum(entry["seconds"] for entry in history) if history else None,
        "resolutions": [float_entry(model, resolution, test, device) for resolution in config.resolutions],
        "privacy": privacy_spent(model, clients, history),
        "training_cost": training_cost(model, clients, history) if history else None,
        "rounds": history,
        "environment": _environment(device),
    }
    folder.write_results(results)
    folder.checkpoint_file.unlink(missing_ok=True)
    return results


def _run_rounds(
    model: GlobalModel, clients: list[BaseClient], prepared: Prepared, folder: RunFolder, device: torch.device
) -> tuple[GlobalModel, History]:
    config = prepared.config
    history: History = []
    if folder.checkpoint_file.is_file():
        model, history = _restore(folder, model, clients)
        save_model(folder.model_file, model)  # a stop may have come between the two files
    elif folder.model_file.is_file():
        stored = replace(load_model(folder.model_file).model, config=config)
        if stored.rounds == config.federation.rounds or config.privacy:  # whose budget allows no second try
            check_ledgers(stored, clients)
            log.warning("The record of its rounds is gone, so %s is only scored again.", folder.model_file)
            return stored, history

    log.info("Training %d clients on %s, into %s", len(clients), device, folder.path)
    with round_progress(config.federation.rounds, model.rounds) as progress:
        while model.rounds < config.federation.rounds:
            started, drawn = perf_counter(), _willing(participants(model, clients))
            if not drawn:
                log.warning("Training ends after round %d.", model.rounds)
                break
            on_epoch = progress.start(len(drawn) * config.federation.local_epochs)
            for client in drawn:
                client.on_epoch = on_epoch
            model, metrics = run_round(model, drawn)
            if model.rounds == config.federation.rounds and config.batch_norm:
                model = settle_statistics(model, [client for client in clients if isinstance(client, LocalClient)])
            validation = {
                str(r): evaluate(
                    model.network_at(config.step_ns(r), device), samples, config.training.batch_size
                ).accuracy
                for r, samples in prepared.validation.items()
            }
            history.append({"seconds": perf_counter() - started, "clients": metrics, "validation": validation})
            _checkpoint(folder, model, clients, history)
            progress.finish(history[-1])
    if not folder.model_file.is_file():
        raise RunError(
            f"the privacy budget of {folder.path} went into a round that was lost, and there is no model. "
            "Remove that folder to train again, with a new budget."
        )
    return model, history


def _willing(clients: list[BaseClient]) -> list[BaseClient]:
    if refusing := [client.name for client in clients if not client.can_train()]:
        log.warning("Left out, as rounds that were lost have used up their privacy budget: %s.", ", ".join(refusing))
    return [client for client in clients if client.can_train()]


def _checkpoint(folder: RunFolder, model: GlobalModel, clients: list[BaseClient], history: History) -> None:
    optimizers: State = {}
    for client in clients:
        optimizers |= prefixed(client.name, client.moments)
    # In this order, the model file is never ahead of the checkpoint, from which a run goes on.
    save_model(folder.checkpoint_file, model, optimizers, history=history)
    save_model(folder.model_file, model)


def _restore(folder: RunFolder, fresh: GlobalModel, clients: list[BaseClient]) -> tuple[GlobalModel, History]:
    model, optimizers, notes = load_model(folder.checkpoint_file)
    if (model.shape, model.classes) != (fresh.shape, fresh.classes):
        raise InputError(f"cannot resume {folder.path}: the data's channels or classes have changed since it began")
    for client in clients:
        client.moments = within(client.name, optimizers)
    check_ledgers(model, clients)
    log.info("Resuming after round %d.", model.rounds)
    return replace(model, config=fresh.config), notes["history"]


def _environment(device: torch.device) -> dict[str, str]:
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "python": platform.python_version(),
        **{package: version(package) for package in ("fedta", "torch", "numba")},
    }
