"""Pruning the global model between rounds. A weight of zero costs the chip no synaptic operation."""

from dataclasses import replace
from math import ceil

import torch
from torch import Tensor

from fedta.federation.server import Model

PRUNING_SHARE = 0.5  # of the rounds; the others train the weights that are left


def pruned(model: Model, sparsity: float, rounds: int) -> Model:
    """Return the model for its next round, with each hidden neuron's smallest weights set to zero.

    Their share rises to `sparsity` on the cubic schedule of Zhu and Gupta (2017). Clients keep zeros at zero, so all
    prune alike, and send nothing more.
    """
    last = min(ceil(PRUNING_SHARE * rounds), rounds - 1)
    share = sparsity * (1 - (1 - model.rounds / last) ** 3) if model.rounds < last else sparsity
    if not share:
        return model
    weights = {name: _without_smallest(model.parameters[name], share) for name in model.layout.prunable}
    return replace(model, parameters=model.parameters | weights)


def _without_smallest(weight: Tensor, share: float) -> Tensor:
    """Prune each neuron by itself, since the norm after it makes two neurons' weights incomparable."""
    inputs = weight.flatten(0, -2)
    count = min(round(share * len(inputs)), len(inputs) - 1)
    return inputs.scatter(0, torch.argsort(inputs.abs(), dim=0, stable=True)[:count], 0).view_as(weight)
