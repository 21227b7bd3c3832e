"""How often each input and each neuron of the float network sends an event. An export's energy follows from that."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import prod

import numpy as np
import torch
from torch import Tensor

from fedta.data.batches import Batch
from fedta.kernels.moments.reference import step_mask
from fedta.model.counts import estimate_counts
from fedta.model.network import Network
from fedta.model.spec import NetworkSpec
from fedta.neurons.base import State
from fedta_hardware.costs import LOIHI
from fedta_sim.energy import Activity, event_energy_joules


@torch.no_grad()
def measure_activity(network: Network, batches: Iterable[Batch]) -> State:
    """Return a sample's mean number of time steps, and of events for each input and hidden neuron.

    It has two moments of the samples' energy too. All are means, so they can be averaged over clients.
    """
    columns = zip(*([batch.lengths[:, None], *_events(network, batch)] for batch in batches), strict=True)
    steps, *events = (torch.cat(column).cpu().double().numpy() for column in columns)
    totals = np.stack([part.sum(axis=1) for part in (steps, *events)], axis=1)
    prices = [
        event_energy_joules(estimate_counts(network, one[0], one[1:]), LOIHI)
        for one in np.eye(totals.shape[1]).tolist()
    ]
    logs = np.log((totals * prices).sum(axis=1))  # whose size suits fixed point, for any network
    means = {"steps": steps.mean(axis=0), "log_joules": np.array([logs.mean(), np.square(logs).mean()])}
    means |= {f"events {index}": part.mean(axis=0) for index, part in enumerate(events)}
    return {name: torch.from_numpy(mean) for name, mean in means.items()}


def blank_activity(spec: NetworkSpec) -> State:
    """Return zeros in the shapes that `measure_activity` gives for such a network."""
    sources = prod(spec.shape), *(prod(conv.geometry.shape) for conv in spec.conv), *spec.hidden
    sizes = {"steps": 1, "log_joules": 2} | {f"events {index}": size for index, size in enumerate(sources)}
    return {name: torch.zeros(size, dtype=torch.float64) for name, size in sizes.items()}


def as_activity(measured: State) -> Activity:
    """Return what was measured as the activity of one mean sample, in which the readout never fires."""
    events = [measured[f"events {index}"].numpy().clip(min=0) for index in range(len(measured) - 2)]
    return Activity(1, float(measured["steps"]), (*events, np.zeros(1)), events[0])


def energy_spread(measured: State) -> float:
    """Return how much the samples differ in energy, as the standard deviation of its logarithm."""
    mean, square = measured["log_joules"].tolist()
    return float(max(square - mean**2, 0) ** 0.5)


def _events(network: Network, batch: Batch) -> Iterator[Tensor]:
    """Yield the events [sample, source] that each block receives. A graded value is one event, unless it is zero."""
    counts, lengths, _ = batch
    drives = [network.layers[0].receive(counts, lengths)]
    for layer, target in pairwise(network.layers):
        drives.append(layer(drives[-1], target, lengths, network.dt_ns)[0])
    within = step_mask(lengths, counts.shape[1])[..., None]
    if counts.is_sparse:
        sample, _, channel = counts._indices()
        totals = counts._values().new_zeros(len(lengths), counts.shape[2])
        yield totals.index_put_((sample, channel), counts._values(), accumulate=True)
    else:
        yield ((counts != 0 if network.spec.graded else counts) * within).sum(1)
    for layer, drive in zip(network.layers, drives, strict=True):
        yield (layer.output(drive, lengths) * within).sum(1)
