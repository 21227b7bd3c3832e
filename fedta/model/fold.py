"""Folding batch norm into the weights, which brings the float network to the chip's form."""

import numpy as np
import torch
from torch import Tensor

from fedta.model.layers import Block, HiddenLayer
from fedta.model.network import SPIKE_RMS, Network
from fedta.model.norm import BatchNorm
from fedta.model.spec import QuantizationSpec
from fedta_hardware.folded import FoldedLayer, FoldedReadout
from fedta_hardware.quantize import readout_scale, spiking_scale

READOUT_DEVIATIONS = 6  # the headroom for the readout's voltage, in standard deviations of a logit
PEAK_MARGIN = 1.1  # the first layer's headroom, as a factor on the largest drive in the training data


@torch.no_grad()
def fold_layers(network: Network, input_peak: float) -> tuple[FoldedLayer, ...]:
    """Return the hidden layers with each norm folded into weights and a bias.

    A layer's axonal delays move to the input of the next layer. `input_peak` is the first layer's headroom, in
    thresholds, and is used only where no batch norm has measured a peak.
    """
    layers, delay = [], None
    for layer in network.layers:
        current = layer.neuron.current_decay()
        beta = None if current is None else _array(current)
        peak = _array(_peak(layer, input_peak)) if layer is network.layers[0] else None
        alpha, geometry = _array(layer.neuron.decay()), layer.synapses.geometry
        layers.append(FoldedLayer(*_folded(layer), alpha, beta, delay, geometry, peak))
        steps = layer.delay_steps(network.dt_ns)
        delay = None if steps is None else _array(steps.round()).astype(np.int32)
    return tuple(layers)


@torch.no_grad()
def fold_readout(network: Network, steps: int) -> FoldedReadout:
    """Return the readout with its norm folded in, and with headroom for samples of this many time steps.

    A leaky readout loses its leak and its softmax.
    """
    weight, bias = _folded(network.readout)
    norm = network.readout.norm
    # Within a sample the bias and the spikes need not cancel yet, so each gets separate headroom.
    deviation = _array(norm.scale.abs()) if isinstance(norm, BatchNorm) else SPIKE_RMS * np.linalg.norm(weight, axis=1)
    logit = np.abs(bias) + _array(norm.shift.abs()) + READOUT_DEVIATIONS * deviation
    return FoldedReadout(weight, bias, peak=float(logit.max()) * steps)


def train_quantized(network: Network, spec: QuantizationSpec | None, steps: int = 0) -> None:
    """Start quantization-aware training, on the grid that an export would choose for the present weights.

    A `spec` of None stops it. `steps` is as in `fold_readout`.
    """
    for block in network.blocks:
        block.grid = None
    if spec is not None:
        bits = spec.weight_bits
        scales = [spiking_scale(layer, bits) for layer in fold_layers(network, spec.input_peak)]
        for block, scale in zip(
            network.blocks, [*scales, readout_scale(fold_readout(network, steps), bits)], strict=True
        ):
            block.grid = scale, bits
            if block.synapses.learns:  # clip the float weights too, since training sees only the clipped ones
                block.synapses.weight.data += block.weight_error(scale, bits, rounded=False)


def _peak(layer: HiddenLayer, input_peak: float) -> Tensor:
    if isinstance(layer.norm, BatchNorm):
        return PEAK_MARGIN * layer.norm.peak * layer.folded_norm()[0].abs() / layer.input_scale
    return (input_peak / layer.gain()).expand_as(layer.norm.scale)


def _folded(block: Block) -> tuple[np.ndarray, np.ndarray]:
    scale, shift = block.folded_norm()
    return _array((block.synapses.weight * scale).movedim(-1, 0)), _array(shift)


def _array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
