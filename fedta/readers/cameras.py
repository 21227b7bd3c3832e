"""Reading an event camera's own formats: AEDAT 2 here, and the others with Faery."""

import re
from dataclasses import replace
from math import lcm
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fedta.readers.events import from_arrays, with_sensor
from fedta.readers.recording import Recording
from fedta.readers.tables.times import SHIFTED
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.read_options import ReadOptions

CAMERA_START_US = 100_000  # a sensor sends noise all the time, so a later first event means that its clock ran before
UNKNOWN_SIZE = 65535
AEDAT_2 = np.dtype([("address", ">u4"), ("microseconds", ">u4")])
EVENTS = np.dtype([("t", "i8"), ("x", "u2"), ("y", "u2"), ("on", "?")])
TIME_HIGH = 0x8  # the type of EVT 3's word that holds the upper 12 bits of the time
Sensor = tuple[int, int, int] | None


def read(path: Path, options: ReadOptions) -> Recording:
    """Return a camera's events. If its clock ran before the recording, the first event is time zero."""
    events, sensor = read_camera_file(path)
    late = len(events) > 0 and events["t"].min() > CAMERA_START_US
    origin_us = int(events["t"].min()) if late else 0
    if options.private_hop_ns:
        origin_us -= origin_us % (lcm(options.private_hop_ns, 1000) // 1000)
    arrays = {"t_us": events["t"] - origin_us, "x": events["x"], "y": events["y"], "p": events["on"]}
    recording = with_sensor(from_arrays(arrays, path, options, known=True), sensor)
    notes = (*recording.notes, SHIFTED) if late else recording.notes
    return replace(recording, timing=recording.timing._replace(origin_ns=1e3 * origin_us), notes=notes)


def read_camera_file(path: Path) -> tuple[np.ndarray, Sensor]:
    """Return the events, with the fields t in microseconds, x, y and on; and the sensor's shape, if it is stated."""
    with path.open("rb") as file:
        head = file.read(1 << 16)
    if head.startswith(b"#!AER-DAT") and not head.startswith(b"#!AER-DAT4"):
        return _read_aedat_2(path)
    faery = import_extra("faery", "datasets", f"Reading {path.suffix} files")
    with TemporaryDirectory() as folder:
        readable = path
        if fixed := _fixed_for_faery(path, head):
            readable = Path(folder) / path.name
            readable.write_bytes(fixed)
        try:
            stream = faery.events_stream_from_file(readable, dimensions_fallback=(UNKNOWN_SIZE, UNKNOWN_SIZE))
            events, (width, height) = stream.to_array(), stream.dimensions()
        except Exception as error:  # it has no class of errors of its own
            raise InputError(f"{path} is damaged, or is not a camera's file ({error})") from None
    return events, None if width == UNKNOWN_SIZE else (2, height, width)


def aedat_2_records(path: Path) -> tuple[bytes, np.ndarray]:
    """Return the header of an AEDAT 2 file, and its records, whose addresses each sensor lays out in its own way."""
    raw = path.read_bytes()
    if (header := re.match(rb"#!AER-DAT2.*\n(#[^\0\n]*\n)*", raw)) is None:
        raise InputError(f"{path} is damaged, or is not in AEDAT 2. Convert other versions to .aedat4.")
    if (len(raw) - header.end()) % AEDAT_2.itemsize:
        raise InputError(f"{path} is damaged: it ends within an event")
    return header[0], np.frombuffer(raw, AEDAT_2, offset=header.end())


def _read_aedat_2(path: Path) -> tuple[np.ndarray, Sensor]:
    """Read a DVS128's or a DAVIS's events, with the coordinates as the file holds them."""
    header, records = aedat_2_records(path)
    address = records["address"].astype(np.int64)
    chip = re.search(rb"(?m)^# *AEChip: *(\S+)", header)
    if chip and b"davis" in chip[1].lower():
        kept = (address >> 31 == 0) & (address >> 10 & 1 == 0)  # and not frames, motion sensors or triggers
        x, y, on = address >> 12 & 1023, address >> 22 & 511, address >> 11 & 1
    elif (address >> 16 == 0).all() and (not chip or b"128" in chip[1]):
        kept = address >> 15 == 0
        x, y, on = address >> 1 & 127, address >> 8 & 127, 1 - (address & 1)
    else:
        raise InputError(f"{path} is from a sensor other than a DVS128 or a DAVIS. Convert it to .aedat4.")
    events = np.empty(np.count_nonzero(kept), EVENTS)
    events["t"] = np.unwrap(records["microseconds"][kept].astype(np.int64), period=2**32)
    events["x"], events["y"], events["on"] = x[kept], y[kept], on[kept]
    return events, None


def _fixed_for_faery(path: Path, head: bytes) -> bytearray | None:
    """Return the contents of a Prophesee file in a form that Faery reads rightly, or None if it does so already."""
    header = re.match(rb"(?:% .*\n)*?% end\r?\n|(?:% .*\n)*", head)
    assert header is not None
    start, suffix = header.end(), path.suffix.lower()
    if suffix == ".dat" and head[start : start + 2] == b"\x00\x08":
        # Prophesee's tools write contrast events as type 0, which Faery takes for events without a polarity.
        raw = bytearray(path.read_bytes())
        raw[start] = 12
        return raw
    if suffix == ".raw" and re.search(rb"(?i)% (evt 3|format evt3)", header[0]):
        words = np.frombuffer(head, "<u2", (len(head) - start) // 2, start)
        # Faery's clock starts at 0, and takes a first time close to the wrap for a small step back.
        times = words[words >> 12 == TIME_HIGH] & 0xFFF
        if len(times) and times[0] >= 0x800:
            raw = bytearray(path.read_bytes())
            words = np.frombuffer(raw, "<u2", (len(raw) - start) // 2, start)
            high = words >> 12 == TIME_HIGH
            words[high] = TIME_HIGH << 12 | (words[high] - times[0] + 0x400) & 0xFFF
            return raw
    return None
