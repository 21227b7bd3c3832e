"""The `audio` source: WAV and FLAC files at any sample rate."""

import os
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.encoders.log_mel import LogMel
from fedta.data.encoders.values import rounded
from fedta.data.files.folders import AUDIO, Recording, find_recordings
from fedta.data.files.graded import GradedFiles, Sampled, Track
from fedta.data.files.splits import assign_splits
from fedta.data.limits import check_steps
from fedta.data.notes import Note
from fedta.data.windows import Timeline
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.inputs import AudioEncoder

BLOCK_SAMPLES = 1 << 18
RATES_HZ = range(1_000, 768_001)
UNKNOWN_SIZE = 0x7FFF0000  # a program that writes to a pipe states this size, or a larger one
SILENT = Note("are silent")
NARROW = "have a sample rate too low for the highest bands, which stay silent"
LOUD = Note("exceed full scale by far", cure="Save them as integers, or as floats between -1 and 1.")
CANCELLED = Note("have channels that cancel when they are averaged", cure="Save one channel alone.")


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open a folder of audio files, or one file."""
    assert path is not None
    import_extra("soundfile", "audio", "reading audio")
    encoder = reading.audio or AudioEncoder()
    reading = replace(reading, audio=encoder, shape=(encoder.bands,))
    recordings, reading = assign_splits(str(path), find_recordings(path, AUDIO, reading), reading, lambda _: ())
    return GradedFiles(str(path), recordings, partial(_read, reading=reading), reading).dataset(reading, rounded)


def _read(recording: Recording, reading: Reading) -> Sampled:
    """Decode one file, average its channels, and pass it through the front end."""
    import soundfile

    path, encoder = recording.path, reading.audio
    assert encoder is not None
    _check_wav_size(path)
    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            rate_hz, stated = file.samplerate, file.frames
            if rate_hz not in RATES_HZ:
                raise InputError(f"{path} has a sample rate of {rate_hz} Hz, and audio needs 1 to 768 kHz.")
            front_end, parts, count, mono_peak, peak = LogMel(encoder, rate_hz), [], 0, 0.0, 0.0
            while len(block := file.read(BLOCK_SAMPLES, always_2d=True)):
                if not np.isfinite(block).all():
                    raise InputError(f"{path} holds samples that are NaN or infinite. Export it again.")
                count, mono = count + len(block), block.mean(axis=1)
                check_steps(count * 1e9 / rate_hz, reading.dt_ns, path, most=reading.most_steps)
                peak, mono_peak = max(peak, np.abs(block).max()), max(mono_peak, np.abs(mono).max())
                parts.append(front_end.push(mono))
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"{path} is damaged or cut off, or is no WAV or FLAC file ({cause}).") from None
    if not count:
        raise InputError(f"{path} holds no audio. If its recorder stopped early, it may be cut off. Remove it.")
    if count < stated < 2**62:
        raise _cut_off(path, count / stated)
    hop_ns, duration_ns = encoder.hop_samples * 10**9 / encoder.rate_hz, count * 10**9 // rate_hz
    levels = np.concatenate([*parts, front_end.push(np.zeros(int(hop_ns * rate_hz / 1e9) + 1))])  # the last hop
    notes = [SILENT] * (not peak) + [LOUD] * bool(peak > 10) + [CANCELLED] * bool(mono_peak < peak / 20)
    notes += [Note(NARROW, (f"{rate_hz} Hz",))] * (rate_hz < 2 * encoder.high_hz)
    times_ns = np.rint(np.arange(len(levels)) * hop_ns).astype(np.int64)
    return Sampled([Track(times_ns, levels)], Timeline(duration_ns), tuple(notes), hold=True)


def _check_wav_size(path: Path) -> None:
    """Refuse a WAV file whose header states more or less audio than it holds. libsndfile would read it in silence."""
    with path.open("rb") as file:
        size, large = os.fstat(file.fileno()).st_size, 0
        if file.read(12)[:4] not in (b"RIFF", b"RF64"):
            return
        while len(head := file.read(8)) == 8:
            (name, stated), start = struct.unpack("<4sI", head), file.tell()
            if name == b"ds64":
                large = int.from_bytes(file.read(16)[8:], "little")
            if name == b"data" and (stated := large or stated * (stated < UNKNOWN_SIZE)):
                if stated > size - start:
                    raise _cut_off(path, (size - start) / stated)
                file.seek(start + stated)
                following = file.read(4).lstrip(b"\0")[:3]  # the name of a chunk or a tag, if the file goes on
                if size - file.tell() > max(1000, stated / 20) and not following.replace(b"_", b"").isalnum():
                    raise InputError(
                        f"{path} holds more audio than it states, as if its recorder was cut off. Export it again."
                    )
            if name == b"data":
                return
            file.seek(start + stated + stated % 2)


def _cut_off(path: Path, share: float) -> InputError:
    return InputError(f"{path} is cut off: it holds {share:.1%} of the audio that it states. Copy it again.")
