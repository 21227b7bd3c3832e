"""The stage behind `fedta train`: it runs all rounds in one process, and scores the float model."""

import logging
from dataclasses import replace
from functools import partial

import torch

from fedta.config import Config
from fedta.config.specs import server_spec
from fedta.data.dataset import Dataset
from fedta.federation.local import LocalFederation
from fedta.federation.rounds import Checkpoint, run_rounds
from fedta.runs.folder import RunFolder
from fedta.runs.model import RunModel
from fedta.runs.model_file import load_checkpoint, load_model, save_checkpoint, save_model
from fedta.runs.results import Participant, Results
from fedta.stages.clients import check_ledgers, make_clients
from fedta.stages.prepare import choose_device, prepare
from fedta.stages.summarize import float_entry, new_results, privacy_spent
from fedta_hardware import InputError
from fedta_hardware.errors import RunError

log = logging.getLogger(__name__)


def train(
    config: Config, folder: RunFolder, device_name: str = "auto", resume: bool = False, dataset: Dataset | None = None
) -> Results:
    """Train a run into its folder, or resume it, and return its results. Give `dataset` if it is open already."""
    resume = resume and folder.has_begun()
    if resume:
        config = folder.resumed_config(config)
    else:
        folder.check_free()
    device = choose_device(device_name)
    prepared = prepare(config, device, dataset)
    config = prepared.config
    if resume and folder.results_file.is_file():
        log.info("%s has finished training.", folder.path)
        folder.follow_data(config)
        return folder.read_results()
    model = RunModel.initial(config, prepared.dataset.shape, prepared.dataset.classes, prepared.longest_ns)
    clients = make_clients(model, prepared.shards, folder.ledger_file, device)

    with folder.held():
        if resume:
            folder.follow_data(config)
        else:
            folder.check_free()  # another run may have begun here while the data were read
            folder.write_config(config)
        federation = LocalFederation[RunModel](
            server_spec(config), clients, prepared.validation, config.training.batch_size
        )
        last = _trained(model, federation, folder, device)
        model, history = last.model, last.history
        test, resolutions = prepared.dataset.split("test"), config.client_resolutions
        results = new_results(
            model,
            history,
            [Participant(name=c.name, resolution=resolutions[c.index], samples=len(c.samples)) for c in clients],
            "cpu" if device.type == "cpu" else torch.cuda.get_device_name(device),
            [float_entry(model, resolution, test, device) for resolution in config.resolutions],
            privacy_spent(model, clients, history),
        )
        folder.write_results(results)
        folder.checkpoint_file.unlink(missing_ok=True)
    return results


def _trained(
    fresh: RunModel, federation: LocalFederation[RunModel], folder: RunFolder, device: torch.device
) -> Checkpoint[RunModel]:
    """Run the rounds, from the folder's checkpoint if it has one."""
    last, config = Checkpoint(fresh), fresh.config
    if folder.checkpoint_file.is_file():
        last, moments, _ = load_checkpoint(folder)
        if (last.model.shape, last.model.classes) != (fresh.shape, fresh.classes):
            raise InputError(f"cannot resume {folder.path}: the data's channels or classes have changed since it began")
        federation.restore(moments)
        last = replace(last, model=replace(last.model, config=config))
        check_ledgers(last.model, federation.clients)
        log.info("Resuming after round %d.", last.model.rounds)
        save_model(folder.model_file, last.model)  # the run may have stopped between writing the two files
    elif folder.model_file.is_file():
        stored = replace(load_model(folder.model_file).model, config=config)
        if stored.rounds == config.federation.rounds or config.privacy:  # a private run has no budget to start again
            check_ledgers(stored, federation.clients)
            log.warning("The record of its rounds is gone, so %s is only scored again.", folder.model_file)
            return Checkpoint(stored)

    log.info("Training %d clients on %s, into %s", len(federation.clients), device, folder.path)
    last = run_rounds(federation.spec, federation, last, partial(save_checkpoint, folder, federation))
    if not last.model.rounds:
        raise RunError(
            f"the privacy budget of {folder.path} went into a round that was lost, and there is no model. "
            "Remove that folder to train again, with a new budget."
        )
    return last
