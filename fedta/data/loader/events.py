"""Loading events: finding the sensor's shape, and keeping what whole files gave in the disk cache."""

from dataclasses import asdict, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from typing_extensions import override

from fedta.data.binning import Events, from_events
from fedta.data.cache import cached_values
from fedta.data.dataset import Dataset
from fedta.data.discretion import is_discreet, tellable
from fedta.data.files.samples import SamplePlan
from fedta.data.loader.base import Loader
from fedta.data.loader.bursts import Bursts
from fedta.data.passages import Passages, of_events
from fedta.data.windows import Windows
from fedta.encoders.base import Chunk
from fedta.encoders.events import EventEncoder
from fedta.readers import Recording
from fedta.readers.limits import check_size
from fedta.readers.notes import log_notes, summarised
from fedta.readers.recording import Coordinates, TableSummary, Timing
from fedta_hardware import InputError


class EventLoader(Loader):
    """Turns coordinates into channels. Without a stated shape, it takes the smallest that holds all events.

    Under privacy those are the test set's events, and a private one outside that shape is dropped.
    """

    shape_is_least = False

    @override
    def encoded(self, recording: Recording, span_ns: tuple[int, int] | None = None) -> Chunk:
        shape = self.reading.shape or ()
        if self.reading.private:  # an event beyond the sensor must not decide whether the run goes on
            recording = _within(recording, shape)
        return Chunk(recording.times_ns, _channels(recording, shape), recording.timing.duration_ns)

    @override
    def is_private(self, index: int) -> bool:
        return False  # counting remembers nothing, so no sample changes another's input

    @override
    def passages(self, index: int) -> Passages:
        output = self.encoded(self.recording(index))
        return of_events(output.times_ns, output.values)

    @override
    def survey(self) -> list[Timing]:
        self.reading = replace(self.reading, encoder=EventEncoder())  # a network for images may be given events
        timings, selection = [Timing(0)] * len(self.files), self.reading.selection
        stamps = [file.stamp for file in self.files]
        if None in stamps or selection.cuts or selection.labels_inside:
            found = self._read_all(timings)
        else:  # whole files need no timings, so that the cache spares reading them
            key = [repr(self.reading), *map(str, stamps), *(str(file.split) for file in self.files)]
            key.append(f"discreet: {is_discreet(self.reading.private)}")
            found = cached_values("\n".join(key), lambda: self._read_all(timings))
        log_notes(self.name, found["notes"])
        self.shape_is_least, self.most_events = found["shape_is_least"], found["most_events"]
        self.table = found["table"] and TableSummary(**found["table"])
        self.reading = replace(self.reading, shape=tuple(found["shape"]))
        check_size(self.name, prod(found["shape"]))
        return timings

    @override
    def dataset(self, plan: SamplePlan) -> Dataset:
        return replace(super().dataset(plan), shape_is_least=self.shape_is_least)

    @override
    def windows(self, plan: SamplePlan, split: str) -> Windows:
        if self.reading.selection.cuts:
            windows = super().windows(plan, split)
            return replace(windows, sources=(replace(windows.sources[0], events=partial(self.output, split)),))
        chosen, labels = plan.splits[split]["recording"].tolist(), plan.splits[split]["label"]
        settings = f"{self.reading}{self.most_events if split == 'train' else None}"

        def events(number: int) -> Events:
            output = self.output(split, chosen[number])
            return Events(output.times_ns, output.values, output.end_ns)

        def stamp(number: int) -> str:
            return f"{settings}{self.files[chosen[number]].stamp}"

        cached, channels = all(file.stamp for file in self.files), prod(self.reading.shape or ())
        return from_events(
            events,
            labels,
            channels,
            stamp if cached else None,
            lambda n: self.passages(chosen[n]),
            plan.people_of(split),
        )

    def _read_all(self, timings: list[Timing]) -> dict[str, Any]:
        """Read every recording, fill in the `timings`, and return all else that is found, as JSON."""
        bursts, given, stated = Bursts(self.reading), self.reading.shape, True
        shapes: dict[str, tuple[str, tuple[int, ...]]] = {}  # by the columns there are: the first to have them, a shape
        for index, recording in enumerate(self.read_all()):
            file, events, timings[index] = self.files[index], recording.events, recording.timing
            assert events is not None
            bursts.add(file, recording.times_ns, recording.line)
            private = self.reading.private and file.split != "test"
            if given:
                _channels(_within(recording, given) if private else recording, given)
            elif len(events.x) and (events.sensor or not private):
                shape, stated = events.sensor or _least_shape(events), stated and events.sensor is not None
                check_size(file.name, prod(shape))
                axes = ", ".join(axis for axis in "xyp" if getattr(events, axis) is not None)
                first, before = shapes.get(axes, (file.name, shape))
                shapes[axes] = first, tuple(map(max, before, shape))
        if len(shapes) > 1:
            (axes, (first, _)), (other_axes, (other, _)), *_ = shapes.items()
            raise InputError(f"{first} has the columns {axes}, but {other} has {other_axes}. All need the same.")
        if not shapes and not given and self.reading.private:
            raise InputError(
                f"[privacy] needs data.shape for {self.name}, which has no test set to take it from. A shape that is "
                "found from private events would reveal something about them."
            )
        if not shapes and not given:
            raise InputError(f"neither {self.files[0].name} nor any other recording holds an event")
        most, notes = bursts.found()
        return {
            "notes": summarised(tellable(self.notes + notes, self.files, self.reading), len(self.files)),
            "shape": given or shapes.popitem()[1][1],
            "shape_is_least": not (given or stated),
            "most_events": most,
            "table": self.table and asdict(self.table),
        }


def _least_shape(events: Coordinates) -> tuple[int, ...]:
    """Return the smallest shape that holds all of the recording's events."""
    width, polarities = int(events.x.max()) + 1, 1 if events.p is None else 2
    if events.y is not None:
        return polarities, int(events.y.max()) + 1, width
    return (width,) if events.p is None else (polarities, width)


def _within(recording: Recording, shape: tuple[int, ...]) -> Recording:
    """Return the recording without its events outside the shape."""
    assert recording.events is not None
    x, y, p, sensor = recording.events
    kept = x < shape[-1]
    if y is not None:
        kept &= y < (1, *shape)[-2]
    if kept.all():
        return recording
    events = Coordinates(x[kept], None if y is None else y[kept], None if p is None else p[kept], sensor)
    return replace(recording, times_ns=recording.times_ns[kept], events=events, lines=None)


def _channels(recording: Recording, shape: tuple[int, ...]) -> np.ndarray:
    """Return each event's index in the flattened shape. A shape without a polarity axis merges both polarities."""
    assert recording.events is not None
    (x, y, p, _), name = recording.events, recording.source
    if not len(x):
        return x
    planes, height, width = (1, 1, *shape)[-3:]
    if len(shape) == 2 and y is None:
        planes, height = height, 1
    if planes > 2 or (planes == 2 and p is None) or (height > 1 and y is None):
        raise InputError(f"{name} lacks the column y or p that the shape {list(shape)} needs")
    rows = np.zeros_like(x) if y is None else y
    if x.max() >= width or rows.max() >= height:
        first = int(np.argmax((x >= width) | (rows >= height)))
        place = f"x = {x[first]}" if y is None else f"x = {x[first]}, y = {y[first]}"
        raise InputError(
            f"{name}: event {first + 1} is at {place}, outside the shape {list(shape)}. Train with a larger data.shape."
        )
    plane = p.astype(x.dtype) if planes == 2 and p is not None else 0
    return np.asarray((plane * height + rows) * width + x)
