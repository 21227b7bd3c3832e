"""The stage behind `fedta run --compare`: it trains some clients alone, and all data pooled, for the same epochs."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from fedta.config import Config
from fedta.config.specs import privacy_of, server_spec
from fedta.data.batches import Samples
from fedta.data.windows import Windows
from fedta.federation.local import LocalFederation
from fedta.federation.retention import blended
from fedta.federation.rounds import Checkpoint
from fedta.privacy.policy import Leak
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model, to_integer_network
from fedta.runs.model_file import load_model
from fedta.runs.results import Compared, Origin, ResolutionEntry, Results, Training
from fedta.runs.verdict import record_results
from fedta.stages.clients import make_clients
from fedta.stages.divide import client_numbers, validation_split
from fedta.stages.fit import offsets_for
from fedta.stages.prepare import Prepared, choose_device, prepare, samples_of
from fedta.stages.start import stored_start
from fedta.stages.summarize import float_entry
from fedta_hardware import InputError
from fedta_sim.score import score

log = logging.getLogger(__name__)

MAX_ALONE = 5  # clients


def check_comparable(config: Config) -> None:
    """Refuse a config that cannot be compared, before anything is trained."""
    privacy_of(config).refuse(Leak.COMPARISON)
    if config.federation.only_client is not None or (
        config.federation.split == "even" and len(config.training_clients) < 2
    ):
        raise InputError("--compare needs at least two clients that train")


def compare_training(folder: RunFolder, device_name: str = "auto", most_alone: int = MAX_ALONE) -> Results:
    """Train and score the baselines of a finished run, unless it has them, and return its updated results."""
    results, config, device = folder.read_results(), folder.read_config(), choose_device(device_name)
    if results.comparison and results.comparison[0].weight_bits in (None, config.export.weight_bits):
        return results
    check_comparable(config)  # a resumed run has its own
    trained, prepared = replace(load_model(folder.model_file).model, config=config), prepare(config, device)
    first = Model.initial(config, trained.shape, trained.classes, trained.longest_ns, trained.typical_ns)
    first, origin = stored_start(folder, config) if folder.start_file.is_file() else (first, None)
    test, total = prepared.dataset.split("test"), sum(map(len, prepared.shards.values()))
    scored = [
        score_for_comparison("federated", None, total, trained, each, test, device) for each in config.resolutions
    ]

    by_size = sorted(prepared.shards, key=lambda index: len(prepared.shards[index]))
    for index in sorted({by_size[round(place)] for place in np.linspace(0, len(by_size) - 1, most_alone)}):
        name, shard = config.client_name(index), prepared.shards[index]
        log.info("To compare, training %s alone", name)
        model = _trained(first, origin, {index: shard}, device)
        scored.append(
            score_for_comparison("alone", name, len(shard), model, config.client_resolutions[index], test, device)
        )

    train = _pooled(prepared)
    for index, resolutions in _poolings(config, train).items():
        log.info("To compare, training on all data pooled at r = %g", resolutions[0])
        pooled = samples_of(train, config, config.client_resolutions[index], device)
        model = _trained(first, origin, {index: pooled}, device)
        scored += (
            score_for_comparison("pooled", None, total, model, each, test, device) for each in sorted(resolutions)
        )

    with folder.held(wait=True):
        results = folder.read_results()
        results.comparison = [each for each in scored if each]
        record_results(folder, results)
    return results


def _pooled(prepared: Prepared) -> Windows:
    """Return the training samples that any client has."""
    config, dataset = prepared.config, prepared.dataset
    if dataset.clients:
        return Windows.concat([validation_split(own, config)[0] for own in dataset.clients.values() if own.train])
    kept, _ = validation_split(dataset, config)
    return kept.select(client_numbers(kept, config) >= 0)


def _poolings(config: Config, train: Windows) -> dict[int, list[float]]:
    """Return the resolutions that each pooled model serves, by a client at whose resolution it trains, which is first.

    With shared statistics one model serves all, and trains at the finest time step that all data can be binned at.
    """
    at = {config.client_resolutions[index]: index for index in config.training_clients}
    usable = [each for each in sorted(at) if len(train.at(config.step_ns(each))) == len(train)]
    if not usable:
        log.warning("The clients' frames cannot all be binned at one client's time step, so they are not pooled.")
    if config.norm == "shared" and usable:
        return {at[usable[0]]: [usable[0], *(each for each in config.resolutions if each != usable[0])]}
    return {at[each]: [each] for each in usable}


def _trained(first: Model, origin: Origin | None, shards: Mapping[int, Samples], device: torch.device) -> Model:
    """Train one client for the federation's rounds. There are no other clients to correct for."""
    config = first.config.changed("federation", aggregator="fedavg", align_statistics=None, refit_readout=None)
    first = replace(first, config=config)
    clients = make_clients(first, shards, None, device)
    federation = LocalFederation[Model](server_spec(config), clients, {}, config.training.batch_size)
    trained = federation.run(Checkpoint(first), lambda _: None, offsets_for(origin)).model
    return blended(first, trained, origin.fitting.share) if origin and origin.fitting else trained


def score_for_comparison(
    training: Training,
    client: str | None,
    samples: int,
    model: Model,
    resolution: float,
    test: Windows,
    device: torch.device,
) -> Compared | None:
    """Score a model as the chip would run it or, if it has no form there, in float."""
    config, dt_ns = model.config, model.config.step_ns(resolution)
    recordings = test.at(dt_ns)
    if not recordings:
        return None
    if config.spiking:
        frames = recordings.frames(dt_ns, duration_ns=config.data.duration, secret=True)
        entry = ResolutionEntry.unmeasured(resolution, dt_ns)
        entry.record_predictions("quantized", recordings, score(to_integer_network(model, dt_ns), frames).predictions)
    else:
        entry = float_entry(model, resolution, test, device)
    accuracy = entry.accuracy.of("quantized" if config.spiking else "float") or 0
    about = entry.model_dump(include={"resolution", "effective_samples", "people"})
    about["weight_bits"] = config.export.weight_bits if config.spiking else None
    return Compared(training=training, client=client, samples=samples, accuracy=accuracy, **about)
