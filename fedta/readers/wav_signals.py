"""Reading a WAV file as signals, with a column for each channel, as vibration and EMG recorders write it."""

from pathlib import Path

from fedta.readers.audio import check_wav_size
from fedta.readers.channels import Channel, named, recording_of
from fedta.readers.damage import decoding
from fedta.readers.limits import check_values
from fedta.readers.recording import Recording
from fedta_hardware import InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.read_options import ReadOptions

soundfile = import_extra("soundfile", "signals", "reading WAV files")


def read(path: Path, options: ReadOptions) -> Recording:
    """Return all channels, at any rate. Integer samples have a full scale of 1."""
    check_wav_size(path)
    with decoding(path, "a WAV file"), soundfile.SoundFile(path) as file:
        check_values(path, file.frames * file.channels)
        rate_hz, samples = file.samplerate, file.read(always_2d=True)
    if not len(samples):
        raise InputError(f"{path} holds no samples. If its recorder stopped early, it may be cut off. Remove it.")
    headers = named(path, [""] * samples.shape[1], options)
    channels = [Channel(header, "", rate_hz, values) for header, values in zip(headers, samples.T, strict=True)]
    return recording_of(path, channels, options)
