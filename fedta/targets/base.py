"""What a target of an export must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from fedta.support.own_files import EXPORT
from fedta_hardware.folded import FoldedNetwork


@dataclass(frozen=True)
class ExportTarget(ABC):
    """A form in which a trained network is written. One that has a runtime also offers `run`, as netx does."""

    suffix: str  # of its files in a run folder

    def check(self, path: Path) -> None:
        """Raise an `InputError` if the export could not be written there. Call it before the work."""
        EXPORT.check_replaceable(path)

    @abstractmethod
    def write(self, network: FoldedNetwork, path: Path, weight_bits: int) -> None:
        """Write the network, atomically. A target quantizes it to `weight_bits`, unless it keeps floats."""

    def warn(self, neuron: str, conversion: str) -> None:  # noqa: B027
        """Log what the written files lose. `conversion` names what they have in place of the trained `neuron`."""
