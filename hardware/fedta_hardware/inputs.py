"""How recordings, images, signals and audio become a network's input. An export stores this with the network."""

from dataclasses import dataclass, field
from typing import Any

from fedta_hardware.read_options import GUESSED, ReadOptions

LEVELS = 8  # of graded input, in one scale of a signal
TOP_LEVEL = 127  # the largest graded input, of either sign
TIME_UNITS = ("s", "ms", "us", "ns")


@dataclass(frozen=True)
class StoredEncoder:
    """An encoder's name, settings and fit. Only `fedta.encoders` knows what the settings mean."""

    kind: str = "events"
    graded: bool = False  # whether an input is a measured value, which must be one message and never many spikes
    settings: dict[str, Any] = field(default_factory=dict, hash=False)  # as in JSON


@dataclass(frozen=True)
class Selection:
    """Which files are recordings, how they are labelled and cut into samples, and whose are the test set."""

    files: str | None = None  # a pattern with {person} and {label}
    label_column: str | None = None
    intervals: str | None = None  # a table of labelled intervals, or a pattern for one beside each recording
    window_ns: int | None = None
    hop_ns: int | None = None
    test_people: tuple[str, ...] | None = None

    @property
    def labels_inside(self) -> bool:
        """Whether labels belong to stretches of a recording, and not to its file."""
        return bool(self.label_column or self.intervals)

    @property
    def cuts(self) -> bool:
        """Whether a recording may give several samples."""
        return bool(self.window_ns or self.intervals)


WHOLE_FILES = Selection()


@dataclass(frozen=True)
class Encoding:
    """How a recording becomes the network's input: event counts or graded values in steps of `dt_ns`, flattened."""

    shape: tuple[int, ...]
    dt_ns: int  # 0 for a file that does not say, such as SLAYER's
    source_dt_ns: int  # the step of the frames that it was trained from, or of resolution 1
    message_bits: int  # 0 reads any count as one spike
    duration_ns: int | None = None  # set where recordings are cut or filled to one length
    encoder: StoredEncoder = field(default_factory=StoredEncoder)
    options: ReadOptions = GUESSED  # as they were stated for the training files
    selection: Selection = WHOLE_FILES
    typical_ns: int | None = None  # the median and the longest duration of the training samples
    longest_ns: int | None = None

    @property
    def graded(self) -> bool:
        """Whether the input is measured values, and not counts of events."""
        return self.encoder.graded
