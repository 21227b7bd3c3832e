"""The watch's recordings as a device would get them, with the windows and the split of a run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from classifier import Answers, Classifier
from scipy.spatial.transform import Rotation

from fedta.data.windows import Windows
from fedta.runs.folder import RunFolder
from fedta.stages.divide import validation_split
from fedta.stages.load import open_data

RATE_HZ, WINDOW, HOP, COLUMNS = 100, 96, 48, 6  # the window and the hop are in rows
PERIOD_NS = 10**9 // RATE_HZ
TIMED = 10  # one test recording in this many is emulated


@dataclass(frozen=True)
class Split:
    """Evenly sampled recordings [row, column], and each labelled window's recording and its number within it."""

    recordings: list[np.ndarray]
    places: np.ndarray
    labels: np.ndarray
    people: np.ndarray

    @classmethod
    def of(cls, windows: Windows) -> "Split":
        """The logs' clocks jitter, so their values are interpolated at 100 Hz. After a gap, a new recording begins."""
        spans, recordings = windows.spans, []
        parts, numbers = np.unique(spans[["source", "recording", "anchor"]], return_inverse=True)
        for number, (source, recording, anchor_ns) in enumerate(parts.tolist()):
            log = windows.sources[source].signals(recording)
            times_ns = np.arange(anchor_ns, spans["end"][numbers == number].max(), PERIOD_NS)
            columns = [np.interp(times_ns, log.times_ns, column) for column in log.values]
            recordings.append(np.stack(columns, axis=1).astype(np.float32))
        places = np.c_[numbers, (spans["start"] - spans["anchor"]) // (HOP * PERIOD_NS)]
        return cls(recordings, places, windows.labels, windows.people)

    def windows(self) -> np.ndarray:
        """Return [window, row, column]."""
        return np.stack([self.recordings[recording][n * HOP :][:WINDOW] for recording, n in self.places])

    def stream(self) -> np.ndarray:
        """Return some recordings joined, since a device's cost for a second is that of a stream without ends."""
        return np.concatenate(self.recordings[::TIMED])

    def accuracy(self, answers: Answers) -> float:
        every_window = [(len(rows) - WINDOW) // HOP + 1 for rows in self.recordings]
        assert np.bincount(answers.recordings).tolist() == every_window
        firsts = np.searchsorted(answers.recordings, self.places[:, 0])
        return float(np.mean(answers.classes[firsts + self.places[:, 1]] == self.labels))

    def measure(self, classifier: Classifier) -> dict:
        accuracy = self.accuracy(classifier.on_host(self.recordings))
        return {"accuracy": accuracy, **classifier.costs([self.stream()], RATE_HZ)}


@dataclass(frozen=True)
class Watch:
    train: Split
    validation: Split  # the training people whom this run held out
    test: Split
    classes: int
    offsets: np.ndarray
    scales: np.ndarray
    rotation: float  # of the augmentation, in degrees

    @classmethod
    def of(cls, run: Path) -> "Watch":
        config = RunFolder(run).read_config()
        dataset = open_data(config)
        assert [name[0] for name in config.data.columns] == list("xxyyzz")  # as `rotated` takes them
        splits = map(Split.of, [*validation_split(dataset, config), dataset.test])
        offsets, scales = np.float32(config.data.offset), np.float32(config.data.scale)
        return cls(*splits, len(dataset.classes), offsets, scales, config.augment.rotation)

    def rotated(self, windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Turn both sensors of each window about a random axis, as the augmentation of our network does."""
        axes = random.normal(size=(len(windows), 3))
        angles = np.radians(random.uniform(0, self.rotation, (len(windows), 1)))
        turns = Rotation.from_rotvec(axes / np.linalg.norm(axes, axis=1, keepdims=True) * angles).as_matrix()
        by_axis = windows.reshape(len(windows), WINDOW, 3, 2).swapaxes(2, 3).reshape(len(windows), -1, 3)
        turned = by_axis @ turns.astype(np.float32)
        return turned.reshape(len(windows), WINDOW, 2, 3).swapaxes(2, 3).reshape(windows.shape)
