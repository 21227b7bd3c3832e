"""Refusing an encoder that leaves nothing by which to tell the classes apart."""

from collections import Counter

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta_hardware import InputError

TRIED = 20  # samples of each class
NEARLY_ALL = 0.9


def check_not_erased(dataset: Dataset) -> None:
    """Refuse signals or audio of which nearly all samples of every class have become one and the same constant.

    Private values must decide nothing, so a private run is judged by its test samples, which are public.
    """
    reading = dataset.reading
    assert reading is not None
    samples = dataset.test if reading.private else dataset.train
    if not samples or reading.role == "scoring" or not samples.at(reading.dt_ns):
        return
    members = [np.flatnonzero(samples.labels == label) for label in np.unique(samples.labels) if label >= 0]
    if len(members) < 2:
        return
    constants, shares = Counter[tuple[int, ...]](), []
    for indices in members:
        tried = indices[:: -(-len(indices) // TRIED)]
        steps = (one.sample(0) for one in samples.frames(reading.dt_ns, tried).chunks(1))
        found = Counter(tuple(rows[0].tolist()) for rows in steps if (rows == rows[0]).all())
        if found.total() < NEARLY_ALL * len(tried):
            return
        constants += found
        shares.append({constant: count / len(tried) for constant, count in found.items()})
    ((levels, _),) = constants.most_common(1)
    if all(share.get(levels, 0) >= NEARLY_ALL for share in shares):
        raise InputError(f"{dataset.name}: the encoder erases nearly every sample, {_cause(reading, levels)}")


def _cause(reading: Reading, levels: tuple[int, ...]) -> str:
    """Say why all samples have these levels, and what to do."""
    if reading.delta:
        return (
            f"since no signal changes by its threshold ({_listed(reading.delta.thresholds)}). Lower data.threshold or "
            "leave it unset, and check the signals' unit."
        )
    if not reading.values:
        return "since the sound is silent. Check the files."
    if max(map(abs, levels)) == reading.values.top_level:
        return (
            f"since the signals lie far from their offsets ({_listed(reading.values.offsets)}), and are clipped. "
            "Correct data.offset and data.scale or leave them unset, and check the signals' unit."
        )
    return (
        f"since the signals change far less than their scales ({_listed(reading.values.scales)}). Lower data.scale or "
        "leave it unset, and check the signals' unit."
    )


def _listed(sizes: tuple[float, ...]) -> str:
    return ", ".join(f"{size:g}" for size in sizes[:6])
