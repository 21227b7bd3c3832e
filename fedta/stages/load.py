"""Opening the data that a config names."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedta.config import Config
from fedta.config.sections import ClientConfig
from fedta.data import FIXED_LENGTH, NEEDS_PATH, Reading
from fedta.data.dataset import Dataset
from fedta.data.joined import common_classes, common_shape, join, with_classes
from fedta.data.notes import one_warning_of_a_kind
from fedta.data.sources import open_source, source_of
from fedta_hardware import InputError

log = logging.getLogger(__name__)

UNLIKE_SIGNALS = 4  # g and m/s² differ by 9.8
FAINT_SIGNAL = 100  # times less than on another client, at which a sensor gives only noise


def open_data(config: Config) -> Dataset:
    """Open the data set of a config. With [[clients]], it joins the data of all of them."""
    data = config.data
    if config.clients:
        with one_warning_of_a_kind():
            datasets = _open_alike(config)
        dataset = join(datasets, tuple(data.classes or common_classes(part.classes for part in datasets.values())))
    else:
        dataset = _checked(config, open_source(data.source, data.path, config.reading()))
        dataset = with_classes(dataset, tuple(data.classes)) if data.classes else dataset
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
    if config.privacy and config.data.duration is None and source not in FIXED_LENGTH:
        raise InputError(f"[privacy] needs data.duration for {client.name}: its recordings' own lengths are private")
    return _checked(config, open_source(source, path, replace(reading, shape=shape or reading.shape)))


def missing_data(config: Config) -> str | None:
    """Return the reason why the config's data are not on this machine, or None if they seem to be."""
    paths = config.data_paths
    if None in paths and (config.clients or config.data.source in NEEDS_PATH):
        return "the data are with the devices"
    absent = [path for path in paths if path and Path(path).is_absolute() and not Path(path).exists()]
    return f"{absent[0]} is not here" if absent else None


def _open_alike(config: Config) -> dict[str, Dataset]:
    """Open each client's data with the shape and the thresholds that suit all clients."""
    datasets = {client.name: open_client(config, client) for client in config.clients}
    found = {name: dataset.reading for name, dataset in datasets.items() if dataset.reading}
    if encoders := {name: reading.delta for name, reading in found.items() if reading.delta}:
        first_name, first = next(iter(encoders.items()))
        if other := next((name for name, encoder in encoders.items() if encoder.columns != first.columns), None):
            raise InputError(
                f"{first_name} has the columns {', '.join(first.columns)}, but {other} has "
                f"{', '.join(encoders[other].columns)}. Name those that all have in data.columns."
            )
        thresholds = _common_thresholds({name: datasets[name] for name in encoders})
        config = config.with_found(Reading(0, delta=replace(first, thresholds=thresholds)))
    shape = common_shape([(dataset.shape, dataset.shape_is_least) for dataset in datasets.values()])
    for client in config.clients:
        dataset, wanted = datasets[client.name], config.reading(client).delta
        grows = dataset.shape_is_least and dataset.shape != shape and len(dataset.shape) == len(shape)
        if grows or (dataset.reading and dataset.reading.delta != wanted):
            datasets[client.name] = open_client(config, client, shape)
    return datasets


def _common_thresholds(datasets: Mapping[str, Dataset]) -> tuple[float, ...]:
    """Return each signal's median threshold, among the clients whose sensor for it is alive."""
    encoders = [dataset.reading.delta for dataset in datasets.values() if dataset.reading and dataset.reading.delta]
    dead = np.array([[name in dataset.dead_columns for name in encoders[0].columns] for dataset in datasets.values()])
    sizes = np.array([encoder.thresholds for encoder in encoders])
    # A client in other units has all its signals small, and one with a broken sensor only that one.
    shares = np.where(dead, 0, sizes) / np.where(dead, 1e-300, sizes).max(axis=0)
    if (faint := ~dead & (shares < shares.max(axis=1, keepdims=True) / FAINT_SIGNAL)).any():
        client, column = np.argwhere(faint)[0]
        log.warning(
            "%s hardly changes on %s, which therefore sets no threshold for it. Check that sensor.",
            *(encoders[0].columns[column], list(datasets)[client]),
        )
    usable = ~dead & ~faint
    overall = np.median(sizes[:, usable.all(axis=0)], axis=1) if usable.all(axis=0).any() else np.ones(len(sizes))
    if overall.max() > UNLIKE_SIGNALS * overall.min():
        large, small = (list(datasets)[place] for place in (overall.argmax(), overall.argmin()))
        ratio = overall.max() / overall.min()
        log.warning("The signals of %s are %.0f times those of %s. Check their units.", large, ratio, small)
    alive = (found[kept] for found, kept in zip(sizes.T, usable.T, strict=True))
    return tuple(float(np.quantile(found, 0.5, method="lower")) if len(found) else 1.0 for found in alive)


def _checked(config: Config, dataset: Dataset) -> Dataset:
    if not dataset.classes:
        raise InputError(f"{dataset.name} has no classes. Put each class's recordings in a folder: train/CLASS/FILE.")
    if config.privacy and dataset.shape_is_least:
        raise InputError(
            "[privacy] needs data.shape: a shape that is found from the events would reveal something about them"
        )
    return dataset
