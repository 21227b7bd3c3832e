"""Dividing a training set: a validation split, and a shard for each client."""

from collections.abc import Sequence

import numpy as np

from fedta_sim.frames import Indices

MIN_SHARD = 2  # batch norm needs two samples


def hold_out(labels: Indices, share: float, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Return the indices that are kept, and those held out: `share` of each class. Every class keeps a sample."""
    members = _by_class(labels, rng)
    held = np.concatenate([group[: min(round(share * len(group)), len(group) - 1)] for group in members])
    return np.setdiff1d(np.arange(len(labels)), held), np.sort(held)


def balanced_shards(labels: Indices, sizes: Sequence[float], rng: np.random.Generator) -> list[Indices]:
    """Deal the samples out like cards, so that each client has each class in proportion to its entry of `sizes`."""
    shares = np.divide(sizes, sum(sizes))
    turns = [(np.arange(int(share * len(labels)) + 2) + 0.5) / share for share in shares]
    clients = np.repeat(np.arange(len(sizes)), [len(client_turns) for client_turns in turns])
    owners = np.empty(len(labels), np.int64)
    owners[np.concatenate(_by_class(labels, rng))] = clients[np.concatenate(turns).argsort(stable=True)[: len(labels)]]
    return _shards(owners, len(sizes), rng)


def dirichlet_shards(
    labels: Indices, sizes: Sequence[float], concentration: float, rng: np.random.Generator
) -> list[Indices]:
    """Split each class among the clients by a Dirichlet draw (Hsu et al. 2019). Expected shares follow `sizes`."""
    owners = np.empty(len(labels), np.int64)
    for group in _by_class(labels, rng):
        shares = rng.dirichlet(concentration * np.divide(sizes, np.mean(sizes)))
        owners[group] = np.searchsorted(np.cumsum(shares)[:-1], (np.arange(len(group)) + 0.5) / len(group))
    return _shards(owners, len(sizes), rng)


def _shards(owners: Indices, clients: int, rng: np.random.Generator) -> list[Indices]:
    """Return each client's indices. A client with too few samples takes some from the one with the most."""
    sizes = np.bincount(owners, minlength=clients)
    while sizes.min() < MIN_SHARD < sizes.max():
        poorest, richest = sizes.argmin(), sizes.argmax()
        owners[rng.choice(np.flatnonzero(owners == richest))] = poorest
        sizes[[poorest, richest]] += 1, -1
    return np.split(owners.argsort(stable=True), np.cumsum(sizes)[:-1])


def _by_class(labels: Indices, rng: np.random.Generator) -> list[Indices]:
    """Return the indices of each class, shuffled."""
    return [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
