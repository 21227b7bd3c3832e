"""What Lava needs in order to run on a current Python and NumPy. None of it touches its arithmetic."""

import dataclasses
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np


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

    # NumPy 2.4 dropped the argument `newshape`, which a flatten layer's port passes.
    port = importlib.import_module("lava.magma.core.process.ports.ports").ReshapePort
    port.get_transform_func_fwd = lambda self: _reshaper(self.shape)
    port.get_transform_func_bwd = lambda self: _reshaper(self.old_shape)

    # A conv keeps its sizes as int8, and NumPy 2 no longer widens them to meet an image of 128 pixels.
    conv = importlib.import_module("lava.proc.conv.utils")
    convolve = conv.conv
    vars(conv)["conv"] = lambda image, weight, *sizes: convolve(image, weight, *(size.tolist() for size in sizes))

    # netx imports SLAYER only for resonate-and-fire neurons.
    resonate_and_fire = ModuleType("lava.lib.dl.slayer.neuron.rf")
    vars(resonate_and_fire)["neuron_params"] = None
    sys.modules[resonate_and_fire.__name__] = resonate_and_fire


def spare_the_search() -> None:
    """To find a process's models, Lava runs every file near its class, each time. Once for each class is enough."""
    graphs = importlib.import_module("lava.magma.compiler.compiler_graphs").ProcGroupDiGraphs
    search, found = graphs._find_proc_models, dict[type, Any]()

    def search_once(proc: Any) -> Any:
        if type(proc) not in found:
            found[type(proc)] = search(proc)
        return found[type(proc)]

    graphs._find_proc_models = staticmethod(search_once)

    # Only netx's converters import torch, which takes seconds, and which a device's owner may lack.
    sys.meta_path.insert(0, _NoTorch())
    converters = ModuleType("lava.lib.dl.netx.sequential_modules")
    converters.__file__ = __file__
    sys.modules[converters.__name__] = converters


def fail_loudly() -> None:
    """When one of its processes raises, Lava says nothing and waits for ever. Have that end the whole group."""
    runtime = importlib.import_module("lava.magma.runtime.runtime")
    start = runtime.target_fn

    def start_or_end(*arguments: Any, **options: Any) -> None:
        try:
            start(*arguments, **options)
        except Exception:
            traceback.print_exc()
            os.killpg(0, signal.SIGTERM)

    vars(runtime)["target_fn"] = start_or_end


class _NoTorch:
    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "torch":
            raise ModuleNotFoundError("torch is not used here", name=name)


def _reshaper(shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda values: np.reshape(values, shape)
