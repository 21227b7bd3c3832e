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
    before_ns: int | None = None  # from a window's start to the point around which it is placed
    labels: tuple[tuple[str, tuple[str, ...]], ...] = ()  # classes, each with the labels that are merged into it
    leave_out: tuple[str, ...] = ()  # labels that give no samples

    @property
    def labels_inside(self) -> bool:
        """Whether labels belong to stretches of a recording, and not to its file."""
        return bool(self.label_column or self.intervals or self.before_ns is not None)

    @property
    def background(self) -> str | None:
        """The class of the time that has no label, if there is one."""
        return next((name for name, labels in self.labels if "" in labels), None)

    @property
    def only_at_points(self) -> bool:
        """Whether all windows are placed around points. A network that knows only those cannot answer at any time."""
        return self.before_ns is not None and not self.background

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
    rate_hz: float | None = None  # of the training files' signals, sound or frames, where that is known
    column_order: tuple[str, ...] | None = None  # the signals as those files had them, if the encoder sorted them

    @property
    def graded(self) -> bool:
        """Whether the input is measured values, and not counts of events."""
        return self.encoder.graded
