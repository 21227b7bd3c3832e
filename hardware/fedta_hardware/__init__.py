"""What the chip is: fixed-point formats, the integer network, quantization, core limits and energy costs."""

from fedta_hardware.errors import InputError
from fedta_hardware.geometry import Geometry
from fedta_hardware.network import Cuba, Encoding, IntegerNetwork, Layer

__all__ = ["Cuba", "Encoding", "Geometry", "InputError", "IntegerNetwork", "Layer"]
