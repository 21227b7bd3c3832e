"""What the chip is: fixed-point formats, the integer network, quantization, core limits and energy costs."""

from importlib import import_module
from typing import TYPE_CHECKING

from fedta_hardware.errors import InputError

__all__ = ["Cuba", "Encoding", "Geometry", "InputError", "IntegerNetwork", "Layer"]

if TYPE_CHECKING:
    from fedta_hardware.geometry import Geometry
    from fedta_hardware.network import Cuba, Encoding, IntegerNetwork, Layer
else:

    def __getattr__(name: str) -> object:
        """NumPy and SciPy take longer to import than `fedta --help` may."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.network"), name)
