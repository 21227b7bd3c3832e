"""Opening the data that a user gives to a netx file, as its training data were read. It imports no torch."""

import logging
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedta.data import RECORDED, Reading
from fedta.data.cut_recordings import CutRecordings
from fedta.data.dataset import Dataset, Recordings, SteppedRecordings
from fedta.data.notes import listed
from fedta.data.sources import check_shape, matching_test_split, open_path, source_of
from fedta.stages.answers import window_and_hop
from fedta.support.units import format_duration
from fedta_export.netx import read_encoding, read_netx
from fedta_hardware import Encoding, InputError, IntegerNetwork
from fedta_hardware.inputs import GUESSED, TableSettings

log = logging.getLogger(__name__)

ANY_STEP_NS = 10**7  # with no step given at all, frames are fed as they are
NO_LABEL = -1


class TestData(NamedTuple):
    """The data to run a netx file on, and how to read them where the file does not say."""

    path: str
    frames_dt_ns: int | None = None  # the time step of the given frames
    dt_ns: int | None = None  # the network's step, for a file that does not record it
    time_unit: str | None = None  # in place of the training data's
    rate_hz: float | None = None  # in place of the training data's
    table: TableSettings = GUESSED  # each in place of the training data's
    files: str | None = None  # likewise
    label_column: str | None = None  # either of these replaces the training data's way of labelling
    intervals: str | None = None
    timeline: bool = False  # take every window of one recording, with a label or without
    window_ns: int | None = None  # of the timeline
    hop_ns: int | None = None


class Given(NamedTuple):
    """A netx file and its test samples, whose labels number the network's classes or are `NO_LABEL`."""

    path: Path
    network: IntegerNetwork
    test: Recordings

    def spans_seconds(self) -> list[tuple[float, float]] | None:
        """Return each sample's start and end, if they are cut from one recording."""
        test, selection = self.test, self.network.encoding.selection
        if not (isinstance(test, CutRecordings) and test.is_one_recording() and selection.cuts):
            return None
        return [(start / 1e9, end / 1e9) for start, end in test.cuts[["start", "end"]].tolist()]


def open_given(path: Path, data: TestData) -> Given:
    """Open a netx file and the data to run it on."""
    encoding = read_encoding(path)
    if encoding and encoding.dt_ns and data.dt_ns not in (None, encoding.dt_ns):
        raise InputError(f"--dt is for files that record no step, and {path} is for {format_duration(encoding.dt_ns)}")
    dt_ns = (encoding and encoding.dt_ns) or data.dt_ns or data.frames_dt_ns or 0
    reading = _reading(encoding, data, dt_ns)
    alone = Path(data.path).is_file() and source_of(data.path, reading)[0] in RECORDED
    if data.timeline and not alone:
        source_of(data.path, reading)  # which refuses a path that does not exist
        raise InputError(f"--timeline takes the file of one recording, and {data.path} is a data set")
    if data.timeline or (alone and reading.selection.window_ns):
        lengths_ns = window_and_hop(encoding or Encoding((), dt_ns, 0, 0), data.window_ns, data.hop_ns)
        reading = reading.for_every_window(*lengths_ns)
    dataset = open_path(data.path, reading)
    if not dt_ns and not isinstance(dataset.split("test"), SteppedRecordings):
        raise InputError(f"{path} does not record its step, which events need. Give it with --dt, such as --dt 1ms.")
    network = read_netx(path, dataset.shape)
    classes = dataset.classes if encoding is None and len(dataset.classes) == len(network.classes) else network.classes
    duration_ns = None if data.timeline else network.encoding.duration_ns
    encoding = replace(network.encoding, dt_ns=dt_ns, duration_ns=duration_ns, selection=reading.selection)
    network = replace(network, encoding=encoding, classes=classes)
    check_shape(dataset.name, dataset.shape, encoding.shape)
    if dataset.classes and not reading.every_window:
        return Given(path, network, matching_test_split(dataset, encoding.shape, classes))
    given = Given(path, network, _partly_labelled(dataset, classes))
    if data.timeline and not given.spans_seconds():
        raise InputError(f"--timeline takes the file of one recording, and {data.path} holds several")
    if len(given.test) > 1 and not given.spans_seconds():
        inside = encoding.selection.labels_inside
        cure = "label them as the training data" if inside else "put them in folders: test/CLASS/FILE"
        raise InputError(f"{data.path} has no classes. Give one recording, or {cure}.")
    return given


def _partly_labelled(dataset: Dataset, classes: tuple[str, ...]) -> Recordings:
    """Return the test split, in which a label that the network lacks counts as none."""
    if unknown := [name for name in dataset.classes if name not in classes]:
        log.warning("%s has labels that the network lacks, which are not scored: %s", dataset.name, listed(unknown))
    numbers = [classes.index(name) if name in classes else NO_LABEL for name in dataset.classes]
    return dataset.split("test").renumbered(np.array([*numbers, NO_LABEL]))


def _reading(encoding: Encoding | None, data: TestData, dt_ns: int) -> Reading:
    """Return how to read the data: as the training data were read, unless the user says otherwise."""
    stored = Reading(dt_ns or ANY_STEP_NS)
    if encoding:
        alike = (field.name for field in fields(Reading) if hasattr(encoding, field.name))
        stored = Reading(**{name: getattr(encoding, name) for name in alike})
        stored = replace(stored, dt_ns=encoding.source_dt_ns or dt_ns or ANY_STEP_NS)
    reading = stored.for_scoring(data.time_unit, data.rate_hz, data.table, data.files)
    if data.label_column or data.intervals:
        selection = replace(reading.selection, label_column=data.label_column, intervals=data.intervals)
        reading = replace(reading, selection=selection)
    return replace(reading, dt_ns=data.frames_dt_ns or reading.dt_ns)
