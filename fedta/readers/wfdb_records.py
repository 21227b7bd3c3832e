"""Reading a WFDB record, as PhysioNet has them: a header, its signal files, and perhaps annotations."""

import glob
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedta.readers.annotations import OWN, Annotation, annotated
from fedta.readers.channels import Channel, named, recording_of, wall_time, wanted
from fedta.readers.damage import check_not_pointer, cut_off, decoding
from fedta.readers.limits import check_values
from fedta.readers.notes import listed
from fedta.readers.recording import Recording
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.read_options import ReadOptions

SAMPLE_BITS = {
    "8": 8,
    "80": 8,
    "212": 12,
    "310": 32 / 3,
    "311": 32 / 3,
    "16": 16,
    "61": 16,
    "160": 16,
    "24": 24,
    "32": 32,
}
NO_FILE = "~"  # as a segment, it is a gap
UNKNOWN_DEFINITION = re.compile(
    rb"\x00\x58.\xfc## (?!time resolution: [1-9]|annotation type def|end of def)", re.DOTALL
)
CHANGES = {"+", '"'}  # the symbols of a change of rhythm and of a comment, whose text says what begins there

wfdb = import_extra("wfdb", "signals", "reading WFDB records")


def read(path: Path, options: ReadOptions) -> Recording:
    """Return the record that this header or signal file belongs to, in physical units."""
    if path.suffix in (".HEA", ".Hea"):
        raise InputError(f"{path} needs its suffix in lower case, .hea, for the WFDB library to find it. Rename it.")
    path = path.absolute().with_suffix(".hea")  # the library would fetch a name that looks like an address
    if "::" in str(path):
        raise InputError(f"{path} has :: in its path, which the WFDB library takes for an address. Rename it.")
    header = _header(path)
    segments = _segments(path, header)
    own_names = list(dict.fromkeys(key for _, _, segment in segments for key in _keys(segment)))
    headers = named(path, [name for name, _ in own_names], options)
    chosen = [own_names[channel] for channel in wanted(path, headers, options)]
    check_values(path, len(chosen) * (header.sig_len or 0))

    parts: dict[tuple[str, int], list[Channel]] = {key: [] for key in chosen}
    for first, own_path, segment in segments:
        if places := [place for place, key in enumerate(_keys(segment)) if key in parts and segment.sig_len != 0]:
            for place, channel in zip(places, _channels(own_path, segment, places, first), strict=True):
                parts[_keys(segment)[place]].append(channel)
    channels = [_in_one(path, headers[own_names.index(key)], own) for key, own in parts.items() if own]
    if not channels:
        raise InputError(f"{path} states that it holds no samples. Leave it out with data.files.")
    by_channel = options.label_column in headers  # and otherwise it names an annotator
    recording = recording_of(path, channels, options if by_channel else replace(options, label_column=None), headers)

    timing = recording.timing._replace(start=wall_time(header.base_date, header.base_time))
    if not by_channel and (annotator := _annotator(path, options)):
        timing = annotated(timing, _annotations(annotator, header.fs, timing.duration_ns / 1e9))
    return replace(recording, timing=timing)


def _header(path: Path) -> Any:
    check_not_pointer(path)
    with decoding(path, "a WFDB header"):
        header = wfdb.rdheader(str(path.with_suffix("")))
        stated, lines = (
            (header.n_seg, header.seg_name) if hasattr(header, "n_seg") else (header.n_sig, header.file_name)
        )
        if stated != len(lines or ()):
            raise ValueError(f"it describes {len(lines or ())} of its {stated} signals or segments")
    return header


def _segments(path: Path, header: Any) -> list[tuple[int, Path, Any]]:
    """Return each segment's first frame, header file and header. Most records are one segment."""
    if not hasattr(header, "n_seg"):
        return [(0, path, header)]
    segments, first = [], 0
    for name, length in zip(header.seg_name, header.seg_len, strict=True):
        if name != NO_FILE:
            own = _beside(path, f"{name}.hea")
            segments.append((first, own, _header(own)))
        first += length
    return segments


def _keys(header: Any) -> list[tuple[str, int]]:
    """Return each signal's name and the number of its namesakes before it. They identify it in every segment."""
    names = [name or "" for name in header.sig_name or ()]
    return [(name, names[:place].count(name)) for place, name in enumerate(names)]


def _beside(path: Path, name: str) -> Path:
    """Return a file that a header names."""
    if not (file := path.with_name(name)).is_file():
        raise InputError(f"{path} needs the file {name} beside it, which is missing. Copy the whole record.")
    check_not_pointer(file)
    return file


def _channels(path: Path, header: Any, places: list[int], first: int) -> list[Channel]:
    """Decode some signals of a segment that begins at the frame `first`."""
    for name in {header.file_name[place] for place in places}:
        file, own = _beside(path, name), [place for place, other in enumerate(header.file_name) if other == name]
        bits = sum(SAMPLE_BITS.get(header.fmt[place], 0) * (header.samps_per_frame[place] or 1) for place in own)
        stated = (header.byte_offset[own[0]] or 0) + math.floor(bits * (header.sig_len or 0) / 8)
        if file.stat().st_size < stated:
            raise cut_off(file, file.stat().st_size / stated)
        check_values(file, len(places) * file.stat().st_size * 8 // (bits or math.inf))
    with decoding(path, "a WFDB record"):
        record = wfdb.rdrecord(str(path.with_suffix("")), channels=places, smooth_frames=False)
    return [
        Channel("", unit, record.fs * each, values, first * each + np.arange(len(values)))
        for unit, each, values in zip(record.units, record.samps_per_frame, record.e_p_signal, strict=True)
    ]


def _in_one(path: Path, header: str, parts: list[Channel]) -> Channel:
    """Join the segments of one signal."""
    if len({(part.unit, part.rate_hz) for part in parts}) > 1:
        raise InputError(
            f"{path}: {header} changes its unit or rate between segments. Name the segments in data.files."
        )
    samples = np.concatenate([part.samples for part in parts])
    return parts[0]._replace(header=header, values=np.concatenate([part.values for part in parts]), samples=samples)


def _annotator(path: Path, options: ReadOptions) -> Path | None:
    """Return the file of annotations that data.label_column names by its suffix, or else the reference's, .atr."""
    stated = None if options.label_column in (None, OWN) else str(options.label_column).lstrip(".")
    if (file := path.with_name(f"{path.stem}.{stated or 'atr'}")).is_file():
        return file
    if options.label_column is None:
        return None
    others = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    others = [
        file for file in others if file.suffix[1:].isalnum() and file.suffix not in (".hea", ".dat", ".mat", ".xws")
    ]
    if len(others) == 1 and not stated:
        return others[0]
    if options.scoring:
        return None
    hint = "Leave the record out with data.files."
    if others:
        hint = f"Set data.label_column to the annotator's suffix: {listed([file.suffix[1:] for file in others])}."
    raise InputError(f"{path} has no annotations in {path.stem}.{stated or 'atr'}. {hint}")


def _annotations(path: Path, rate_hz: float, seconds: float) -> list[Annotation]:
    """Return each annotation's symbol as a point or, in a file of changes alone, its text as a span until the next."""
    check_not_pointer(path)
    with decoding(path, "a file of WFDB annotations"):
        if not (content := path.read_bytes()).endswith(b"\0\0"):
            raise ValueError("it lacks its end mark")
        if UNKNOWN_DEFINITION.search(content):  # on which the library would never return
            raise InputError(f"{path} begins with a comment after ## that cannot be read. Write it without that.")
        found = wfdb.rdann(str(path.with_suffix("")), path.suffix[1:])
    onsets = found.sample / (found.fs or rate_hz)
    texts = [text.strip("(\0 ") for text in found.aux_note]
    if set(found.symbol) <= CHANGES and any(texts):
        spans = zip(onsets, np.diff(onsets, append=seconds), texts, strict=True)
        return [(onset, duration, text) for onset, duration, text in spans if duration > 0]
    return [(onset, None, str(symbol)) for onset, symbol in zip(onsets, found.symbol, strict=True)]
