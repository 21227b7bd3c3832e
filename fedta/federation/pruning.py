"""Pruning the global model between rounds. A weight of zero costs the chip no synaptic operation."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import ceil

import torch
from torch import Tensor

from fedta.federation.chip_budget import ChipBudget, Cost
from fedta.federation.server import Model, ServerSpec
from fedta.neurons.base import State

log = logging.getLogger(__name__)

# The share of the rounds in which weights go. The others train those that are left. A budget takes longer, since the
# spike rates fall in training, which leaves room for more weights.
SPARSITY_SHARE, BUDGET_SHARE = 0.5, 0.75
SLACK = 0.01  # of a budget for energy is left over, so that the last round seldom ends above it
MOST_TRIMS = 3

# What the clients measure under a model, by time step. It is empty if none answers.
Activities = Callable[[Model], Mapping[int, State]]


def pruned(model: Model, spec: ServerSpec, activities: Activities[Model]) -> Model:
    """Return the model for its next round, with the weights set to zero that its sparsity or its budget demands.

    Their share rises on the cubic schedule of Zhu and Gupta (2017). Clients keep zeros at zero, so all prune alike,
    and send nothing more. What a budget allows is found anew in each round, since training changes the spike rates.
    """
    progress = _progress(model.rounds, spec.rounds, BUDGET_SHARE)
    budget = spec.budget if progress else None
    measured = activities(model) if budget and budget.joules else {}
    if share := spec.sparsity * _progress(model.rounds, spec.rounds, SPARSITY_SHARE):
        weights = {name: _without_smallest(model.parameters[name], share) for name in model.layout.prunable}
        model = replace(model, parameters=model.parameters | weights)
    return _toward_budget(model, Cost.highest(model, budget, measured), progress) if budget else model


def trimmed(
    model: Model, budget: ChipBudget, activities: Activities[Model], settled: Callable[[Model], Model]
) -> tuple[Model, dict[str, float]]:
    """Check the final model at every time step, prune what is still too much, and return it with its figures.

    `settled` measures the statistics again. A model that no pruning could bring within the budget stays as it is.
    """
    for trims_left in range(MOST_TRIMS, -1, -1):
        cost = Cost.highest(model, budget, activities(model) if budget.joules else {})
        if (cost.excess <= 0).all() or not trims_left or (cost.excess > cost.most_saved).any():
            break
        model = settled(_toward_budget(model, cost, 1.0))
    shares = (
        float(model.parameters[name].count_nonzero() / model.parameters[name].numel()) for name in model.layout.prunable
    )
    log.info(
        "For the budget, the hidden layers keep %s of their weights.", ", ".join(f"{share:.0%}" for share in shares)
    )
    return model, {"sample_joules": cost.joules, "energy_margin": cost.margin} if cost.joules else {}


def _progress(finished: int, rounds: int, share: float) -> float:
    """Return how far pruning has come after these many rounds, if it takes this share of all."""
    last = min(ceil(share * rounds), rounds - 1)
    return 1 - (1 - finished / last) ** 3 if finished < last else 1.0


def _toward_budget(model: Model, cost: Cost, progress: float) -> Model:
    """Prune each layer this share of the way from dense to what the budget allows it."""
    if (cost.excess <= 0).all():
        return model
    weights = {}
    for name, kept in cost.kept(SLACK).items():
        weight = model.parameters[name]
        removed = cost.rankings[name].order[round(kept + (1 - progress) * (weight.numel() - kept)) :]
        weights[name] = weight.flatten().index_fill(0, torch.from_numpy(removed), 0).view_as(weight)
    return replace(model, parameters=model.parameters | weights)


def _without_smallest(weight: Tensor, share: float) -> Tensor:
    """Prune each neuron by itself, since the norm after it makes two neurons' weights incomparable."""
    inputs = weight.flatten(0, -2)
    count = min(round(share * len(inputs)), len(inputs) - 1)
    return inputs.scatter(0, torch.argsort(inputs.abs(), dim=0, stable=True)[:count], 0).view_as(weight)
