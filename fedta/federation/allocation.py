"""Deciding which weights a network keeps, so that it loses the least for each joule or byte that it saves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedta_hardware.folded import Floats
from fedta_hardware.weights import TINY
from fedta_sim.frames import Indices

CHOICES = 400  # the numbers of weights that are tried for a layer, in equal ratios
QUIET = 0.01  # of the mean input's events. An input that was silent in the measured samples counts as having these


class Ranking(NamedTuple):
    """A layer's weights that are not zero, with the most useful first."""

    order: Indices  # into the flattened weights
    losses: Floats  # what removing each one costs, once all later ones are gone
    fewest: int  # one for each neuron


class Choices(NamedTuple):
    """The numbers of weights that a layer may keep, from all that it has downwards, and what follows from each."""

    kept: Indices
    loss: Floats
    saved: Floats  # [choice, budget], as shares of each budget


def ranked(weight: Floats, events: Floats, importance: Floats) -> Ranking:
    """Rank weights [input, neuron], given each input's events and each neuron's share of the layer's importance.

    A weight's loss is its share of the variance that its neuron's remaining weights give, as in LAMP (Lee et al. 2021),
    times that neuron's importance. Both this loss and the energy grow with the input's events, so the order, which is
    by loss for each event, goes by the size of the weights alone within a neuron.
    """
    rows = np.argsort(-np.abs(weight), axis=0, kind="stable")
    squares, power = np.square(np.take_along_axis(weight, rows, axis=0)), _power(events)[rows]
    scores = importance * squares / np.maximum(np.cumsum(squares * power, axis=0), TINY)
    losses = scores * power
    scores[0] = np.inf  # the norm after a neuron without weights would divide by zero
    alive = np.flatnonzero(squares)
    order = alive[np.argsort(-scores.flat[alive], kind="stable")]
    places = rows * weight.shape[1] + np.arange(weight.shape[1])
    return Ranking(places.flat[order], losses.flat[order], int(np.count_nonzero(squares[0])))


def importance_of_inputs(weight: Floats, events: Floats, importance: Floats) -> Floats:
    """Divide each neuron's importance among its inputs, by their shares of its variance.

    So a neuron that seldom fires, or that the next layer hardly heeds, is the first to lose its own weights. The
    square root tempers that, since training can still make such a neuron useful.
    """
    variances = np.square(weight) * _power(events)[:, None]
    roots = np.sqrt((importance * variances / np.maximum(variances.sum(axis=0), TINY)).sum(axis=1))
    return np.asarray(roots / max(roots.sum(), TINY))


def counts_to_try(ranking: Ranking) -> Indices:
    """Return the numbers of weights that are worth trying, in descending order."""
    counts = np.geomspace(max(ranking.fewest, 1), max(len(ranking.order), 1), CHOICES).round().astype(np.int64)
    return np.unique(counts.clip(max=len(ranking.order)))[::-1]


def beyond(values: Floats, counts: Indices) -> Floats:
    """Return the sum of the values that come after the first `count`, for each of these counts."""
    return np.asarray(np.append(np.cumsum(values[::-1])[::-1], 0)[counts])


def allocate(layers: Sequence[Choices], excess: Floats) -> list[int]:
    """Return how many weights each layer keeps, so that the `excess` over each budget is saved, as far as it can be.

    Each move is the one with the least loss for what it saves of the remaining excess. It may skip choices, since a
    layer saves no memory until sparse rows are smaller than dense ones.
    """
    at = [0] * len(layers)
    while (excess > 0).any():
        moves = []
        for index, (layer, start) in enumerate(zip(layers, at, strict=True)):
            gains = np.minimum(layer.saved[start:] - layer.saved[start], excess.clip(min=0)).sum(axis=1)
            if len(useful := np.flatnonzero(gains > 0)):
                ratios = (layer.loss[start + useful] - layer.loss[start]) / gains[useful]
                moves.append((ratios.min(), index, start + int(useful[ratios.argmin()])))
        if not moves:
            break
        _, index, end = min(moves)
        excess = excess - (layers[index].saved[end] - layers[index].saved[at[index]])
        at[index] = end
    return [int(layer.kept[choice]) for layer, choice in zip(layers, at, strict=True)]


def _power(events: Floats) -> Floats:
    return np.asarray(events / max(events.mean(), TINY) + QUIET)
