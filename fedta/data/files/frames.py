"""The `frames` source: an .npz file with x_train, y_train, x_test and y_test."""

import logging
from dataclasses import replace
from math import prod
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from scipy import sparse

from fedta.data import Reading
from fedta.data.binning import from_frames, from_spans
from fedta.data.cutting import cut_windows
from fedta.data.dataset import Dataset
from fedta.data.holdout import VALIDATION, hold_out_people
from fedta.data.people import names_of, people_to_test
from fedta.data.spelling import distinct_classes, person_names, respelled
from fedta.data.windows import NO_LABEL, Windows
from fedta.readers.arrays import read_arrays
from fedta.readers.limits import MAX_STEPS, check_size
from fedta.support.units import format_duration, whole_factor
from fedta_hardware import InputError
from fedta_hardware.target import FORMATS
from fedta_sim.frames import Frames, Indices

log = logging.getLogger(__name__)

MAX_COUNT = (1 << FORMATS.graded_message_bits) - 1
Arrays = dict[str, np.ndarray]


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open an .npz file of frames, and check its counts and labels."""
    assert path is not None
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
        if (other := arrays[f"x_{split}"].shape[2:]) != shape:
            raise InputError(
                f"{path}: a step has the shape {list(shape)} in x_{splits[0]}, but {list(other)} in x_{split}"
            )

    classes, labels = _classes(path, arrays, splits, reading)
    people = {split: _people(path, split, len(labels[split])) for split in splits}
    names = person_names([name for own in people.values() for name in own], reading.selection.test_people or ())
    parts = {}
    for split in splits:
        own = np.array([names[name] for name in people[split]]) if people[split] else None
        parts[split] = from_frames(frames[split], labels[split], reading.dt_ns, own)
    train, test = parts.pop("train", None), parts.pop("test", None)
    tested = names_of(test.people) if test else []
    new = bool(train and tested and set(tested).isdisjoint(names_of(train.people)))
    dataset = Dataset(str(path), shape, classes, train, test, next(iter(parts.values()), None), test_people_are_new=new)
    return _with_test_people(dataset, reading)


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


def _with_test_people(dataset: Dataset, reading: Reading) -> Dataset:
    """Make the test people's samples the test split."""
    every = Windows.concat([split for split in (dataset.train, dataset.test) if split])
    tested = people_to_test(dataset.name, names_of(every.people), dataset.test is not None, reading)
    if not tested or every.people is None:
        return replace(dataset, test=dataset.test or dataset.train) if reading.role == "tester" else dataset

    splits = dataset.train, dataset.validation
    train, validation = (split and (hold_out_people(split, tested)[0] or None) for split in splits)
    _, test = hold_out_people(every, tested)
    found = replace(reading, selection=replace(reading.selection, test_people=tested))
    return replace(
        dataset, train=train, test=test, validation=validation, reading=found if reading.role == "run" else None
    )


def _people(path: Path, split: str, samples: int) -> list[str]:
    """Return the name of each sample's person, or nothing if the file has no usable array of them."""
    try:
        key, people = next(iter(read_arrays(path, (f"person_{split}", f"speaker_{split}")).items()), (None, None))
    except InputError:
        key, people = f"its array of the {split} people", np.zeros(0)
    if people is None:
        return []
    if people.size != samples or people.dtype.kind not in "iufSU":
        log.warning("%s: %s is not one number or name for each sample, and is not used.", path, key)
        return []
    text = (
        np.char.decode(people, "utf-8", errors="backslashreplace") if people.dtype.kind == "S" else people.astype(str)
    )
    names: list[str] = np.ravel(text).tolist()
    return [name.removesuffix(".0") for name in names] if people.dtype.kind == "f" else names


def continuous_frames(path: Path, reading: Reading) -> Dataset | None:
    """Cut an .npy file of one recording's frames into the reading's windows. Return None if it holds anything else."""
    if path.suffix.lower() != ".npy" or not reading.shape or reading.table.column_names:
        return None
    counts, window_ns = read_arrays(path)["x"], reading.selection.window_ns
    counts = counts[0] if counts.shape[:1] == (1,) and counts.shape[2:] == reading.shape else counts
    if counts.dtype.names or counts.shape[1:] != reading.shape or not (window_ns and len(counts)):
        return None
    pieces = np.array_split(counts, -(-len(counts) // MAX_STEPS))
    rows = Frames.concatenate([to_frames(piece[None], str(path)) for piece in pieces]).counts
    whole = np.array([[0, len(counts) * reading.dt_ns]])
    if not len(cuts := cut_windows(whole, np.array([0]), whole, window_ns, reading.selection.hop_ns or window_ns)):
        raise InputError(f"{path} is shorter than a window of {format_duration(window_ns)}")

    def binned(start_ns: int, end_ns: int, dt_ns: int) -> sparse.csr_array:
        span = rows[start_ns // reading.dt_ns : -(-end_ns // reading.dt_ns)]
        return Frames.from_rows(span, span.shape[:1]).coarsen(whole_factor(dt_ns, reading.dt_ns)).counts

    test = from_spans(cuts, lambda _: binned, window_ns).relabelled(NO_LABEL)
    return Dataset(str(path), reading.shape, (), None, test)


def holds_frames(path: Path) -> bool:
    """Tell whether a file is a data set of frames, and not one recording's events."""
    try:
        with ZipFile(path) as archive:
            return any(name.startswith(("x_t", "y_t")) for name in archive.namelist())
    except (OSError, BadZipFile, ValueError, NotImplementedError):
        return path.suffix.lower() == ".npz"


def to_frames(counts: np.ndarray, name: str, reading: Reading | None = None) -> Frames:
    """Convert `counts` [sample, time step, ...] to frames, and refuse values that are not event counts.

    If the `reading` has an input scale, any numbers are taken, times that scale and rounded.
    """
    if counts.ndim < 3 or not counts.size:
        raise InputError(f"{name} has the shape {list(counts.shape)}, and needs [sample, step, channel, ...]")
    check_size(name, prod(counts.shape[2:]), 0, prod(counts.shape[:2]))
    if counts.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {counts.dtype.name}, and needs numbers")
    if counts.shape[1] > MAX_STEPS:
        raise InputError(f"{name} has {counts.shape[1]:,} steps, and the limit is {MAX_STEPS:,}")
    parts = []
    for start in range(0, len(counts), 256):  # in pieces, to bound the temporaries
        part = counts[start : start + 256]
        faults = {"NaN or infinity": ~np.isfinite(part)} if part.dtype.kind == "f" else {}
        if scale := reading and reading.encoder.factor:
            with np.errstate(over="ignore"):
                part = np.rint(part.astype(np.float64) * scale)
            faults["a value that is beyond 16 bits after --input-scale"] = np.abs(part) > MAX_COUNT // 2
        else:
            if part.dtype.kind == "f":
                faults["a fraction"], part = part != np.rint(part), part.astype(np.float32)
            faults |= {"a negative number": part < 0, f"a count over {MAX_COUNT}": part > MAX_COUNT}
        for what, wrong in faults.items():
            if wrong.any():
                sample, step = np.argwhere(wrong)[0][:2]
                hint = ", or --input-scale for a network from another tool" * bool(
                    reading and reading.role == "scoring"
                )
                needs = "" if scale else f"; it needs event counts{hint}"
                raise InputError(f"{name} holds {what} in sample {start + sample}, step {step}{needs}")
        parts.append(Frames.from_dense(part.astype(np.int32)))
    return Frames.concatenate(parts)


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
