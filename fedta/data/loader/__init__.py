"""The one way from recordings to a data set: split them, read and check them, cut them, fit the encoder, and encode.

Events, signals and audio take it alike, whether they are files or arrays in memory.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fedta.data import Reading
from fedta.data.cache import file_stamp
from fedta.data.dataset import Dataset
from fedta.data.files.folders import find_recordings
from fedta.data.files.samples import column_labels, plan_samples
from fedta.data.files.splits import assign_splits
from fedta.data.loader.audio import AudioLoader
from fedta.data.loader.base import Entry, Loader
from fedta.data.loader.events import EventLoader
from fedta.data.loader.signals import SignalLoader
from fedta.readers import read, suffixes

__all__ = ["Entry", "load", "load_recordings"]

LOADERS: dict[str, type[Loader]] = {"signals": SignalLoader, "audio": AudioLoader, "events": EventLoader}


def load(path: Path, reading: Reading) -> Dataset:
    """Open a folder of recordings, or one file. They are of the kind that the encoder takes."""
    options = reading.read_options
    files = find_recordings(path, suffixes(options.kind), reading)
    entries = [Entry(file, partial(read, file.path, options), file_stamp(file.path)) for file in files]
    return load_recordings(str(path), entries, reading)


def load_recordings(
    name: str, entries: Sequence[Entry], reading: Reading, classes: Sequence[str] = (), assign: bool = True
) -> Dataset:
    """Return the data set of these recordings. Its reading has the encoder that was fitted to the training samples.

    Without `classes`, the classes are sorted by name. Unless it is to `assign` splits, the entries keep theirs.
    """
    if assign:
        by_name, found = {entry.file.name: entry for entry in entries}, [entry.file for entry in entries]
        files, reading = assign_splits(name, found, reading, lambda n: column_labels(entries[n].read().timing))
        entries = [by_name[file.name]._replace(file=file) for file in files]
    loader = LOADERS[reading.kind](name, entries, reading)
    return loader.dataset(plan_samples(name, loader.files, loader.survey(), reading, classes))
