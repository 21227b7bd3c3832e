"""Everything that can refuse a run before it trains: the device, the data and the shards."""

import logging
from dataclasses import dataclass

import numpy as np
import torch

from fedta.config import Config
from fedta.data.batches import Samples
from fedta.data.dataset import Dataset, Recordings
from fedta.data.shards import balanced_shards, hold_out
from fedta.data.sources import open_source
from fedta.seeds import generator
from fedta_hardware import InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prepared:
    config: Config  # with every default filled in
    dataset: Dataset
    shards: list[Samples]  # one a client, at its own step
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
    frames = recordings.frames(config.step_ns(resolution), indices, config.data.duration)
    return Samples(frames, recordings.labels if indices is None else recordings.labels[indices], device)


def prepare(config: Config, device: torch.device) -> Prepared:
    dataset = open_source(config.data.source, config.data.path, config.data.dt)
    train, test = dataset.split("train"), dataset.split("test")
    _check_classes(dataset, train, test)
    test.frames(config.step_ns(max(config.resolutions)))  # a damaged recording should not wait until the end

    resolutions = config.federation.resolutions
    kept, held = hold_out(train.labels, config.data.validation, generator(config.seed, "validation"))
    if len(kept) < 2 * len(resolutions):
        raise InputError(
            f"{len(kept)} training samples are too few for {len(resolutions)} clients: each needs at least 2"
        )
    shares = balanced_shards(train.labels[kept], len(resolutions), generator(config.seed, "shards"))
    shards = [samples_of(train, config, r, device, kept[share]) for r, share in zip(resolutions, shares, strict=True)]
    validation = {r: samples_of(train, config, r, device, held) for r in config.resolutions if len(held)}

    durations = [shard.lengths * config.step_ns(r) for r, shard in zip(resolutions, shards, strict=True)]
    typical_ns = int(np.median(durations[int(np.argmin(resolutions))]))
    return Prepared(config.for_duration(typical_ns), dataset, shards, validation, int(np.concatenate(durations).max()))


def _check_classes(dataset: Dataset, train: Recordings, test: Recordings) -> None:
    if len(np.unique(train.labels)) < 2:
        raise InputError(f"{dataset.name}: all training samples have one label, and at least two are needed")
    if unseen := [dataset.classes[label] for label in np.setdiff1d(test.labels, train.labels)]:
        log.warning("These classes have test samples but no training samples: %s", ", ".join(unseen[:10]))
