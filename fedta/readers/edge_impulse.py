"""Reading Edge Impulse's recordings, as JSON or as CBOR, and the files in which its exports list their labels."""

import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedta.readers.annotations import annotated
from fedta.readers.channels import Channel, named, recording_of
from fedta.readers.damage import decoding, unreadable
from fedta.readers.recording import Recording
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.read_options import ReadOptions

SUFFIXES = (".json", ".cbor")
MAX_BYTES = 256 << 20  # since each number becomes an object
SPLITS = {"training": "train", "testing": "test", "validation": "validation"}
KEYS = {"interval_ms", "sensors", "values"}


class Entry(NamedTuple):
    """What an export says of one recording."""

    split: str | None
    label: str | None
    segments: list[tuple[int, int, str]]  # of one with several labels: each one's first and last row, and its name


def read(path: Path, options: ReadOptions) -> Recording:
    """Return a recording's sensors, with its labelled segments as annotations."""
    payload = _payload(path)
    with decoding(path, "an Edge Impulse recording"):
        sensors, rate_hz = payload["sensors"], 1000 / float(payload["interval_ms"])
        headers = named(path, [str(sensor["name"]) for sensor in sensors], options)
        units = [str(sensor.get("units") or "") for sensor in sensors]
        rows = np.array(payload["values"], float)
        if not rows.size or rows.size != len(rows) * len(sensors):
            raise InputError(f"{path} needs rows of values with a number for each of its {len(sensors)} sensors.")
    columns = zip(headers, units, rows.reshape(len(rows), -1).T, strict=True)
    recording = recording_of(path, [Channel(header, unit, rate_hz, own) for header, unit, own in columns], options)
    if recording.timing.labels or not (entry := entry_of(path)):
        return recording
    segments = [(0, len(rows) - 1, entry.label)] if entry.label else entry.segments
    spans = [(first / rate_hz, (last + 1 - first) / rate_hz, name) for first, last, name in segments]
    return replace(recording, timing=annotated(recording.timing, spans))


def entry_of(path: Path) -> Entry | None:
    """Return what the export's list says of a recording. That is in its folder, or in the one above."""
    path = path.absolute()
    for listing in (
        path.with_name("structured_labels.labels"),
        *(folder / "info.labels" for folder in path.parents[:2]),
    ):
        if listing.is_file() and (entry := _entries(listing, listing.stat().st_mtime_ns).get(path)):
            return entry
    return None


def label_in_name(path: Path) -> str | None:
    """Return the label with which Edge Impulse begins a file's name, as in wave.3k1q0f.cbor."""
    return path.name.partition(".")[0] if path.suffix.lower() in SUFFIXES and "." in path.stem else None


def _payload(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for JSON and CBOR. Split it.")
    loads = json.loads if path.suffix.lower() == ".json" else import_extra("cbor2", "signals", "reading CBOR").loads
    with decoding(path, "an Edge Impulse recording"):
        content = loads(path.read_bytes())
    payload = content.get("payload", content) if isinstance(content, dict) else None
    if isinstance(payload, dict) and payload.keys() >= KEYS:
        return payload
    if loads is not json.loads:  # nearly any bytes begin with some CBOR value
        raise unreadable(path, "an Edge Impulse recording", "it has no payload")
    raise InputError(
        f"{path} is JSON, but no Edge Impulse recording, whose payload has interval_ms, sensors and values. Export it "
        "as CSV, with a row for each time."
    )


@lru_cache(maxsize=8)  # each recording asks. The time of change only tells that the list is the same
def _entries(listing: Path, changed_ns: int) -> dict[Path, Entry]:
    entries = {}
    with decoding(listing, "Edge Impulse's list of labels"):
        content = json.loads(listing.read_bytes())
        for name, segments in content.get("structuredLabels", {}).items():
            entries[listing.parent / name] = Entry(None, None, _segments(segments))
        for file in content.get("files", ()):
            label = file.get("label") or {}
            name = str(label["label"]) if label.get("type") == "label" else None
            entry = Entry(SPLITS.get(file.get("category")), name, _segments(label.get("labels", [])))
            entries[listing.parent / file["path"].replace("\\", "/")] = entry
    if any(entry.segments for entry in entries.values()):  # then all labels are annotations, and none is a file's
        whole = {path: entry for path, entry in entries.items() if entry.label}
        entries |= {path: Entry(entry.split, None, [(0, MAX_BYTES, str(entry.label))]) for path, entry in whole.items()}
    return entries


def _segments(listed: list[dict[str, Any]]) -> list[tuple[int, int, str]]:
    return [(int(one["startIndex"]), int(one["endIndex"]), str(one["label"])) for one in listed]
