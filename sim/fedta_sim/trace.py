"""The output of a simulation, and comparing the outputs of two simulators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedta_hardware import IntegerNetwork
from fedta_sim.frames import Frames, Indices


@dataclass(frozen=True, eq=False)
class Trace:
    """Every layer's spikes, and the last layer's voltage at each sample's end [sample, class].

    The spikes are aligned with the input: the step that each connection takes on the chip is left out.
    """

    spikes: tuple[Frames, ...]
    readout: NDArray[np.int32]
    overflows: Indices | None = None  # [layer, kind]; only our simulator looks for them

    @classmethod
    def concatenate(cls, parts: Sequence["Trace"]) -> Self:
        """Return the samples of all `parts`, in order, without their overflows."""
        spikes = tuple(Frames.concatenate(layer) for layer in zip(*(part.spikes for part in parts), strict=True))
        return cls(spikes, np.concatenate([part.readout for part in parts]))

    def predictions(self, network: IntegerNetwork) -> Indices:
        """Return each sample's class: that of the highest voltage, or of the most spikes if the last layer fires."""
        by_spikes = network.layers[-1].neuron.fires
        return np.asarray((self.spikes[-1].sample_totals() if by_spikes else self.readout).argmax(axis=1))

    def mismatches(self, other: "Trace") -> Indices:
        """Return the indices of the samples in which any spike of any layer, or any readout value, differs."""
        differs = np.any(self.readout != other.readout, axis=1)
        for ours, theirs in zip(self.spikes, other.spikes, strict=True):
            rows = (ours.counts != theirs.counts).nonzero()[0]
            differs[np.searchsorted(ours.offsets, rows, side="right") - 1] = True
        return np.flatnonzero(differs)
