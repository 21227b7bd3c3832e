"""Refusing an encoder that leaves nothing by which to tell the classes apart."""

from collections import Counter

import numpy as np

from fedta.data.dataset import Dataset
from fedta.data.people import names_of
from fedta.data.windows import Windows
from fedta.encoders.signals import SignalEncoder
from fedta_hardware import InputError
from fedta_hardware.inputs import TOP_LEVEL
from fedta_sim.frames import Indices

TRIED = 20  # samples of each class
NEARLY_ALL = 0.9


def check_not_erased(dataset: Dataset, encoder: SignalEncoder) -> None:
    """Refuse signals of which nearly all samples of every class, or all those of one person, are the same constant.

    Private values must decide nothing, so a private run is judged by its test samples, which are public. One
    person who is clipped may just have another baseline, and gets a note.
    """
    reading = dataset.reading
    assert reading is not None
    splits = (dataset.test,) if reading.private else (dataset.train, dataset.test)
    for samples in splits:
        if not samples or reading.role == "scoring" or not samples.at(reading.dt_ns):
            continue
        groups = {"": np.arange(len(samples))}
        groups |= {f" of {name}": np.flatnonzero(samples.people == name) for name in names_of(samples.people)}
        for whose, indices in groups.items():
            levels = _one_constant(samples, indices, reading.dt_ns, encoder)
            is_everyone = samples is splits[0] and not whose
            if levels and (is_everyone or max(map(abs, levels)) < TOP_LEVEL):
                cause = encoder.why_constant(levels)
                raise InputError(f"{dataset.name}: the encoder erases nearly every sample{whose}, {cause}")


def _one_constant(samples: Windows, indices: Indices, dt_ns: int, encoder: SignalEncoder) -> tuple[int, ...] | None:
    """Return the levels that nearly all of these samples hold throughout, in each of several classes, if they do."""
    members = [indices[samples.labels[indices] == label] for label in set(samples.labels[indices]) - {-1}]
    if len(members) < 2 or not _constants(samples, indices[:3], dt_ns, encoder):
        return None
    tried = [own[:: -(-len(own) // TRIED)] for own in members]
    found = [_constants(samples, own, dt_ns, encoder) for own in tried]
    levels = max(found[0], key=found[0].__getitem__, default=())
    erased = all(counts[levels] >= NEARLY_ALL * len(own) for counts, own in zip(found, tried, strict=True))
    return levels if erased else None


def _constants(samples: Windows, indices: Indices, dt_ns: int, encoder: SignalEncoder) -> Counter[tuple[int, ...]]:
    """Count those of the samples whose input never changes, by that input."""
    inputs = (encoder.without_faint(one.sample(0)) for one in samples.select(indices).frames(dt_ns).chunks(1))
    return Counter(tuple(steps[0].tolist()) for steps in inputs if (steps == steps[0]).all())
