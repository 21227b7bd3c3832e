"""The folded float network as a NIR graph. docs/interchange.md says what it cannot carry.

NIR is in continuous time. One Euler step of `dt` with `τ = dt/(1 − α)` and `r = 1` is our neuron's step.
"""

import json
from dataclasses import asdict
from io import BytesIO
from itertools import pairwise
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fedta_export.atomic import write_bytes
from fedta_hardware import Geometry, InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.folded import Floats, FoldedLayer, FoldedNetwork

FORMAT = 1
MAX_DENSE_WEIGHTS = 1 << 26


def write_nir(network: FoldedNetwork, path: Path) -> None:
    """Write the network as a chain of NIR nodes, with its time step and classes as metadata. The write is atomic."""
    nir, encoding = import_nir(), network.encoding
    dt_seconds, first = encoding.dt_ns / 1e9, network.layers[0]
    shape = first.geometry.input_shape if first.geometry else first.weight.shape[1:]
    nodes = {"input": nir.Input(np.array(shape))}
    for index, layer in enumerate(network.layers):
        # nir takes every kernel to be square, and has no node that turns a list of neurons back into an image.
        if layer.geometry and (len(shape) == 1 or len(set(layer.geometry.kernel)) > 1):
            layer = _as_dense(layer, layer.geometry)
        if layer.geometry is None and len(shape) > 1:
            nodes["flatten"] = nir.Flatten({"input": np.array(shape)}, start_dim=0)
        if layer.delay is not None and layer.delay.any():
            nodes[f"delay_{index}"] = nir.Delay(_float32(layer.delay * dt_seconds))
        shape = layer.geometry.shape if layer.geometry else layer.bias.shape
        nodes[f"synapses_{index}"] = _synapses(nir, layer)
        nodes[f"neurons_{index}"] = _neurons(nir, layer, shape, dt_seconds)
    if len(shape) > 1:
        nodes["flatten"] = nir.Flatten({"input": np.array(shape)}, start_dim=0)
    nodes["readout"] = nir.Affine(_float32(network.readout.weight), _float32(network.readout.bias))
    nodes["sum"] = nir.I(_float32(np.full(len(network.classes), 1 / dt_seconds)))
    nodes["output"] = nir.Output(np.array([len(network.classes)]))

    names = list(nodes)
    metadata = {"fedta_format": FORMAT, "dt": dt_seconds, "classes": json.dumps(network.classes)}
    metadata["encoding"] = json.dumps(asdict(network.encoding))
    nir.write(content := BytesIO(), nir.NIRGraph(nodes, list(pairwise(names)), metadata=metadata))
    write_bytes(path, content.getvalue())


def import_nir() -> ModuleType:
    """Import the optional `nir` package, or say how to install it."""
    return import_extra("nir", "nir", "The NIR format")


def _as_dense(layer: FoldedLayer, geometry: Geometry) -> FoldedLayer:
    """Return the dense layer that equals a conv layer."""
    if prod(geometry.input_shape) * prod(geometry.shape) > MAX_DENSE_WEIGHTS:
        raise InputError(
            "NIR holds only square kernels, and this network's conv layers are too large to write as dense ones. "
            "Use square kernels and pools."
        )

    def each(values: Floats) -> Floats:
        return np.broadcast_to(values, geometry.channels).repeat(prod(geometry.shape[1:]))

    beta = None if layer.beta is None else each(layer.beta)
    return FoldedLayer(geometry.matrix(layer.weight).toarray().T, each(layer.bias), each(layer.alpha), beta)


def _synapses(nir: ModuleType, layer: FoldedLayer) -> Any:
    weight, bias = _float32(layer.weight), _float32(layer.bias * (layer.beta is None))
    if (geometry := layer.geometry) is None:
        return nir.Affine(weight, bias)
    if geometry.groups > 1:  # nir works out a conv's input channels as if it had one group
        blocks = np.split(weight, geometry.groups)
        weight = np.einsum("gh,goiyx->gohiyx", np.eye(geometry.groups, dtype=np.float32), blocks)
        weight = weight.reshape(geometry.channels, -1, *geometry.kernel)
    return nir.Conv2d(geometry.input_shape[1:], weight, geometry.stride, geometry.padding, geometry.dilation, 1, bias)


def _neurons(nir: ModuleType, layer: FoldedLayer, shape: tuple[int, ...], dt_seconds: float) -> Any:
    def each(values: Floats | float) -> Floats:
        return _float32(np.broadcast_to(values, shape[::-1]).T)

    shared = {"r": each(1), "v_threshold": each(1), "v_reset": each(0)}
    if layer.beta is None:
        return nir.LIF(tau=each(dt_seconds / (1 - layer.alpha)), v_leak=each(0), **shared)
    # The bias goes past the current stage, which is what a leak potential does. Importers disagree on that, so a
    # reset-free neuron, which only compares its current, takes the bias into its threshold.
    shared["v_leak"] = each(0 if layer.reset_free else layer.bias)
    shared["v_threshold"] = each(1 - layer.bias if layer.reset_free else 1)
    tau_syn, tau_mem = (each(dt_seconds / (1 - kept)) for kept in (layer.beta, layer.alpha))
    return nir.CubaLIF(tau_syn=tau_syn, tau_mem=tau_mem, w_in=each(1), **shared)


def _float32(values: np.ndarray) -> Floats:
    return np.ascontiguousarray(values, np.float32)
