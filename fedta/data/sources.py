"""Opening a data set by its source's name, or by a path alone."""

from importlib import import_module
from math import prod
from pathlib import Path

import numpy as np

from fedta.data import NEEDS_PATH, SOURCES, TONIC, Reading, is_source
from fedta.data.dataset import Dataset
from fedta.data.files.frames import holds_frames
from fedta.data.public.download import find_or_download
from fedta.data.spelling import respelled
from fedta.data.windows import NO_LABEL, Windows
from fedta_hardware import InputError


def open_source(source: str, path: str | Path | None, reading: Reading) -> Dataset:
    """Open the data set of a source that is named as in `data.source`."""
    if not path and source in NEEDS_PATH:
        raise InputError(f'data.path is missing: source = "{source}" needs your files')
    place = Path(path) if path else None
    if source.startswith(TONIC):
        from fedta.data.public.tonic_sets import load_named

        return load_named(source.removeprefix(TONIC), place, reading)
    module = import_module(SOURCES[source].module)
    if hasattr(module, "DOWNLOADS"):
        place = find_or_download(place, module.NAME, module.holds_data, module.DOWNLOADS)
    dataset: Dataset = module.load(place, reading)
    return dataset


def open_path(name: str | Path, reading: Reading) -> Dataset:
    """Open a file, a folder, or a source that needs no path. The source is recognised from what the path holds."""
    return open_source(*source_of(name, reading), reading)


def source_of(name: str | Path, reading: Reading) -> tuple[str, Path | None]:
    """Return the source that reads `name`, and its path. `name` is a file, a folder, or a source that needs no path."""
    path, public = Path(name), [source for source in SOURCES if source not in NEEDS_PATH]
    if path.is_file():
        return "frames" if holds_frames(path) else reading.kind, path
    if path.is_dir():
        for source in [] if reading.selection.files else public:
            module = import_module(SOURCES[source].module)
            for folder in (path, path / module.NAME) if hasattr(module, "NAME") else ():
                if module.holds_data(folder):
                    return source, folder
        return reading.kind, path
    if is_source(str(name)) and str(name) not in NEEDS_PATH:
        return str(name), None
    raise InputError(f"{name} does not exist. Give a file, a folder, or one of {', '.join(public)}.")


def check_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """Refuse frames of another shape than the network takes. A flattened shape of the same size is accepted."""
    if prod(found) != prod(wanted) or (len(found) == len(wanted) and found != wanted):
        raise InputError(f"a step of {name} has the shape {list(found)}, but the network takes {list(wanted)}")


def matching_test_split(dataset: Dataset, shape: tuple[int, ...], classes: tuple[str, ...]) -> Windows:
    """Return the test split, labelled as a network with these classes numbers them. It may lack some classes."""
    check_shape(dataset.name, dataset.shape, shape)
    test = dataset.split("test")
    # Classes are matched by name. If no name matches, the data set's names are read as the network's class numbers.
    names = respelled(dataset.classes, classes)
    by_name = not set(classes).isdisjoint(names)
    numbers = {name if by_name else str(number): number for number, name in enumerate(classes)}
    if unknown := [names[n] for n in np.unique(test.labels) if names[n] not in numbers]:
        raise InputError(f"{dataset.name} has classes that the network lacks: {', '.join(unknown[:10])}")
    return test.renumbered([numbers.get(name, NO_LABEL) for name in names])
