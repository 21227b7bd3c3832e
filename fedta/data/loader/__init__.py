"""The one way from recordings to a data set: split them, read and check them, cut them, fit the encoder, and encode.

Events, signals and audio take it alike, whether they are files or arrays in memory.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fedta.data import Reading
from fedta.data.cache import file_stamp
from fedta.data.dataset import Dataset
from fedta.data.files.folders import SPLITS, RecordingFile, find_recordings
from fedta.data.files.labelling import without_left_out
from fedta.data.files.parts import Shelf, divided
from fedta.data.files.samples import plan_samples
from fedta.data.files.sensors import with_sensors_joined
from fedta.data.files.splits import assign_splits
from fedta.data.loader.audio import AudioLoader
from fedta.data.loader.base import Loader
from fedta.data.loader.events import EventLoader
from fedta.data.loader.signals import SignalLoader
from fedta.data.renaming import Renaming
from fedta.encoders.signals import SignalEncoder
from fedta.readers import annotations, suffixes

LOADERS: dict[str, type[Loader]] = {"signals": SignalLoader, "audio": AudioLoader, "events": EventLoader}


def load(path: Path, reading: Reading) -> Dataset:
    """Open a folder of recordings, or one file. They are of the kind that the encoder takes."""
    files = find_recordings(path, suffixes(reading.kind), reading)
    if _takes_annotations(files, reading):
        return load(path, reading.selecting(label_column=annotations.OWN))
    if reading.kind == "signals":
        files = with_sensors_joined(path, files, reading)
    files, shelf = [file._replace(stamp=file_stamp(file.path)) for file in files], Shelf()
    dataset = load_recordings(str(path), divided(str(path), files, reading, shelf), reading)
    shelf.clear()  # the loader holds what it needs
    return dataset


def load_recordings(
    name: str, files: Sequence[RecordingFile], reading: Reading, classes: Sequence[str] = (), assign: bool = True
) -> Dataset:
    """Return the data set of these recordings. Its reading has the encoder that was fitted to the training samples.

    Without `classes`, the classes are sorted by name. Unless it is to `assign` splits, the files keep theirs.
    """
    in_paths, renaming = {file.label for file in files if file.label}, Renaming(reading.selection)
    classes = list(dict.fromkeys(filter(None, map(renaming.class_of, classes)))) if assign else classes
    if assign:
        files, reading = assign_splits(name, without_left_out(name, files, reading), reading)
    loader = LOADERS[reading.kind](name, files, reading)
    timings = loader.survey()
    plan = plan_samples(name, files, timings, reading, classes)
    loader.fit(plan)
    if (narrowed := loader.reading.narrowed()) is not loader.reading:  # by the encoder that the data just chose
        loader.reading, plan = narrowed, plan_samples(name, files, timings, narrowed, classes)
    dataset = replace(loader.dataset(plan), labels=plan.labels | in_paths)
    if not loader.reading.encoder.missing:
        return dataset

    def reopen(encoder: SignalEncoder) -> Dataset:
        return load_recordings(name, files, replace(reading, encoder=encoder).narrowed(), classes, assign=False)

    return replace(dataset, reopen=reopen)


def _takes_annotations(files: Sequence[RecordingFile], reading: Reading) -> bool:
    """Tell whether the files' own annotations are the labels, though no setting says so: nothing else gives any."""
    selection = reading.selection
    if selection.label_column or selection.intervals or reading.role == "scoring":
        return False
    has_labels = any(file.label and file.label.lower() not in SPLITS for file in files)
    return not has_labels and any(file.path.suffix.lower() in annotations.SUFFIXES for file in files)
