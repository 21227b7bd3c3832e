"""One test sample's spikes in every layer, kept so that a report needs no data."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedta.data.files.frames import read_arrays
from fedta_export.atomic import replacing
from fedta_hardware import InputError, IntegerNetwork
from fedta_sim import Simulator
from fedta_sim.frames import Binned, Indices, filled_bins

FORMAT = 1
MAX_SPIKES = 50_000  # for each layer. A picture cannot show more, so more are thinned out evenly


@dataclass(frozen=True, eq=False)
class Raster:
    """The spikes that one sample causes, with its true and its predicted class."""

    label: int
    predicted: int
    steps: int
    sizes: list[int]  # the number of input channels, and then of neurons in each hidden layer
    spikes: list[Indices]  # for each of those, a row of time steps and a row of neurons
    values: np.ndarray | None = None  # [step, channel] of the input, if it is graded


def save_raster(path: Path, network: IntegerNetwork, frames: Binned, labels: Indices) -> None:
    """Simulate the first sample that has any events, and save its spikes."""
    index = int(np.argmax(filled_bins(frames) > 0))
    sample = frames.select([index])
    trace = Simulator(network).run(sample)
    layers = [sample, *trace.spikes[:-1]]
    spikes = [np.array(layer.counts.nonzero(), np.int32) for layer in layers]
    arrays = {f"spikes_{n}": rows[:, :: rows.shape[1] // MAX_SPIKES + 1] for n, rows in enumerate(spikes)}
    if network.encoding.graded:
        arrays["values"] = sample.sample(0).astype(np.int8)
    about = [FORMAT, labels[index], trace.predictions(network)[0], sample.lengths[0]]
    arrays |= dict(zip(("format", "label", "predicted", "steps"), map(np.array, about), strict=True))
    with replacing(path) as temporary:
        np.savez_compressed(temporary, sizes=[layer.channels for layer in layers], **arrays)  # type: ignore[arg-type]


def load_raster(path: Path) -> Raster:
    """Read the file that `save_raster` wrote."""
    arrays = read_arrays(path)
    try:
        if arrays["format"] > FORMAT:
            raise InputError(f"{path} has a newer format than {FORMAT}. Upgrade fedta.")
        spikes = [arrays[f"spikes_{n}"] for n in range(len(arrays["sizes"]))]
        label, predicted, steps = (int(arrays[name]) for name in ("label", "predicted", "steps"))
        return Raster(label, predicted, steps, arrays["sizes"].tolist(), spikes, arrays.get("values"))
    except KeyError as error:
        raise InputError(f"{path} is damaged, and lacks {error}. Export the run again.") from None
