"""Federated spiking networks across time resolutions, exported for Loihi and checked in Lava."""

from importlib import import_module
from typing import TYPE_CHECKING

from fedta.api import Run, load, run
from fedta.interop import to_norse, to_slayer
from fedta_hardware.errors import InputError, RunError

__all__ = ["InputError", "Run", "RunError", "SpikingClassifier", "Stream", "load", "nn", "run", "to_norse", "to_slayer"]

if TYPE_CHECKING:
    from fedta import nn
    from fedta.estimator.classifier import SpikingClassifier
    from fedta.stream import Stream
else:

    def __getattr__(name: str) -> object:
        """Import these on first use, so that a command waits for neither torch, scikit-learn nor the simulator."""
        if name == "nn":
            return import_module("fedta.nn")
        modules = {"SpikingClassifier": "fedta.estimator.classifier", "Stream": "fedta.stream"}
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(modules[name]), name)
