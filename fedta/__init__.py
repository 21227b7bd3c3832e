"""Federated spiking networks across time resolutions, exported for Loihi and checked in Lava."""

from fedta_hardware import InputError

__all__ = ["InputError"]
