"""The stage behind `fedta run --compare`: it trains a random forest, some clients alone, and all data pooled."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from fedta.config import Config
from fedta.config.specs import privacy_of, server_spec
from fedta.data.batches import Samples
from fedta.data.evidence import independent_groups
from fedta.data.raw_windows import are_signals
from fedta.data.windows import Windows
from fedta.federation.local import LocalFederation
from fedta.federation.retention import blended
from fedta.federation.rounds import Checkpoint
from fedta.model.evaluate import evaluate
from fedta.privacy.policy import Leak
from fedta.runs.confidence_intervals import jackknife_margin
from fedta.runs.folder import RunFolder
from fedta.runs.measures import accuracy, are_unbalanced, confusion_of, macro_f1
from fedta.runs.model import Model, to_integer_network
from fedta.runs.model_file import load_model
from fedta.runs.results import AgainstForest, Compared, Forest, Origin, ResolutionEntry, Results, RivalScore, Training
from fedta.runs.verdict import record_results
from fedta.stages.clients import make_clients
from fedta.stages.divide import client_numbers, validation_split
from fedta.stages.fit import offsets_for
from fedta.stages.forest import forest_predictions
from fedta.stages.prepare import Prepared, choose_device, prepare, samples_of
from fedta.stages.start import stored_start
from fedta.support.units import plain
from fedta_sim.frames import Indices
from fedta_sim.score import score

log = logging.getLogger(__name__)

MAX_ALONE = 5  # clients


def check_comparable(config: Config) -> None:
    """Refuse a config that cannot be compared, before anything is trained."""
    privacy_of(config).refuse(Leak.COMPARISON)


def compare_training(folder: RunFolder, device_name: str = "auto", most_alone: int = MAX_ALONE) -> Results:
    """Train and score the baselines of a finished run, unless it has them, and return its updated results."""
    results, config, device = folder.read_results(), folder.read_config(), choose_device(device_name)
    bits = None, config.export.weight_bits
    has_forest = results.forest and results.forest.networks[0].weight_bits in bits
    has_clients = results.comparison and results.comparison[0].weight_bits in bits
    needs_clients = not has_clients and len(config.training_clients) > 1
    if has_forest and not needs_clients:
        return results
    check_comparable(config)  # a resumed run has its own
    trained, prepared = replace(load_model(folder.model_file).model, config=config), prepare(config, device)
    forest = results.forest if has_forest else _forest(trained, prepared, device)
    comparison = _federating(folder, trained, prepared, device, most_alone) if needs_clients else results.comparison
    with folder.held(wait=True):
        results = folder.read_results()
        results.forest, results.comparison = forest, comparison
        record_results(folder, results)
    return results


def _forest(trained: Model, prepared: Prepared, device: torch.device) -> Forest | None:
    """Score the forest, and the network at each resolution at which all test samples can be binned."""
    config, train, test = trained.config, _all_training(prepared), prepared.dataset.split("test")
    resolutions = [each for each in config.resolutions if len(test.at(config.step_ns(each))) == len(test)]
    steps_ns = [dt_ns for dt_ns in map(config.step_ns, resolutions) if len(train.at(dt_ns)) == len(train)]
    if not steps_ns:
        log.warning("The clients' frames cannot all be binned at one time step, so there is no forest.")
        return None
    log.info("To compare, training a random forest")
    answers, samples = forest_predictions(train, test, trained.shape, min(steps_ns), config.data.duration, config.seed)
    unbalanced = are_unbalanced(np.unique(test.labels, return_counts=True)[1].tolist())
    measure = macro_f1 if unbalanced else accuracy

    def against_forest(resolution: float) -> AgainstForest:
        own = _predictions(trained, resolution, test, device)

        def lead(chosen: np.ndarray) -> float:
            ours, theirs = (measure(confusion_of(test.labels[chosen], each[chosen])) for each in (own, answers))
            return ours - theirs

        return AgainstForest(
            resolution=plain(resolution),
            weight_bits=config.export.weight_bits if config.spiking else None,
            margin=jackknife_margin(lead, independent_groups(test)),
            **RivalScore.figures(confusion_of(test.labels, own)),
        )

    confusion = confusion_of(test.labels, answers)
    return Forest(
        features="signals" if are_signals(train) else "frames",
        samples=samples,
        confusion=confusion,
        measure="macro_f1" if unbalanced else "accuracy",
        networks=list(map(against_forest, resolutions)),
        **RivalScore.figures(confusion),
    )


def _all_training(prepared: Prepared) -> Windows:
    """Return the samples of the clients that train, with those that the network held out of them for validation."""
    config, dataset = prepared.config, prepared.dataset
    if dataset.clients:
        return Windows.concat([dataset.clients[config.client_name(n)].split("train") for n in prepared.shards])
    kept, _ = validation_split(dataset, config)
    theirs = np.isin(client_numbers(kept, config), config.training_clients)
    return dataset.split("train") if theirs.all() else kept.select(theirs)


def _federating(
    folder: RunFolder, trained: Model, prepared: Prepared, device: torch.device, most_alone: int
) -> list[Compared]:
    """Score the federation's model, those of some clients alone, and that of all data pooled, after the same epochs."""
    config = trained.config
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
    return [each for each in scored if each]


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
    """Score one of the compared models, or return None if no test sample can be binned at this resolution."""
    config, dt_ns = model.config, model.config.step_ns(resolution)
    recordings = test.at(dt_ns)
    if not recordings:
        return None
    entry = ResolutionEntry.unmeasured(resolution, dt_ns)
    entry.record_predictions("quantized", recordings, _predictions(model, resolution, recordings, device))
    about = entry.model_dump(include={"resolution", "effective_samples", "people"})
    about["weight_bits"] = config.export.weight_bits if config.spiking else None
    return Compared(training=training, client=client, samples=samples, accuracy=entry.judged_accuracy or 0, **about)


def _predictions(model: Model, resolution: float, test: Windows, device: torch.device) -> Indices:
    """Run a model as the chip would or, if it has no form there, in float."""
    config, dt_ns = model.config, model.config.step_ns(resolution)
    if config.spiking:
        frames = test.frames(dt_ns, config.data.duration, secret=True)
        return score(to_integer_network(model, dt_ns), frames).predictions
    samples = samples_of(test, config, resolution, device)
    return evaluate(model.network_at(dt_ns, device), samples, config.training.batch_size).predictions
