"""Several clients' data as one data set, with their classes matched by name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedta.data.dataset import Dataset
from fedta.data.spelling import distinct_classes, natural_order, respelled
from fedta.data.windows import Windows
from fedta.encoders.signals import SignalEncoder
from fedta_hardware import InputError


def join(datasets: Mapping[str, Dataset], classes: tuple[str, ...]) -> Dataset:
    """Join the data sets, which are keyed by client name."""
    first_name, first = next(iter(datasets.items()))
    for name, dataset in datasets.items():
        if dataset.shape != first.shape:
            raise InputError(
                f"a step has the shape {list(dataset.shape)} for {name}, but {list(first.shape)} for {first_name}. "
                "One network needs the same channels on every client."
            )
    clients = {name: with_classes(dataset, classes) for name, dataset in datasets.items()}
    train = _of_clients({name: dataset.train for name, dataset in clients.items()})
    test = _of_clients({name: dataset.test for name, dataset in clients.items()})
    if not train:
        raise InputError("no client has training samples")
    reading = next((dataset.reading for dataset in clients.values() if dataset.reading), None)
    units = (one.reading.options.units for one in clients.values() if one.reading)  # which the first may not state
    reading = reading and replace(reading, options=replace(reading.options, units=next(filter(None, units), None)))
    tables = tuple(table for dataset in clients.values() for table in dataset.tables)
    return Dataset(
        "the clients' data", first.shape, classes, train, test, reading=reading, tables=tables, clients=clients
    )


def _of_clients(splits: Mapping[str, Windows | None]) -> Windows | None:
    """Return the clients' samples of one split, one client after another."""
    parts = [replace(split, clients=np.full(len(split), name)) for name, split in splits.items() if split]
    return Windows.concat(parts) if parts else None


def with_classes(dataset: Dataset, classes: tuple[str, ...]) -> Dataset:
    """Return the data set with its labels renumbered to index `classes`, which must include all of its classes."""
    names = respelled(dataset.classes, classes)
    if unknown := [name for name in names if name not in classes]:
        hint = ". To drop them, name them in data.leave_out." if dataset.labels else ""
        raise InputError(f"{dataset.name} has classes that data.classes lacks: {', '.join(unknown[:10])}{hint}")
    numbers, splits = [classes.index(name) for name in names], (dataset.train, dataset.test, dataset.validation)
    train, test, validation = (split and split.renumbered(numbers) for split in splits)
    return replace(dataset, classes=classes, train=train, test=test, validation=validation)


def with_encoder(dataset: Dataset, encoder: SignalEncoder) -> Dataset:
    """Return private signals, which were opened without a fitted encoder, as this one encodes them."""
    if not dataset.clients:
        return with_classes(dataset.reopen(encoder), dataset.classes) if dataset.reopen else dataset
    joined = join({name: with_encoder(own, encoder) for name, own in dataset.clients.items()}, dataset.classes)
    return replace(joined, reading=dataset.reading and replace(dataset.reading, encoder=encoder))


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
