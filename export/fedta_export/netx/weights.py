"""What netx makes of a dense layer's weights. It guesses their format from their values, and can change them."""

from math import floor, log2
from typing import NamedTuple

import numpy as np

from fedta_hardware import InputError
from fedta_hardware.neurons.base import Integers
from fedta_hardware.target import FORMATS

LIMITS = f"{FORMATS.min_weight} to {FORMATS.max_weight}"


class Loaded(NamedTuple):
    """A layer's weights as Lava runs them, and how those differ from the file's."""

    weight: Integers
    recurrent: Integers | None
    changes: list[str]
    clipped: int | None  # the weight that lies furthest outside the range, if any does


def as_netx_loads(weight: Integers, recurrent: Integers | None, delayed: bool) -> Loaded:
    """Return the weights that Lava would run. Raise `InputError` where it fails, or whole numbers cannot follow it."""
    both, changes = weight if recurrent is None else np.hstack([weight, recurrent]), []
    within, clipped = both.clip(FORMATS.min_weight, FORMATS.max_weight), None
    if both.min() < 0 < both.max() and (within != both).any():
        clipped, both = int(both.flat[np.abs(both - within).argmax()]), within
        changes.append(f"netx clips its weights, such as {clipped}, to the range {LIMITS}")
    low, high = int(both.min()), int(both.max())
    if low < FORMATS.min_weight or high > FORMATS.max_weight:
        raise InputError(f"netx misreads weights outside {LIMITS}, and these span {low} to {high}")
    if high <= 0 and low.bit_count() <= 1:
        raise InputError(f"netx misreads a matrix with no positive weight whose least is {low}")

    # netx scales all by one power of two and counts their bits. Lava then finds the sign of each matrix by itself.
    factor = 2 ** floor(log2(255 / high if low >= 0 else min(254 / high if high > 0 else 256, -256 / low)))
    used = int(np.bitwise_or.reduce(both, axis=None)) * factor
    parts, spacing = np.split(both * factor, [weight.shape[1]], axis=1), (used & -used) // 2
    if (
        low < 0 <= high
        and not spacing
        and any(part.size and part.any() and not part.min() < 0 < part.max() for part in parts)
    ):
        raise InputError("Lava loses a matrix of one sign beside odd weights beyond ±127. Use even weights.")
    if recurrent is None:
        return Loaded(both, None, changes, clipped)
    for part in parts:
        if part.max() <= 0 and part.min() == FORMATS.min_weight:
            part[part == FORMATS.min_weight] += spacing
            edge = FORMATS.min_weight / factor
            changes.append(f"Lava turns {edge:g} into {edge + spacing / factor:g} in a matrix with no positive weight")
            if spacing % factor and not delayed:
                raise InputError(f"{changes[-1]}. Use another weight than {edge:g}.")
    if delayed and factor > 1:
        changes.append(
            f"netx loses the weights' exponent in a recurrent layer with delays, which multiplies them by {factor}"
        )
    return Loaded(parts[0] // (1 if delayed else factor), parts[1] // (1 if delayed else factor), changes, clipped)
