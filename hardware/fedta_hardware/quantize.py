"""From float layers to integer ones, with one weight scale a layer."""

from math import prod

import numpy as np

from fedta_hardware.folded import Floats, FoldedLayer, FoldedNetwork, FoldedReadout
from fedta_hardware.formats import (
    DECAY_ONE,
    MAX_BIAS,
    MAX_SYNAPTIC_INPUT,
    MAX_THRESHOLD,
    MAX_VOLTAGE_DECAY,
    MIN_WEIGHT,
    WEIGHT_BITS,
)
from fedta_hardware.network import INTEGRATOR, Cuba, IntegerNetwork, Integers, Layer, Setting

CLIPPING = np.geomspace(1, 16, 33)  # the scales that are tried, as multiples of the one that clips nothing
SEARCHED_WEIGHTS = 1 << 16


def quantize(network: FoldedNetwork, bits: int = WEIGHT_BITS) -> IntegerNetwork:
    layers = [quantize_spiking(layer, bits) for layer in network.layers] + [quantize_readout(network.readout, bits)]
    return IntegerNetwork(tuple(layers), network.encoding, network.classes)


def quantize_spiking(layer: FoldedLayer, bits: int = WEIGHT_BITS) -> Layer:
    (weight, bias), (threshold, shrink) = _with_gain(layer), _threshold(layer, bits)
    current_decay = DECAY_ONE if layer.beta is None else quantize_decay(layer.beta, DECAY_ONE)
    return Layer(
        weight=_weights(weight * threshold * shrink, bits) // shrink,
        bias=_biases(bias * threshold),
        neuron=Cuba(current_decay, quantize_decay(layer.alpha), threshold),
        delay=np.tile(layer.delay, (len(weight), 1)) if layer.delay is not None and layer.delay.any() else None,
        geometry=layer.geometry,
    )


def quantize_readout(readout: FoldedReadout, bits: int = WEIGHT_BITS) -> Layer:
    (weight, bias), scale = _centred(readout), readout_scale(readout, bits)
    return Layer(_weights(weight * scale, bits), _biases(bias * scale), INTEGRATOR)


def spiking_scale(layer: FoldedLayer, bits: int) -> int:
    """What brings the weights onto `weight_grid`."""
    return prod(_threshold(layer, bits))


def readout_scale(readout: FoldedReadout, bits: int) -> float:
    weight, bias = _centred(readout)
    return _best_scale(weight, bits, min(_room(MAX_BIAS, bias), _room(MAX_THRESHOLD, readout.peak)))


def quantize_decay(kept: Floats, largest: int = MAX_VOLTAGE_DECAY) -> Setting:
    """`vDecay` or `iDecay` for a state that keeps this share at each step."""
    decays = np.rint(DECAY_ONE * (1 - kept)).clip(0, largest).astype(int).tolist()
    return decays[0] if len(set(decays)) == 1 else tuple(decays)


def weight_grid(bits: int) -> tuple[int, int, int]:
    """The step between weights, the least and the greatest. Fewer bits keep the range, and coarsen the step."""
    step = 2 << (WEIGHT_BITS - bits)
    return step, MIN_WEIGHT, -MIN_WEIGHT - step


def _threshold(layer: FoldedLayer, bits: int) -> tuple[int, int]:
    """The threshold is the scale. Taking it whole first keeps its rounding out of the result.

    Also the power of two by which the grid shrinks: with few bits, that makes room and loses no level.
    """
    (weight, bias), peak = _with_gain(layer), 0.0 if layer.peak is None else layer.peak * _gain(layer)
    limit = min(MAX_THRESHOLD - 1, _room(MAX_BIAS, bias), _room(MAX_SYNAPTIC_INPUT, peak))
    scale, shrink = _best_scale(weight, bits, limit * (1 << WEIGHT_BITS - bits)), 1
    while scale / shrink > limit:
        shrink *= 2
    return max(1, int(scale / shrink)), shrink


def _room(largest: int, values: Floats | float) -> float:
    return largest / max(float(np.abs(values).max()), 1e-12)


def _gain(layer: FoldedLayer) -> Floats:
    return (1 - layer.alpha) * (1 if layer.beta is None else 1 - layer.beta)


def _with_gain(layer: FoldedLayer) -> tuple[Floats, Floats]:
    return (layer.weight.T * _gain(layer)).T, layer.bias * (1 - layer.alpha)


def _centred(readout: FoldedReadout) -> tuple[Floats, Floats]:
    """What all classes share cannot change the argmax, and would use up range."""
    return readout.weight - readout.weight.mean(axis=0), readout.bias - readout.bias.mean()


def _best_scale(weight: Floats, bits: int, limit: float) -> float:
    """The scale with the least squared error in the weights. Clipping a few large ones refines all the rest."""
    scales = np.minimum(CLIPPING * _room(weight_grid(bits)[2], weight), limit)
    sample = weight.ravel()[:: weight.size // SEARCHED_WEIGHTS | 1]
    return float(min(scales, key=lambda scale: np.square(_on_grid(sample * scale, bits) / scale - sample).sum()))


def _on_grid(scaled: Floats, bits: int) -> Floats:
    step, low, high = weight_grid(bits)
    return np.clip(step * np.rint(scaled / step), low, high)


def _biases(scaled: Floats) -> Integers:
    return np.clip(np.rint(scaled), -MAX_BIAS, MAX_BIAS).astype(np.int32)


def _weights(scaled: Floats, bits: int) -> Integers:
    weight = _on_grid(scaled, bits).astype(np.int32)
    # netx guesses the format from the values, and can guess wrong when none is positive.
    if weight.max() <= 0:
        weight.flat[scaled.argmax()] = weight_grid(bits)[0]
    return weight
