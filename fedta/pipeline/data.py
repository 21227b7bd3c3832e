"""Opening the data that a config names."""

from dataclasses import replace
from pathlib import Path

from fedta.config import Config
from fedta.config.sections import ClientConfig
from fedta.data import FIXED_LENGTH, NEEDS_PATH
from fedta.data.dataset import Dataset
from fedta.data.joined import common_classes, join, with_classes
from fedta.data.sources import open_source, source_of
from fedta_hardware import InputError


def open_data(config: Config) -> Dataset:
    data = config.data
    if not config.clients:
        dataset = open_source(data.source, data.path, config.reading())
        return with_classes(dataset, tuple(data.classes)) if data.classes else dataset
    datasets = {client.name: open_client(config, client) for client in config.clients}
    return join(datasets, tuple(data.classes or common_classes(dataset.classes for dataset in datasets.values())))


def open_client(config: Config, client: ClientConfig, shape: tuple[int, ...] | None = None) -> Dataset:
    """Its source is told from what its path holds."""
    if client.path is None:
        raise InputError(f"[[clients]]: {client.name} has no path. Only `fedta serve` does without one.")
    source, path = source_of(client.path)
    if config.privacy and config.data.duration is None and source not in FIXED_LENGTH:
        raise InputError(f"[privacy] needs data.duration for {client.name}: its recordings' own lengths are private")
    reading = config.reading(client)
    return open_source(source, path, replace(reading, shape=shape or reading.shape))


def missing_data(config: Config) -> str | None:
    """Why the config's data cannot be opened here, if that is plain without trying."""
    paths = config.data_paths
    if None in paths and (config.clients or config.data.source in NEEDS_PATH):
        return "the data are with the devices"
    absent = [path for path in paths if path and Path(path).is_absolute() and not Path(path).exists()]
    return f"{absent[0]} is not here" if absent else None
