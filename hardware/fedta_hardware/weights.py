"""The grid of the chip's weights, and bringing scaled float weights onto it."""

import numpy as np

from fedta_hardware.folded import Floats
from fedta_hardware.neurons.base import Integers
from fedta_hardware.target import FORMATS

CLIPPING = np.geomspace(1, 16, 33)  # the scales that are tried, as multiples of the one that clips nothing
TINY = 1e-12


def weight_grid(bits: int) -> tuple[int, int, int]:
    """Return the spacing of the weights, the least and the greatest. Fewer bits widen the spacing, not the range."""
    step = 2 << (FORMATS.weight_bits - bits)
    return step, FORMATS.min_weight, -FORMATS.min_weight - step


def on_grid(scaled: Floats, bits: int) -> Floats:
    """Round and clip scaled weights to the grid."""
    step, low, high = weight_grid(bits)
    return np.clip(step * np.rint(scaled / step), low, high)


def integer_weights(scaled: Floats, bits: int) -> Integers:
    """Return scaled weights as the integers of a netx file."""
    weight = on_grid(scaled, bits).astype(np.int32)
    # netx guesses the format from the values, and can guess wrong when none is positive.
    if weight.max() <= 0:
        weight.flat[scaled.argmax()] = weight_grid(bits)[0]
    return weight
