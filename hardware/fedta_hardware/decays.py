"""How far twelve bits move each layer's time constant."""

import numpy as np

from fedta_hardware.folded import FoldedNetwork
from fedta_hardware.formats import DECAY_ONE
from fedta_hardware.network import IntegerNetwork


def compare_decays(wanted: FoldedNetwork, found: IntegerNetwork) -> list[dict[str, float | int | str | None]]:
    """A row for each decay of each hidden layer. Where neurons differ, it is the one with the largest error.

    `wanted` is the share lost at each step, and `error` is relative; None stands for a time constant made infinite.
    """
    rows: list[dict[str, float | int | str | None]] = []
    for index, (folded, layer) in enumerate(zip(wanted.layers, found.layers, strict=False)):
        for field, kept in (("vDecay", folded.alpha), ("iDecay", folded.beta)):
            if kept is None:
                continue
            decays = np.broadcast_to(layer.neuron.fields[field], kept.shape)
            with np.errstate(divide="ignore", invalid="ignore"):
                errors = np.log(kept.clip(1e-30)) / np.log1p(-decays / DECAY_ONE) - 1
            worst = np.abs(errors).argmax()
            error = float(errors[worst]) if np.isfinite(errors[worst]) else None
            rows.append(
                {
                    "layer": index,
                    "field": field,
                    "wanted": float(1 - kept[worst]),
                    "value": int(decays[worst]),
                    "error": error,
                }
            )
    return rows
