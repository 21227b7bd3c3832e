"""The `audio` source: WAV and FLAC files at any sample rate."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.files.folders import RecordingFile, find_recordings
from fedta.data.files.graded import GradedFiles, Sampled, Track, span_means
from fedta.data.files.splits import assign_splits
from fedta.data.passages import Passages, concatenated, of_rows
from fedta.data.windows import Binner
from fedta.encoders.log_mel import LogMel
from fedta.encoders.means import rounded, step_edges, step_means
from fedta.readers import read, suffixes
from fedta.readers.notes import Note
from fedta.readers.recording import Sound
from fedta_hardware.errors import import_extra
from fedta_hardware.inputs import AudioEncoder

NARROW = "have a sample rate too low for the highest bands, which stay silent"
LOUD = Note("exceed full scale by far", hint="Save them as integers, or as floats between -1 and 1.")


def load(path: Path | None, reading: Reading) -> Dataset:
    """Open a folder of audio files, or one file."""
    assert path is not None
    import_extra("soundfile", "audio", "reading audio")
    encoder = reading.audio or AudioEncoder()
    reading = replace(reading, audio=encoder, shape=(encoder.bands,))
    recordings, reading = assign_splits(
        str(path), find_recordings(path, suffixes("audio"), reading), reading, lambda _: ()
    )
    files = GradedFiles(str(path), recordings, partial(_read, reading=reading), reading)

    def sound(index: int) -> Sound:
        found = files.sampled(index).sound
        assert found is not None
        return found

    def binner(index: int) -> Binner:
        # The test set is public, and is read as `fedta simulate` will read it.
        if reading.private and recordings[index].split != "test":
            return partial(_span_alone, sound(index), encoder)
        sampled = files.sampled(index)
        return lambda *span: rounded(span_means(sampled.tracks, span, sampled.hold))

    return files.dataset(reading, binner, lambda index: _passages(sound(index)))


def _read(recording: RecordingFile, reading: Reading) -> Sampled:
    """Decode one file, average its channels, and pass it through the front end."""
    path, encoder = recording.path, reading.audio
    assert encoder is not None
    opened = read(path, reading.read_options)
    assert opened.sound is not None
    rate_hz, peak, notes = opened.sound.rate_hz, opened.sound.peak, list(opened.notes)
    if peak > 10 and not encoder.gain_control:
        notes.append(LOUD)
    if rate_hz < 2 * encoder.high_hz:
        notes.append(Note(NARROW, (f"{rate_hz} Hz",)))
    return Sampled([_track(opened.sound, encoder)], opened.timing, tuple(notes), hold=True, sound=opened.sound)


def _span_alone(sound: Sound, encoder: AudioEncoder, start_ns: int, end_ns: int, dt_ns: int) -> np.ndarray:
    """Return the input [step, band] for a span of a file, as if the span were the whole file.

    The front end remembers what came before, and one private sample must not change another's input.
    """
    track = _track(sound, encoder, start_ns, end_ns)
    return rounded(step_means(*track, step_edges(0, end_ns - start_ns, dt_ns), True))


def _passages(sound: Sound) -> Passages:
    """Return the passages of a file's sound. Its bands would not do, since they depend on where it begins."""
    parts, count = [], 0
    for block in sound.blocks():
        times_ns = (count + np.arange(len(block))) * 10**9 // sound.rate_hz
        parts.append(of_rows(times_ns, block[:, None], keep_one_in=64))
        count += len(block)
    return concatenated(parts)


def _track(sound: Sound, encoder: AudioEncoder, *span_ns: int) -> Track:
    """Return the front end's frames, each with the time at which its hop begins."""
    front_end = LogMel(encoder, sound.rate_hz)
    parts = [*map(front_end.push, sound.blocks(*span_ns)), front_end.finish()]
    levels, hop_ns = np.concatenate(parts), encoder.hop_samples * 10**9 / encoder.rate_hz
    return Track(np.rint(np.arange(len(levels)) * hop_ns).astype(np.int64), levels)
