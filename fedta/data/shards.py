"""Dividing a training set: a validation split, and a shard for each client."""

import numpy as np

from fedta_sim.frames import Indices


def hold_out(labels: Indices, share: float, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """The samples kept, and `share` of each class held out. Every class keeps at least one."""
    members = _by_class(labels, rng)
    held = np.concatenate([group[: min(round(share * len(group)), len(group) - 1)] for group in members])
    return np.setdiff1d(np.arange(len(labels)), held), np.sort(held)


def balanced_shards(labels: Indices, clients: int, rng: np.random.Generator) -> list[Indices]:
    """Dealt like cards, so that sizes and each class's counts differ by at most one."""
    order = np.concatenate(_by_class(labels, rng))
    return [np.sort(order[client::clients]) for client in range(clients)]


def _by_class(labels: Indices, rng: np.random.Generator) -> list[Indices]:
    return [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
