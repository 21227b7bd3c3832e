"""Reading EDF, EDF+ and BDF files, with their annotations."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedta.readers.annotations import Annotation, annotated
from fedta.readers.channels import Channel, named, recording_of, wall_time, wanted
from fedta.readers.damage import cut_off, decoding
from fedta.readers.edf_header import Header, annotation_files, header_of
from fedta.readers.limits import check_values
from fedta.readers.notes import Note
from fedta.readers.recording import Recording, WallTime
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.read_options import ReadOptions

EDF = "an EDF or BDF file"
TRIGGERS = "Status"  # BioSemi's channel, whose lower 16 bits are the codes of events
UNREADABLE = Note("have annotations that cannot be read, which are left out")

edfio = import_extra("edfio", "signals", "reading EDF and BDF files")


def read(path: Path, options: ReadOptions) -> Recording:
    """Return a file's signals in physical units. Its annotations may be in a file of their own, as hypnograms are."""
    header, file = _opened(path)
    with decoding(path, EDF):
        signals = [signal for signal in file.signals if not (header.is_bdf and signal.label == TRIGGERS)]
        headers = named(path, [signal.label for signal in signals], options)
        chosen, onsets = wanted(path, headers, options), _record_onsets(path, header, file)
        check_values(path, sum(signals[place].samples_per_data_record for place in chosen) * file.num_data_records)
        channels = [_channel(path, signals[place], headers[place], onsets) for place in chosen]
    recording = recording_of(path, channels, options, headers)
    timing = recording.timing._replace(start=_start(file))
    if timing.labels is None:
        try:
            timing = annotated(timing, _annotations(path, header, file))
        except InputError:
            if options.label_column:
                raise
            recording = replace(recording, notes=(*recording.notes, UNREADABLE))
    return replace(recording, timing=timing)


def _opened(path: Path) -> tuple[Header, Any]:
    """Open a file that is as long as it states. The library would read a cut-off one as a shorter recording."""
    with decoding(path, EDF):
        header = header_of(path)
        size, record_bytes = path.stat().st_size - header.size, header.sample_bytes * sum(header.samples)
        records = header.records if header.records > 0 else max(-(-size // record_bytes), 1)  # -1 is for unknown
        if size < records * record_bytes:
            raise cut_off(path, size / (records * record_bytes))
        if size >= (records + 1) * record_bytes:
            raise InputError(f"{path} holds more data than it states, as if its recorder was cut off. Export it again.")
        if header.is_bdf:  # all of which is decoded at once
            check_values(path, size / header.sample_bytes)
        return header, (edfio.read_bdf if header.is_bdf else edfio.read_edf)(path, header_encoding="latin-1")


def _record_onsets(path: Path, header: Header, file: Any) -> np.ndarray | None:
    """Return the second at which each data record begins, if there may be gaps between them."""
    if not file.reserved.startswith(("EDF+D", "BDF+D")):
        return None
    start = header.sample_bytes * sum(header.samples[: header.annotations.index(True)])
    record_bytes, onsets = header.sample_bytes * sum(header.samples), []
    with path.open("rb") as stream:
        for record in range(file.num_data_records):
            stream.seek(header.size + record * record_bytes + start)
            onsets.append(float(re.split(b"[\x14\x15]", stream.read(40))[0]))
    if not (np.diff(onsets) > 0.99 * file.data_record_duration).all():
        raise ValueError("its data records overlap in time")
    return np.array(onsets) - onsets[0]


def _channel(path: Path, signal: Any, header: str, onsets: np.ndarray | None) -> Channel:
    if signal.digital_min == signal.digital_max or signal.physical_min == signal.physical_max:
        unit = ""  # it has no calibration, and the library returns its counts
    else:
        unit = signal.physical_dimension
    rate_hz, each = signal.sampling_frequency, signal.samples_per_data_record
    if not rate_hz > 0:
        raise InputError(f"{path} states no sample rate for {header}. Leave it out of data.columns.")
    samples = None if onsets is None else (onsets[:, None] * rate_hz + np.arange(each)).ravel()
    return Channel(header, unit, rate_hz, signal.data, samples)


def _start(file: Any) -> WallTime | None:
    day = time = None
    with suppress(ValueError):  # either may be anonymised, or be written wrongly
        time = file.starttime
        day = file.startdate
    return wall_time(day, time)


def _annotations(path: Path, header: Header, file: Any) -> list[Annotation]:
    """Return the file's own annotations and those of its companion or, without any, the codes of its triggers."""
    with decoding(path, "an EDF+ file with annotations in UTF-8"):
        found: list[Annotation] = list(file.annotations)
    for companion in _companions(path, header):
        with decoding(companion, "an EDF+ file with annotations in UTF-8"):
            found += _opened(companion)[1].annotations
    if found or not (header.is_bdf and TRIGGERS in file.labels):
        return found
    status = file.signals[file.labels.index(TRIGGERS)]
    codes = status.digital & 0xFFFF
    begins = np.flatnonzero((np.diff(codes, prepend=codes[0]) != 0) & (codes != 0))
    return [(place / status.sampling_frequency, None, str(codes[place])) for place in begins]


def _companions(path: Path, header: Header) -> list[Path]:
    """Return the files of annotations alone that start when this one does, and whose names are most like its own."""
    found = []
    for other, start in annotation_files(path.parent).items():
        if start == header.start:
            rivals = (own for own in path.parent.iterdir() if own.suffix == path.suffix)
            rivals = (own for own in rivals if own not in annotation_files(path.parent))
            shared = {own: len(os.path.commonprefix([own.name, other.name])) for own in rivals}  # noqa: RUF071
            if shared[path] == max(shared.values()):
                found.append(other)
    return found
