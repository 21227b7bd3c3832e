"""Opening the data that a user gives to a netx file, as its training data were read. It imports no torch."""

import logging
from dataclasses import replace
from itertools import pairwise, product
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedta.data import RECORDED, Reading
from fedta.data.dataset import Dataset
from fedta.data.files.arrays import open_array
from fedta.data.people import check_known, names_of
from fedta.data.sources import check_shape, matching_test_split, open_path, source_of
from fedta.data.spelling import respelled
from fedta.data.stream_windows import window_and_hop
from fedta.data.windows import NO_LABEL, Windows
from fedta.encoders import restored
from fedta.encoders.value import ScaledValues
from fedta.readers.notes import listed
from fedta.support.units import format_duration
from fedta_export.netx import read_encoding, read_netx, read_shape
from fedta_export.netx.read import NetworkShape
from fedta_hardware import Encoding, InputError, IntegerNetwork
from fedta_hardware.inputs import StoredEncoder
from fedta_hardware.read_options import GUESSED, ReadOptions
from fedta_sim.frames import Binned

log = logging.getLogger(__name__)

ARRAYS = ("x_test", "x", "arr_0")  # the first that a file holds is used
ANY_STEP_NS = 10**7  # with no step given at all, frames are fed as they are


class TestData(NamedTuple):
    """The data to run a netx file on, and how to read them where the file does not say."""

    path: str
    frames_dt_ns: int | None = None  # the time step of the given frames
    dt_ns: int | None = None  # the network's step, for a file that does not record it
    options: ReadOptions = GUESSED  # each in place of the training data's
    files: str | None = None  # likewise
    label_column: str | None = None  # either of these replaces the training data's way of labelling
    intervals: str | None = None
    person: str | None = None  # in place of the test people
    timeline: bool = False  # take every window of one recording, with a label or without
    window_ns: int | None = None  # of the timeline
    hop_ns: int | None = None
    input_scale: float | None = None  # these three are for a file that fedta did not write
    shape: tuple[int, ...] | None = None  # of the event sensor
    spike_exp: int | None = None
    needs_labels: bool = True  # of several samples


class NetworkInput(NamedTuple):
    """A netx file and its test samples, whose labels number the network's classes or are `NO_LABEL`."""

    path: Path
    network: IntegerNetwork
    test: Windows

    def frames(self, samples: int | None = None) -> Binned:
        """Return the network's input for the first `samples`, or for all."""
        encoding = self.network.encoding
        return self.test.select(slice(samples)).frames(encoding.dt_ns or ANY_STEP_NS, encoding.duration_ns)

    def spans_seconds(self) -> list[tuple[float, float]] | None:
        """Return each sample's start and end, if they are cut from one recording."""
        test, selection = self.test, self.network.encoding.selection
        if not (selection.cuts and test.sources[0].binner) or test.recordings.any():
            return None
        return [(start / 1e9, end / 1e9) for start, end in test.spans[["start", "end"]].tolist()]


def open_given(path: Path, data: TestData) -> NetworkInput:
    """Open a netx file and the data to run it on."""
    encoding = read_encoding(path)
    if encoding and encoding.dt_ns and data.dt_ns not in (None, encoding.dt_ns):
        raise InputError(f"--dt is for files that record no step, and {path} is for {format_duration(encoding.dt_ns)}")
    if encoding and (data.input_scale or data.shape):
        raise InputError(f"--input-scale and --shape are for files from other tools, and {path} records its input")
    dt_ns = (encoding and encoding.dt_ns) or data.dt_ns or data.frames_dt_ns or 0
    reading = _reading(path, encoding, data, dt_ns)
    if encoding and reading.selection.labels_inside:
        reading = replace(reading, classes=read_netx(path).classes)
    alone = Path(data.path).is_file() and source_of(data.path, reading)[0] in RECORDED
    if data.timeline and not alone:
        source_of(data.path, reading)  # which refuses a path that does not exist
        raise InputError(f"--timeline takes the file of one recording, and {data.path} is a data set")
    trained_ns, as_trained = reading.selection.window_ns, reading
    if alone and trained_ns and reading.selection.only_at_points and not (data.window_ns or data.hop_ns):
        reading = reading.for_every_window(trained_ns, hop_ns=None)
    elif data.timeline or (alone and trained_ns):
        lengths_ns = window_and_hop(encoding or Encoding((), dt_ns, 0, 0), data.window_ns, data.hop_ns)
        reading = reading.for_every_window(*lengths_ns)
    dataset = _open_data(data.path, reading, read_shape(path), foreign=encoding is None)
    people = names_of(dataset.split("test").people)
    if data.person:
        check_known("--person", [data.person], people, data.path)
    if data.timeline and len(people) > 1:
        raise InputError(f"--timeline takes one recording, and {data.path} holds {listed(people)}. Add --person NAME.")
    if reading.every_window and len(people) > 1:  # the file is a whole data set
        reading, dataset = as_trained, _open_data(data.path, as_trained, read_shape(path), foreign=encoding is None)
    if not dt_ns and not dataset.split("test").step_ns:
        raise InputError(
            f"{path} does not record its step, which events and tables need. Give it with --dt, such as --dt 1ms."
        )
    network = read_netx(path, dataset.shape, data.spike_exp)
    _warn_of_spike_exp(network, data.spike_exp)
    classes = dataset.classes if encoding is None and len(dataset.classes) == len(network.classes) else network.classes
    duration_ns = None if data.timeline else network.encoding.duration_ns
    encoding = replace(network.encoding, dt_ns=dt_ns, duration_ns=duration_ns, selection=reading.selection)
    if data.input_scale:
        encoding = replace(encoding, encoder=StoredEncoder(ScaledValues.kind, graded=True))
    network = replace(network, encoding=encoding, classes=classes)
    check_shape(dataset.name, dataset.shape, encoding.shape)
    given = NetworkInput(path, network, _labelled_as(network, dataset, reading.every_window))
    if len(classes) == 1 or given.spans_seconds() or (dataset.classes and not reading.every_window):
        return given
    if data.timeline:
        raise InputError(f"--timeline takes the file of one recording, and {data.path} holds several")
    if len(given.test) > 1 and data.needs_labels:
        inside = encoding.selection.labels_inside
        hint = "label them as the training data" if inside else "put them in folders: test/CLASS/FILE"
        raise InputError(f"{data.path} has no classes. Give one recording, {hint}, or save the answers with --output.")
    return given


def _labelled_as(network: IntegerNetwork, dataset: Dataset, every_window: bool) -> Windows:
    """Return the test split with the network's class numbers. Samples of a stopped sensor are not scored.

    A recording that is cut into every window may have labels that the network lacks, which count as none.
    """
    test, classes = dataset.split("test"), network.classes
    if len(classes) == 1:  # one output is a value, and no class
        return test.relabelled(NO_LABEL)
    if every_window:
        names = respelled(dataset.classes, classes)
        if unknown := [name for name in names if name not in classes]:
            log.warning("%s has labels that the network lacks, which are not scored: %s", dataset.name, listed(unknown))
        test = test.renumbered([classes.index(name) if name in classes else NO_LABEL for name in names])
    elif dataset.classes:
        test = matching_test_split(dataset, network.encoding.shape, classes)
    return test if test.frozen is None else test.relabelled(np.where(test.frozen, NO_LABEL, test.labels))


def _open_data(name: str, reading: Reading, network: NetworkShape, foreign: bool) -> Dataset:
    """Open the data. Events do not say how large their sensor is, so a file from another tool must."""
    needs_recordings = reading.selection.cuts or (reading.encoder.shape and not foreign)
    if reading.every_window or not needs_recordings:
        shape = reading.shape or (None if network.is_least else network.input_shape)
        labels = ["y_test"] if network.outputs > 1 else []  # a classifier uses them, so the file is a data set
        if dataset := open_array(Path(name), reading, shape, ARRAYS, unless=labels):
            return dataset
    dataset = open_path(name, reading)
    shape = _sensor(dataset, network.input_shape) if foreign and dataset.shape_is_least else dataset.shape
    return dataset if shape == dataset.shape else open_path(name, replace(reading, shape=shape))


def _sensor(dataset: Dataset, wanted: tuple[int, ...]) -> tuple[int, ...]:
    """Return the one sensor that holds the data's events and has the size of the network's input."""
    found, size = dataset.shape, prod(wanted)
    if len(found) == len(wanted):
        return tuple(map(max, found, wanted))
    if len(found) == 1:
        return (max(size, *found),)
    leading = product(range(found[0], 3), *(range(height, size // found[-1] + 1) for height in found[1:-1]))
    shapes = [(*axes, size // prod(axes)) for axes in leading]  # polarities, any rows, and the width that is left
    shapes = [shape for shape in shapes if prod(shape) == size and shape[-1] >= found[-1]]
    if len(shapes) > 1:
        some = " or ".join(",".join(map(str, shape)) for shape in shapes[:3])
        raise InputError(
            f"the network takes {size} inputs, and several sensors of that size hold the events of {dataset.name}. "
            f"Give yours with --shape, such as {some}."
        )
    return shapes[0] if shapes else found


def _warn_of_spike_exp(network: IntegerNetwork, given: int | None) -> None:
    """Warn where netx's default scales the input of neurons that know nothing of it."""
    pairs = pairwise(layer.neuron for layer in network.layers)
    if given is None and network.spike_exp and any(sender.graded and not receiver.graded for sender, receiver in pairs):
        log.warning(
            "Sigma-delta neurons feed CUBA ones, which by netx's default receive %d times their value. "
            "If you load the file with spike_exp=0, add --spike-exp 0.",
            1 << network.spike_exp,
        )


def _reading(path: Path, encoding: Encoding | None, data: TestData, dt_ns: int) -> Reading:
    """Return how to read the data: as the training data were read, unless the user says otherwise."""
    stored = Reading(dt_ns or ANY_STEP_NS, shape=data.shape)
    if data.input_scale:
        a_row_a_step = ReadOptions(rate_hz=1e9 / stored.dt_ns)
        stored = replace(stored, encoder=ScaledValues.of(data.input_scale), options=a_row_a_step, check_signals=False)
    if encoding:
        encoder, source_dt_ns = restored(encoding.encoder, path), encoding.source_dt_ns or stored.dt_ns
        stored = Reading(source_dt_ns, encoder, encoding.shape, encoding.options, selection=encoding.selection)
    if data.label_column or data.intervals:
        stored = stored.selecting(label_column=data.label_column, intervals=data.intervals)
    if data.person:
        stored = stored.selecting(test_people=(data.person,))
    return stored.for_scoring(data.options, data.files, data.frames_dt_ns)
