"""Dividing the training samples: a validation split, and a shard for each client."""

import logging

import numpy as np

from fedta.config import Config
from fedta.data.cut_recordings import CutRecordings
from fedta.data.dataset import Dataset, FrameRecordings, Recordings
from fedta.data.holdout import hold_out_windows
from fedta.data.people import NO_PEOPLE, check_known, names_of, people_to_validate
from fedta.data.shards import MIN_SHARD, balanced_shards, dirichlet_shards, hold_out
from fedta.data.spelling import respelled
from fedta.readers.notes import listed
from fedta.support.seeds import generator
from fedta_hardware import InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)


def validation_split(train: Recordings, config: Config) -> tuple[Indices, Indices]:
    """Return the indices of the samples to train on, and of those held out for validation.

    Whole people are held out where there are enough, and windows never overlap across the split. Nothing is held out
    of data that have their own validation set.
    """
    if train.validation:
        return np.arange(len(train)), np.arange(0)
    share, rng, names = config.validation, generator(config.seed, "validation people"), names_of(train.people)
    clients = respelled(config.federation.people or (), names)
    if _validates_on_people(train, config) and (people := people_to_validate(names, share, rng, clients)):
        held = np.isin(np.asarray(train.people), people)
        return np.flatnonzero(~held), np.flatnonzero(held)
    if isinstance(train, CutRecordings) and train.window_ns:
        kept, held = hold_out_windows(train, share, generator(config.seed, "validation"))
        return np.flatnonzero(kept), np.flatnonzero(held)
    return hold_out(train.labels, share, generator(config.seed, "validation"))


def validation_set(train: Recordings, config: Config) -> tuple[Recordings, Indices]:
    """Return the recordings that have the validation samples, and the indices of those."""
    if train.validation:
        return train.validation, np.arange(len(train.validation))
    return train, validation_split(train, config)[1]


def _validates_on_people(train: Recordings, config: Config) -> bool:
    """Frames often share their speakers with x_test. Validation on new people would then not foretell the test."""
    if not isinstance(train, FrameRecordings) or config.federation.split == "person" or config.data.test_people:
        return True
    return train.test_people_are_new and config.data.validation_from == "auto"


def with_found_clients(config: Config, dataset: Dataset) -> Config:
    """Return the config with what the data say of its clients: who they are, and which have only test data."""
    config, train = config.model_copy(deep=True), dataset.split("train")
    for client in config.clients:
        client.test_only = True if client.name in dataset.testers else client.test_only
    if (federation := config.federation).split == "person":
        if train.people is None:
            raise InputError(f'federation.split = "person" needs people, and {dataset.name} names none. {NO_PEOPLE}')
        check_known("federation.people", federation.people or (), names_of(train.people), "the training split")
        names, sizes = np.unique(train.people[validation_split(train, config)[0]], return_counts=True)
        if few := names[sizes < MIN_SHARD].tolist():
            log.warning("These people have one training sample, which is too few for a client: %s", listed(few))
        federation.people = federation.people or names_of(names[sizes >= MIN_SHARD])
        if not federation.people:
            raise InputError(f"nobody in {dataset.name} has the {MIN_SHARD} training samples that a client needs")
    if not config.training_clients:
        raise InputError(f"federation.only_client must name a client that trains, of {len(config.client_resolutions)}")
    return config


def client_shards(train: Recordings, kept: Indices, config: Config) -> list[Indices]:
    """Divide the `kept` samples of one data set among the clients, and return each client's indices."""
    federation, clients, rng = config.federation, len(config.client_resolutions), generator(config.seed, "shards")
    if federation.people and train.people is not None:
        names = respelled(federation.people, names_of(train.people))
        if len(set(names)) < len(names):
            raise InputError("federation.people names a person twice, in upper and in lower case")
        shards = {name: kept[train.people[kept] == name] for name in names}
        if few := [name for name, shard in shards.items() if len(shard) < MIN_SHARD]:
            raise InputError(f"federation.people names {listed(few)}, and a client needs {MIN_SHARD} training samples")
        return list(shards.values())
    if len(kept) < MIN_SHARD * clients:
        raise InputError(
            f"{len(kept)} training samples are too few for {clients} clients: each needs at least {MIN_SHARD}"
        )
    sizes, labels = federation.shard_sizes or [1.0] * clients, train.labels[kept]
    if federation.dirichlet is None:
        return [kept[shard] for shard in balanced_shards(labels, sizes, rng)]
    return [kept[shard] for shard in dirichlet_shards(labels, sizes, federation.dirichlet, rng)]
