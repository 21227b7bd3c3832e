"""Collecting single recordings into a data set. Each is read once first, so that a bad one is found before training."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import compress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fedta.data import Reading
from fedta.data.binning import Events, from_events, span_binner
from fedta.data.cache import cached_values, file_stamp
from fedta.data.dataset import Dataset
from fedta.data.files.folders import RecordingFile
from fedta.data.files.graded import SHORT
from fedta.data.files.samples import column_labels, plan_samples
from fedta.data.files.splits import assign_splits
from fedta.data.passages import Passages, of_events
from fedta.data.windows import Windows
from fedta.encoders.outliers import BURST, far_larger, thinned
from fedta.readers import Recording, read
from fedta.readers.limits import check_size
from fedta.readers.notes import Note, log_notes, summarised
from fedta.readers.recording import Coordinates, TableSummary, Timing
from fedta.support.units import format_duration
from fedta_hardware import InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

HELD_EVENTS = 20_000_000  # stay in memory, so that they are not parsed again for each step
SILENT = Note("hold no events")


class Entry(NamedTuple):
    """One recording of a data set, with the function that reads it."""

    recording: RecordingFile
    read: Callable[[], Recording]
    stamp: str | None  # changes whenever the recording does; None turns the cache off
    passages: Callable[[], Passages] | None = None  # of the signals, where the events are made from some


def file_entry(recording: RecordingFile, reading: Reading) -> Entry:
    """Return the entry for a recording that has a file to itself."""
    return Entry(recording, partial(read, recording.path, reading.read_options), file_stamp(recording.path))


def collect(
    name: str, entries: Sequence[Entry], reading: Reading, classes: Sequence[str] = (), divided: bool = False
) -> Dataset:
    """Check the recordings, find their shape, cut them into samples and, unless they are `divided`, assign splits.

    Without `classes`, which gives the order where the files have one, the classes are sorted by name.
    """
    if not divided:
        entries, reading = _divided(name, entries, reading)
    held, timings = dict[int, Recording](), [Timing(0)] * len(entries)
    stamps, settings = [entry.stamp for entry in entries], repr(reading)
    read_all = partial(_survey, entries, reading, held, timings)
    if None in stamps or reading.selection.cuts or reading.selection.labels_inside:
        survey = read_all()
        plan = plan_samples(name, [entry.recording for entry in entries], timings, reading, classes)
    else:  # whole files need no timings, so that the cache spares reading them
        splits = [str(entry.recording.split) for entry in entries]
        survey = cached_values("\n".join([settings, *map(str, stamps), *splits]), read_all)
        plan = plan_samples(name, [entry.recording for entry in entries], [Timing(0)] * len(entries), reading, classes)
    log_notes(name, survey["notes"])
    shape = reading.shape or tuple(survey["shape"])
    check_size(name, prod(shape), survey["events"], survey["steps"])

    def passages(index: int) -> Passages:
        if of_signals := entries[index].passages:
            return of_signals()
        raw = held.get(index) or entries[index].read()
        return of_events(raw.times_ns, _channels(raw, shape, entries[index].recording.name))

    def recordings(split: str) -> Windows | None:
        most = survey["most_in_a_step"] if split == "train" and not reading.private else None

        def events(index: int) -> Events:
            raw = held.get(index) or entries[index].read()
            found = Events(raw.times_ns, _channels(raw, shape, entries[index].recording.name), raw.timing.duration_ns)
            return thinned(found, reading.dt_ns, most) if most and len(raw.times_ns) > most else found

        if reading.selection.cuts:
            return plan.windows(split, lambda index: span_binner(events(index), prod(shape)), reading, passages)
        chosen, labels = plan.splits[split]["recording"].tolist(), plan.splits[split]["label"]
        stamp = None if None in stamps else lambda number: f"{settings}{shape}{most}{stamps[chosen[number]]}"
        return (
            from_events(
                lambda n: events(chosen[n]),
                labels,
                prod(shape),
                stamp,
                lambda n: passages(chosen[n]),
                plan.people_of(split),
            )
            or None
        )

    least = reading.shape is None and not survey["stated"]
    found = replace(reading, shape=shape)
    train, test, validation = map(recordings, ("train", "test", "validation"))
    tables = tuple(TableSummary(**t) for t in survey["tables"])
    return Dataset(
        name, shape, plan.classes, train, test, validation, shape_is_least=least, reading=found, tables=tables
    )


def _divided(name: str, entries: Sequence[Entry], reading: Reading) -> tuple[list[Entry], Reading]:
    by_name, found = {entry.recording.name: entry for entry in entries}, [entry.recording for entry in entries]
    recordings, reading = assign_splits(name, found, reading, lambda n: column_labels(entries[n].read().timing))
    return [by_name[recording.name]._replace(recording=recording) for recording in recordings], reading


def _survey(
    entries: Sequence[Entry], reading: Reading, held: dict[int, Recording], timings: list[Timing]
) -> dict[str, Any]:
    """Read every recording, and return the warnings, the shape and the totals.

    Fill in the `timings`, and fill `held` with the recordings that fit in memory.
    """
    recordings = [entry.recording for entry in entries]
    notes, peaks, tables = list[tuple[str, Note]](), list[tuple[int, Note]](), list[dict[str, Any]]()
    events, steps, stated = 0, 0, True
    shapes: dict[str, tuple[str, tuple[int, ...]]] = {}  # by the columns there are: the first to have them, and a shape
    if len(entries) >= 1000:
        log.info("Reading %d recordings", len(entries))
    for index, recording in enumerate(recordings):
        raw = entries[index].read()
        assert raw.events is not None
        timings[index] = raw.timing
        events, last_ns = events + len(raw.times_ns), max(int(raw.times_ns.max(initial=0)), raw.timing.duration_ns - 1)
        steps += last_ns // reading.dt_ns + 1
        check_size(recording.name, 0, events, steps)
        if events <= HELD_EVENTS:
            held[index] = raw
        short = Note(SHORT, (format_duration(reading.dt_ns),), hint="Check their time unit.")
        for note in (*raw.notes, *([SILENT] if not len(raw.times_ns) else [short] * (last_ns < reading.dt_ns))):
            notes.append((recording.name, note))
        peaks.append(_busiest_step(raw, reading))
        if raw.table and not tables and (recording.trains or index == len(entries) - 1):
            tables.append(asdict(raw.table))
        if reading.shape:
            _channels(raw, reading.shape, recording.name)
        elif len(raw.times_ns):
            shape, stated = raw.events.sensor or _least_shape(raw.events), stated and raw.events.sensor is not None
            check_size(recording.name, prod(shape), 0, 0)
            axes = ", ".join(axis for axis in "xyp" if getattr(raw.events, axis) is not None)
            first, before = shapes.get(axes, (recording.name, shape))
            shapes[axes] = first, tuple(map(max, before, shape))
    if len(shapes) > 1:
        (axes, (first, _)), (other_axes, (other, _)), *_ = shapes.items()
        raise InputError(f"{first} has the columns {axes}, but {other} has {other_axes}. All need the same.")
    if not shapes and not reading.shape:
        raise InputError(f"neither {recordings[0].name} nor any other recording holds an event")
    counts, labels = np.array([count for count, _ in peaks]), [recording.label for recording in recordings]
    training = np.array([recording.trains for recording in recordings])
    # Test recordings are named too, but must not change how the training recordings are read.
    bursts = np.zeros_like(training)
    bursts[training] = far_larger(counts[training], list(compress(labels, training)), BURST)
    named = bursts | far_larger(counts, labels, BURST)
    notes += [(recordings[index].name, peaks[index][1]) for index in np.flatnonzero(named).tolist()]
    return {
        "notes": summarised(notes, len(entries)),
        "shape": reading.shape or shapes.popitem()[1][1],
        "stated": stated,
        "events": events,
        "steps": steps,
        "most_in_a_step": int(counts[training & ~bursts].max()) if bursts.any() else None,
        "tables": tables,
    }


def _busiest_step(raw: Recording, reading: Reading) -> tuple[int, Note]:
    """Return the most events that a time step has, with the note to give if they turn out to be a burst."""
    steps = raw.times_ns // reading.dt_ns
    counts = np.bincount(steps, minlength=1)
    line = raw.line(int(np.argmax(steps == counts.argmax()))) if len(steps) else None
    subject = f"{counts.max():,} events at {format_duration(int(counts.argmax()) * reading.dt_ns)}"
    hint = "Delete those events if they are a fault." + " Training thins them to the usual most." * (
        not reading.private
    )
    return int(counts.max()), Note("have a burst in one time step", (subject,), line, hint)


def _least_shape(raw: Coordinates) -> tuple[int, ...]:
    """Return the smallest shape that holds all of the recording's events."""
    width, polarities = int(raw.x.max()) + 1, 1 if raw.p is None else 2
    if raw.y is not None:
        return polarities, int(raw.y.max()) + 1, width
    return (width,) if raw.p is None else (polarities, width)


def _channels(recording: Recording, shape: tuple[int, ...], name: str) -> Indices:
    """Return each event's index in the flattened shape. A shape without a polarity axis merges both polarities."""
    raw = recording.events
    assert raw is not None
    if not len(raw.x):
        return raw.x
    zeros = np.zeros_like(raw.x)
    y = zeros if raw.y is None else raw.y
    planes, height, width = (1, 1, *shape)[-3:]
    if len(shape) == 2 and raw.y is None:
        planes, height = height, 1
    if planes > 2 or (planes == 2 and raw.p is None) or (height > 1 and raw.y is None):
        raise InputError(f"{name} lacks the column y or p that the shape {list(shape)} needs")
    if raw.x.max() >= width or y.max() >= height:
        row = int(np.argmax((raw.x >= width) | (y >= height)))
        place = f"x = {raw.x[row]}" + ("" if raw.y is None else f", y = {y[row]}")
        raise InputError(
            f"{name}: event {row + 1} is at {place}, outside the shape {list(shape)}. Train with a larger data.shape."
        )
    return ((raw.p.astype(raw.x.dtype) if planes == 2 and raw.p is not None else zeros) * height + y) * width + raw.x
