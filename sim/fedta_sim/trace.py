"""What a simulator saw, and comparing two of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedta_sim.frames import Frames, Indices


@dataclass(frozen=True, eq=False)
class Trace:
    """Every layer's spikes, and the last layer's voltage at each sample's end [sample, class].

    The spikes are aligned with the input: the step that each connection takes on the chip is left out.
    """

    spikes: tuple[Frames, ...]
    readout: NDArray[np.int32]

    @property
    def predictions(self) -> Indices:
        return np.asarray(self.readout.argmax(axis=1))

    def mismatches(self, other: "Trace") -> Indices:
        """The samples in which any spike of any layer, or any readout value, differs."""
        differs = np.any(self.readout != other.readout, axis=1)
        for ours, theirs in zip(self.spikes, other.spikes, strict=True):
            rows = (ours.counts != theirs.counts).nonzero()[0]
            differs[np.searchsorted(ours.offsets, rows, side="right") - 1] = True
        return np.flatnonzero(differs)
