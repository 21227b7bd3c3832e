"""Opening a data set by its source's name, or by a path alone."""

from dataclasses import replace
from importlib import import_module
from math import prod
from pathlib import Path

import numpy as np

from fedta.data import NEEDS_PATH, RECORDED, SOURCES, TONIC, Reading, is_source
from fedta.data.binning import from_frames
from fedta.data.dataset import Dataset
from fedta.data.files.frames import continuous_frames, holds_frames, to_frames
from fedta.data.spelling import respelled
from fedta.data.windows import Windows
from fedta.readers.arrays import read_arrays
from fedta_hardware import InputError

UNLABELLED_ARRAYS = ("x", "x_train", "arr_0", "x_test")  # the first that a file holds is used


def open_source(source: str, path: str | Path | None, reading: Reading) -> Dataset:
    """Open the data set of a source that is named as in `data.source`."""
    if not path and source in NEEDS_PATH:
        raise InputError(f'data.path is missing: source = "{source}" needs your files')
    if (
        source not in RECORDED
        and (reading.selection.cuts or reading.selection.labels_inside)
        and reading.role != "scoring"
    ):
        raise InputError(f"{path or source} holds finished samples, so unset data.window, label_column and intervals")
    if source.startswith(TONIC):
        from fedta.data.public.tonic_sets import load_named

        return load_named(source.removeprefix(TONIC), Path(path) if path else None, reading)
    dataset: Dataset = import_module(SOURCES[source].module).load(Path(path) if path else None, reading)
    return dataset


def open_path(name: str | Path, reading: Reading) -> Dataset:
    """Open a file, a folder, or a source that needs no path. The source is recognised from what the path holds."""
    if reading.every_window and Path(name).is_file() and (dataset := continuous_frames(Path(name), reading)):
        return dataset
    return open_source(*source_of(name, reading), reading)


def open_unlabelled(name: str, reading: Reading, shape: tuple[int, ...], sample_ns: int) -> Windows:
    """Open samples on which to measure batch-norm statistics, which needs no labels.

    `name` is an .npy or .npz file of frames, a data set, or continuous recordings. Those are cut into the windows of
    training or, if it had none, into samples of `sample_ns`. Training samples are preferred to test samples.
    """
    path, reading = Path(name), replace(reading, shape=shape)
    window_ns = reading.selection.window_ns or sample_ns
    cut = reading.for_every_window(window_ns, reading.selection.hop_ns or window_ns)
    if path.is_file() and (recording := continuous_frames(path, cut)):
        return recording.split("test")
    if not (path.is_file() and path.suffix.lower() in (".npy", ".npz")):
        continuous = reading.selection.window_ns or path.is_file()
        dataset = open_path(name, cut if continuous else reading)
        check_shape(dataset.name, dataset.shape, shape)
        if not continuous and _far_longer(dataset.train or dataset.split("test"), reading.dt_ns, sample_ns):
            dataset = open_path(name, cut)
        return dataset.train or dataset.split("test")
    arrays = read_arrays(path, UNLABELLED_ARRAYS)
    if not arrays:
        raise InputError(f"{path} holds no array called x, x_train or x_test")
    key, counts = next(iter(arrays.items()))
    frames = to_frames(counts, f"{path}: {key}")
    check_shape(name, counts.shape[2:], shape)
    return from_frames(frames, np.zeros(len(frames), np.int64), reading.dt_ns)


def _far_longer(recordings: Windows, dt_ns: int, sample_ns: int) -> bool:
    some = np.unique(np.linspace(0, len(recordings) - 1, 5).astype(np.int64))
    return bool(np.median(recordings.select(some).frames(dt_ns).lengths) * dt_ns > 3 * sample_ns)


def source_of(name: str | Path, reading: Reading) -> tuple[str, Path | None]:
    """Return the source that reads `name`, and its path. `name` is a file, a folder, or a source that needs no path."""
    path, fallback = Path(name), reading.kind
    if path.is_file():
        return "frames" if holds_frames(path) else fallback, path
    if path.is_dir():
        for source, entry in () if reading.selection.files else SOURCES.items():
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
    return test.renumbered([numbers.get(name, -1) for name in names])
