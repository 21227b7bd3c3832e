"""What a target of an export must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf
from numbers import Real
from pathlib import Path
from typing import NamedTuple, Self

from fedta.support.own_files import EXPORT
from fedta.support.units import format_duration, parse_length
from fedta_hardware import InputError
from fedta_hardware.folded import FoldedNetwork


class DeviceOptions(NamedTuple):
    """How a device feeds its network, where that differs from training."""

    rate_hz: float | None = None
    window_ns: int | None = None
    hop_ns: int | None = None

    @classmethod
    def of(cls, rate_hz: float | None, window: str | None, hop: str | None) -> Self:
        """Check a user's options, of which the last two are texts such as "960ms"."""
        if rate_hz is not None and not (isinstance(rate_hz, Real) and 0 < rate_hz < inf):
            raise InputError(f"the sample rate must be a positive number, and is {rate_hz!r}")
        try:
            lengths_ns = [None if text is None else parse_length(text) for text in (window, hop)]
        except ValueError as error:
            raise InputError(f"window and hop: each {error}") from None
        return cls(rate_hz and float(rate_hz), *lengths_ns)

    @property
    def arguments(self) -> list[str]:
        """The same as options of `fedta export`."""
        words = ["--rate-hz", f"{self.rate_hz:.15g}"] if self.rate_hz else []
        for option, length_ns in (("--window", self.window_ns), ("--hop", self.hop_ns)):
            if length_ns:
                words += [option, format_duration(length_ns)]
        return words


@dataclass(frozen=True)
class ExportTarget(ABC):
    """A form in which a trained network is written. One that has a runtime also offers `run`, as netx does."""

    suffix: str  # of its files in a run folder

    def for_device(self, device: DeviceOptions) -> Self:
        """Return the target that writes for this device. Only one that includes the encoder needs to know it."""
        if any(device):
            raise InputError('a sample rate, a window and a hop are fixed only in an export with the target "c"')
        return self

    def check(self, path: Path) -> None:
        """Raise an `InputError` if the export could not be written there. Call it before the work."""
        EXPORT.check_replaceable(path)

    @abstractmethod
    def write(self, network: FoldedNetwork, path: Path, weight_bits: int) -> None:
        """Write the network, atomically. A target quantizes it to `weight_bits`, unless it keeps floats."""

    def warn(self, neuron: str, conversion: str) -> None:  # noqa: B027
        """Log what the written files lose. `conversion` names what they have in place of the trained `neuron`."""
