"""The worst test recording's answers, and one sample's spikes in every layer, kept so that a report needs no data."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np

from fedta.data.windows import Windows
from fedta.readers.arrays import read_arrays
from fedta.runs.confidence_intervals import wilson_interval
from fedta_export.atomic import write_bytes
from fedta_hardware import InputError, IntegerNetwork
from fedta_sim import Simulator
from fedta_sim.frames import Binned, Indices, filled_bins

FORMAT = 1
MAX_SPIKES = 50_000  # for each layer. A picture cannot show more, so more are thinned out evenly
MAX_WINDOWS = 300  # of a timeline


@dataclass(frozen=True, eq=False)
class Raster:
    """The spikes that one sample causes, with its true and its predicted class."""

    label: int
    predicted: int
    steps: int
    sizes: list[int]  # the number of input channels, and then of neurons in each hidden layer
    spikes: list[Indices]  # for each of those, a row of time steps and a row of neurons
    values: np.ndarray | None = None  # [step, channel] of the input, if it is graded
    timeline: Indices | None = None  # [window, 4]: its start and end in nanoseconds, its label, and the answer
    person: str | None = None  # or else its client, or else "". None where an earlier release chose, and not the worst


def raster_of(network: IntegerNetwork, frames: Binned, test: Windows, predictions: Indices) -> Raster:
    """Simulate one sample, which is a mistake if there is any. Of windows, also keep the worst recording's answers."""
    wrong, shown, timeline = test.labels != predictions, np.arange(len(predictions)), None
    if test.window_ns:
        shown = _worst_windows(test.recordings, wrong)
        timeline = np.stack([test.spans["start"], test.spans["end"], test.labels, predictions], axis=1)[shown]
    index = shown[np.argmax((filled_bins(frames)[shown] > 0) * (1 + wrong[shown]))]
    sample = frames.select([index])
    layers = [sample, *Simulator(network).run(sample).spikes[:-1]]
    spikes: list[np.ndarray] = [np.array(layer.counts.nonzero(), np.int32) for layer in layers]
    return Raster(
        int(test.labels[index]),
        int(predictions[index]),
        int(sample.lengths[0]),
        [layer.channels for layer in layers],
        [rows[:, :: rows.shape[1] // MAX_SPIKES + 1] for rows in spikes],
        sample.sample(0).astype(np.int8) if network.encoding.graded else None,
        timeline,
        next((str(names[index]) for names in (test.people, test.clients) if names is not None and names[index]), ""),
    )


def _worst_windows(recordings: Indices, wrong: np.ndarray) -> Indices:
    """Return the windows of the recording that is most surely bad or, of a long one, the stretch with most mistakes."""
    sizes, mistakes = np.bincount(recordings), np.bincount(recordings, wrong)

    def badness(number: int) -> tuple[bool, float, int]:
        return sizes[number] > 1, wilson_interval(mistakes[number] / sizes[number], sizes[number])[0], sizes[number]

    windows = np.flatnonzero(recordings == max(np.flatnonzero(sizes).tolist(), key=badness))
    first = np.convolve(wrong[windows], np.ones(min(len(windows), MAX_WINDOWS)), "valid").argmax()
    return windows[first : first + MAX_WINDOWS]


def save_raster(path: Path, raster: Raster) -> None:
    """Write a raster, atomically."""
    arrays = {name: value for name, value in vars(raster).items() if value is not None}
    arrays |= {f"spikes_{n}": rows for n, rows in enumerate(arrays.pop("spikes"))}
    content = BytesIO()
    np.savez_compressed(content, format=FORMAT, **arrays)
    write_bytes(path, content.getvalue())


def load_raster(path: Path) -> Raster:
    """Read the file that `save_raster` wrote."""
    arrays = read_arrays(path)
    try:
        if arrays["format"] > FORMAT:
            raise InputError(f"{path} has a newer format than {FORMAT}. Upgrade fedta.")
        spikes = [arrays[f"spikes_{n}"] for n in range(len(arrays["sizes"]))]
        label, predicted, steps = (int(arrays[name]) for name in ("label", "predicted", "steps"))
        optional = arrays.get("values"), arrays.get("timeline"), str(arrays["person"]) if "person" in arrays else None
        return Raster(label, predicted, steps, arrays["sizes"].tolist(), spikes, *optional)
    except KeyError as error:
        raise InputError(f"{path} is damaged, and lacks {error}. Export the run again.") from None
