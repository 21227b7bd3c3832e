"""Opening a data set by its source's name, or by a path alone."""

from importlib import import_module
from math import prod
from pathlib import Path

import numpy as np

from fedta.data import NEEDS_PATH, SOURCES, Reading
from fedta.data.dataset import Dataset, Recordings
from fedta_hardware import InputError


def open_source(source: str, path: str | Path | None, reading: Reading) -> Dataset:
    if not path and source in NEEDS_PATH:
        raise InputError(f'data.path is missing: source = "{source}" needs your files')
    dataset: Dataset = import_module(SOURCES[source]).load(Path(path) if path else None, reading)
    return dataset


def open_path(name: str | Path, reading: Reading) -> Dataset:
    return open_source(*source_of(name), reading)


def source_of(name: str | Path) -> tuple[str, Path | None]:
    """`name` is an .npz file, a data set's folder, or a source that needs no path."""
    path, public = Path(name), [source for source in SOURCES if source not in NEEDS_PATH]
    if path.is_file():
        return "frames", path
    if path.is_dir():
        for source, module in SOURCES.items():
            if holds_data := getattr(import_module(module), "holds_data", None):
                for folder in (path, path / import_module(module).NAME):
                    if holds_data(folder):
                        return source, folder
    if str(name) in public:
        return str(name), None
    problem = "holds no data set that fedta knows" if path.is_dir() else "does not exist"
    raise InputError(f"{name} {problem}. Give an .npz file, a data set's folder, or one of {', '.join(public)}.")


def check_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """A flattened frame passes for the whole one."""
    if prod(found) != prod(wanted) or (len(found) == len(wanted) and found != wanted):
        raise InputError(f"a step of {name} has the shape {list(found)}, but the network takes {list(wanted)}")


def matching_test_split(dataset: Dataset, shape: tuple[int, ...], classes: tuple[str, ...]) -> Recordings:
    """The test split, labelled as a network with these classes counts them. It may lack some of them."""
    check_shape(dataset.name, dataset.shape, shape)
    test = dataset.split("test")
    # A label is a class's name or, failing that, its number.
    numbers = {str(index): index for index in range(len(classes))} | {name: n for n, name in enumerate(classes)}
    if unknown := [dataset.classes[n] for n in np.unique(test.labels) if dataset.classes[n] not in numbers]:
        raise InputError(f"{dataset.name} has classes that the network lacks: {', '.join(unknown[:10])}")
    return test.renumbered(np.array([numbers.get(name, -1) for name in dataset.classes]))
