"""Fitting the readout in closed form, for federations whose clients have different classes.

Such clients learn useful hidden layers, but each one's readout favours its own classes, and averaging does not undo
that (Luo et al. 2021). A linear discriminant needs only sums over samples, which add up exactly across clients.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch.nn.functional import one_hot

from fedta.data.batches import Batch
from fedta.kernels.normalise.reference import EPSILON
from fedta.model.global_model import GlobalModel
from fedta.model.network import Network
from fedta.model.roles import part_of, placed_at
from fedta.neurons.base import State

Model = TypeVar("Model", bound=GlobalModel)

SHRINKAGE = 0.2  # of the covariance, towards a multiple of the identity
MAX_WIDTH = 2048  # a client sends the square of this many numbers


def class_shares(labels: np.ndarray, classes: int) -> State:
    """Return the share of a client's samples that each class has."""
    return {"shares": torch.from_numpy(np.bincount(labels, minlength=classes) / len(labels)).float()}


def class_skew(own: State, overall: State) -> State:
    """Return the share of a client's samples that would have to change class, for it to have all clients' shares."""
    return {"skew": torch.tensor(np.abs((own["shares"] - overall["shares"]).numpy()).sum() / 2)}


@torch.no_grad()
def rate_moments(network: Network, batches: Iterable[Batch]) -> State:
    """Return the means, over a client's samples, of the class, the class times the rates, and the rates' products."""
    totals = {name: value.double() for name, value in blank_rates(*network.readout.synapses.weight.shape).items()}
    for counts, lengths, labels in batches:
        rates, classes = network.mean_rates(counts, lengths).cpu().double(), network.spec.classes
        members = one_hot(labels.cpu(), classes).double()
        totals["shares"] += members.sum(0)
        totals["rates"] += rates.T @ members
        totals["products"] += rates.T @ rates
    return {name: (total / totals["shares"].sum()).float() for name, total in totals.items()}


def readout_shape(model: GlobalModel) -> torch.Size:
    """Return the numbers of the readout's inputs and of its classes."""
    return part_of(model.parameters, "readout")["synapses.weight"].shape


def blank_rates(neurons: int, classes: int) -> State:
    """Return zeros in the shapes of `rate_moments`."""
    shapes = {"shares": (classes,), "rates": (neurons, classes), "products": (neurons, neurons)}
    return {name: torch.zeros(shape) for name, shape in shapes.items()}


def with_discriminant(model: Model, moments: State) -> Model | None:
    """Return the model with the linear discriminant of the pooled `rate_moments`, or None if there is none.

    The weights keep their former length and the norm takes the rest, so that training can go on from this model.
    """
    shares, products = moments["shares"].double(), moments["products"].double()
    present = shares > 0
    means = moments["rates"].double()[:, present] / shares[present]
    overall = means @ shares[present]
    within = products - (means * shares[present]) @ means.T
    within = within.lerp(within.diag().mean() * torch.eye(len(within), dtype=within.dtype), SHRINKAGE)
    factor, failed = torch.linalg.cholesky_ex(within)
    if failed or present.sum() < 2:
        return None
    means = means - overall[:, None]
    found = torch.cholesky_solve(means, factor)
    priors = shares * torch.tensor(model.class_weights or 1.0)
    logits = priors[present].log() - (found * means).sum(0) / 2  # of the overall mean rates
    found, logits = found - found.mean(1, keepdim=True), logits - logits.mean()

    # The logits add up to zero, so a class that no client has never wins with a constant −1.
    weight = part_of(model.parameters, "readout")["synapses.weight"].double()
    gain, shift = torch.zeros_like(shares), -torch.ones_like(shares)
    gain[present], shift[present] = found.norm(dim=0) / weight[:, present].norm(dim=0), logits
    weight[:, present] = found / gain[present]
    variance = (weight * ((products - overall.outer(overall)) @ weight)).sum(0).clamp(min=0)
    parameters = {"synapses.weight": weight, "norm.scale": gain * (variance + EPSILON).sqrt(), "norm.shift": shift}
    statistics = {"norm.mean": overall @ weight, "norm.variance": variance}
    if not all(value.isfinite().all() for value in (parameters | statistics).values()):
        return None
    return replace(
        model,
        parameters=model.parameters | _in_readout(parameters),
        statistics={dt_ns: known | _in_readout(statistics) for dt_ns, known in model.statistics.items()},
    )


def _in_readout(part: State) -> State:
    return placed_at("readout", {name: value.float() for name, value in part.items()})
