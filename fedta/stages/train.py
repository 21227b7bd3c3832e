"""The training stage in one process: all rounds, and then the float model's scores."""

import logging
from dataclasses import replace

import torch

from fedta.config import Config
from fedta.data.dataset import Dataset
from fedta.model.global_model import GlobalModel
from fedta.runs.folder import Results, RunFolder
from fedta.runs.model_file import load_model, save_model
from fedta.stages.clients import make_clients
from fedta.stages.local import LocalFederation
from fedta.stages.prepare import choose_device, prepare
from fedta.stages.rounds import History, new_results, run_rounds
from fedta.stages.score import float_entry
from fedta.stages.spending import check_ledgers, privacy_spent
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
    clients = make_clients(model, prepared.shards, folder.ledger_file, device)

    with folder.held():
        if not resume:
            folder.check_free()  # another run may have begun here while the data were read
        folder.write_config(config)
        model, history = _trained(model, LocalFederation(clients, prepared.validation, device), folder)
        test, resolutions = prepared.dataset.split("test"), config.client_resolutions
        results = new_results(
            model,
            history,
            [{"name": c.name, "resolution": resolutions[c.index], "samples": len(c.samples)} for c in clients],
            "cpu" if device.type == "cpu" else torch.cuda.get_device_name(device),
            resolutions=[float_entry(model, resolution, test, device) for resolution in config.resolutions],
            privacy=privacy_spent(model, clients, history),
        )
        folder.write_results(results)
        folder.checkpoint_file.unlink(missing_ok=True)
    return results


def _trained(fresh: GlobalModel, federation: LocalFederation, folder: RunFolder) -> tuple[GlobalModel, History]:
    model, config = fresh, fresh.config
    history: History = []
    if folder.checkpoint_file.is_file():
        model, moments, notes = load_model(folder.checkpoint_file)
        if (model.shape, model.classes) != (fresh.shape, fresh.classes):
            raise InputError(f"cannot resume {folder.path}: the data's channels or classes have changed since it began")
        federation.restore(moments)
        model, history = replace(model, config=config), notes["history"]
        check_ledgers(model, federation.clients)
        log.info("Resuming after round %d.", model.rounds)
        save_model(folder.model_file, model)  # a stop may have come between the two files
    elif folder.model_file.is_file():
        stored = replace(load_model(folder.model_file).model, config=config)
        if stored.rounds == config.federation.rounds or config.privacy:  # whose budget allows no second try
            check_ledgers(stored, federation.clients)
            log.warning("The record of its rounds is gone, so %s is only scored again.", folder.model_file)
            return stored, history

    log.info("Training %d clients on %s, into %s", len(federation.clients), federation.device, folder.path)
    model = run_rounds(model, history, federation, folder)
    if not model.rounds:
        raise RunError(
            f"the privacy budget of {folder.path} went into a round that was lost, and there is no model. "
            "Remove that folder to train again, with a new budget."
        )
    return model, history
