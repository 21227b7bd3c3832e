"""The `audio` source: WAV and FLAC files at any sample rate."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedta.data import Reading
from fedta.data.cut_recordings import CutRecordings
from fedta.data.dataset import Dataset
from fedta.data.encoders.log_mel import LogMel
from fedta.data.encoders.values import rounded, step_edges, step_means
from fedta.data.files.folders import AUDIO, Recording, find_recordings
from fedta.data.files.graded import GradedFiles, Sampled, Track
from fedta.data.files.splits import assign_splits
from fedta.data.limits import check_steps
from fedta.data.notes import Note
from fedta.data.passages import Passages, concatenated, of_rows
from fedta.data.windows import Timeline
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.inputs import AudioEncoder

if TYPE_CHECKING:
    from soundfile import SoundFile

BLOCK_SAMPLES = 1 << 18
RATES_HZ = range(1_000, 768_001)
UNKNOWN_SIZE = 0x7FFF0000  # a program that writes to a pipe states this size, or a larger one
SILENT = Note("are silent")
NARROW = "have a sample rate too low for the highest bands, which stay silent"
LOUD = Note("exceed full scale by far", cure="Save them as integers, or as floats between -1 and 1.")


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open a folder of audio files, or one file."""
    assert path is not None
    import_extra("soundfile", "audio", "reading audio")
    encoder = reading.audio or AudioEncoder()
    reading = replace(reading, audio=encoder, shape=(encoder.bands,))
    recordings, reading = assign_splits(str(path), find_recordings(path, AUDIO, reading), reading, lambda _: ())
    files = GradedFiles(str(path), recordings, partial(_read, reading=reading), reading)
    dataset = files.dataset(reading, rounded)
    for split in (dataset.train, dataset.test):
        if isinstance(split, CutRecordings):
            split.passages = lambda index: _passages(recordings[index].path)
    # The test set is public, and is read as `fedta simulate` will read it.
    if reading.private and isinstance(dataset.train, CutRecordings):
        dataset.train.binner = lambda index: partial(_span_alone, recordings[index].path, encoder)
    return dataset


def _read(recording: Recording, reading: Reading) -> Sampled:
    """Decode one file, average its channels, and pass it through the front end."""
    path, encoder = recording.path, reading.audio
    assert encoder is not None
    _check_wav_size(path)
    with _opened(path) as file:
        rate_hz, stated = file.samplerate, file.frames
        front_end, parts, count, sum_peak, peak = LogMel(encoder, rate_hz), [], 0, 0.0, 0.0
        while len(block := file.read(BLOCK_SAMPLES, always_2d=True)):
            if not np.isfinite(block).all():
                raise InputError(f"{path} holds samples that are NaN or infinite. Export it again.")
            count += len(block)
            check_steps(count * 1e9 / rate_hz, reading.dt_ns, path, most=reading.most_steps)
            peak, sum_peak = max(peak, np.abs(block).max()), max(sum_peak, np.abs(block.sum(axis=1)).max())
            parts.append(front_end.push(block.mean(axis=1)))
    if not count:
        raise InputError(f"{path} holds no audio. If its recorder stopped early, it may be cut off. Remove it.")
    if count < stated < 2**62:
        raise _cut_off(path, count / stated)
    if sum_peak < peak / 20:
        raise InputError(f"{path} has channels that cancel when they are averaged. Save one channel alone.")
    notes = [] if peak else [SILENT]
    if peak > 10 and not encoder.gain_control:
        notes.append(LOUD)
    if rate_hz < 2 * encoder.high_hz:
        notes.append(Note(NARROW, (f"{rate_hz} Hz",)))
    track = _track([*parts, front_end.finish()], encoder)
    return Sampled([track], Timeline(count * 10**9 // rate_hz), tuple(notes), hold=True)


def _span_alone(path: Path, encoder: AudioEncoder, start_ns: int, end_ns: int, dt_ns: int) -> np.ndarray:
    """Return the input [step, band] for a span of a file, as if the span were the whole file.

    The front end remembers what came before, and one private sample must not change another's input.
    """
    with _opened(path) as file:
        first, end = (-(-time_ns * file.samplerate // 10**9) for time_ns in (start_ns, end_ns))
        file.seek(first)
        sound, front_end = file.read(end - first, always_2d=True).mean(axis=1), LogMel(encoder, file.samplerate)
    track = _track([front_end.push(sound), front_end.finish()], encoder)
    return rounded(step_means(*track, step_edges(0, end_ns - start_ns, dt_ns), True))


def _passages(path: Path) -> Passages:
    """Return the passages of a file's sound. Its bands would not do, since they depend on where it begins."""
    parts, count = [], 0
    with _opened(path) as file:
        while len(block := file.read(BLOCK_SAMPLES, always_2d=True)):
            times_ns = (count + np.arange(len(block))) * 10**9 // file.samplerate
            parts.append(of_rows(times_ns, block.mean(axis=1, keepdims=True), keep_one_in=64))
            count += len(block)
    return concatenated(parts)


def _track(parts: list[np.ndarray], encoder: AudioEncoder) -> Track:
    """Join the front end's frames, and give each the time at which its hop begins."""
    levels, hop_ns = np.concatenate(parts), encoder.hop_samples * 10**9 / encoder.rate_hz
    return Track(np.rint(np.arange(len(levels)) * hop_ns).astype(np.int64), levels)


@contextmanager
def _opened(path: Path) -> Iterator["SoundFile"]:
    """Open a file, and name it in any error of the decoder."""
    import soundfile

    class InOrder(soundfile.SoundFile):
        """soundfile seeks after each read, which fails at the end of a FLAC file that does not state its length."""

        def seekable(self) -> bool:
            return False

    try:
        with path.open("rb") as stream, InOrder(stream) as file:
            if file.samplerate not in RATES_HZ:
                raise InputError(f"{path} has a sample rate of {file.samplerate} Hz, and audio needs 1 to 768 kHz.")
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"{path} is damaged or cut off, or is no WAV or FLAC file ({cause}).") from None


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
