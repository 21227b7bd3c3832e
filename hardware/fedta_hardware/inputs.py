"""How images and sampled signals become events before they reach the chip."""

from dataclasses import dataclass

IMAGE_ENCODERS = ("direct", "rate", "latency")  # the first is the default
TIME_UNITS = ("s", "ms", "us", "ns")


@dataclass(frozen=True)
class DeltaEncoder:
    """Column `n` sends to channel `n` when it falls by its threshold, and to `len(columns) + n` when it rises."""

    columns: tuple[str, ...] = ()  # empty until they are found, as are the thresholds
    thresholds: tuple[float, ...] = ()
    rate_hz: float | None = None  # of files without a time column
