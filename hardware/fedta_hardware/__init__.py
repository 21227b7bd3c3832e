"""What the chip is: fixed-point formats, the integer network, quantization and energy costs."""

from fedta_hardware.errors import InputError
from fedta_hardware.network import Cuba, DenseLayer, Encoding, IntegerNetwork

__all__ = ["Cuba", "DenseLayer", "Encoding", "InputError", "IntegerNetwork"]
