"""The `signals` source: sampled sensors, with a table for each recording."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from fedta.data import Reading
from fedta.data.binning import Events, span_binner
from fedta.data.cache import file_stamp
from fedta.data.dataset import Dataset
from fedta.data.erased import check_not_erased
from fedta.data.files.collect import Entry, collect
from fedta.data.files.folders import RecordingFile, find_recordings
from fedta.data.files.graded import GradedFiles, Track, span_means
from fedta.data.files.signal_faults import examine_all, faults_of
from fedta.data.files.signal_files import SignalFiles, is_private, tracks_of
from fedta.data.files.signal_scales import with_scales
from fedta.data.files.signal_survey import surveyed
from fedta.data.files.splits import assign_splits
from fedta.data.passages import Passages, of_tracks
from fedta.data.repair import Rows, SignalEncoder, repaired
from fedta.data.windows import Binner
from fedta.encoders.delta import delta_modulate, floods
from fedta.encoders.means import to_levels
from fedta.readers import Recording, suffixes
from fedta.readers.recording import Coordinates
from fedta_hardware.inputs import DeltaEncoder, ValueEncoder
from fedta_sim.frames import Indices


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open a folder of sampled signals. What the encoder leaves unset is found from the training recordings."""
    assert path is not None
    encoder, found = reading.signal or ValueEncoder(), find_recordings(path, suffixes("signals"), reading)
    files = SignalFiles(reading, chosen=bool(encoder.columns))

    def column_labels(index: int) -> Collection[str]:
        opened = files.peek(found[index].path)
        return set(opened.timing.labels.names.tolist()) if opened and opened.timing.labels else ()

    recordings, reading = assign_splits(str(path), found, reading, column_labels)
    encoder, dead = surveyed(encoder, recordings, files, path)
    # Only rows can be encoded sample by sample, as a private run needs, or show that a sensor is frozen.
    if isinstance(encoder, DeltaEncoder) and not reading.private and reading.role != "scoring":
        dataset = _from_events(str(path), recordings, files, _with_encoder(reading, encoder))
    else:
        dataset = _from_rows(str(path), recordings, files, reading, encoder)
    files.forget()
    check_not_erased(dataset)
    return replace(dataset, dead_columns=dead or dataset.dead_columns)


def _from_rows(
    name: str, recordings: list[RecordingFile], files: SignalFiles, reading: Reading, encoder: SignalEncoder
) -> Dataset:
    """Return a data set that keeps each recording's rows, and encodes them for any time step."""
    graded, dead = GradedFiles(name, recordings, partial(files.read, encoder=encoder), reading), tuple[str, ...]()
    if isinstance(encoder, ValueEncoder) and not encoder.scales:
        encoder, dead = with_scales(encoder, graded)
    reading = _with_encoder(reading, encoder)
    frozen = examine_all(graded, reading)

    def binner(index: int) -> Binner:
        rows = graded.sampled(index).rows
        if is_private(recordings[index], reading):
            return partial(_span_alone, rows, encoder)
        return _binner(rows, encoder)

    dataset = graded.dataset(reading, binner)
    return replace(dataset, test=dataset.test and replace(dataset.test, frozen=frozen), dead_columns=dead)


def _binner(rows: Rows, encoder: SignalEncoder) -> Binner:
    """Return the function that encodes any span of these rows."""
    tracks = tracks_of(repaired(rows, encoder).rows)
    if isinstance(encoder, DeltaEncoder):
        times_ns, columns, rises = _modulated(tracks, encoder)
        return span_binner(Events(times_ns, rises.astype(np.int64) * len(tracks) + columns), 2 * len(tracks))
    return lambda *span: to_levels(span_means(tracks, span, encoder.holds), encoder)


def _span_alone(
    rows: Rows, encoder: SignalEncoder, start_ns: int, end_ns: int, dt_ns: int
) -> np.ndarray | sparse.sparray:
    """Encode a span as if its rows were the whole recording. One private sample must not change another's input."""
    own = rows.select(slice(*np.searchsorted(rows.times_ns, [start_ns, end_ns])))
    return _binner(own, encoder)(start_ns, end_ns, dt_ns)


def _from_events(name: str, recordings: list[RecordingFile], files: SignalFiles, reading: Reading) -> Dataset:
    """Return a data set that keeps each recording's events from delta modulation, and can cache their frames."""
    encoder = reading.delta
    assert encoder is not None

    def events(recording: RecordingFile) -> Recording:
        signals = files.read(recording, encoder)
        notes, timing = (*signals.notes, *faults_of(recording, signals, reading).notes), signals.timing
        times_ns, columns, rises = _modulated(signals.tracks, encoder)
        return Recording(timing, times_ns, events=Coordinates(columns, p=rises), notes=notes, table=signals.table)

    def passages(
        recording: RecordingFile,
    ) -> Passages:  # of the values: events depend on where a recording begins
        return of_tracks(files.read(recording, encoder).tracks)

    entries = [
        Entry(one, partial(events, one), f"{file_stamp(one.path)}{files.chosen}", partial(passages, one))
        for one in recordings
    ]
    return collect(name, entries, reading, divided=True)


def _modulated(tracks: Sequence[Track], encoder: DeltaEncoder) -> tuple[Indices, Indices, Indices]:
    """Return the time and the column of each event, and whether it is a rise.

    A column that would flood the memory sends nothing. Unless it is private, it has been refused before.
    """
    parts = [(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int8))]
    for column, ((times_ns, values), threshold) in enumerate(zip(tracks, encoder.thresholds, strict=True)):
        if len(values) and not floods(values[:, 0], threshold, len(tracks)):
            event_times, rises = delta_modulate(times_ns, values[:, 0], threshold)
            parts.append((event_times, np.full(len(rises), column, np.int32), rises))
    times_ns, columns, rises = map(np.concatenate, zip(*parts, strict=True))
    return times_ns, columns, rises


def _with_encoder(reading: Reading, encoder: SignalEncoder) -> Reading:
    if isinstance(encoder, DeltaEncoder):
        return replace(reading, delta=encoder, shape=(2, len(encoder.columns)))
    return replace(reading, values=encoder, shape=(len(encoder.columns),))
