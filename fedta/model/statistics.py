"""Batch-norm statistics for a resolution that no client trained at."""

from math import log

import torch

from fedta.kernels.normalise.reference import EPSILON
from fedta.neurons.base import State


def statistics_at(known: dict[int, State], dt_ns: int) -> State:
    """Interpolated in log dt between the two neighbours; outside their range, the nearest."""
    below = max((step for step in known if step <= dt_ns), default=min(known))
    above = min((step for step in known if step >= dt_ns), default=max(known))
    if below == above:
        return known[below]
    share = log(dt_ns / below) / log(above / below)
    result = dict(known[below])
    for prefix in (name.removesuffix("mean") for name in known[below] if name.endswith("mean")):
        # Both grow like a power of the step, which is a line for the log of the deviation. The mean can
        # change sign, so it is carried in deviations.
        low, high = ((known[step][prefix + "variance"] + EPSILON).sqrt() for step in (below, above))
        deviation = low ** (1 - share) * high**share
        ratio = torch.lerp(known[below][prefix + "mean"] / low, known[above][prefix + "mean"] / high, share)
        result[prefix + "mean"] = ratio * deviation
        result[prefix + "variance"] = (deviation.square() - EPSILON).clamp(min=0)
        result[prefix + "peak"] = known[below][prefix + "peak"] ** (1 - share) * known[above][prefix + "peak"] ** share
    return result
