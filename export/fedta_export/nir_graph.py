"""The folded float network as a NIR graph. docs/formats.md says what it cannot carry.

NIR is in continuous time. One Euler step of `dt` with `τ = dt/(1 − α)` is our neuron's step. The graph keeps to the
nodes and parameters that the importers of Norse and snnTorch run as NIR defines them.
"""

import json
import logging
from dataclasses import asdict, replace
from io import BytesIO
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fedta_export.atomic import write_bytes
from fedta_hardware import Geometry, InputError
from fedta_hardware.errors import import_extra
from fedta_hardware.folded import Floats, FoldedLayer, FoldedNetwork

log = logging.getLogger(__name__)

FORMAT = 2  # format 1 ended in a node that summed the logits
MAX_DENSE_WEIGHTS = 1 << 26
SNNTORCH_DT_SECONDS = 1e-4  # which its importer assumes


def write_nir(network: FoldedNetwork, path: Path, for_snntorch: bool = False) -> None:
    """Write the network as a NIR graph, with its time step and classes as metadata. The write is atomic.

    `for_snntorch` scales time to the one step that snnTorch's importer knows, and gives each layer one threshold.
    """
    nir, encoding, first = import_nir(), network.encoding, network.layers[0]
    if any(layer.delay is not None and layer.delay.any() for layer in network.layers):
        private = ' and privacy.trains = "all"' if first.delay is not None and first.delay.ndim > 1 else ""
        cause = "the network has delays, which neither snnTorch nor Norse imports. "
        staggered = ", model.channel_delay unset" if first.delay is not None and not private else ""
        cause += f'Train with model.max_delay = "0ms"{private}{staggered}'
        if for_snntorch:
            raise InputError(cause + ".")
        log.warning("%s, or use fedta.to_norse.", cause.replace("the", "The", 1))
    graph = _Graph(nir, SNNTORCH_DT_SECONDS if for_snntorch else encoding.dt_ns / 1e9, for_snntorch)
    shape = first.geometry.input_shape if first.geometry else first.weight.shape[1:]
    graph.append("input", nir.Input(np.array(shape)))
    for index, layer in enumerate(network.layers):
        # nir takes every kernel to be square, and has no node that turns a list of neurons back into an image.
        if layer.geometry and (len(shape) == 1 or len(set(layer.geometry.kernel)) > 1):
            layer = _as_dense(layer, layer.geometry)
        if layer.geometry is None:
            graph.flatten(shape)
        graph.append_layer(index, layer)
        shape = layer.geometry.shape if layer.geometry else layer.bias.shape
    graph.flatten(shape)
    graph.append("readout", nir.Affine(_float32(network.readout.weight), _float32(network.readout.bias)))
    graph.append("output", nir.Output(np.array([len(network.classes)])))

    metadata = {"fedta_format": FORMAT, "dt": graph.dt_seconds, "classes": json.dumps(network.classes)}
    metadata["encoding"] = json.dumps(asdict(network.encoding))
    content = BytesIO()
    nir.write(content, nir.NIRGraph(graph.nodes, graph.edges, metadata=metadata))
    write_bytes(path, content.getvalue())


class _Graph:
    """The nodes and edges of a graph that grows at its end."""

    def __init__(self, nir: ModuleType, dt_seconds: float, for_snntorch: bool) -> None:
        self.nir, self.dt_seconds, self.for_snntorch = nir, dt_seconds, for_snntorch
        self.nodes, self.edges, self.end = dict[str, Any](), list[tuple[str, str]](), ""

    def append(self, name: str, node: Any) -> None:
        self.edges += [(self.end, name)] if self.end else []
        self.nodes[name], self.end = node, name

    def flatten(self, shape: tuple[int, ...]) -> None:
        if len(shape) > 1:  # counting from the end suits importers that add a batch axis
            self.append("flatten", self.nir.Flatten({"input": np.array(shape)}, start_dim=-len(shape)))

    def append_layer(self, index: int, layer: FoldedLayer) -> None:
        """Append a layer's delays, synapses and neurons.

        Our bias goes past the current stage. NIR's `v_leak` would do that, but Norse applies it twice and snnTorch
        refuses it. A reset-free neuron takes the bias into its threshold instead. Otherwise a larger bias lifts the
        current to the right level in the first step, and from the second on a clock neuron takes the excess away.
        """
        channels, (layer, inputs) = layer.weight.shape[1], layer.with_axonal_delays()
        if inputs is not None:
            self.append(f"copies_{index}", self.nir.Linear(_float32(inputs[:, None] == np.arange(channels))))
        if layer.delay is not None and layer.delay.any():
            self.append(f"delay_{index}", self.nir.Delay(_float32(layer.delay * self.dt_seconds)))
        threshold, excess = np.ones_like(layer.bias), np.zeros_like(layer.bias)
        if layer.reset_free and not self.for_snntorch:
            layer, threshold = replace(layer, bias=0 * layer.bias), 1 - layer.bias
        elif layer.beta is not None:
            excess = layer.bias * layer.beta / (1 - layer.beta)
        self.append(f"synapses_{index}", self._synapses(replace(layer, bias=layer.bias + excess)))
        if excess.any():
            self._append_clock(index, layer, -excess * self._gain(layer))
        self.append(f"neurons_{index}", self._neurons(layer, threshold))
        if excess.any():  # this edge comes after the clock's, since Norse runs the nodes in the order of the edges
            self.edges.append((f"synapses_{index}", self.end))

    def _append_clock(self, index: int, layer: FoldedLayer, weights: Floats) -> None:
        """Append a neuron for each of the layer's places that fires from the second step on, and its `weights`."""
        geometry = layer.geometry and Geometry(layer.geometry.shape, 1, (1, 1))
        silent = np.zeros(geometry.weight_shape if geometry else (1, len(weights)))
        # Its current is 0.8 after one step and 1.2 after two, and its threshold is 1.
        clock = FoldedLayer(silent, np.array([1.6]), np.zeros(1), np.array([0.5]), geometry=geometry)
        self.append(f"clock_input_{index}", self._synapses(clock))
        self.append(f"clock_{index}", self._neurons(clock, np.ones(1)))
        spread = geometry and Geometry(geometry.shape, len(weights), (1, 1))
        weight = weights.reshape(spread.weight_shape if spread else (-1, 1))
        self.append(f"clock_output_{index}", _affine(self.nir, weight, 0 * weights, spread))

    def _gain(self, layer: FoldedLayer) -> Floats:
        """Return the factor on each channel's weights. snnTorch's neurons lack the factors `1 − α` and `1 − β`."""
        gain = (1 - layer.alpha) * (1 if layer.beta is None else 1 - layer.beta) if self.for_snntorch else 1
        return np.broadcast_to(gain, layer.bias.shape)

    def _synapses(self, layer: FoldedLayer) -> Any:
        gain = self._gain(layer)
        return _affine(self.nir, (layer.weight.T * gain).T, layer.bias * gain, layer.geometry)

    def _neurons(self, layer: FoldedLayer, threshold: Floats) -> Any:
        shape = layer.geometry.shape if layer.geometry else layer.bias.shape

        def each(values: Floats | float) -> Floats:
            return _float32(np.broadcast_to(values, shape[::-1]).T)

        shared = {"v_leak": each(0), "v_threshold": each(threshold), "v_reset": each(0)}
        steps_mem, steps_syn = (1 / (1 - (0.0 if kept is None else kept)) for kept in (layer.alpha, layer.beta))
        tau_mem, tau_syn = each(self.dt_seconds * steps_mem), each(self.dt_seconds * steps_syn)
        if self.for_snntorch:
            return self.nir.CubaLIF(tau_syn, tau_mem, r=each(steps_mem), w_in=each(steps_syn), **shared)
        if layer.beta is None:
            return self.nir.LIF(tau_mem, r=each(1), **shared)
        return self.nir.CubaLIF(tau_syn, tau_mem, r=each(1), w_in=each(1), **shared)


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


def _affine(nir: ModuleType, weight: Floats, bias: Floats, geometry: Geometry | None) -> Any:
    weight, bias = _float32(weight), _float32(bias)
    if geometry is None:
        return nir.Affine(weight, bias)
    if geometry.groups > 1:  # nir works out a conv's input channels as if it had one group
        blocks = np.split(weight, geometry.groups)
        weight = np.einsum("gh,goiyx->gohiyx", np.eye(geometry.groups, dtype=np.float32), blocks)
        weight = weight.reshape(geometry.channels, -1, *geometry.kernel)
    return nir.Conv2d(geometry.input_shape[1:], weight, geometry.stride, geometry.padding, geometry.dilation, 1, bias)


def _float32(values: np.ndarray) -> Floats:
    return np.ascontiguousarray(values, np.float32)
