"""Reading netx files, ours or SLAYER's, as netx itself reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import h5py

from fedta_export.netx.encoding import encoding_of, output_of
from fedta_export.netx.layers import SYNAPTIC, groups_of, least_input, read_input_layer, read_layer, shape_of, type_of
from fedta_hardware import Encoding, InputError, IntegerNetwork, Layer
from fedta_hardware.neurons.base import SPIKE_EXP
from fedta_hardware.target import FORMATS


def read_netx(
    path: str | PathLike[str], input_shape: tuple[int, ...] | None = None, spike_exp: int | None = None
) -> IntegerNetwork:
    """Read a netx file, and raise an `InputError` if it is damaged or holds what fedta cannot simulate.

    `input_shape` [channel, y, x] is needed for a file that starts with a conv or pool and does not record it.
    A file that fedta did not write has no time step and no class names, and its input is read as counts, as in SLAYER.
    `spike_exp` is netx's argument of that name, which only sigma-delta neurons use.
    """
    with _opened(path) as file:
        encoding = encoding_of(file.attrs)
        spike_exp = int(file.attrs.get("spike_exp", SPIKE_EXP)) if spike_exp is None else spike_exp
        layers = _layers(file, encoding.shape if encoding else input_shape, spike_exp)
        if encoding is not None:
            return IntegerNetwork(
                layers, encoding, tuple(str(name) for name in file.attrs["classes"]), output_of(file.attrs)
            )
        classes = tuple(str(index) for index in range(layers[-1].outputs))
        return IntegerNetwork(layers, Encoding(layers[0].received_shape, 0, 0, FORMATS.graded_message_bits), classes)


def read_encoding(path: str | PathLike[str]) -> Encoding | None:
    """Read only how the file's input is encoded. Return None for a file that fedta did not write."""
    with _opened(path) as file:
        return encoding_of(file.attrs)


class NetworkShape(NamedTuple):
    """The sizes of a network's input and output, as far as its file tells them without any data."""

    input_shape: tuple[int, ...]
    is_least: bool  # a conv's stride leaves room for a few more rows and columns
    outputs: int


def read_shape(path: str | PathLike[str]) -> NetworkShape:
    """Read only the sizes of the file's input and output."""
    with _opened(path) as file:
        groups = groups_of(file)
        outputs = prod(shape_of(groups[-1])) if "shape" in groups[-1] else 0
        for group in groups:
            if type_of(group) == "input" and "shape" in group:
                return NetworkShape(shape_of(group), False, outputs)
            if type_of(group) in ("conv", "pool"):
                return NetworkShape(least_input(group), True, outputs)
            if isinstance(group.get("weight"), h5py.Dataset) and type_of(group) in SYNAPTIC:
                return NetworkShape((group["weight"].size // prod(shape_of(group)),), False, outputs)
            if type_of(group) not in ("input", "flatten"):
                break
    network = read_netx(path)  # which names what is wrong with such a file
    return NetworkShape(network.encoding.shape, False, len(network.classes))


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
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, ArithmeticError) as error:
        raise InputError(f"{path} is damaged or is not a netx file ({error}). Export it again.") from None


def _layers(file: h5py.File, shape: tuple[int, ...] | None, spike_exp: int) -> tuple[Layer, ...]:
    layers: list[Layer] = []
    for group in groups_of(file):
        kind, name = type_of(group), group.name[1:]
        if kind == "input" and layers:
            raise InputError(f"{name} is an input layer after another layer, which netx does not connect")
        if kind == "input" and "neuron" not in group:
            shape = shape_of(group) if "shape" in group else shape
        elif kind == "flatten":
            shape = ()
        elif kind not in ("input", *SYNAPTIC):
            known = "input, dense, dense_rec, conv, pool and flatten"
            raise InputError(f"{name} has the type '{kind}', which fedta lacks. It has {known}.")
        elif kind.startswith("dense") and layers and shape and len(shape) > 1:
            raise InputError(f"{name} is dense and follows an image, so netx needs a flatten layer before it")
        else:
            try:
                layers.append(
                    read_input_layer(group, spike_exp) if kind == "input" else read_layer(group, shape, spike_exp)
                )
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            shape = layers[-1].shape
    if not any(layer.latency for layer in layers):
        raise InputError("it has no dense, conv or pool layer")
    return tuple(layers)
