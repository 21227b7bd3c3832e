"""Reading WAV and FLAC files, at any sample rate."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedta.readers.limits import check_length
from fedta.readers.notes import Note
from fedta.readers.recording import NO_TIMES, Recording, Sound, Timing
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.read_options import ReadOptions

BLOCK_SAMPLES = 1 << 18
RATES_HZ = range(1_000, 768_001)
UNKNOWN_SIZE = 0x7FFF0000  # a program that writes to a pipe states this size, or a larger one
SILENT = Note("are silent")

soundfile = import_extra("soundfile", "audio", "reading audio")


def read(path: Path, options: ReadOptions) -> Recording:
    """Check all of a file's samples, and keep none of them."""
    check_wav_size(path)
    with _opened(path) as file:
        rate_hz, stated = file.samplerate, file.frames
        count, peak, sum_peak = 0, 0.0, 0.0
        while len(block := file.read(BLOCK_SAMPLES, always_2d=True)):
            if not np.isfinite(block).all():
                raise InputError(f"{path} holds samples that are NaN or infinite. Export it again.")
            count += len(block)
            check_length(count * 1e9 / rate_hz, options, path)
            peak, sum_peak = max(peak, np.abs(block).max()), max(sum_peak, np.abs(block.sum(axis=1)).max())
    if not count:
        raise InputError(f"{path} holds no audio. If its recorder stopped early, it may be cut off. Remove it.")
    if count < stated < 2**62:
        raise _cut_off(path, count / stated)
    if sum_peak < peak / 20:
        raise InputError(f"{path} has channels that cancel when they are averaged. Save one channel alone.")
    sound = Sound(rate_hz, float(peak), partial(_blocks, path))
    return Recording(Timing(count * 10**9 // rate_hz), NO_TIMES, sound=sound, notes=() if peak else (SILENT,))


def _blocks(path: Path, start_ns: int = 0, end_ns: int = 2**62) -> Iterator[np.ndarray]:
    """Yield the mean of a file's channels between two times."""
    with _opened(path) as file:
        place, end = (-(-time_ns * file.samplerate // 10**9) for time_ns in (start_ns, end_ns))
        if place:
            file.seek(place)
        while len(block := file.read(min(BLOCK_SAMPLES, end - place), always_2d=True)):
            place += len(block)
            yield block.mean(axis=1)


class _InOrder(soundfile.SoundFile):  # type: ignore[name-defined]
    """soundfile seeks after each read, which fails at the end of a FLAC file that does not state its length."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Open a file, and name it in any error of the decoder."""
    try:
        with path.open("rb") as stream, _InOrder(stream) as file:
            if file.samplerate not in RATES_HZ:
                raise InputError(f"{path} has a sample rate of {file.samplerate} Hz, and audio needs 1 to 768 kHz.")
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"{path} is damaged or cut off, or is no WAV or FLAC file ({cause}).") from None


def check_wav_size(path: Path) -> None:
    """Refuse a WAV file whose header states more or less audio than it holds. libsndfile would read it in silence."""
    with path.open("rb") as file:
        size, large = os.fstat(file.fileno()).st_size, 0
        if file.read(12)[:4] not in (b"RIFF", b"RF64"):
            return
        while len(head := file.read(8)) == 8:
            (name, stated), start = struct.unpack("<4sI", head), file.tell()
            if name == b"data":
                break
            if name == b"ds64":  # RF64 states the audio's size here
                large = int.from_bytes(file.read(16)[8:], "little")
            file.seek(start + stated + stated % 2)
        if len(head) < 8 or not (large or 0 < stated < UNKNOWN_SIZE):
            return
        stated = large or stated
        if stated > size - start:
            raise _cut_off(path, (size - start) / stated)
        file.seek(start + stated)
        following = file.read(4).lstrip(b"\0")[:3]  # the name of a chunk or a tag, if the file goes on
        if size - file.tell() > max(1000, stated / 20) and not following.replace(b"_", b"").isalnum():
            raise InputError(
                f"{path} holds more audio than it states, as if its recorder was cut off. Export it again."
            )


def _cut_off(path: Path, share: float) -> InputError:
    return InputError(f"{path} is cut off: it holds {share:.1%} of the audio that it states. Copy it again.")
