"""From checked arrays to windows and frames. Values take the same way as recordings in files do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from typing_extensions import override

from fedta.config import Config
from fedta.data import Reading
from fedta.data.binning import from_frames, from_spans
from fedta.data.dataset import Dataset
from fedta.data.files.folders import RecordingFile
from fedta.data.files.frames import to_frames
from fedta.data.loader import load_recordings
from fedta.data.loader.signals import SURVEYED, SignalLoader
from fedta.data.repair import Rows
from fedta.data.windows import SPAN, Windows
from fedta.encoders.signals import SignalEncoder
from fedta.encoders.units import UnitCheck, pieces
from fedta.estimator.inputs import Arrays
from fedta.estimator.settings import client_names, rows_in_step
from fedta.readers import Recording
from fedta.readers.recording import Timing
from fedta.runs.model import Model
from fedta.support.seeds import generator
from fedta_hardware import InputError
from fedta_hardware.inputs import WHOLE_FILES
from fedta_hardware.read_options import ReadOptions
from fedta_sim.frames import Binned, Frames, Indices

UNLIKE_LENGTH = 1.5  # the factor by which samples' usual length suggests another rate
FAINT = 30  # times less than in training, at which values suggest another unit
ENOUGH = 10  # samples, to say that of them. A few may be short, or at rest


def training_set(samples: Arrays, labels: Indices, clients: Indices, config: Config, rate_hz: float) -> Dataset:
    """Return the samples as a data set without a test split. Each client is a person of its own."""
    classes, people = tuple(config.data.classes or ()), np.array(client_names(clients))[clients]
    if config.data.source == "frames":
        train = from_frames(_counts(samples, config), labels, config.data.dt, people)
        return Dataset("X", samples[0].shape[1:], classes, train, None)
    # As with files, some recordings suffice to fit the encoder. They are drawn, since the labels may take turns.
    drawn = np.sort(generator(config.seed, "arrays").permutation(len(samples))[:SURVEYED]).tolist()
    reading = replace(config.reading(), selection=WHOLE_FILES, classes=())
    files = [_as_file(samples[n], reading, f"X[{n}]", "train", f"class {labels[n]}") for n in drawn]
    surveyed = load_recordings("X", files, reading, assign=False)
    assert surveyed.reading is not None
    train = _windows(samples, surveyed.reading, _lengths_ns(samples, rate_hz), config.data.window)

    def reopen(encoder: SignalEncoder) -> Dataset:
        return training_set(samples, labels, clients, config.with_encoder(encoder), rate_hz)

    train = replace(train.relabelled(labels), people=people)
    return replace(surveyed, classes=classes, train=train, reopen=reopen if surveyed.reopen else None)


def frames_of(samples: Arrays, config: Config, rate_hz: float, dt_ns: int) -> Binned:
    """Return a trained network's input at this time step, as it would be for the same samples in files."""
    if config.data.source == "frames":
        frames, duration_ns = _counts(samples, config).coarsen(rows_in_step(rate_hz, dt_ns)), config.data.duration
        return frames.with_length(-(-duration_ns // dt_ns)) if duration_ns else frames
    reading, ends_ns = replace(config.reading(), options=ReadOptions(rate_hz=rate_hz)), _lengths_ns(samples, rate_hz)
    assert isinstance(reading.encoder, SignalEncoder)
    if objection := reading.encoder.rate_objection([rate_hz] * len(reading.encoder.columns)):
        raise InputError(f"X: {objection}")
    if reading.check_signals:
        _check_unit(samples, reading)
    if config.data.window:  # which drops a last step that is not complete
        ends_ns = np.maximum(ends_ns // dt_ns, 1) * dt_ns
    return _windows(samples, reading, ends_ns).frames(dt_ns, config.data.duration)


def doubts_about(samples: Arrays, model: Model, rate_hz: float) -> Iterator[str]:
    """Yield the signs that samples are at another rate, or in a smaller unit, than the training samples."""
    usual_ns, data = float(np.median(_lengths_ns(samples, rate_hz))), model.config.data
    telling = data.window or (len(samples) >= ENOUGH and not data.duration)
    if telling and not 1 / UNLIKE_LENGTH < usual_ns / model.sample_ns < UNLIKE_LENGTH:
        yield (
            f"at rate_hz={rate_hz:g} the samples last {usual_ns / 1e9:.3g} s, and those of training "
            f"{model.sample_ns / 1e9:.3g} s. If X has another rate, such as "
            f"{rate_hz * usual_ns / model.sample_ns:.4g} Hz, give that as rate_hz."
        )
    if data.scale and len(samples) >= ENOUGH:
        extremes = np.array([(sample.min(axis=0), sample.max(axis=0)) for sample in samples], float)
        if (np.ptp(extremes, axis=(0, 1)) < np.divide(data.scale, FAINT)).all():
            yield "X varies far less than in training, so the network sees next to nothing. Check its unit."


def _counts(samples: Arrays, config: Config) -> Frames:
    reading = config.reading()
    if len(set(map(len, samples))) == 1:
        return to_frames(np.asarray(samples), "X", reading)
    return Frames.concatenate([to_frames(sample[None], f"X[{n}:]", reading) for n, sample in enumerate(samples)])


def _lengths_ns(samples: Arrays, rate_hz: float) -> Indices:
    return np.rint(np.array([len(sample) for sample in samples]) * 1e9 / rate_hz).astype(np.int64)


def _recording(sample: np.ndarray, reading: Reading) -> Recording:
    """Return a sample as a recording. Its rows are evenly spaced, so there are no gaps to look for."""
    assert reading.options.rate_hz is not None
    edges_ns = np.rint(np.arange(len(sample) + 1) * 1e9 / reading.options.rate_hz).astype(np.int64)
    timing, values = Timing(int(edges_ns[-1]), int(edges_ns[1])), np.array(sample.T, np.float64, order="C")
    return Recording(timing, edges_ns[:-1], values, names=reading.encoder.columns)


def _as_file(sample: np.ndarray, reading: Reading, name: str, split: str, label: str | None = None) -> RecordingFile:
    return RecordingFile(name, "", split, label, reader=partial(_recording, sample, reading))


class _CheckedSamples(SignalLoader):
    """Encodes recordings whose columns are the encoder's, and which lack no value."""

    @override
    def read(self, index: int) -> Recording:
        return self.files[index].read(self.options)


def _windows(samples: Arrays, reading: Reading, ends_ns: Indices, window_ns: int | None = None) -> Windows:
    """Return each sample, up to its end, as the reading's fitted encoder gives it. None changes another's input."""
    reading = replace(reading, role="scoring", shape=reading.encoder.shape)
    loader = _CheckedSamples("X", [_as_file(sample, reading, "X", "test") for sample in samples], reading)
    spans = np.zeros(len(samples), SPAN)
    spans["recording"], spans["end"] = np.arange(len(samples)), ends_ns
    return loader.with_moments(from_spans(spans, partial(loader.binner, "test"), window_ns))


def _check_unit(samples: Arrays, reading: Reading) -> None:
    """Refuse samples in another unit than in training. They are judged together, since one may show a free fall."""
    assert isinstance(reading.encoder, SignalEncoder)
    units = UnitCheck(reading.encoder)
    for sample in samples[:: -(-len(samples) // SURVEYED)]:
        rows = Rows.of(_recording(sample, reading))
        for piece in pieces(rows.times_ns):
            units.add(rows.values[:, piece])
    if fault := units.fault():
        raise InputError(f"X: {fault}")
