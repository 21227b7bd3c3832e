"""Federated spiking networks across time resolutions, exported for Loihi and checked in Lava."""

from fedta.interop import to_norse, to_slayer
from fedta_hardware import InputError

__all__ = ["InputError", "to_norse", "to_slayer"]
