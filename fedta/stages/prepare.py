"""Preparing a run: choosing the device and splitting the data. Bad input is refused here, before training."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import prod

import numpy as np
import torch

from fedta.config import Config
from fedta.config.specs import privacy_of
from fedta.data.batches import FrameSamples, ImageSamples, NoSamples, Samples
from fedta.data.dataset import Dataset
from fedta.data.discretion import is_discreet
from fedta.data.durations import Durations, overall, warn_if_unlike
from fedta.data.joined import with_encoder
from fedta.data.people import person_numbers
from fedta.data.rates import usual_rate_hz
from fedta.data.shards import MIN_SHARD
from fedta.data.spelling import natural_order
from fedta.data.windows import Windows
from fedta.encoders.signals import SignalEncoder
from fedta.privacy.mechanism import Respondent, asking
from fedta.privacy.questions import Ask
from fedta.readers.limits import MAX_WEIGHTS
from fedta.readers.notes import one_warning_of_a_kind
from fedta.stages.balance import with_class_weights
from fedta.stages.divide import client_numbers, validation_split, with_found_clients, with_found_unit
from fedta.stages.estimate import lacks_reading, measures_of, with_input_estimates, with_reading_estimates
from fedta.stages.load import open_data
from fedta_hardware import InputError

log = logging.getLogger(__name__)

NOISED_VALIDATION = 0.1  # the share that a private run holds out, if it has no test set to be judged by


@dataclass(frozen=True, eq=False)
class Prepared:
    """A config's data, split among its clients and ready for training."""

    config: Config  # with every default filled in
    dataset: Dataset
    shards: dict[int, Samples]  # by client, each at its own step
    validation: dict[float, list[Samples]]  # by resolution
    longest_ns: int  # the duration of the longest training recording
    typical_ns: int
    # Of a private run, by client: what has answered for the estimates, and the samples held out for a noised score.
    respondents: dict[int, Respondent] = field(default_factory=dict)
    held_out: dict[int, Samples] = field(default_factory=dict)


def choose_device(name: str) -> torch.device:
    """Return the torch device for a value of `--device`."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f'device must be "auto", "cpu" or "cuda", and is {name!r}')
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "it finds no GPU" if torch.version.cuda else "it was built without CUDA"
        raise InputError(f"--device cuda: torch {torch.__version__} cannot use one, as {cause}. Use --device cpu.")
    return torch.device("cuda", torch.cuda.current_device())


def samples_of(
    windows: Windows, config: Config, resolution: float, device: torch.device, secret: bool = False
) -> Samples:
    """Bin the windows for one resolution. `secret` keeps warnings from counting them."""
    dt_ns, duration_ns = config.step_ns(resolution), config.data.duration
    if images := windows.images:
        return ImageSamples(images.pixels, images.table(dt_ns, duration_ns), windows.labels, device)
    samples = FrameSamples(windows.frames(dt_ns, duration_ns, secret), windows.labels, device, config.encoder.graded)
    samples.origin = windows
    return samples


@one_warning_of_a_kind()
def open_tested(config: Config, dataset: Dataset | None = None) -> Dataset:
    """Open a run's data, unless they are given, and refuse them if they lack the test set that a run reports on."""
    dataset = dataset or open_data(config)
    dataset.split("train")
    if not config.isolates_samples:  # a private run can do with a noised validation score
        dataset.split("test")
    return dataset


@one_warning_of_a_kind()
def prepare(config: Config, device: torch.device, dataset: Dataset | None = None) -> Prepared:
    """Check the config's data and split them among the clients. Give `dataset` if it is open already."""
    dataset = dataset or open_tested(config)
    if (found := with_found_unit(config, dataset)).unit != config.unit:
        config, dataset = found, open_tested(found) if config.data.hop else dataset  # windows may now overlap
    train, test = dataset.split("train"), dataset.test
    _check_classes(dataset, train, test, config.isolates_samples)
    if config.trains != "readout":  # which builds its own
        check_network(config, dataset.shape)
    if config.privacy and not test and any(config.data_paths) and config.data.validation is None:
        config = config.changed("data", validation=NOISED_VALIDATION)
    config = with_found_clients(config.with_found(dataset.reading), dataset)
    privacy, training = privacy_of(config), config.training_clients
    respondents = {client: privacy.respondent(config.client_name(client)) for client in training if privacy.secret}
    if lacks_reading(config):
        config = with_reading_estimates(config, _asking_before_frames(dataset, config, respondents))
        if isinstance(config.encoder, SignalEncoder):
            dataset = with_encoder(dataset, config.encoder)
            test = dataset.test
    _check_rotation(config)
    for part in test.by_source() if test else ():
        if part.sources[0].read_late:  # find a damaged recording now, and not after training
            part.frames(config.step_ns(max(config.resolutions)))

    resolutions = config.client_resolutions
    validation: dict[float, list[Samples]] = defaultdict(list)
    shards, held_out, durations = dict[int, Samples](), dict[int, Samples](), list[Durations]()
    if dataset.clients or config.isolates_samples:
        for client, own in _own_data(dataset, config).items():
            shards[client], own_held = own_samples(own, config, client, device)
            # All private samples are equally long, so any one can stand in for an empty shard.
            resolution, first = resolutions[client], (own.train or dataset.split("train")).select(slice(1))
            measured = shards[client] or samples_of(first, config, resolution, device, secret=True)
            durations.append(Durations.of(measured, config.step_ns(resolution)))
            held_out |= {client: own_held} if own_held else {}
            if not privacy.protects:
                validation[resolutions[client]] += [own_held] if own_held else []
    else:
        kept, held = validation_split(dataset, config)
        owners, secret = client_numbers(kept, config), privacy.secret
        shards = {n: samples_of(kept.select(owners == n), config, resolutions[n], device, secret) for n in training}
        durations = [Durations.of(shard, config.step_ns(resolutions[client])) for client, shard in shards.items()]
        validation |= {r: [samples_of(held, config, r, device)] for r in config.resolutions if held}
    if respondents:
        measures = {n: measures_of(config, resolutions[n], None, shard) for n, shard in shards.items()}
        ask = asking(((respondents[n], measures[n]) for n in training), config.secure_aggregation)
        config = with_input_estimates(config, ask)

    if config.clients:
        warn_if_unlike(durations)
    typical_ns, longest_ns = overall(durations)
    validation = {r: parts for r, parts in sorted(validation.items()) if parts or dataset.clients}
    config = with_class_weights(config.for_duration(typical_ns), dataset.classes, lambda: _class_sizes(shards, dataset))
    return Prepared(config, dataset, shards, validation, longest_ns, typical_ns, respondents, held_out)


def column_order(prepared: Prepared, stated: Sequence[str]) -> tuple[str, ...]:
    """Return the signals in the order of the first client's files, or nothing if the encoder's own order holds.

    That holds if the user has `stated` each signal, in an order of their own. One by name may be fedta's, as in a
    run's config.toml, which must give the same rows again.
    """
    columns, dataset = tuple(prepared.config.data.columns or ()), prepared.dataset
    if len(stated) == len(columns) and list(columns) != sorted(columns, key=natural_order):
        return ()
    parts = dataset.clients.values() or [dataset]
    order = next((part.column_order() for part in parts if part.train and part.column_order), ())
    return () if order == columns else order


def sample_rates(config: Config, dataset: Dataset) -> list[tuple[int, float]]:
    """Return each client's time step with the sample rate of its files. The first client at a time step decides.

    An export publishes the rate, so a private run takes it from the test set, or else states only a configured one.
    """
    rates: dict[int, float] = {}
    for client in config.clients or (None,):
        dt_ns, own = (client.dt, dataset.clients.get(client.name)) if client else (config.data.dt, dataset)
        if dt_ns in rates or own is None:
            continue
        windows = own.test if config.privacy else own.train or own.test
        if config.privacy and not windows and own.train and own.train.step_ns:  # frames have the configured step
            windows = own.train
        if rate_hz := (windows and usual_rate_hz(windows)) or config.reading(client).options.rate_hz:
            rates[dt_ns] = rate_hz
    return sorted(rates.items())


def _class_sizes(shards: Mapping[int, Samples], dataset: Dataset) -> list[int]:
    labels = np.concatenate([shard.labels for shard in shards.values()])
    return list(np.bincount(labels, minlength=len(dataset.classes)).tolist())


def _own_data(dataset: Dataset, config: Config) -> dict[int, Dataset]:
    """Return the data of each client that trains: one of the [[clients]], or its shard of a private data set."""
    if dataset.clients:
        clients = sorted(config.training_clients, key=config.client_name)
        return {client: dataset.clients[config.client_name(client)] for client in clients}
    train = dataset.split("train")
    owners = client_numbers(train, config)
    return {client: replace(dataset, train=train.select(owners == client)) for client in config.training_clients}


def _asking_before_frames(dataset: Dataset, config: Config, respondents: Mapping[int, Respondent]) -> Ask:
    """Return what asks the clients about their recordings.

    Simulated clients get their samples by a hash of the frames, which do not exist yet. So the first one answers for
    all samples, and each adds its noise. Only the sum is used, which is the same but for rounding.
    """
    windows: Mapping[int, Windows | None]
    if dataset.clients or config.unit == "person" or config.federation.people:
        windows = {client: own.train for client, own in _own_data(dataset, config).items()}
    else:
        train = dataset.split("train")
        windows = {n: train if n == min(respondents) else train.select(slice(0)) for n in respondents}
    resolutions = config.client_resolutions
    clients = [(respondents[n], measures_of(config, resolutions[n], windows[n])) for n in respondents]
    return asking(clients, config.secure_aggregation)


def own_samples(dataset: Dataset, config: Config, client: int, device: torch.device) -> tuple[Samples, Samples | None]:
    """Return the training samples of a client with its own data, and those that it holds out for validation."""
    if lacks_reading(config):
        raise InputError("the scales and the duration of private recordings must be estimated before they are encoded")
    resolution, secret = config.client_resolutions[client], privacy_of(config).secret
    kept, held = validation_split(dataset, config, client)
    if config.unit == "person":
        return _of_people(kept, config, resolution, device), _of_people(held, config, resolution, device) or None
    if len(kept) < MIN_SHARD:
        raise InputError(f"{config.client_name(client)} has one training sample, and needs at least {MIN_SHARD}")
    shard = samples_of(kept, config, resolution, device, secret)
    return shard, samples_of(held, config, resolution, device, secret) if held else None


def _of_people(windows: Windows, config: Config, resolution: float, device: torch.device) -> Samples:
    """Return samples that are protected person by person. There may be none."""
    samples = samples_of(windows, config, resolution, device, secret=True) if windows else NoSamples(device)
    samples.people = person_numbers(windows.people, len(windows))
    return samples


def _check_classes(dataset: Dataset, train: Windows, test: Windows | None, private: bool) -> None:
    if len(np.unique(train.labels)) < 2:
        raise InputError(f"{dataset.name}: all training samples have one label, and at least two are needed")
    unseen = [dataset.classes[label] for label in np.setdiff1d(test.labels, train.labels)] if test else []
    if unseen and not is_discreet(private):
        log.warning("These classes have test samples but no training samples: %s", ", ".join(unseen[:10]))


def _check_rotation(config: Config) -> None:
    if config.augment.rotation and not config.encoder.axes:
        log.warning("augment.rotation does nothing: it needs the value encoder, and columns such as ax, ay and az.")


def check_network(config: Config, shape: tuple[int, ...]) -> None:
    """Raise `InputError` if the configured network does not suit input of this shape, or is too large."""
    for number, block in enumerate(config.model.conv, start=1):
        try:
            shape = block.geometry(shape).shape
        except InputError as error:
            raise InputError(f"block {number} of model.conv does not suit the data: {error}") from None
    if (weights := sum(map(prod, pairwise([prod(shape), *config.model.hidden])))) > MAX_WEIGHTS:
        raise InputError(
            f"the dense layers would have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Narrow model.hidden, or pool the input first: model.conv = [{pool = 4}]."
        )
