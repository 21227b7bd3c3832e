"""Any of Tonic's data sets that has a class for each recording: `source = "tonic:NAME"`."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from http.client import HTTPException
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.files.folders import RecordingFile
from fedta.data.loader import load_recordings
from fedta.encoders.events import EventEncoder
from fedta.readers import Recording
from fedta.readers.events import fields_of, from_arrays, with_sensor
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_sim.system import cache_folder

OPTIONS = {"single_digits": True}  # without which N-TIDIGITS labels a recording with a string of digits
# Tonic does not declare these packages, and imports them only when it reads a recording, after the download.
READERS = {"CIFAR10DVS": "aedat"}
INSTEAD = {"CIFAR10DVS": "cifar10-dvs"}


def load_named(name: str, path: Path | None, reading: Reading) -> Dataset:
    """Open one of Tonic's data sets, which Tonic downloads if need be. Case, `-` and `_` in `name` do not matter."""
    module = import_extra("tonic.datasets", "datasets", f'source = "tonic:{name}"')
    known = {dataset.lower().replace("_", ""): dataset for dataset in module.__all__}
    dataset = known.get(name.lower().replace("-", "").replace("_", ""))
    if dataset is None:
        raise InputError(f"Tonic has no data set {name}. It has {', '.join(module.__all__)}.")
    if dataset in READERS and find_spec(READERS[dataset]) is None:
        raise _lacking(dataset, READERS[dataset])
    kind, root = getattr(module, dataset), path or cache_folder() / "datasets"
    root = root.parent if root.name == dataset and not (root / dataset).exists() else root
    found = []
    for split, recordings in _splits(kind, root).items():
        classes, files = getattr(recordings, "classes", None), getattr(recordings, "data", [])
        count = len(recordings)  # some data sets open a file to count
        by_file = len(files) == count and all(isinstance(file, str | Path) for file in files)
        # A listing's order depends on the file system.
        for index in sorted(range(count), key=files.__getitem__) if by_file else range(count):
            label = recordings.targets[index] if len(recordings.targets) == count else recordings[index][1]
            key = "/".join(Path(files[index]).parts[-2:]) if by_file else str(index)
            where = f"{dataset}, {split or 'its'} recording {key}"
            read = partial(_read, recordings, index, where, reading)
            found.append(RecordingFile(where, key, split, _class_name(label, classes, dataset), reader=read))
    if not found:
        raise InputError(f"{root / dataset} holds no recordings. Remove it, to download them again.")
    return load_recordings(dataset, found, replace(reading, encoder=EventEncoder()))


def _splits(kind: Any, root: Path) -> dict[str | None, Any]:
    """Construct Tonic's data set once for each split. The key is None if it has no splits."""
    parameters = signature(kind).parameters
    if any(parameter.default is parameter.empty for parameter in list(parameters.values())[1:]):
        raise InputError(f"Tonic's {kind.__name__} has no class for each recording, so there is nothing to learn")
    choices: dict[str | None, dict[str, Any]] = {None: {}}
    if "train" in parameters:
        choices = {split: {"train": split == "train"} for split in ("train", "test")}
    elif "split" in parameters and parameters["split"].default == "train":
        choices = {split: {"split": split} for split in ("train", "test")}
    options = {name: value for name, value in OPTIONS.items() if name in parameters}
    try:
        with redirect_stdout(sys.stderr):
            return {split: kind(str(root), **options, **choice) for split, choice in choices.items()}
    except ModuleNotFoundError as error:  # such as gdown, for a download from Google Drive
        raise _lacking(kind.__name__, str(error.name)) from None
    except SystemExit:  # DVSLip says where to get it, and would exit with 0
        raise InputError(f"Tonic cannot download {kind.__name__}. Put it into {root / kind.__name__}.") from None
    except (ImportError, OSError, RuntimeError, HTTPException, KeyError, ValueError) as error:
        raise InputError(
            f"Tonic could not open or download {kind.__name__} in {root} ({error}). "
            f"If a download broke off, remove {root / kind.__name__}."
        ) from None


def _lacking(dataset: str, package: str) -> InputError:
    """Return the error for a package that this data set needs and that is not installed."""
    other = f'. Or use source = "{INSTEAD[dataset]}", which does without it.' if dataset in INSTEAD else ""
    return InputError(f"Tonic's {dataset} needs the package {package}. Install it with: pip install {package}{other}")


def _class_name(label: Any, classes: Any, dataset: str) -> str:
    if isinstance(label, int | np.integer) and classes is not None and 0 <= label < len(classes):
        label = list(classes)[label]
    if not isinstance(label, int | np.integer | str | bytes):
        raise InputError(f"Tonic's {dataset} has no class for each recording, so there is nothing to learn")
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def _read(recordings: Any, index: int, where: str, reading: Reading) -> Recording:
    events, size = recordings[index][0], getattr(recordings, "sensor_size", None)
    if not isinstance(events, np.ndarray):
        raise InputError(f"{where} is not a plain array of events")
    arrays = {"t_us" if name == "t" else name: values for name, values in fields_of(events).items()}
    raw = from_arrays(arrays, where, reading.read_options, known=True)
    if size is None:
        return raw
    width, height, polarities = map(int, size)
    if raw.events and raw.events.y is None:
        return with_sensor(raw, (width,) if polarities == 1 else (polarities, width))
    return with_sensor(raw, (polarities, height, width))
