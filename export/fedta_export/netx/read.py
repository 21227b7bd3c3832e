"""Reading netx files, ours or SLAYER's, as netx itself reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import h5py

from fedta_export.netx.encoding import encoding_of, output_of
from fedta_export.netx.layers import SYNAPTIC, groups_of, read_layer, type_of
from fedta_hardware import Encoding, InputError, IntegerNetwork, Layer
from fedta_hardware.target import FORMATS


def read_netx(path: str | PathLike[str], input_shape: tuple[int, ...] | None = None) -> IntegerNetwork:
    """Read a netx file, and raise an `InputError` if it is damaged or holds what fedta cannot simulate.

    `input_shape` [channel, y, x] is needed for a file that starts with a conv or pool and does not record it.
    A file that fedta did not write has no time step and no class names, and its input is read as counts, as in SLAYER.
    """
    with _opened(path) as file:
        encoding = encoding_of(file.attrs)
        layers = _layers(file, encoding.shape if encoding else input_shape)
        if encoding is not None:
            return IntegerNetwork(
                layers, encoding, tuple(str(name) for name in file.attrs["classes"]), output_of(file.attrs)
            )
        shape = layers[0].geometry.input_shape if layers[0].geometry else (layers[0].inputs,)
        classes = tuple(str(index) for index in range(layers[-1].outputs))
        return IntegerNetwork(layers, Encoding(shape, 0, 0, FORMATS.graded_message_bits), classes)


def read_encoding(path: str | PathLike[str]) -> Encoding | None:
    """Read only how the file's input is encoded. Return None for a file that fedta did not write."""
    with _opened(path) as file:
        return encoding_of(file.attrs)


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[h5py.File]:
    """Open a netx file, and turn any error in reading it into an `InputError` that names the file."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        with h5py.File(path, "r") as file:
            if "node" in file and "layer" not in file:
                raise InputError("it is a NIR graph, which has no integers to run. Give the .net file.")
            yield file
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, OverflowError) as error:
        raise InputError(f"{path} is damaged or is not a netx file ({error}). Export it again.") from None


def _layers(file: h5py.File, shape: tuple[int, ...] | None) -> tuple[Layer, ...]:
    layers: list[Layer] = []
    for group in groups_of(file):
        kind, name = type_of(group), group.name[1:]
        if kind == "input" and "neuron" in group:
            raise InputError(f"{name} is an input layer with neurons, which fedta lacks. Export the layers after it.")
        if kind == "input":
            shape = tuple(int(size) for size in group["shape"][()]) if "shape" in group else shape
        elif kind == "flatten":
            shape = ()
        elif kind not in SYNAPTIC:
            raise InputError(f"{name} has the type '{kind}', which fedta lacks. It has dense, conv, pool and flatten.")
        elif kind == "dense" and layers and shape and len(shape) > 1:
            raise InputError(f"{name} is dense and follows a conv or pool, so netx needs a flatten layer before it")
        else:
            try:
                layers.append(read_layer(group, shape))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            shape = layers[-1].shape
    if not layers:
        raise InputError("it has no dense, conv or pool layer")
    return tuple(layers)
