"""Keeping what a trained model knows, while it trains on other data.

Both ways act on the server's side, so they serve plain, private and distant clients alike.
"""

from dataclasses import replace

from torch import Tensor

from fedta.federation.server import Model
from fedta.model.roles import Role, part_of, placed_at
from fedta.model.statistics import statistics_at

SHIFT = "readout.norm.shift"
MASKED = -50.0  # the offset of a class without samples, which then takes no part in the loss
ENOUGH = 20  # samples of a class


def class_offsets(counts: Tensor) -> Tensor:
    """Return what to add to each logit in training, so that a class is not unlearnt for want of samples.

    The offset accounts for how rare the class is, and the weights then need not (Menon et al. 2021). It is zero for a
    class with `ENOUGH` samples, or with an even share of them.
    """
    if not counts.any():
        return counts
    return (counts / counts[counts > 0].mean().clamp(max=ENOUGH)).log().clamp(MASKED, 0)


def with_offsets(model: Model, offsets: Tensor) -> Model:
    """Return the model with the offsets added to its logits."""
    return replace(model, parameters=model.parameters | {SHIFT: model.parameters[SHIFT] + offsets})


def without_offsets(trained: Model, before: Model, offsets: Tensor) -> Model:
    """Undo `with_offsets`. A masked class also gets its readout back, which only decay or noise can have moved."""
    readout = part_of(with_offsets(trained, -offsets).parameters, "readout")
    for name, earlier in part_of(before.parameters, "readout").items():
        if earlier.shape[-1:] == offsets.shape:  # it has a value for each class
            readout[name] = earlier.where(offsets == MASKED, readout[name])
    return replace(trained, parameters=trained.parameters | placed_at("readout", readout))


def blended(start: Model, trained: Model, share: float) -> Model:
    """Return the model that is this share of the way from `start` to `trained` (Wortsman et al. 2022).

    It has the headroom that either needs, since a few new samples seldom include the largest input.
    """
    statistics = dict(trained.statistics)
    for dt_ns, state in trained.statistics.items() if start.statistics else ():
        before = statistics_at(start.statistics, dt_ns)
        statistics[dt_ns] = {name: before[name].lerp(value, share) for name, value in state.items()}
        statistics[dt_ns] |= {name: before[name].maximum(state[name]) for name in trained.layout.named(Role.PEAK)}
    parameters = {name: start.parameters[name].lerp(value, share) for name, value in trained.parameters.items()}
    for name in trained.layout.prunable if share else ():  # what training has pruned stays so
        parameters[name] = parameters[name].where(trained.parameters[name] != 0, 0)
    return replace(trained, parameters=parameters, statistics=statistics)
