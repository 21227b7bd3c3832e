"""How recordings, images and sampled signals become a network's input. An export stores this with the network."""

from dataclasses import dataclass, replace

IMAGE_ENCODERS = ("direct", "rate", "latency")  # the first is the default
TIME_UNITS = ("s", "ms", "us", "ns")
NO_COLUMN = "none"  # as the time column: the table has none


@dataclass(frozen=True)
class TableSettings:
    """What the user has said about the form of their tables. The reader guesses whatever is None."""

    skip_lines: int | None = None
    header: bool | None = None
    time_column: str | None = None
    column_names: tuple[str, ...] | None = None

    def over(self, defaults: "TableSettings") -> "TableSettings":
        """Return these settings, with each that is None taken from `defaults`."""
        return replace(defaults, **{key: value for key, value in vars(self).items() if value is not None})


GUESSED = TableSettings()


@dataclass(frozen=True)
class DeltaEncoder:
    """The settings of delta modulation, which turns a sampled signal into events.

    Column `n` sends to channel `n` when it falls by its threshold, and to `len(columns) + n` when it rises.
    """

    columns: tuple[str, ...] = ()  # these and the thresholds are empty until the data have been read
    thresholds: tuple[float, ...] = ()
    rate_hz: float | None = None  # of files without a usable time column


@dataclass(frozen=True)
class Encoding:
    """How a recording becomes the network's input: event counts in bins of `dt_ns`, flattened."""

    shape: tuple[int, ...]
    dt_ns: int  # 0 for a file that does not say, such as SLAYER's
    source_dt_ns: int  # the step of the frames that it was trained from, or of resolution 1
    message_bits: int  # 0 reads any count as one spike
    duration_ns: int | None = None  # set where recordings are cut or filled to one length
    encoder: str | None = None  # set where still images are turned into events
    time_unit: str | None = None  # of the training files' times, where their headers had none
    delta: DeltaEncoder | None = None  # set where sampled signals are turned into events
    table: TableSettings = GUESSED
