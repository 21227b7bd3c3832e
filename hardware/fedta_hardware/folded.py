"""The float network in the chip's form, at one step and with batch norm folded in. Quantizing starts here."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedta_hardware.geometry import Geometry
from fedta_hardware.network import Encoding, Integers

Floats = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class FoldedLayer:
    """`i = β·i + (1 − β)·weight·s`, `v = α·v·(1 − spike) + (1 − α)·(i + bias)`, `spike = v > 1`."""

    weight: Floats  # [out, in]; with a geometry, [channel, input channel, y, x]
    bias: Floats  # [channel]
    alpha: Floats  # [1] or [channel]
    beta: Floats | None = None  # likewise; None without a current stage
    delay: Integers | None = None  # in steps, of each input
    geometry: Geometry | None = None
    peak: Floats | None = None  # [channel]: the largest `|weight·s|` that the chip must hold, where it is known


@dataclass(frozen=True, eq=False)
class FoldedReadout:
    """The logits are the mean over time of `weight·s + bias`."""

    weight: Floats  # [class, in]
    bias: Floats
    peak: float  # the largest sum over time that the chip's state must hold


@dataclass(frozen=True, eq=False)
class FoldedNetwork:
    layers: tuple[FoldedLayer, ...]
    readout: FoldedReadout
    encoding: Encoding
    classes: tuple[str, ...]
