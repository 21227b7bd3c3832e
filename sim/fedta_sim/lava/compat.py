"""What Lava needs in order to run on a current Python and NumPy, and to run sooner. None of it changes a result."""

import dataclasses
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from multiprocessing import parent_process
from multiprocessing.process import BaseProcess
from threading import Thread
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

OPEN_FILES = 10240  # the most that macOS grants


def patch_lava() -> None:
    """Patch the parts of Lava that fail on a current Python or NumPy. Call it once, before importing Lava."""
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
    port.get_transform_func_fwd = lambda self: partial(_reshape, self.shape)
    port.get_transform_func_bwd = lambda self: partial(_reshape, self.old_shape)

    # A conv keeps its sizes as int8, and NumPy 2 no longer widens them to meet an image of 128 pixels.
    builder = importlib.import_module("lava.magma.compiler.builders.py_builder").PyProcessBuilder
    build = builder.build

    def build_with_wide_sizes(self: Any) -> Any:
        if conv := sys.modules.get("lava.proc.conv.utils"):  # importing it would cost a spawned process a second
            convolve = conv.conv
            vars(conv)["conv"] = lambda image, weight, *sizes: convolve(image, weight, *(n.tolist() for n in sizes))
        return build(self)

    builder.build = build_with_wide_sizes

    # netx imports SLAYER only for resonate-and-fire neurons.
    resonate_and_fire = ModuleType("lava.lib.dl.slayer.neuron.rf")
    vars(resonate_and_fire)["neuron_params"] = None
    sys.modules[resonate_and_fire.__name__] = resonate_and_fire


def shorten_startup() -> None:
    """Make Lava start sooner, by caching its search for process models and sparing it slow imports.

    To find a process's models, Lava runs every file near its class, each time. Once for each class is enough.
    """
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

    # Importing SciPy's signal processing is half of Lava's start, and only conv layers use it.
    deferred = ModuleType("signal")
    vars(deferred)["__getattr__"] = lambda name: getattr(importlib.import_module("scipy.signal"), name)
    vars(importlib.import_module("scipy"))["signal"] = deferred


def shorten_delayed_steps() -> None:
    """Spare Lava's delayed synapses the work that would be most of a check.

    In every time step, they sort all weights by delay again, and multiply them by all inputs. Here Lava's own code
    sorts them once, and is given only the inputs that are not zero.
    """
    builder = importlib.import_module("lava.magma.compiler.builders.py_builder").PyProcessBuilder
    build = builder.build

    def build_with_short_steps(self: Any) -> Any:
        model = build(self)
        if hasattr(model, "get_delay_wgts_mat"):
            model.calc_act = _on_active_inputs(model)
        return model

    builder.build = build_with_short_steps


def _on_active_inputs(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    @cache  # on first use, since Lava rounds the weights in its first step
    def by_input() -> np.ndarray:
        return np.ascontiguousarray(model.get_delay_wgts_mat(model.weights, model.delays, model.a_buff.shape[-1] - 1).T)

    def calc_act(inputs: np.ndarray) -> Any:
        active = np.flatnonzero(inputs)
        part = SimpleNamespace(**vars(model), get_delay_wgts_mat=lambda *_: by_input()[active].T)
        return type(model).calc_act(part, inputs[active])

    return calc_act


def link_process_exits() -> None:
    """Have each of Lava's processes end with this one, and end this one if any raises. Lava would wait for ever."""
    run = BaseProcess.run

    def run_with_parent(process: BaseProcess) -> None:
        parent = parent_process()
        assert parent is not None and parent.pid is not None
        Thread(target=_exit_after, args=(parent,), daemon=True).start()
        try:
            run(process)
        except Exception:
            if parent.is_alive():
                print(traceback.format_exc(), file=sys.stderr, flush=True)
                os.kill(parent.pid, signal.SIGTERM)
            os._exit(1)

    BaseProcess.run = run_with_parent  # type: ignore[method-assign, assignment]


def allow_more_files() -> None:
    """Raise the limit on open files. Each of Lava's channels takes some, and macOS begins with only 256."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < OPEN_FILES else OPEN_FILES, hard))


def _exit_after(process: BaseProcess) -> None:
    process.join()
    os._exit(1)


class _NoTorch:
    """An import hook that makes torch look as if it were not installed."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "torch":
            raise ModuleNotFoundError("torch is not used here", name=name)


def _reshape(shape: tuple[int, ...], values: np.ndarray) -> np.ndarray:
    return np.reshape(values, shape)
