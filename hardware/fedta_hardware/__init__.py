"""The chip: its formats, limits and costs, its neurons, the integer network, and quantizing to that network."""

from importlib import import_module
from typing import TYPE_CHECKING

from fedta_hardware.errors import InputError
from fedta_hardware.inputs import Encoding

__all__ = ["Cuba", "Encoding", "Geometry", "InputError", "IntegerNetwork", "Layer"]

if TYPE_CHECKING:
    from fedta_hardware.geometry import Geometry
    from fedta_hardware.network import IntegerNetwork, Layer
    from fedta_hardware.neurons.cuba import Cuba
else:

    def __getattr__(name: str) -> object:
        """Import a class on first use, so that `fedta --help` does not wait for NumPy and SciPy."""
        modules = {"Cuba": "neurons.cuba", "Geometry": "geometry", "IntegerNetwork": "network", "Layer": "network"}
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{modules[name]}"), name)
