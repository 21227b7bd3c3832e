"""From float arrays to integer layers, with one weight scale a layer."""

import numpy as np
from numpy.typing import NDArray

from fedta_hardware.formats import DECAY_ONE, MAX_BIAS, MAX_THRESHOLD, MAX_VOLTAGE_DECAY, MAX_WEIGHT
from fedta_hardware.network import INTEGRATOR, Cuba, DenseLayer, Integers

Floats = NDArray[np.floating]


def quantize_decay(alpha: float) -> int:
    """`vDecay` for a voltage that keeps the share `alpha` at each step."""
    return min(round(DECAY_ONE * (1 - alpha)), MAX_VOLTAGE_DECAY)


def quantize_spiking(weight: Floats, bias: Floats, alpha: float, delay: Integers | None = None) -> DenseLayer:
    """The layer `v = alpha·v + weight·s + bias`, which fires above 1. `delay` is in steps, one an input."""
    # The threshold is the scale. Taking it whole first keeps its rounding out of the result.
    threshold = max(1, int(_largest_scale(weight, bias, MAX_THRESHOLD)))
    return DenseLayer(
        weight=_even_weights(weight * threshold),
        bias=_biases(bias * threshold),
        neuron=Cuba(DECAY_ONE, quantize_decay(alpha), threshold),
        delay=np.tile(delay, (len(weight), 1)) if delay is not None and delay.any() else None,
    )


def quantize_readout(weight: Floats, bias: Floats, peak: float) -> DenseLayer:
    """The layer `v += weight·s + bias`, scaled so that a `|v|` of `peak` still fits the state."""
    # What all classes share cannot change the argmax, and would use up range.
    weight, bias = weight - weight.mean(axis=0), bias - bias.mean()
    scale = _largest_scale(weight, bias, MAX_THRESHOLD / max(peak, 1e-12))
    return DenseLayer(_even_weights(weight * scale), _biases(bias * scale), INTEGRATOR)


def _largest_scale(weight: Floats, bias: Floats, limit: float) -> float:
    with np.errstate(divide="ignore"):
        return float(min(MAX_WEIGHT / np.abs(weight).max(), MAX_BIAS / np.abs(bias).max(), limit))


def _biases(scaled: Floats) -> Integers:
    return np.clip(np.rint(scaled), -MAX_BIAS, MAX_BIAS).astype(np.int32)


def _even_weights(scaled: Floats) -> Integers:
    weight = np.clip(2 * np.rint(scaled / 2), -MAX_WEIGHT, MAX_WEIGHT).astype(np.int32)
    # netx guesses the format from the values, and can guess wrong when none is positive.
    if weight.max() <= 0:
        weight.flat[scaled.argmax()] = 2
    return weight
