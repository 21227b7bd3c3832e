"""The `signals` source: sampled sensors, with a table for each recording."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.encoders.delta import delta_modulate
from fedta.data.encoders.values import to_levels
from fedta.data.files.collect import EMPTY, RawEvents, collect, file_entry
from fedta.data.files.folders import TABLES, Recording, find_recordings
from fedta.data.files.graded import GradedFiles, Sampled
from fedta.data.files.signal_files import SignalFiles
from fedta.data.files.signal_scales import clipping_notes, extremes, stuck_signals, with_scales
from fedta.data.files.signal_survey import SURVEYED, survey_columns, thresholds_of
from fedta.data.files.splits import assign_splits
from fedta.data.limits import MAX_RECORDING_EVENTS
from fedta.data.notes import listed, log_notes, summarised
from fedta.data.passages import Passages, of_tracks
from fedta.data.tables.labels import column_classes
from fedta_hardware import InputError
from fedta_hardware.inputs import DeltaEncoder, ScaledValues, ValueEncoder

log = logging.getLogger(__name__)


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open a folder of sampled signals. What the encoder leaves unset is found from the training recordings."""
    assert path is not None
    encoder, found = reading.signal or ValueEncoder(), find_recordings(path, TABLES, reading)
    files = SignalFiles(reading, chosen=bool(encoder.columns))

    def column_labels(index: int) -> Collection[str]:
        table = (files.peek(found[index].path) or [None])[0]
        return () if table is None or table.labels is None else set(column_classes(table, table.labels)) - {""}

    recordings, reading = assign_splits(str(path), found, reading, column_labels)
    if isinstance(encoder, DeltaEncoder):
        return _delta_modulated(path, recordings, files, reading, encoder)
    if not encoder.columns:
        by_name = not isinstance(encoder, ScaledValues)  # another tool's network knows its inputs only by their places
        columns, _ = survey_columns((), files.peek_all(_surveyed(recordings)), path, by_name)
        encoder = replace(encoder, columns=columns)
    return _graded(path, recordings, files, reading, encoder)


def _surveyed(recordings: Sequence[Recording]) -> list[Path]:
    """Return the files from which columns and thresholds are found. Test data must choose nothing."""
    paths = [one.path for one in recordings if one.trains] or [one.path for one in recordings]
    return paths[:: -(-len(paths) // SURVEYED)]


def _graded(
    path: Path, recordings: list[Recording], files: SignalFiles, reading: Reading, encoder: ValueEncoder
) -> Dataset:
    size, dead, reaches = len(encoder.columns), tuple[str, ...](), dict[str, tuple[np.ndarray, np.ndarray]]()

    def read(recording: Recording) -> Sampled:
        sampled, lines = files.read(recording.path, encoder.columns)
        reaches[recording.name] = np.array([extremes(track.values[:, 0]) for track in sampled.tracks]), lines
        return replace(sampled, hold=encoder.holds)

    graded = GradedFiles(str(path), recordings, read, reading)
    encoder = replace(encoder, offsets=_each(encoder.offsets, size), scales=_each(encoder.scales, size))
    if encoder.scales:
        encoder = replace(encoder, offsets=encoder.offsets or (0.0,) * size)
    else:
        encoder, dead = with_scales(encoder, graded)
    if (stuck := stuck_signals(encoder, np.array([reach for reach, _ in reaches.values()]))).any():
        names = listed([name for name, is_stuck in zip(encoder.columns, stuck, strict=True) if is_stuck])
        log.warning("%s: these signals are stuck far from their usual values, and send nothing: %s", path, names)
    for reach, _ in reaches.values():
        reach[stuck] = np.nan
    notes = [(name, note) for name, reach in reaches.items() for note in clipping_notes(encoder, *reach)]
    log_notes(str(path), summarised(notes, len(recordings)))
    reading = replace(reading, values=encoder, shape=(size,))
    return replace(graded.dataset(reading, lambda means: to_levels(means, encoder) * ~stuck), dead_columns=dead)


def _delta_modulated(
    path: Path, recordings: list[Recording], files: SignalFiles, reading: Reading, encoder: DeltaEncoder
) -> Dataset:
    dead = tuple[str, ...]()
    if not (encoder.columns and encoder.thresholds):
        columns, variances = survey_columns(encoder.columns, files.peek_all(_surveyed(recordings)), path)
        thresholds, dead = thresholds_of(columns, variances, {one.path: one.label for one in recordings})
        encoder = replace(encoder, columns=columns, thresholds=encoder.thresholds or thresholds)
    encoder = replace(encoder, thresholds=_each(encoder.thresholds, len(encoder.columns)))
    reading = replace(reading, delta=encoder, shape=(2, len(encoder.columns)))
    entries = [file_entry(one, partial(_events, files=files), reading, f"{files.chosen}") for one in recordings]
    entries = [one._replace(passages=partial(_passages, one.recording.path, files, encoder)) for one in entries]
    dataset = collect(str(path), entries, reading, divided=True)
    files.forget()
    return replace(dataset, dead_columns=dead)


def _passages(path: Path, files: SignalFiles, encoder: DeltaEncoder) -> Passages:
    """Return the passages of a table's signals. Its events would not do, since they depend on where it begins."""
    return of_tracks(files.read(path, encoder.columns)[0].tracks)


def _events(path: Path, reading: Reading, files: SignalFiles) -> RawEvents:
    """Read one table, and delta-modulate each of its signals."""
    assert reading.delta is not None
    columns, thresholds, parts = reading.delta.columns, reading.delta.thresholds, []
    sampled, _ = files.read(path, columns, thresholds)
    for channel, ((times_ns, values), threshold) in enumerate(zip(sampled.tracks, thresholds, strict=True)):
        if len(values := values[:, 0]):
            with np.errstate(over="ignore"):
                if np.abs(np.diff(values)).sum() / threshold > MAX_RECORDING_EVENTS / len(columns):
                    raise InputError(
                        f"{path}: {columns[channel]} would give millions of events at a threshold of "
                        f"{threshold:g}. Raise data.threshold, or check that column's unit."
                    )
            event_times, rises = delta_modulate(times_ns, values, threshold)
            parts.append((event_times, np.full(len(rises), channel, np.int32), rises))
    timeline, notes, table = sampled.timeline, sampled.notes, sampled.table
    del sampled  # a day's values are many, and so are its events
    event_times, channels, rises = map(np.concatenate, zip(*parts, strict=True)) if parts else [EMPTY.x] * 3
    duration_ns = timeline.duration_ns and timeline.duration_ns - timeline.period_ns + 1  # up to its last sample
    return RawEvents(event_times, channels, None, rises, duration_ns, notes=notes, table=table, timeline=timeline)


def _each(values: tuple[float, ...], columns: int) -> tuple[float, ...]:
    """Repeat a single number for each column."""
    return values * columns if len(values) == 1 else values
