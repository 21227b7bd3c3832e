"""Opening a data set by its source's name, or by a path alone."""

from importlib import import_module
from math import prod
from pathlib import Path

import numpy as np

from fedta.data import NEEDS_PATH, SOURCES, TONIC, Reading, is_source
from fedta.data.dataset import Dataset, Recordings
from fedta.data.files.frames import holds_frames
from fedta_hardware import InputError


def open_source(source: str, path: str | Path | None, reading: Reading) -> Dataset:
    if not path and source in NEEDS_PATH:
        raise InputError(f'data.path is missing: source = "{source}" needs your files')
    if source.startswith(TONIC):
        from fedta.data.public.tonic_sets import load_named

        return load_named(source.removeprefix(TONIC), Path(path) if path else None, reading)
    dataset: Dataset = import_module(SOURCES[source].module).load(Path(path) if path else None, reading)
    return dataset


def open_path(name: str | Path, reading: Reading) -> Dataset:
    return open_source(*source_of(name, reading), reading)


def source_of(name: str | Path, reading: Reading) -> tuple[str, Path | None]:
    """Return the source that reads `name`, and its path. `name` is a file, a folder, or a source that needs no path."""
    path, fallback = Path(name), "signals" if reading.delta else "events"
    if path.is_file():
        return "frames" if holds_frames(path) else fallback, path
    if path.is_dir():
        for source, entry in SOURCES.items():
            if not entry.needs_path and hasattr(module := import_module(entry.module), "holds_data"):
                for folder in (path, path / module.NAME):
                    if module.holds_data(folder):
                        return source, folder
        return fallback, path
    if is_source(str(name)) and str(name) not in NEEDS_PATH:
        return str(name), None
    public = ", ".join(source for source in SOURCES if source not in NEEDS_PATH)
    raise InputError(f"{name} does not exist. Give a file, a folder, or one of {public}.")


def check_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """A flattened frame passes for the whole one."""
    if prod(found) != prod(wanted) or (len(found) == len(wanted) and found != wanted):
        raise InputError(f"a step of {name} has the shape {list(found)}, but the network takes {list(wanted)}")


def matching_test_split(dataset: Dataset, shape: tuple[int, ...], classes: tuple[str, ...]) -> Recordings:
    """The test split, labelled as a network with these classes counts them. It may lack some of them."""
    check_shape(dataset.name, dataset.shape, shape)
    test = dataset.split("test")
    # Labels are the classes' names or, if none is, their numbers.
    by_name = not set(classes).isdisjoint(dataset.classes)
    numbers = {name if by_name else str(number): number for number, name in enumerate(classes)}
    if unknown := [dataset.classes[n] for n in np.unique(test.labels) if dataset.classes[n] not in numbers]:
        raise InputError(f"{dataset.name} has classes that the network lacks: {', '.join(unknown[:10])}")
    return test.renumbered(np.array([numbers.get(name, -1) for name in dataset.classes]))
