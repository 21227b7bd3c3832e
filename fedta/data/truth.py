"""What is known of test samples apart from their input, and how many independent trials they amount to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from fedta.data.cutting import SPAN, Spans
from fedta.data.fingerprints import are_distinctive
from fedta_sim.frames import Indices


class Truth(NamedTuple):
    """Each sample's class and, where they are known, its person, place in a recording, fingerprint and client."""

    labels: Indices
    people: np.ndarray | None = None
    cuts: Spans | None = None
    fingerprints: np.ndarray | None = None
    clients: np.ndarray | None = None

    @staticmethod
    def joined_cuts(parts: Sequence["Truth"]) -> Spans:
        """Return the cuts of several sets of samples as one, with the recordings numbered throughout."""
        joined, first = [], 0
        for labels, _, known, *_ in parts:
            cuts = np.zeros(len(labels), SPAN) if known is None else known.copy()
            cuts["recording"] += first + (np.arange(len(labels)) if known is None else 0)
            first = cuts["recording"].max(initial=first) + 1
            joined.append(cuts)
        return np.concatenate(joined)

    def select(self, chosen: np.ndarray) -> "Truth":
        """Return the samples that these indices, or this mask, choose."""
        return Truth(self.labels[chosen], *(None if part is None else part[chosen] for part in self[1:]))

    def effective_samples(self, hits: np.ndarray) -> float:
        """Return how many independent samples would give an accuracy as certain as that of these `hits`.

        Copies count once, and overlapping windows by the time that they cover. Neighbours of one class also tend to be
        right or wrong together, which the design effect of cluster sampling (Kish 1965) measures. Few clusters measure
        it badly, and so count for less (Korn and Graubard 1998). The smallest count is taken.
        """
        known = self.fingerprints[are_distinctive(self.fingerprints)] if self.fingerprints is not None else np.zeros(0)
        distinct = len(hits) - len(known) + len(np.unique(known))
        if (cuts := self.cuts) is None:
            return distinct
        follows = np.r_[False, np.diff(cuts["recording"]) == 0]
        lengths = np.maximum(cuts["end"] - cuts["start"], 1)
        overlaps = np.where(follows, np.roll(cuts["end"], 1) - cuts["start"], 0).clip(0, lengths)
        bouts = np.cumsum(~follows | np.r_[True, np.diff(self.labels) != 0])
        errors = hits - hits.mean()
        design_effect = np.square(np.bincount(bouts, errors)).sum() / max(np.square(errors).sum(), 1e-9)
        doubt = (stdtrit(bouts[-1] - 1, 0.975) / stdtrit(len(hits) - 1, 0.975)) ** 2 if bouts[-1] > 1 else np.inf
        clustered = max(len(hits) / (max(design_effect, 1) * doubt), 1)
        return round(float(min(distinct, np.sum(1 - overlaps / lengths), clustered)), 6)
