"""Everything that can refuse a run before it trains: the device, the data and the shards."""

import logging
from dataclasses import dataclass

import numpy as np
import torch

from fedta.config import Config
from fedta.data.batches import FrameSamples, ImageSamples, Samples
from fedta.data.dataset import Dataset, Recordings
from fedta.data.events import EventRecordings
from fedta.data.images import ImageRecordings
from fedta.data.shards import MIN_SHARD, balanced_shards, dirichlet_shards, hold_out
from fedta.data.sources import open_source
from fedta.seeds import generator
from fedta_hardware import InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prepared:
    config: Config  # with every default filled in
    dataset: Dataset
    shards: dict[int, Samples]  # by client, each at its own step
    validation: dict[float, Samples]  # by resolution; empty where nothing is held out
    longest_ns: int


def choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "it finds no GPU" if torch.version.cuda else "it was built without CUDA"
        raise InputError(f"--device cuda: torch {torch.__version__} cannot use one, as {cause}. Use --device cpu.")
    return torch.device("cuda", torch.cuda.current_device())


def samples_of(
    recordings: Recordings,
    config: Config,
    resolution: float,
    device: torch.device,
    indices: Indices | None = None,
) -> Samples:
    dt_ns, duration_ns = config.step_ns(resolution), config.data.duration
    chosen = np.arange(len(recordings)) if indices is None else indices
    labels = recordings.labels[chosen]
    if isinstance(recordings, ImageRecordings):
        return ImageSamples(recordings.pixels[chosen], recordings.table(dt_ns, duration_ns), labels, device)
    if config.privacy and duration_ns and indices is not None:  # of a shard, even the events that are cut are private
        return FrameSamples(recordings.frames(dt_ns, chosen).with_length(-(-duration_ns // dt_ns)), labels, device)
    return FrameSamples(recordings.frames(dt_ns, chosen, duration_ns), labels, device)


def prepare(config: Config, device: torch.device, dataset: Dataset | None = None) -> Prepared:
    """`dataset` is the config's own, where the caller has it open already."""
    dataset = dataset or open_source(config.data.source, config.data.path, config.data.dt, config.data.encoder)
    train, test = dataset.split("train"), dataset.split("test")
    _check_classes(dataset, train, test)
    check_conv(config, dataset.shape)
    if isinstance(test, EventRecordings):  # a damaged recording should not wait until the end
        test.frames(config.step_ns(max(config.resolutions)))

    resolutions = config.client_resolutions
    kept, held = validation_split(train, config)
    shards = {
        client: samples_of(train, config, resolutions[client], device, kept[share])
        for client, share in enumerate(_shares(train.labels[kept], config))
        if config.federation.only_client in (None, client)
    }
    validation = {r: samples_of(train, config, r, device, held) for r in config.resolutions if len(held)}

    durations = {client: shard.lengths * config.step_ns(resolutions[client]) for client, shard in shards.items()}
    typical_ns = int(np.median(durations[min(shards, key=resolutions.__getitem__)]))
    longest_ns = max(int(own.max()) for own in durations.values())
    return Prepared(config.for_duration(typical_ns), dataset, shards, validation, longest_ns)


def validation_split(train: Recordings, config: Config) -> tuple[Indices, Indices]:
    """The samples that are trained on, and those held out."""
    return hold_out(train.labels, config.validation, generator(config.seed, "validation"))


def _shares(labels: Indices, config: Config) -> list[Indices]:
    federation, clients, rng = config.federation, len(config.client_resolutions), generator(config.seed, "shards")
    if len(labels) < MIN_SHARD * clients:
        raise InputError(
            f"{len(labels)} training samples are too few for {clients} clients: each needs at least {MIN_SHARD}"
        )
    sizes = federation.shard_sizes or [1.0] * clients
    if federation.dirichlet is None:
        return balanced_shards(labels, sizes, rng)
    return dirichlet_shards(labels, sizes, federation.dirichlet, rng)


def _check_classes(dataset: Dataset, train: Recordings, test: Recordings) -> None:
    if len(np.unique(train.labels)) < 2:
        raise InputError(f"{dataset.name}: all training samples have one label, and at least two are needed")
    if unseen := [dataset.classes[label] for label in np.setdiff1d(test.labels, train.labels)]:
        log.warning("These classes have test samples but no training samples: %s", ", ".join(unseen[:10]))


def check_conv(config: Config, shape: tuple[int, ...]) -> None:
    for number, block in enumerate(config.model.conv, start=1):
        try:
            shape = block.geometry(shape).shape
        except InputError as error:
            raise InputError(f"block {number} of model.conv does not suit the data: {error}") from None
