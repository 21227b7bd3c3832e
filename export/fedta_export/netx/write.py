"""Writing netx files."""

import shutil
from io import BytesIO
from os import PathLike
from pathlib import Path

import h5py
import numpy as np

from fedta_export.atomic import write_bytes
from fedta_export.netx.encoding import write_encoding
from fedta_export.netx.layers import PLAIN_INPUT, SYNAPTIC, groups_of, start_group, type_of, write_layer
from fedta_hardware import IntegerNetwork
from fedta_hardware.neurons.base import SPIKE_EXP


def write_netx(network: IntegerNetwork, path: str | PathLike[str]) -> None:
    """Write a network as a netx file, with its encoding and classes as attributes. The write is atomic."""
    content = BytesIO()
    with h5py.File(content, "w") as file:
        write_encoding(file.attrs, network.encoding, network.output)
        file.attrs["classes"] = np.array(network.classes, dtype=h5py.string_dtype())
        if network.spike_exp != SPIKE_EXP:
            file.attrs["spike_exp"] = network.spike_exp
        groups, before = file.create_group("layer"), None
        for layer in network.layers:
            if layer.geometry and before is None:
                start_group(groups.create_group(str(len(groups))), "input", layer.geometry.input_shape)
            elif not layer.geometry and before and len(before.shape) > 1:
                start_group(groups.create_group(str(len(groups))), "flatten", (layer.inputs,))
            write_layer(groups.create_group(str(len(groups))), layer)
            before = layer
    write_bytes(Path(path), content.getvalue())


def copy_for_lava(source: Path, network: IntegerNetwork, target: Path) -> None:
    """Copy the file that `network` was read from, turning its pool layers into convs, since netx loads no pools.

    An input layer loses its weight and bias, which netx does not use, and cannot read under NumPy 2.4.
    """
    shutil.copyfile(source, target)
    with h5py.File(target, "r+") as file:
        for name in PLAIN_INPUT if type_of(file["layer/0"]) == "input" else ():
            file["layer/0"].pop(name, None)
        groups = [group for group in groups_of(file) if type_of(group) in SYNAPTIC]
        for group, layer in zip(groups, (layer for layer in network.layers if layer.latency), strict=True):
            if type_of(group) == "pool":
                group.clear()
                write_layer(group, layer)
