"""The `frames` source: an .npz file with x_train, y_train, x_test and y_test."""

import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from fedta.data import Reading
from fedta.data.binning import from_frames
from fedta.data.dataset import Dataset
from fedta.data.files.arrays import to_frames
from fedta.data.holdout import VALIDATION
from fedta.data.people import names_of, split_by_people
from fedta.data.spelling import distinct_classes, person_names, respelled
from fedta.data.windows import Windows
from fedta.readers.arrays import read_arrays
from fedta_hardware import InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]


def load(path: Path, reading: Reading) -> Dataset:
    """Open an .npz file of frames, and check its counts and labels."""
    wanted = ("train", "test", *(VALIDATION if reading.validation_folder else ()))
    arrays = read_arrays(path, (*(f"{kind}_{split}" for split in wanted for kind in "xy"), "classes"))
    splits = [split for split in wanted if {f"x_{split}", f"y_{split}"} & arrays.keys()]
    if not {"train", "test"} & set(splits):
        raise InputError(f"{path} holds none of x_train, y_train, x_test and y_test")
    for split in splits:
        _check_split(path, arrays, split)
    frames = {split: to_frames(arrays[f"x_{split}"], f"{path}: x_{split}", reading) for split in splits}
    shape = arrays[f"x_{splits[0]}"].shape[2:]
    for split in splits:
        other = arrays[f"x_{split}"].shape[2:]
        if other != shape:
            raise InputError(
                f"{path}: a step has the shape {list(shape)} in x_{splits[0]}, but {list(other)} in x_{split}"
            )

    classes, labels = _classes(path, arrays, splits, reading)
    own = [_people(path, split, len(labels[split])) for split in splits]
    names = person_names(filter(None, chain(*own)), reading.selection.test_people or ())
    people = [names.get(name, "") for name in chain(*own)]
    every = Windows.concat([from_frames(frames[split], labels[split], reading.dt_ns) for split in splits])
    every = replace(every, people=np.array(people) if names else None)
    given = [split if split in ("train", "test") else "validation" for split in splits for _ in labels[split]]
    assigned, tested = split_by_people(str(path), people, given, reading)
    train, test, held = (every.select(np.equal(assigned, split)) or None for split in ("train", "test", "validation"))
    dataset = Dataset(str(path), shape, classes, train, test, held)
    if tested and reading.role == "run":
        return replace(dataset, reading=reading.selecting(test_people=tested))
    if train and test and not tested:
        new = names_of(test.people)
        return replace(dataset, test_people_are_new=bool(new) and set(new).isdisjoint(names_of(train.people)))
    return dataset


def _classes(
    path: Path, arrays: Arrays, splits: list[str], reading: Reading
) -> tuple[tuple[str, ...], dict[str, Indices]]:
    """Return the names of the classes, and each split's labels as indices of them."""
    labels = {split: arrays[f"y_{split}"] for split in splits}
    values = np.unique(np.concatenate(list(labels.values())))
    if "classes" in arrays:
        classes = tuple(str(name) for name in np.ravel(arrays["classes"]).astype(str))
        if values.dtype.kind == "U" or values.min() < 0 or values.max() >= len(classes):
            raise InputError(f"{path}: with `classes`, labels must be numbers from 0 to {len(classes) - 1}")
        return classes, labels
    if values.dtype.kind == "U" and reading.role != "scoring":
        public = [split for split in reversed(splits) if split == "test" or not reading.private]
        known = reading.classes or distinct_classes([set(map(str, labels[split])) for split in public], str(path))
        labels = {split: np.array(respelled(map(str, own), known)) for split, own in labels.items()}
        values = np.unique(np.concatenate(list(labels.values())))
    return tuple(map(str, values)), {split: np.searchsorted(values, own) for split, own in labels.items()}


def _people(path: Path, split: str, samples: int) -> list[str]:
    """Return the name of each sample's person, or "" for each if the file has no usable array of them."""
    try:
        key, people = next(iter(read_arrays(path, (f"person_{split}", f"speaker_{split}")).items()), (None, None))
    except InputError:
        key, people = f"its array of the {split} people", np.zeros(0)
    if people is None:
        return [""] * samples
    if people.size != samples or people.dtype.kind not in "iufSU":
        log.warning("%s: %s is not one number or name for each sample, and is not used.", path, key)
        return [""] * samples
    text = (
        np.char.decode(people, "utf-8", errors="backslashreplace") if people.dtype.kind == "S" else people.astype(str)
    )
    names: list[str] = np.ravel(text).tolist()
    return [name.removesuffix(".0") for name in names] if people.dtype.kind == "f" else names


def holds_frames(path: Path) -> bool:
    """Tell whether a file is a data set of frames, and not one recording's events."""
    try:
        with ZipFile(path) as archive:
            return any(name.startswith(("x_t", "y_t")) for name in archive.namelist())
    except (OSError, BadZipFile, ValueError, NotImplementedError):
        return path.suffix.lower() == ".npz"


def _check_split(path: Path, arrays: Arrays, split: str) -> None:
    """Check that a split has one label for each sample, and convert its labels in `arrays` to integers or text."""
    x, y = f"x_{split}", f"y_{split}"
    for name in (x, y):
        if name not in arrays:
            raise InputError(f"{path} has no {name}")
    labels = arrays[y][:, 0] if arrays[y].shape[1:] == (1,) else arrays[y]
    if labels.ndim != 1 or labels.shape != arrays[x].shape[:1]:
        raise InputError(
            f"{path}: {y} has the shape {list(labels.shape)} and {x} {list(arrays[x].shape)}; "
            "there must be one label for each sample"
        )
    if labels.dtype.kind in "SU":
        arrays[y] = labels.astype(str)
    elif labels.dtype.kind in "biuf" and np.isfinite(labels).all() and (labels == np.rint(labels)).all():
        arrays[y] = labels.astype(np.int64)
    else:
        raise InputError(f"{path}: {y} must hold whole numbers or names, and no NaN")
