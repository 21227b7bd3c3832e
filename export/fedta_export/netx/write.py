"""Writing netx files."""

import shutil
from os import PathLike
from pathlib import Path

import h5py
import numpy as np

from fedta_export.atomic import replacing
from fedta_export.netx.layers import SYNAPTIC, check_dense_weights, groups_of, start_group, type_of, write_layer
from fedta_hardware import IntegerNetwork

FORMAT = 1  # the version of the attributes that fedta adds to a netx file


def write_netx(network: IntegerNetwork, path: str | PathLike[str]) -> None:
    """Write a network as a netx file, with its encoding and classes as attributes. The write is atomic."""
    for layer in network.layers:
        if layer.geometry is None:
            check_dense_weights(layer.weight)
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
        if encoding.encoder is not None:
            file.attrs["encoder"] = encoding.encoder
        if encoding.time_unit is not None:
            file.attrs["time_unit"] = encoding.time_unit
        for key, value in vars(encoding.table).items():
            if value is not None:
                file.attrs[f"table_{key}"] = np.array(value, h5py.string_dtype()) if key == "column_names" else value
        if encoding.delta is not None:
            file.attrs["signal_columns"] = np.array(encoding.delta.columns, dtype=h5py.string_dtype())
            file.attrs["signal_thresholds"] = encoding.delta.thresholds
            if encoding.delta.rate_hz is not None:
                file.attrs["signal_rate_hz"] = encoding.delta.rate_hz

        groups, before = file.create_group("layer"), None
        for layer in network.layers:
            if layer.geometry and before is None:
                start_group(groups.create_group(str(len(groups))), "input", layer.geometry.input_shape)
            elif not layer.geometry and before and before.geometry:
                start_group(groups.create_group(str(len(groups))), "flatten", (layer.inputs,))
            write_layer(groups.create_group(str(len(groups))), layer)
            before = layer


def copy_for_lava(source: Path, network: IntegerNetwork, target: Path) -> None:
    """Copy the file that `network` was read from, turning its pool layers into convs, since netx loads no pools."""
    shutil.copyfile(source, target)
    with h5py.File(target, "r+") as file:
        groups = [group for group in groups_of(file) if type_of(group) in SYNAPTIC]
        for group, layer in zip(groups, network.layers, strict=True):
            if type_of(group) == "pool":
                group.clear()
                write_layer(group, layer)
