"""How recordings, images, signals and audio become a network's input. An export stores this with the network."""

from dataclasses import dataclass
from typing import ClassVar

from fedta_hardware.read_options import GUESSED, ReadOptions

IMAGE_ENCODERS = ("direct", "rate", "latency")  # the first is the default
SIGNAL_ENCODERS = ("value", "delta")  # likewise
LEVELS = 8  # of graded input, in one scale of a signal
TOP_LEVEL = 127  # the largest graded input, of either sign
TIME_UNITS = ("s", "ms", "us", "ns")


@dataclass(frozen=True)
class DeltaEncoder:
    """The settings of delta modulation, which turns a sampled signal into events.

    Column `n` sends to channel `n` when it falls by its threshold, and to `len(columns) + n` when it rises.
    """

    columns: tuple[str, ...] = ()  # these and the thresholds are empty until the data have been read
    thresholds: tuple[float, ...] = ()
    rate_hz: float | None = None  # of files without a usable time column
    steady: tuple[str, ...] | None = None  # the columns that may hold one value without a fault; None if unknown
    gravity: float | None = None  # in the accelerometer's unit; 0 if no signal holds it, and None if unknown


@dataclass(frozen=True)
class ValueEncoder:
    """The settings with which a sampled signal becomes graded input, with one channel for each column.

    In each time step, a column sends the mean of `LEVELS * (x - offset) / scale`, rounded, and at most ±`TOP_LEVEL`.
    """

    columns: tuple[str, ...] = ()  # these, the offsets and the scales are empty until the data have been read
    offsets: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    rate_hz: float | None = None  # of files without a usable time column
    steady: tuple[str, ...] | None = None  # the columns that may hold one value without a fault; None if unknown
    gravity: float | None = None  # in the accelerometer's unit; 0 if no signal holds it, and None if unknown

    top_level: ClassVar[int] = TOP_LEVEL
    holds: ClassVar[bool] = False  # whether a value lasts until the next, or changes towards it


class ScaledValues(ValueEncoder):
    """The encoder for a network from another tool. A table with a row for each time step goes in row by row."""

    top_level = (1 << 15) - 1
    holds = True


@dataclass(frozen=True)
class AudioEncoder:
    """The settings of the log-mel front end. In each time step, a band sends its mean level as graded input."""

    rate_hz: int = 16_000  # to which the audio is resampled
    frame_samples: int = 400
    hop_samples: int = 160
    bands: int = 40
    low_hz: float = 20.0
    high_hz: float = 7600.0
    floor_db: float = -80.0  # relative to the reference, which is a sine at full scale. Silence has the level 0
    level_db: float = 2.0
    # With gain control, the reference is the recent peak of the sound, and at least a margin above its background.
    gain_control: bool = False
    peak_fall_db: float = 1.0  # in each hop
    background_rise_db: float = 0.1  # likewise
    margin_db: float = 25.0
    quietest_db: float = -90.0  # a quieter sound is amplified no further


GAIN_CONTROLLED = AudioEncoder(floor_db=-60.0, gain_control=True)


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
    encoder: str | None = None  # set where still images are turned into events
    time_unit: str | None = None  # of the training files' times, where their headers had none
    delta: DeltaEncoder | None = None  # set where sampled signals are turned into events
    table: ReadOptions = GUESSED
    values: ValueEncoder | None = None  # set where sampled signals go in as graded values
    audio: AudioEncoder | None = None
    selection: Selection = WHOLE_FILES
    typical_ns: int | None = None  # the median and the longest duration of the training samples
    longest_ns: int | None = None
    input_scale: float | None = None  # set where real values go in, times this and rounded

    @property
    def graded(self) -> bool:
        """Whether an input is a measured value, which can only be sent as one message and never as many spikes."""
        return bool(self.values or self.audio or self.input_scale)
