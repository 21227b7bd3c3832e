"""What the server needs of single clients, since no sum holds it: peaks, class skew, metrics, and checks of an update.

If the sums are ever masked, each of these must be replaced, dropped, or named as disclosed.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite

import numpy as np
from torch import Tensor

from fedta.model.statistics import are_possible
from fedta.neurons.base import State, all_finite


@dataclass
class Disclosed:
    """What the clients that answered one request told of themselves."""

    steps_ns: list[int] = field(default_factory=list)  # each one's time step
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)  # by name
    classes: list[tuple[Tensor, float]] = field(default_factory=list)  # each one's class shares, and its samples
    peaks: dict[str, State] = field(default_factory=lambda: defaultdict(dict))  # the largest, by slot

    def add_peaks(self, slot: str, peaks: State) -> None:
        """Keep those of one more client's peaks that are the largest so far."""
        for name, value in peaks.items():
            self.peaks[slot][name] = value.maximum(self.peaks[slot].get(name, value))

    def class_skew(self) -> float:
        """Return the share of all samples that would have to change class, for all clients to have the same classes."""
        shares, samples = zip(*self.classes, strict=True)
        overall = np.average(shares, axis=0, weights=samples)
        return float(np.average(np.abs(np.array(shares) - overall).sum(1) / 2, weights=samples))


def fault_in(slots: Mapping[str, State], metrics: Mapping[str, float]) -> str | None:
    """Say why one client's contribution would spoil the sums, in words that follow its name, or return None.

    A NaN voltage never fires, so the loss alone would not show lost weights.
    """
    if not (all(map(isfinite, metrics.values())) and all(map(all_finite, slots.values()))):
        return "turned NaN"
    if not all(are_possible(state) for slot, state in slots.items() if slot.isdecimal()):
        return "sent impossible statistics"
    return None
