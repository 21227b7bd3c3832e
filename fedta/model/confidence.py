"""Temperature scaling (Guo et al. 2017), which makes a network's confidence match its accuracy."""

from collections.abc import Iterable
from math import exp, log

import torch
from scipy.optimize import minimize_scalar
from torch.nn.functional import cross_entropy

from fedta.data.batches import Samples
from fedta.model.evaluate import MAX_BATCH
from fedta.model.network import Network

MOST_CHANGE = 5.0  # the temperature stays within this factor of 1
LEAST_SAMPLES = 20


@torch.no_grad()
def fit_temperature(validation: Iterable[tuple[Network, Samples]]) -> float | None:
    """Return the number by which to divide the logits, or None if samples are too few or the readout is leaky."""
    logits, labels = [], []
    for network, samples in validation:
        for batch in samples.in_order(MAX_BATCH) if network.spec.readout == "rate" else ():
            logits.append(network(batch.counts, batch.lengths).logits.cpu())
            labels.append(batch.labels.cpu())
    count = sum(map(len, labels))
    if count < LEAST_SAMPLES:
        return None
    found, wanted = torch.cat(logits).double(), torch.cat(labels)

    def loss(power: float) -> float:
        # As in Platt scaling, the labels are softened, since no mistake in a few samples does not prove certainty.
        return float(cross_entropy(found / exp(power), wanted, label_smoothing=1 / (count + 2)))

    return float(f"{exp(minimize_scalar(loss, bounds=(-log(MOST_CHANGE), log(MOST_CHANGE))).x):.3g}")
