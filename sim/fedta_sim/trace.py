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
    history: NDArray[np.int32] | None = None  # the last layer's voltage [step, class], where it was asked for

    @classmethod
    def concatenate(cls, parts: Sequence["Trace"]) -> Self:
        """Return the samples of all `parts`, in order, without their overflows."""
        spikes = tuple(Frames.concatenate(layer) for layer in zip(*(part.spikes for part in parts), strict=True))
        histories = [part.history for part in parts if part.history is not None]
        history = np.concatenate(histories) if histories else None
        return cls(spikes, np.concatenate([part.readout for part in parts]), history=history)

    def outputs(self, network: IntegerNetwork) -> np.ndarray:
        """Return each sample's output [sample, class]: the last layer's voltages or, if it fires, its spike counts."""
        return self.spikes[-1].sample_totals() if network.layers[-1].neuron.fires else self.readout

    def output_steps(self, network: IntegerNetwork) -> Frames:
        """Return the output at every time step: the last layer's `history` or, if it fires, its messages."""
        if network.layers[-1].neuron.fires:
            return self.spikes[-1]
        assert self.history is not None
        return Frames.from_rows(self.history, self.spikes[-1].lengths)

    def predictions(self, network: IntegerNetwork) -> Indices:
        """Return each sample's class, which is that of its highest output."""
        return np.asarray(self.outputs(network).argmax(axis=1))

    def mismatches(self, other: "Trace") -> Indices:
        """Return the indices of the samples in which any spike of any layer, or any readout value, differs."""
        differs = np.any(self.readout != other.readout, axis=1)
        differs[np.searchsorted(self.spikes[0].offsets, self.differing_steps(other), side="right") - 1] = True
        return np.flatnonzero(differs)

    def differing_steps(self, other: "Trace") -> Indices:
        """Return the time steps, counted through all samples, in which any spike or recorded voltage differs."""
        pairs = [(ours.counts, theirs.counts) for ours, theirs in zip(self.spikes, other.spikes, strict=True)]
        pairs += [] if self.history is None or other.history is None else [(self.history, other.history)]
        return np.unique(np.concatenate([(ours != theirs).nonzero()[0] for ours, theirs in pairs]))
