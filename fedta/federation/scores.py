"""A model's scores on the clients' held-out samples, and how they are summed where single ones are masked."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedta.federation.history import RoundRecord
from fedta.federation.sums import fewest_in_slot
from fedta.model.tally import Tally, added, as_tally, macro_f1
from fedta.secure.packing import ANY_SIZE, Field, Packing
from fedta.support.units import resolution_of


class Score(NamedTuple):
    """A model's accuracy and mean loss on one set of held-out samples."""

    resolution: float | str  # or several, as in "1+2", if their scores are known only together
    accuracy: float
    loss: float
    samples: int
    tally: Tally = ()  # only where the classes are weighted


class ScoreSheet:
    """The layout of the vector that holds a device's score. It has a slot for each of the federation's time steps."""

    def __init__(self, steps_ns: Iterable[int], group: Sequence[int], tallied: int = 0) -> None:
        """`group` has the time step of each device in the sum. Steps that too few of them have share a slot.

        A score's tally has `tallied` classes.
        """
        self._packing = Packing({str(step): Field((3 + 3 * tallied,), ANY_SIZE) for step in sorted(set(steps_ns))})
        self.length, sizes, enough = self._packing.length, Counter(group), fewest_in_slot(len(group))
        shared: list[int] = []
        for step in sorted(sizes, key=lambda step: (sizes[step], step)):
            if sizes[step] < enough or 0 < sum(sizes[other] for other in shared) < enough:
                shared.append(step)
        self._with = {step: sorted(shared) if step in shared else [step] for step in sizes}

    def encode(
        self, dt_ns: int, accuracy: float, loss: float, samples: int, members: int, tally: Tally = ()
    ) -> NDArray[np.int64]:
        """Return the vector of one of these many devices."""
        sums = samples, round(accuracy * samples), loss * samples, *chain(*tally)
        return self._packing.encode({str(self._with[dt_ns][0]): sums}, members)

    def decode(self, total: NDArray[np.int64], names: Collection[str], base_ns: int) -> dict[str, Score]:
        """Return the scores in the sum of these devices' vectors. `base_ns` is the time step of resolution 1.

        The keys name the devices, since two models can be compared only on the same samples.
        """
        scores = {}
        for slot, sums in self._packing.decode(total).items():
            samples, right, loss = sums[:3].tolist()
            tally = as_tally(sums[3:])
            if samples > 0 and int(slot) in self._with:
                resolutions = [resolution_of(step, base_ns) for step in self._with[int(slot)]]
                label = "+".join(map(str, resolutions)) if len(resolutions) > 1 else resolutions[0]
                score = Score(label, right / samples, loss / samples, round(samples), tally)
                scores[f"{sorted(names)} at {label}"] = score
        return scores


def with_scores(record: RoundRecord, scores: Collection[Score]) -> RoundRecord:
    """Return the round's record with the accuracy at each resolution, and the measures over all held-out samples."""
    right, samples = defaultdict[float | str, int](int), Counter[float | str]()
    for score in scores:
        right[score.resolution] += round(score.accuracy * score.samples)
        samples[score.resolution] += score.samples
    ordered = sorted(samples, key=lambda resolution: float(str(resolution).partition("+")[0]))
    group = {name: value for name, value in (record.group or {}).items() if name not in ("accuracy", "macro_f1")}
    if samples:
        group["accuracy"] = sum(right.values()) / samples.total()
    if tally := added(score.tally for score in scores):
        group["macro_f1"] = macro_f1(tally)
    return replace(record, validation={str(one): right[one] / samples[one] for one in ordered}, group=group or None)
