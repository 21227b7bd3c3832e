"""Preparing a run: choosing the device and splitting the data. Bad input is refused here, before training."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np
import torch

from fedta.config import Config
from fedta.config.specs import privacy_of
from fedta.data.batches import FrameSamples, ImageSamples, Samples
from fedta.data.dataset import Dataset
from fedta.data.durations import Durations, overall, warn_if_unlike
from fedta.data.people import PUBLIC_TEST_SET
from fedta.data.shards import MIN_SHARD
from fedta.data.windows import Windows
from fedta.privacy.policy import Leak
from fedta.readers.limits import MAX_WEIGHTS
from fedta.readers.notes import one_warning_of_a_kind
from fedta.stages.divide import client_numbers, validation_split, with_found_clients
from fedta.stages.load import open_data
from fedta_hardware import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A config's data, split among its clients and ready for training."""

    config: Config  # with every default filled in
    dataset: Dataset
    shards: dict[int, Samples]  # by client, each at its own step
    validation: dict[float, list[Samples]]  # by resolution
    longest_ns: int  # the duration of the longest training recording
    typical_ns: int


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
    if not dataset.test:
        privacy_of(config).refuse(Leak.NO_TEST_SET, PUBLIC_TEST_SET)
    for split in ("train", "test"):
        dataset.split(split)
    return dataset


@one_warning_of_a_kind()
def prepare(config: Config, device: torch.device, dataset: Dataset | None = None) -> Prepared:
    """Check the config's data and split them among the clients. Give `dataset` if it is open already."""
    dataset = dataset or open_tested(config)
    train, test = dataset.split("train"), dataset.test
    _check_classes(dataset, train, test)
    check_network(config, dataset.shape)
    config = with_found_clients(config.with_found(dataset.reading), dataset)
    _check_rotation(config)
    for part in test.by_source() if test else ():
        if part.sources[0].read_late:  # find a damaged recording now, and not after training
            part.frames(config.step_ns(max(config.resolutions)))

    resolutions = config.client_resolutions
    validation: dict[float, list[Samples]] = defaultdict(list)
    training = config.training_clients
    if dataset.clients:
        shards = {}
        for client in sorted(training, key=lambda client: config.clients[client].name):
            own = dataset.clients[config.clients[client].name]
            shards[client], held_out = own_samples(own, config, client, device)
            validation[resolutions[client]] += [held_out] if held_out else []
    else:
        kept, held = validation_split(dataset, config)
        owners, secret = client_numbers(kept, config), privacy_of(config).secret
        shards = {n: samples_of(kept.select(owners == n), config, resolutions[n], device, secret) for n in training}
        validation |= {r: [samples_of(held, config, r, device)] for r in config.resolutions if held}

    durations = [Durations.of(shard, config.step_ns(resolutions[client])) for client, shard in shards.items()]
    if config.clients:
        warn_if_unlike(durations)
    typical_ns, longest_ns = overall(durations)
    validation = dict(sorted(validation.items()))
    return Prepared(config.for_duration(typical_ns), dataset, shards, validation, longest_ns, typical_ns)


def own_samples(dataset: Dataset, config: Config, client: int, device: torch.device) -> tuple[Samples, Samples | None]:
    """Return the training samples of one of the [[clients]], and those that it holds out for validation."""
    resolution = config.client_resolutions[client]
    kept, held = validation_split(dataset, config)
    if len(kept) < MIN_SHARD:
        raise InputError(f"{config.clients[client].name} has one training sample, and needs at least {MIN_SHARD}")
    shard = samples_of(kept, config, resolution, device, privacy_of(config).secret)
    return shard, samples_of(held, config, resolution, device) if held else None


def _check_classes(dataset: Dataset, train: Windows, test: Windows | None) -> None:
    if len(np.unique(train.labels)) < 2:
        raise InputError(f"{dataset.name}: all training samples have one label, and at least two are needed")
    unseen = [dataset.classes[label] for label in np.setdiff1d(test.labels, train.labels)] if test else []
    if unseen:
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
