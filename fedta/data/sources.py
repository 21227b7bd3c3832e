"""Opening a data set by its source's name, or by a path alone."""

from copy import copy
from importlib import import_module
from math import prod
from pathlib import Path

import numpy as np

from fedta.data import SOURCES
from fedta.data.dataset import Dataset, Recordings
from fedta.data.images import ImageRecordings
from fedta_hardware import InputError


def open_source(source: str, path: str | Path | None, dt_ns: int, encoder: str | None = None) -> Dataset:
    """`dt_ns` is the step of frames that come already binned, and of the `encoder` of still images."""
    dataset: Dataset = import_module(SOURCES[source]).load(Path(path) if path else None, dt_ns)
    for split in (dataset.train, dataset.test):
        if encoder and isinstance(split, ImageRecordings):
            split.encoder = encoder
    return dataset


def open_path(name: str | Path, dt_ns: int, encoder: str | None = None) -> Dataset:
    """An .npz file, a data set's folder, or the name of a source that needs no path."""
    path = Path(name)
    if path.is_file():
        return open_source("frames", path, dt_ns)
    if path.is_dir():
        for source, module in SOURCES.items():
            if holds_data := getattr(import_module(module), "holds_data", None):
                for folder in (path, path / import_module(module).NAME):
                    if holds_data(folder):
                        return open_source(source, folder, dt_ns, encoder)
    if str(name) in SOURCES and str(name) != "frames":
        return open_source(str(name), None, dt_ns, encoder)
    names = ", ".join(source for source in SOURCES if source != "frames")
    problem = "holds no data set that fedta knows" if path.is_dir() else "does not exist"
    raise InputError(f"{name} {problem}. Give an .npz file, a data set's folder, or one of {names}.")


def check_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """A flattened frame passes for the whole one."""
    if prod(found) != prod(wanted) or (len(found) == len(wanted) and found != wanted):
        raise InputError(f"a step of {name} has the shape {list(found)}, but the network takes {list(wanted)}")


def matching_test_split(dataset: Dataset, shape: tuple[int, ...], classes: tuple[str, ...]) -> Recordings:
    """The test split, labelled as a network with these classes counts them. It may lack some of them."""
    check_shape(dataset.name, dataset.shape, shape)
    test = copy(dataset.split("test"))
    # A label is a class's name or, failing that, its number.
    numbers = {str(index): index for index in range(len(classes))} | {name: n for n, name in enumerate(classes)}
    if unknown := [dataset.classes[n] for n in np.unique(test.labels) if dataset.classes[n] not in numbers]:
        raise InputError(f"{dataset.name} has classes that the network lacks: {', '.join(unknown[:10])}")
    test.labels = np.array([numbers.get(name, -1) for name in dataset.classes])[test.labels]
    return test
