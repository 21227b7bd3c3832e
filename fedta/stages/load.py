"""Opening the data that a config names."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedta.config import Config
from fedta.config.sections import ClientConfig
from fedta.config.specs import privacy_of
from fedta.data import FIXED_LENGTH, NEEDS_PATH, RECORDED
from fedta.data.dataset import Dataset
from fedta.data.discretion import is_discreet
from fedta.data.joined import common_classes, common_shape, join, with_classes
from fedta.data.people import check_known, names_of, people_of
from fedta.data.renaming import Renaming
from fedta.data.sources import open_source, source_of
from fedta.data.spelling import natural_order, respelled
from fedta.encoders.agreement import agreed_here
from fedta.encoders.signals import SignalEncoder, Summary
from fedta.privacy.policy import Leak
from fedta.readers.notes import listed, one_warning_of_a_kind
from fedta_hardware import InputError

log = logging.getLogger(__name__)

NO_CLASSES = (
    "Put each class's recordings in a folder, as train/CLASS/FILE; or give labels with {label} in data.files, "
    "data.label_column or data.intervals."
)


def open_data(config: Config) -> Dataset:
    """Open the data set of a config. With [[clients]], it joins the data of all of them."""
    data = config.data
    if config.clients:
        with one_warning_of_a_kind():
            datasets = _open_alike(config)
        _check_labels(config, "the clients' data", datasets.values())
        dataset = join(datasets, tuple(data.classes or _found_classes(config, datasets)))
        check_known("data.test_people", data.test_people or (), people_of(dataset), dataset.name)
        if dataset.reading:
            tested = tuple(dict.fromkeys([*(data.test_people or ()), *_held_out(datasets)]))
            dataset = replace(dataset, reading=dataset.reading.selecting(test_people=tested or None))
    else:
        dataset = _checked(open_source(data.source, data.path, config.reading()))
        if unlisted := _unlisted(config, dataset):
            log.warning("%s: data.classes lacks these labels, so they are left out: %s", dataset.name, listed(unlisted))
            return open_data(config.changed("data", leave_out=[*(data.leave_out or ()), *unlisted]))
        _check_labels(config, dataset.name, [dataset])
        dataset = with_classes(dataset, tuple(data.classes)) if data.classes else dataset
    check_classes_are_public(config, dataset)
    if data.shape and tuple(data.shape) != dataset.shape:
        raise InputError(
            f"data.shape is {data.shape}, but a step of {dataset.name} has the shape {list(dataset.shape)}"
        )
    return dataset


def open_client(config: Config, client: ClientConfig, shape: tuple[int, ...] | None = None) -> Dataset:
    """Open the data of one of the [[clients]]. The kind of source is detected from what its path holds."""
    if client.path is None:
        raise InputError(f"[[clients]]: {client.name} has no path. Only `fedta serve` does without one.")
    reading = config.reading(client)
    source, path = source_of(client.path, reading)
    if source not in RECORDED and (reading.selection.cuts or reading.selection.labels_inside):
        raise InputError(f"{path or source} holds finished samples, so unset data.window, label_column and intervals")
    if source not in RECORDED and (config.data.labels or config.data.leave_out):
        raise InputError(f"{path or source} holds finished samples, so unset data.labels and data.leave_out")
    unknown = not (config.data.duration or config.data.window)
    if unknown and config.data.source in FIXED_LENGTH and source not in FIXED_LENGTH:  # the run estimates none
        privacy_of(config).refuse(Leak.FOUND_DURATION, client.name)
    dataset = _checked(open_source(source, path, replace(reading, shape=shape or reading.shape)))
    if client.test_only is False:
        dataset.split("train")
    return replace(dataset, train=None) if client.test_only else dataset


def missing_data(config: Config) -> str | None:
    """Return the reason why the config's data are not on this machine, or None if they seem to be."""
    paths = config.data_paths
    if None in paths and (config.clients or config.data.source in NEEDS_PATH):
        return "the data are with the devices"
    absent = [path for path in paths if path and Path(path).is_absolute() and not Path(path).exists()]
    return f"{absent[0]} is not here" if absent else None


def with_agreed_encoder(config: Config, summaries: Mapping[str, Summary | None]) -> Config:
    """Return the config with the encoder that suits these clients or devices. One without signals has no summary."""
    encoder, given = config.encoder, {name: summary for name, summary in summaries.items() if summary}
    if not (given and isinstance(encoder, SignalEncoder)):
        return config
    return config.with_encoder(agreed_here(encoder, given, config.isolates_samples))


def with_units(config: Config, units: Sequence[str] | None) -> Config:
    """Return the config with the units of a client's files, unless it has some. The others are converted to them."""
    return config.changed("data", units=list(units)) if units and not config.data.units else config


def _open_alike(config: Config) -> dict[str, Dataset]:
    """Open each client's data with the shape and the encoder that suit all clients.

    Clients agree in two turns, since the people who are held out change what the encoder is fitted to. After each
    turn, only a client whose reading has changed is opened again.
    """
    datasets = {}
    for client in config.clients:
        datasets[client.name] = dataset = open_client(config, client)
        config = with_units(config, dataset.reading.options.units if dataset.reading else None)
    held = _held_out(datasets)
    if len(datasets) > 1 and held and held != config.data.test_people:
        # A person whom one client holds out must not be trained on by another.
        everyone = sorted({*held, *(config.data.test_people or ())}, key=natural_order)
        config = config.changed("data", test_people=everyone)
        for client in config.clients:
            train = datasets[client.name].train
            if train and set(everyone) & set(respelled(names_of(train.people), everyone)):
                datasets[client.name] = open_client(config, client)
    config = with_agreed_encoder(config, {name: one.summary for name, one in datasets.items() if one.train})
    shape = common_shape([(dataset.shape, dataset.shape_is_least) for dataset in datasets.values()])
    for client in config.clients:
        dataset, wanted = datasets[client.name], config.reading(client).encoder
        grows = dataset.shape_is_least and dataset.shape != shape and len(dataset.shape) == len(shape)
        if grows or (dataset.summary and dataset.reading and dataset.reading.encoder != wanted):
            datasets[client.name] = open_client(config, client, shape)
    return datasets


def _found_classes(config: Config, datasets: Mapping[str, Dataset]) -> tuple[str, ...]:
    """Return the classes of all clients. Under privacy they are spelled as in the test sets, which are public."""
    parts, public = datasets.values(), tuple[str, ...]()
    if config.isolates_samples:
        public = common_classes(tuple(one.classes[n] for n in set(one.test.labels)) for one in parts if one.test)
    return common_classes(tuple(dict.fromkeys(respelled(one.classes, public))) for one in parts)


def _held_out(datasets: Mapping[str, Dataset]) -> list[str]:
    """Return the people whom any client that trains holds out whole."""
    names = {
        name
        for dataset in datasets.values()
        if dataset.train and dataset.reading
        for name in dataset.reading.selection.test_people or ()
    }
    return sorted(names, key=natural_order)


def _unlisted(config: Config, dataset: Dataset) -> list[str]:
    """Return the labels within recordings that data.classes leaves out, as it may a 0 between the activities.

    It does so only if the data have all of its classes. Otherwise one of them may be misspelt, and they are refused.
    """
    classes, reading = config.data.classes, dataset.reading
    if not (classes and reading and reading.selection.labels_inside) or config.isolates_samples:
        return []
    names = respelled(dataset.classes, classes)
    unlisted = [name for name in names if name not in classes]
    merged = {name for name, _ in reading.selection.labels}
    is_plain = merged.isdisjoint(unlisted) and set(unlisted).isdisjoint(reading.selection.leave_out)
    found = respelled(map(Renaming(reading.selection).class_of, dataset.labels), classes)
    return unlisted if set(classes) <= set(found) and is_plain else []


def _check_labels(config: Config, name: str, datasets: Iterable[Dataset]) -> None:
    """Name the labels in data.labels and data.leave_out that occur nowhere, since they may be misspelt."""
    found = frozenset[str]().union(*(dataset.labels for dataset in datasets))
    unused = Renaming(config.reading().selection).unused(found)
    if unused and not is_discreet(config.isolates_samples):
        has = listed(sorted(found, key=natural_order))
        log.warning(
            "data.labels or leave_out names labels that are not in %s: %s. It has %s.", name, listed(unused), has
        )


def _checked(dataset: Dataset) -> Dataset:
    if not dataset.classes:
        raise InputError(f"{dataset.name} has no classes. {NO_CLASSES}")
    return dataset


def check_classes_are_public(config: Config, dataset: Dataset) -> None:
    """Refuse a class that only private samples have, unless the config lists it. The model would reveal it."""
    if not config.isolates_samples or config.data.classes or not dataset.train:
        return
    if not dataset.test:
        raise InputError(
            f"[privacy] needs data.classes, with all classes that may occur, as {dataset.name} has no test set to take "
            "them from. Or give data that may be published, as a test/ folder, x_test or data.test_people."
        )
    if secret := [dataset.classes[label] for label in np.setdiff1d(dataset.train.labels, dataset.test.labels)]:
        raise InputError(
            f"[privacy] needs data.classes, with all classes that may occur. The test set of {dataset.name} has no "
            f"{listed(secret)}, so the model would reveal that the private samples do."
        )
