"""Several clients' data as one data set, with their classes matched by name."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from typing_extensions import override

from fedta.data.dataset import Dataset, Recordings
from fedta.data.spelling import distinct_classes, respelled
from fedta.data.truth import Truth
from fedta_hardware import InputError
from fedta_sim.frames import Binned, Frames, Indices, OverlappingFrames


class Joined(Recordings):
    """The recordings of several parts, one part after another."""

    def __init__(self, parts: Sequence[Recordings]) -> None:
        self.parts, self.labels = parts, np.concatenate([part.labels for part in parts])
        if any(part.people is not None for part in parts):
            self.people = np.concatenate([np.full(len(p), "") if p.people is None else p.people for p in parts])

    @override
    def at(self, dt_ns: int) -> Recordings | None:
        parts = [part for part in self.parts if part.at(dt_ns) is not None]
        return Joined(parts) if parts else None

    @override
    def truth(self) -> Truth:
        clients = np.repeat([part.client for part in self.parts], [len(part) for part in self.parts])
        return Truth(self.labels, self.people, Truth.joined_cuts([part.truth() for part in self.parts]), None, clients)

    @override
    def renumbered(self, numbers: Indices) -> Recordings:
        return Joined([part.renumbered(numbers) for part in self.parts])

    @override
    def binned(self, dt_ns: int, indices: Indices, duration_ns: int | None) -> Binned:
        starts = np.cumsum([0, *map(len, self.parts)])
        owners = np.searchsorted(starts, indices, side="right") - 1
        parts = [self.parts[n].binned(dt_ns, indices[owners == n] - starts[n], duration_ns) for n in np.unique(owners)]
        whole = [part for part in parts if isinstance(part, Frames)]
        frames = Frames.concatenate(whole) if len(whole) == len(parts) else OverlappingFrames.concatenate(parts)
        return frames if (np.diff(owners) >= 0).all() else frames.select(owners.argsort(stable=True).argsort())


def join(datasets: Mapping[str, Dataset], classes: tuple[str, ...]) -> Dataset:
    """Join the data sets, which are keyed by client name. The training split has a part for each that trains."""
    first_name, first = next(iter(datasets.items()))
    for name, dataset in datasets.items():
        if dataset.shape != first.shape:
            raise InputError(
                f"a step has the shape {list(dataset.shape)} for {name}, but {list(first.shape)} for {first_name}. "
                "One network needs the same channels on every client."
            )
    matched = [with_classes(dataset, classes) for dataset in datasets.values()]
    for name, dataset in zip(datasets, matched, strict=True):
        if dataset.test:
            dataset.test.client = name
    tests = [dataset.test for dataset in matched if dataset.test]
    if not (trains := [dataset.train for dataset in matched if dataset.train]):
        raise InputError("no client has training samples")
    reading = next((dataset.reading for dataset in matched if dataset.reading), None)
    test, tables = Joined(tests) if tests else None, tuple(table for part in matched for table in part.tables)
    testers = tuple(name for name, dataset in datasets.items() if not dataset.train)
    found = Dataset("the clients' data", first.shape, classes, Joined(trains), test, reading=reading, tables=tables)
    return replace(found, testers=testers)


def with_classes(dataset: Dataset, classes: tuple[str, ...]) -> Dataset:
    """Return the data set with its labels renumbered to index `classes`, which must include all of its classes."""
    names = respelled(dataset.classes, classes)
    if unknown := [name for name in names if name not in classes]:
        raise InputError(f"{dataset.name} has classes that data.classes lacks: {', '.join(unknown[:10])}")
    numbers = np.array([classes.index(name) for name in names])
    train, test = (split and split.renumbered(numbers) for split in (dataset.train, dataset.test))
    return replace(dataset, classes=classes, train=train, test=test)


def common_classes(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the class names of all clients, in an order that does not depend on the order of the clients.

    If one client has all the classes, its order is kept.
    """
    ordered = sorted(lists)
    names = distinct_classes(ordered, "the clients' data")
    return next((classes for classes in ordered if len(classes) == len(names)), tuple(sorted(names, key=natural_order)))


def common_shape(shapes: Sequence[tuple[tuple[int, ...], bool]]) -> tuple[int, ...]:
    """Return the shape that the clients share, given each client's shape and its `Dataset.shape_is_least`.

    It is the first stated shape, or else the first shape, enlarged to hold those that were found from events and have
    as many axes.
    """
    first = next((shape for shape, least in shapes if not least), shapes[0][0])
    alike = [shape for shape, least in shapes if least and len(shape) == len(first)]
    return tuple(map(max, zip(first, *alike, strict=True)))


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that compares the numbers in a name by value, so that 2 comes before 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]{1,18})", name.casefold()))], name
