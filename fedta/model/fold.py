"""Folding batch norm into the weights, which brings the float network to the chip's form."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fedta.model import INPUT_PEAK
from fedta.model.layers import Block, HiddenLayer
from fedta.model.network import SPIKE_RMS, Network
from fedta.model.norm import BatchNorm
from fedta.model.spec import InputLimits, QuantizationSpec
from fedta_hardware.folded import FoldedLayer, FoldedReadout
from fedta_hardware.inputs import TOP_LEVEL
from fedta_hardware.quantize import readout_scale, spiking_scale
from fedta_hardware.weights import TINY

READOUT_DEVIATIONS = 6  # the headroom for the readout's voltage, in standard deviations of a logit
# A readout that is trained on fixed features follows their correlations, so its logits exceed what its weights' size
# suggests. Its loss flattens out long before they reach this.
FIXED_FEATURES_LOGIT = 30.0
PEAK_MARGIN = 1.1  # the first layer's headroom, as a factor on the largest drive in the training data
RESET_FREE_MARGIN = 1.6  # likewise for any reset-free layer, where every neuron is scaled up to its own peak
GRADED_MARGIN = 2.5  # a further factor for graded input, where a new person's knock can be far harder
LEAK_MARGIN = 3.0  # without batch norm, a reset-free layer's scale is about this much larger, to allow for its leak
ROUNDING_MARGIN = 1.05  # rounded weights can add up to more than the float ones


@torch.no_grad()
def fold_layers(network: Network, input_peak: float | None, measured_ns: int = 0) -> tuple[FoldedLayer, ...]:
    """Return the hidden layers with each norm folded into weights and a bias.

    A layer's axonal delays move to the input of the next layer. `input_peak` is the first layer's headroom, in
    thresholds, and is used only where no batch norm has measured a peak. Without it, the spec's limits of the input
    decide. `measured_ns` is the time step at which the peaks were measured, if it is not the network's.
    """
    own = network.layers[0].synapses.delay_steps()
    layers, delay = [], None if own is None else _array(own).T.astype(np.int32)
    for layer in network.layers:
        alpha, beta = (None if decay is None else _array(decay) for decay in layer.chip_decays())
        assert alpha is not None
        folded = FoldedLayer(*_folded(layer), alpha, beta, delay, layer.synapses.geometry)
        if layer is network.layers[0]:
            folded = _with_first_headroom(folded, network, input_peak, measured_ns)
        elif not layer.neuron.resets:
            folded = _with_spike_headroom(folded, _array(_peak(layer, 0)))
        layers.append(folded)
        steps = layer.delay_steps(network.dt_ns)
        delay = None if steps is None else _array(steps.round()).astype(np.int32)
    return tuple(layers)


@torch.no_grad()
def fold_readout(network: Network, steps: float, continuous: bool = False, least_logit: float = 0) -> FoldedReadout:
    """Return the readout with its norm folded in, and with headroom for samples of this many time steps.

    A leaky readout loses its leak and its softmax. A `continuous` readout keeps a running mean, whose input is
    on average as old as in a window of that many steps. The spikes get headroom for a logit of at least `least_logit`.
    """
    weight, bias = _folded(network.readout)
    norm = network.readout.norm
    # Within a sample the bias and the spikes need not cancel yet, so each gets separate headroom.
    deviation = _array(norm.scale.abs()) if isinstance(norm, BatchNorm) else SPIKE_RMS * np.linalg.norm(weight, axis=1)
    logit = np.abs(bias) + _array(norm.shift.abs()) + np.maximum(READOUT_DEVIATIONS * deviation, least_logit)
    if continuous:
        return FoldedReadout(weight, bias, float(logit.max()), lag=max(steps - 1, 0) / 2)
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
        for block, found in zip(
            network.blocks, [*scales, readout_scale(fold_readout(network, steps), bits)], strict=True
        ):
            scale = block.norm.scale.new_tensor(found) if isinstance(found, np.ndarray) else found
            block.grid = scale, bits
            if block.synapses.learns:  # clip the float weights too, since training sees only the clipped ones
                block.synapses.weight.data += block.weight_error(scale, bits, rounded=False)


def _with_first_headroom(
    folded: FoldedLayer, network: Network, input_peak: float | None, measured_ns: int
) -> FoldedLayer:
    """Add the first layer's peaks, as they were measured, stated, or bounded by the limits of the input."""
    layer, spec = network.layers[0], network.spec
    if spec.input_limits and not (input_peak or spec.batch_norm):
        peak, measured_ns = _largest_drive(folded, spec.input_limits) / layer.input_scale, spec.input_limits.dt_ns
        if not (folded.reset_free or spec.graded):
            peak *= max(measured_ns / network.dt_ns, 1)
    else:
        peak = _array(_peak(layer, input_peak or INPUT_PEAK))
    if spec.graded:
        return _with_graded_headroom(folded, peak, GRADED_MARGIN if spec.batch_norm else 1)
    return _with_input_headroom(folded, peak, measured_ns / network.dt_ns)


def _largest_drive(layer: FoldedLayer, limits: InputLimits) -> np.ndarray:
    """Return a bound on each channel's `|weight·s|`, for an input that is not negative and keeps within the limits.

    It holds for any weights, so the limits can be estimated before training. Synapses with delays gather their
    input from several time steps, whose length is then only about that of one.
    """
    weight = layer.weight.reshape(len(layer.bias), -1)
    signs = np.stack([weight.clip(min=0), -weight.clip(max=0)])
    bounds = np.minimum(limits.value * signs.sum(axis=2), limits.length * np.linalg.norm(signs, axis=2))
    return np.asarray(ROUNDING_MARGIN * bounds.max(axis=0))


def _peak(layer: HiddenLayer, input_peak: float) -> Tensor:
    if isinstance(layer.norm, BatchNorm):
        margin = PEAK_MARGIN if layer.neuron.resets else RESET_FREE_MARGIN
        return margin * layer.norm.peak * layer.folded_norm()[0].abs() / layer.input_scale
    return (input_peak * (1 if layer.neuron.resets else LEAK_MARGIN) / layer.gain()).expand_as(layer.norm.scale)


def _with_input_headroom(layer: FoldedLayer, peak: np.ndarray, finer: float) -> FoldedLayer:
    """Add the first layer's peaks, for a time step `finer` times as short as the one at which `peak` was measured.

    The current is a running mean of the drive, so the drive's peak bounds it. The worst that a finer step can do is to
    receive all the events of the longer step at once, and no data are needed to allow for that.
    """
    if layer.beta is None or not layer.reset_free:
        return replace(layer, peak=peak)
    finer = max(finer, 1)
    burst = finer * (1 - layer.beta) / np.maximum(1 - layer.beta**finer, TINY)
    return replace(layer, peak=finer * peak, current_peak=burst * peak)


def _with_graded_headroom(layer: FoldedLayer, peak: np.ndarray, margin: float) -> FoldedLayer:
    """Add the peaks of a first layer whose input is graded values. They are the same at any time step.

    Values are clipped, which bounds the input. The current is a running mean, and needs no `margin` for one step.
    """
    bound = ROUNDING_MARGIN * TOP_LEVEL * np.abs(layer.weight).sum(axis=1)
    current_peak = np.minimum(bound, peak) if layer.reset_free else None
    return replace(layer, peak=np.minimum(bound, margin * peak), current_peak=current_peak)


def _with_spike_headroom(layer: FoldedLayer, measured: np.ndarray) -> FoldedLayer:
    """Add the peaks of a reset-free layer whose input is spikes. They are the same at any time step.

    No input can exceed the sum of the weights of one sign. A wide layer stays far below that, so a measured peak
    takes its place where there is one.
    """
    weight = layer.weight.reshape(len(layer.bias), -1)
    bound = ROUNDING_MARGIN * np.maximum(weight.clip(min=0).sum(axis=1), -weight.clip(max=0).sum(axis=1))
    peak = np.minimum(bound, measured) if measured.any() else bound
    return replace(layer, peak=peak, current_peak=peak)


def _folded(block: Block) -> tuple[np.ndarray, np.ndarray]:
    scale, shift = block.folded_norm()
    return _array((block.synapses.weight * scale).movedim(-1, 0)), _array(shift)


def _array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
