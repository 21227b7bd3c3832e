"""Keeping private samples from deciding anything that is published: the classes, and each other's clients."""

import numpy as np

from fedta.config import Config
from fedta.data.dataset import Dataset, Recordings
from fedta.data.shards import MIN_SHARD
from fedta.readers.notes import listed
from fedta.support.seeds import generator
from fedta_hardware import InputError
from fedta_sim.frames import Indices


def check_classes_are_public(config: Config, dataset: Dataset) -> None:
    """Refuse a class that only private samples have, unless the config lists it. The model would reveal it."""
    if not config.isolates_samples or config.data.classes or not dataset.train:
        return
    public = dataset.test.labels if dataset.test else np.zeros(0, np.int64)
    if secret := [dataset.classes[label] for label in np.setdiff1d(dataset.train.labels, public)]:
        raise InputError(
            f"[privacy] needs data.classes, with all classes that may occur. The test set of {dataset.name} has no "
            f"{listed(secret)}, so the model would reveal that the private samples do."
        )


def private_shards(train: Recordings, kept: Indices, config: Config) -> list[Indices]:
    """Divide the `kept` samples among the clients, each by a hash of its own frames, and return each client's indices.

    If they were dealt out in turn, adding one sample would move many others, and ε would not hold for the data set.
    """
    federation, clients, rng = config.federation, len(config.client_resolutions), generator(config.seed, "shards")
    if clients == 1:
        return [kept]
    fingerprints = train.fingerprints(config.step_ns(min(config.client_resolutions)), config.data.duration)[kept]
    mixed = fingerprints.view(np.uint64) * (rng.integers(2**64, dtype=np.uint64) | np.uint64(1))
    draws, sizes, owners = mixed / 2.0**64, np.array(federation.shard_sizes or [1.0] * clients), np.empty_like(kept)
    for label in np.unique(labels := train.labels[kept]).tolist():
        shares = sizes / sizes.sum()
        if federation.dirichlet:
            shares = generator(config.seed, "shards", label).dirichlet(federation.dirichlet * clients * shares)
        owners[labels == label] = np.searchsorted(shares.cumsum()[:-1], draws[labels == label])
    shards = [kept[owners == client] for client in range(clients)]
    if min(map(len, shards)) < MIN_SHARD:
        raise InputError(
            f"{len(kept)} private training samples leave one of the {clients} clients with fewer than {MIN_SHARD}. "
            "Use fewer clients, or more even shards."
        )
    return shards
