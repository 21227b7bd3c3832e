"""Folding batch norm into the weights, which brings the float network to the chip's form."""

import numpy as np
import torch
from torch import Tensor

from fedta.model.layers import Block
from fedta.model.network import Network
from fedta_hardware.folded import FoldedLayer, FoldedReadout
from fedta_hardware.quantize import readout_scale, spiking_scale

READOUT_DEVIATIONS = 6  # the room that the readout's voltage gets, in deviations of a logit
PEAK_MARGIN = 1.1  # over the largest drive in the training data


@torch.no_grad()
def fold_layers(network: Network) -> tuple[FoldedLayer, ...]:
    layers, delay = [], None
    for layer in network.layers:
        current = layer.neuron.current_decay()
        beta = None if current is None else _array(current)
        peak = PEAK_MARGIN * _array(layer.norm.affine(layer.norm.mean, layer.norm.variance)[0].abs() * layer.norm.peak)
        alpha, geometry = _array(layer.neuron.decay()), layer.synapses.geometry
        layers.append(FoldedLayer(*_folded(layer), alpha, beta, delay, geometry, peak))
        steps = layer.delay_steps(network.dt_ns)
        delay = None if steps is None else _array(steps.round()).astype(np.int32)
    return tuple(layers)


@torch.no_grad()
def fold_readout(network: Network, steps: int) -> FoldedReadout:
    """With room for samples of this many steps. A leaky readout loses its leak and its softmax."""
    weight, bias = _folded(network.readout)
    norm = network.readout.norm
    # Within a sample the bias and the spikes need not cancel yet, so each gets room of its own.
    logit = np.abs(bias) + _array(norm.shift.abs() + READOUT_DEVIATIONS * norm.scale.abs())
    return FoldedReadout(weight, bias, peak=float(logit.max()) * steps)


def train_quantized(network: Network, bits: int | None, steps: int = 0) -> None:
    """From now on, train with weights on the grid that an export would choose for them as they are. None stops it."""
    for block in network.blocks:
        block.grid = None
    if bits is not None:
        scales = [spiking_scale(layer, bits) for layer in fold_layers(network)]
        for block, scale in zip(
            network.blocks, [*scales, readout_scale(fold_readout(network, steps), bits)], strict=True
        ):
            block.grid = scale, bits
            if block.synapses.weight.requires_grad:  # or the float model would keep weights that training never saw
                block.synapses.weight.data += block.weight_error(scale, bits, rounded=False)


def _folded(block: Block) -> tuple[np.ndarray, np.ndarray]:
    scale, shift = block.folded_norm()
    return _array((block.synapses.weight * scale).movedim(-1, 0)), _array(shift)


def _array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
