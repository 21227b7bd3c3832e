"""Batch-norm statistics: measuring them under fixed weights, and carrying them to another time step."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from math import log

import torch

from fedta.data.batches import Batch, Samples
from fedta.data.resampling import resampled
from fedta.kernels.normalise.reference import EPSILON, MOMENTUM
from fedta.model.network import Network
from fedta.model.norm import BatchNorm, Statistics, by_norm, joined
from fedta.model.roles import Role
from fedta.neurons.base import State

BATCH_SIZE = 64
BATCHES = round(1 / MOMENTUM)  # over this many, the running statistics are a plain mean
FEW_BATCHES = 2
ALIGN_SAMPLES = 256


@torch.no_grad()
def align_norms(
    network: Network, batches: Iterable[Batch], sent: State | None = None, every_layer: bool = True
) -> None:
    """Make every norm, or only the first, train as if its batches were drawn from all clients' data.

    Batch norm would remove what sets a client apart, such as how its sensor is worn, and the shared model would never
    learn to cope with it. So each batch's statistics are corrected by the gap between the federation's and the
    client's. The network must hold the federation's, and tracks the client's own from here on.

    `sent` is the client's part in the federation's statistics, if it has one. The gap is then taken from that, and all
    clients' gaps cancel. A gap to a new measurement also holds what averaging has done to the statistics since.

    The gradient skips the first layer's mean. Through it, a client would learn nothing from its own mean input. All
    clients' mean input is near zero, so skipping it gives nearly the pooled gradient.
    """
    first, blocks = network.layers[0], network.blocks if every_layer else network.layers[:1]
    aligned = [block.norm for block in blocks]
    norms = {path: norm for path, norm in network.named_modules() if isinstance(norm, BatchNorm) and norm in aligned}
    federation = {path: (norm.mean.clone(), norm.variance.clone()) for path, norm in norms.items()}
    for block in blocks:
        block.grid = None
    for path, norm in norms.items():
        norm.detaches_mean = norm is first.norm
        norm.align_to(*federation[path])  # a CUDA graph needs a correction from the start
    if not all(norm.batches for norm in norms.values()):  # there are no statistics before the first round
        return
    for path, norm in norms.items():
        norm.aligning_to = federation[path]
        norm.batches.zero_()
    seen = 0
    for counts, lengths, _ in batches:
        if every_layer:
            network(counts, lengths)
        else:
            first.norm(first.neuron.before_norm(first.receive(counts, lengths), lengths))
        seen += len(lengths)
        if seen >= ALIGN_SAMPLES:
            break
    for path, norm in norms.items():
        norm.aligning_to = None
        if sent:
            (mean, variance), own = federation[path], by_norm(sent)[path]
            growth = (norm.variance + EPSILON) / (own.variance.to(mean.device) + EPSILON)
            gap = (mean - own.mean.to(mean.device)) * growth.sqrt()
            norm.align_to(norm.mean + gap, (variance + EPSILON) * growth - EPSILON)


@torch.no_grad()
def measure_statistics(
    network: Network,
    samples: Samples,
    max_batch_size: int,
    samples_ns: int | None = None,
    augmented: Callable[[Batch], Batch] = lambda batch: batch,
    briefly: bool = False,
) -> State:
    """Measure a network's statistics. It needs no labels. `briefly` takes only a few batches, and finds no peaks.

    `samples_ns` is the samples' time step, if it is not the network's. Dropout stays on, since the weights were trained
    on statistics that include its variance.
    """
    network.train()
    for block in network.blocks:
        assert isinstance(block.norm, BatchNorm)
        block.grid = None
        block.norm.batches.zero_()
    size = min(BATCH_SIZE, max_batch_size)
    at_step = partial(resampled, from_ns=samples_ns or network.dt_ns, to_ns=network.dt_ns, graded=network.spec.graded)
    for batch in map(at_step, islice(samples.shuffled(size), FEW_BATCHES if briefly else BATCHES)):
        network(augmented(batch).counts, batch.lengths)
    if not briefly:
        network.measure_peak(map(at_step, samples.in_order(size)))
    return {name: value for name, value in network.snapshot().items() if network.tensor_roles[name].measured}


def blank_statistics(roles: Mapping[str, Role], parameters: State) -> State:
    """Return zeros in the shapes of the statistics that go with these parameters."""
    norms = {}
    for path in dict.fromkeys(name.rpartition(".")[0] for name, role in roles.items() if role.measured):
        zeros = torch.zeros_like(parameters[f"{path}.scale"])
        norms[path] = Statistics(mean=zeros, variance=zeros, batches=torch.zeros(1), peak=zeros)
    return joined(norms)


def statistics_at(known: dict[int, State], dt_ns: int) -> State:
    """Interpolate between the two neighbouring time steps, in log dt. Outside their range, take the nearest."""
    below = max((step for step in known if step <= dt_ns), default=min(known))
    above = min((step for step in known if step >= dt_ns), default=max(known))
    if below == above:
        return known[below]
    share, upper, norms = log(dt_ns / below) / log(above / below), by_norm(known[above]), {}
    for path, low in by_norm(known[below]).items():
        # Mean and deviation grow like a power of the time step, which is a line for the log of the deviation.
        # The mean can change sign, so it is carried in deviations.
        high = upper[path]
        low_deviation, high_deviation = (low.variance + EPSILON).sqrt(), (high.variance + EPSILON).sqrt()
        deviation = low_deviation ** (1 - share) * high_deviation**share
        norms[path] = low._replace(
            mean=torch.lerp(low.mean / low_deviation, high.mean / high_deviation, share) * deviation,
            variance=(deviation.square() - EPSILON).clamp(min=0),
            peak=low.peak ** (1 - share) * high.peak**share,
        )
    return joined(norms)


def with_peaks(statistics: State, source: State, factor: float) -> State:
    """Return the statistics with the peaks of `source`, times `factor`, in place of their own."""
    peaks = by_norm(source)
    return joined({path: norm._replace(peak=factor * peaks[path].peak) for path, norm in by_norm(statistics).items()})


def add_squared_means(statistics: State, sign: int) -> State:
    """Turn variances into mean squares or, with a sign of −1, back again.

    Averaging the clients' mean squares gives a variance that includes the differences between their means.
    """
    changed = dict(statistics)
    for name in (name for name in statistics if name.endswith(".variance")):
        mean = statistics[f"{name.rpartition('.')[0]}.mean"]
        changed[name] = (statistics[name] + sign * mean.square()).clamp(min=0)
    return changed


def are_possible(statistics: State) -> bool:
    """Tell whether any data could have given these statistics, which may lack their peaks."""
    return not any((value < 0).any() for name, value in statistics.items() if name.endswith((".variance", ".peak")))
