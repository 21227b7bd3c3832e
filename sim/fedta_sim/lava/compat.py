"""What Lava needs in order to be imported on a current Python. None of it touches its arithmetic."""

import dataclasses
import importlib
import sys
from types import ModuleType
from typing import Any
from unittest.mock import patch


def prepare() -> None:
    """Call once, in a fresh process, before importing Lava."""
    dataclass = dataclasses.dataclass

    def with_hashable_encoders(cls: Any = None, /, **options: Any) -> Any:
        # From Python 3.11 on a field's default must be hashable, and ByteEncoder is used as one.
        if getattr(cls, "__name__", None) == "ByteEncoder":
            options["unsafe_hash"] = True
        return dataclass(cls, **options)

    with patch.object(dataclasses, "dataclass", with_hashable_encoders):
        importlib.import_module("lava.magma.compiler.var_model")

    # netx imports torch only for resonate-and-fire neurons and for converting torch modules.
    for name in ("lava.lib.dl.slayer.neuron.rf", "lava.lib.dl.netx.sequential_modules"):
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(neuron_params=None, __file__=__file__)  # Lava's compiler asks for the file
