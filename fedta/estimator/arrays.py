"""From checked arrays to windows and frames. Values take the same way as recordings in files do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fedta.config import Config
from fedta.data import Reading
from fedta.data.binning import from_frames, from_spans
from fedta.data.dataset import Dataset
from fedta.data.files.folders import RecordingFile
from fedta.data.files.frames import to_frames
from fedta.data.loader import load_recordings
from fedta.data.loader.base import Entry
from fedta.data.windows import Windows
from fedta.estimator.inputs import Arrays
from fedta.estimator.settings import client_names, rows_in_step
from fedta.readers import Recording
from fedta.runs.model import RunModel
from fedta.support.seeds import generator
from fedta_hardware.inputs import WHOLE_FILES
from fedta_sim.frames import Binned, Frames, Indices

UNLIKE_LENGTH = 1.5  # the factor by which samples' usual length suggests another rate
FAINT = 30  # times less than in training, at which values suggest another unit
ENOUGH = 10  # samples, to say that of them. A few may be short, or at rest


def training_set(samples: Arrays, labels: Indices, clients: Indices, config: Config, rate_hz: float) -> Dataset:
    """Return the samples as a data set without a test split. Each client is a person of its own."""
    classes, people = tuple(config.data.classes or ()), np.array(client_names(clients))[clients]
    if config.data.source == "frames":
        train = from_frames(_counts(samples), labels, config.data.dt, people)
        return Dataset("X", samples[0].shape[1:], classes, train, None)
    # The encoder is fitted to every nth recording, and those might all be of one class if the labels take turns.
    order = generator(config.seed, "arrays").permutation(len(samples)).tolist()
    files = {n: RecordingFile(f"X[{n}]", "", "train", f"class {labels[n]}") for n in order}
    data = _loaded(samples, files, config.reading(), rate_hz)
    train = replace(data.split("train").relabelled(labels[order]), people=people[order])
    if config.data.window:
        train = _cut_to(train, config.data.window, config.data.window)
    return replace(data, classes=classes, train=train)


def frames_of(samples: Arrays, config: Config, rate_hz: float, dt_ns: int) -> Binned:
    """Return a trained network's input at this time step, as it would be for the same samples in files."""
    if config.data.source == "frames":
        frames, duration_ns = _counts(samples).coarsen(rows_in_step(rate_hz, dt_ns)), config.data.duration
        return frames.with_length(-(-duration_ns // dt_ns)) if duration_ns else frames
    files = {n: RecordingFile(f"X[{n}]", "", "test", None) for n in range(len(samples))}
    test = _loaded(samples, files, replace(config.reading(), role="scoring"), rate_hz).split("test")
    if config.data.window:  # which drops a last step that is not complete
        lengths_ns = np.rint(np.array([len(sample) for sample in samples]) * 1e9 / rate_hz).astype(np.int64)
        test = _cut_to(test, np.maximum(lengths_ns // dt_ns, 1) * dt_ns)
    return test.frames(dt_ns, config.data.duration)


def doubts_about(samples: Arrays, model: RunModel, rate_hz: float) -> Iterator[str]:
    """Yield the signs that samples are at another rate, or in a smaller unit, than the training samples."""
    lengths_ns = np.array([len(sample) for sample in samples]) * 1e9 / rate_hz
    usual_ns, data = float(np.median(lengths_ns)), model.config.data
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


def _counts(samples: Arrays) -> Frames:
    if len(set(map(len, samples))) == 1:
        return to_frames(np.asarray(samples), "X")
    return Frames.concatenate([to_frames(sample[None], f"X[{n}:]") for n, sample in enumerate(samples)])


def _loaded(samples: Arrays, files: dict[int, RecordingFile], reading: Reading, rate_hz: float) -> Dataset:
    """Load the samples with these numbers, each as one whole recording."""

    def read(number: int) -> Recording:
        times_ns = np.rint(np.arange(len(samples[number])) * 1e9 / rate_hz)
        return Recording.sampled(times_ns, samples[number].T, reading.encoder.columns, source=files[number].name)

    entries = [Entry(file, partial(read, number)) for number, file in files.items()]
    whole = replace(reading, selection=WHOLE_FILES, classes=(), rate_hz=rate_hz)
    return load_recordings("X", entries, whole, assign=False)


def _cut_to(windows: Windows, ends_ns: Indices | int, window_ns: int | None = None) -> Windows:
    """Return whole recordings as the spans from their starts to these ends."""
    spans, binner = windows.spans.copy(), windows.sources[0].binner
    assert binner is not None
    spans["end"] = ends_ns
    return from_spans(spans, binner, window_ns, people=windows.people)
