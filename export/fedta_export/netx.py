"""The HDF5 files that `lava.lib.dl.netx.hdf5.Network` loads. docs/formats.md describes them."""

from os import PathLike
from pathlib import Path

import h5py
import numpy as np

from fedta_export.atomic import replacing
from fedta_hardware import Cuba, DenseLayer, Encoding, InputError, IntegerNetwork
from fedta_hardware.formats import MAX_WEIGHT, MIN_WEIGHT
from fedta_hardware.network import Integers

FORMAT = 1


def write_netx(network: IntegerNetwork, path: str | PathLike[str]) -> None:
    """Write `network` atomically."""
    for layer in network.layers:
        _check_weights(layer.weight)
    encoding = network.encoding
    with replacing(Path(path)) as temporary, h5py.File(temporary, "w") as file:
        file.attrs["fedta_format"] = FORMAT
        file.attrs["dt_seconds"] = encoding.dt_ns / 1e9
        file.attrs["source_dt_seconds"] = encoding.source_dt_ns / 1e9
        file.attrs["input_message_bits"] = encoding.message_bits
        file.attrs["input_shape"] = encoding.shape
        file.attrs["classes"] = np.array(network.classes, dtype=h5py.string_dtype())
        if encoding.duration_ns is not None:
            file.attrs["duration_seconds"] = encoding.duration_ns / 1e9
        for index, layer in enumerate(network.layers):
            _write_layer(file.create_group(f"layer/{index}"), layer)


def read_netx(path: str | PathLike[str]) -> IntegerNetwork:
    """Read a file that `write_netx` wrote."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        with h5py.File(path, "r") as file:
            encoding = _read_encoding(file.attrs)
            layers = tuple(_read_layer(file[f"layer/{index}"]) for index in range(len(file["layer"])))
            return IntegerNetwork(layers, encoding, tuple(str(name) for name in file.attrs["classes"]))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(f"{path} is damaged or is no netx file ({error}). Export it again.") from None


def _write_layer(group: h5py.Group, layer: DenseLayer) -> None:
    # Every number is int32, since a narrower one overflows inside Lava.
    group["type"] = np.bytes_("dense")
    group["shape"] = np.array([layer.outputs], np.int32)
    for name, values in (("weight", layer.weight), ("bias", layer.bias), ("delay", layer.delay)):
        if values is not None:
            group.create_dataset(name, data=values, dtype=np.int32, compression="gzip", fletcher32=True)
    group["neuron/type"] = np.bytes_("CUBA")
    group["neuron/iDecay"] = np.int32(layer.neuron.current_decay)
    group["neuron/vDecay"] = np.int32(layer.neuron.voltage_decay)
    group["neuron/vThMant"] = np.int32(layer.neuron.threshold)


def _read_encoding(attributes: h5py.AttributeManager) -> Encoding:
    if "fedta_format" not in attributes:
        raise InputError("fedta did not write this file: it has no `fedta_format` attribute")
    if attributes["fedta_format"] > FORMAT:
        raise InputError(f"its format is {attributes['fedta_format']}, newer than {FORMAT}. Upgrade fedta.")
    duration = attributes.get("duration_seconds")
    return Encoding(
        shape=tuple(int(size) for size in attributes["input_shape"]),
        dt_ns=round(attributes["dt_seconds"] * 1e9),
        source_dt_ns=round(attributes["source_dt_seconds"] * 1e9),
        message_bits=int(attributes["input_message_bits"]),
        duration_ns=None if duration is None else round(duration * 1e9),
    )


def _read_layer(group: h5py.Group) -> DenseLayer:
    for key, supported in (("type", "dense"), ("neuron/type", "CUBA")):
        if (found := np.ravel(group[key].asstr()[()])[0]) != supported:
            raise InputError(f"{group.name}/{key} is '{found}', and only '{supported}' is supported")
    weight = group["weight"][()].astype(np.int32)
    _check_weights(weight)
    return DenseLayer(
        weight=weight,
        bias=group["bias"][()].astype(np.int32) if "bias" in group else np.zeros(len(weight), np.int32),
        neuron=Cuba(*(int(group["neuron"][key][()]) for key in ("iDecay", "vDecay", "vThMant"))),
        delay=group["delay"][()].astype(np.int32) if "delay" in group else None,
    )


def _check_weights(weight: Integers) -> None:
    """Refuse weights that netx would change as it loads them."""
    low, high = int(weight.min()), int(weight.max())
    if low < MIN_WEIGHT or high > MAX_WEIGHT or (weight % 2).any():
        raise InputError(f"weights must be even numbers from {MIN_WEIGHT} to {MAX_WEIGHT}")
    if high <= 0 and low.bit_count() <= 1:
        raise InputError(f"netx misreads a matrix with no positive weight whose least is {low}")
