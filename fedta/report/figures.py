"""The report's figures, as data URLs. They hold no text from users, since the page prints names beside them."""

from base64 import b64encode
from collections.abc import Collection, Mapping, Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from fedta.runs.rasters import Raster
from fedta.runs.results import COUNT_KINDS, ResolutionEntry, TrialStep

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")


class Curve(NamedTuple):
    """One line in a plot over the rounds."""

    colour: str
    points: Mapping[int, float]  # by round


def curves(lines: Sequence[Curve], label: str, percent: bool = False) -> str:
    """Plot the lines against the round, with `label` on the vertical axis."""
    figure = Figure((4.8, 2.9), layout="constrained")
    panel, crowded = _styled(figure.subplots()), len(lines) > len(COLOURS)
    for colour, points in lines:
        rounds = range(min(points), max(points) + 1)  # a round that a client missed shows as a gap
        values = [points.get(number, np.nan) for number in rounds]
        panel.plot(rounds, values, ".-", color=colour, linewidth=0.7 if crowded else 1.6, alpha=0.4 if crowded else 1)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panel.set(xlabel="Round", ylabel=label, ylim=(0, 1.03 if percent else None))
    if percent:
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    return _data_url(figure)


def energy(entries: Sequence[ResolutionEntry]) -> str:
    """Plot the estimated and the simulated energy at each resolution, in one panel for each cost table."""
    tables = {"45nm": "45 nm", "loihi": "Loihi's costs"}
    tables = {key: title for key, title in tables.items() if any(_energies(entries, key).values())}
    figure = Figure((9.6, 2.9), layout="constrained")
    for panel, (key, title) in zip(figure.subplots(1, 2), tables.items(), strict=False):
        for n, (kind, values) in enumerate(_energies(entries, key).items()):
            places = [place + 0.36 * (n - 0.5) for place in values]
            _styled(panel).bar(places, list(values.values()), 0.34, color=COLOURS[5 * (1 - n)], label=kind.capitalize())
        panel.set_xticks(range(len(entries)), [f"r = {entry.resolution}" for entry in entries])
        panel.yaxis.set_major_formatter(EngFormatter("J"))
        panel.set_title(title, loc="left", fontsize="medium")
    for unused in figure.axes[len(tables) :]:
        unused.set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return _data_url(figure)


def against_time_step(steps: Sequence[TrialStep], trained: Collection[float], graded: bool = False) -> str:
    """Plot accuracy and energy against the time step. The steps of the `trained` resolutions have filled markers.

    Input that is always `graded` has no energy as spikes.
    """
    figure, seconds = Figure((9.6, 3.1), layout="constrained"), [step.dt_seconds for step in steps]
    accuracy, energy = map(_styled, figure.subplots(1, 2))
    filled = [n for n, step in enumerate(steps) if step.resolution in trained]
    for panel, colour, label, values in (
        (accuracy, COLOURS[6], None, [step.accuracy for step in steps]),
        (energy, COLOURS[0], "Input as spikes", [step.simulated_loihi for step in steps]),
        (energy, COLOURS[1], "Graded input", [step.simulated_loihi_graded for step in steps]),
    ):
        if graded and colour == COLOURS[0]:
            continue
        panel.plot(seconds, values, color=colour, label=label)
        panel.plot(seconds, values, "o", color=colour, markerfacecolor="white")
        panel.plot(seconds, values, "o", color=colour, markevery=filled)
    for panel in (accuracy, energy):
        panel.set(xscale="log", xlabel="Time step")
        panel.set_xticks(seconds, [EngFormatter("s")(value) for value in seconds])
        panel.set_xticks([], minor=True)
    lowest = min(step.accuracy for step in steps)
    accuracy.set(ylabel="Quantized accuracy", ylim=(max(lowest - 0.05, 0), min(accuracy.get_ylim()[1] + 0.02, 1.01)))
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    energy.set(ylabel="Energy at Loihi's costs", ylim=(0, None))
    energy.yaxis.set_major_formatter(EngFormatter("J"))
    energy.legend(frameon=False, fontsize="small")
    return _data_url(figure)


def raster(sample: Raster, dt_seconds: float) -> str:
    """Plot one sample's spikes against time, in one panel for the input and one for each hidden layer."""
    figure = Figure((3.3, 0.45 + 1.05 * len(sample.sizes)), layout="constrained")
    panels = figure.subplots(len(sample.sizes), sharex=True, squeeze=False)[:, 0]
    for n, (panel, size, (steps, neurons)) in enumerate(zip(panels, sample.sizes, sample.spikes, strict=True)):
        height = np.clip(55 / size, 0.6, 5)
        style = {
            "color": COLOURS[0 if n else 6],
            "markersize": height,
            "markeredgewidth": np.clip(130 / sample.steps, 0.7, 2.5),
        }
        if n == 0 and sample.values is not None:
            _heat_map(_styled(panel), sample.values, dt_seconds)
        else:
            _styled(panel).plot((steps + 0.5) * dt_seconds, neurons, "|", **style)
        panel.set(xlim=(0, sample.steps * dt_seconds), ylim=(-0.5, size - 0.5), yticks=[0, size - 1])
        panel.set_ylabel(f"Layer {n - 1}" if n else "Input", labelpad=-6)
    panels[-1].xaxis.set_major_locator(MaxNLocator(4))
    panels[-1].xaxis.set_major_formatter(EngFormatter("s"))
    return _data_url(figure, "png")


def timeline(spans_seconds: np.ndarray, bands: Mapping[str, Sequence[str]]) -> str:
    """Plot a band over time for each name, from the colour of each window."""
    figure = Figure((6.4, 0.6 + 0.3 * len(bands)), layout="constrained")
    panel = _styled(figure.subplots())
    draw_bands(panel, spans_seconds, bands)
    panel.set(xlabel="Seconds", xlim=(spans_seconds.min(), spans_seconds.max()))
    return _data_url(figure)


def draw_bands(panel: Axes, spans_seconds: np.ndarray, bands: Mapping[str, Sequence[str]]) -> None:
    """Draw bands from the colour of each window [window, 2]. Windows that overlap meet between their middles."""
    (starts, ends), middles = spans_seconds.T, spans_seconds.mean(1)
    between = (middles[1:] + middles[:-1]) / 2
    lefts, rights = np.maximum(starts, np.r_[0, between]), np.minimum(ends, np.r_[between, np.inf])
    for row, colours in enumerate(map(np.array, bands.values())):
        changes = (lefts[1:] > rights[:-1] + 1e-9) | (colours[1:] != colours[:-1])
        first, last = np.r_[True, changes], np.r_[changes, True]
        bars = list(zip(lefts[first], rights[last] - lefts[first], strict=True))
        panel.broken_barh(bars, (-row - 0.42, 0.84), color=colours[first].tolist(), linewidth=0)
    panel.set_yticks(-np.arange(len(bands)), list(bands))


def palette(count: int) -> list[str]:
    """Return a colour for each of this many classes."""
    return list(COLOURS[:count]) if count <= 6 else [to_hex(colormaps["tab20"](n % 20)) for n in range(count)]


def _heat_map(panel: Axes, values: np.ndarray, dt_seconds: float) -> None:
    """Draw graded input [step, channel], with white for zero, red above it and blue below."""
    reach, extent = max(int(np.abs(values).max()), 1), (0, len(values) * dt_seconds, -0.5, values.shape[1] - 0.5)
    panel.imshow(
        values.T,
        "RdBu_r",
        Normalize(-reach, reach),
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=extent,
    )


def _energies(entries: Sequence[ResolutionEntry], table: str) -> dict[str, dict[int, float]]:
    return {
        kind: {n: joules for n, entry in enumerate(entries) if (joules := getattr(entry.energy, f"{kind}_{table}"))}
        for kind in COUNT_KINDS
    }


def _styled(panel: Axes) -> Axes:
    panel.spines[["top", "right"]].set_visible(False)
    panel.tick_params(labelsize="small")
    return panel


def _data_url(figure: Figure, kind: str = "svg") -> str:
    picture = BytesIO()
    with rc_context({"svg.hashsalt": "fedta"}):  # so that the same run always gives the same bytes
        figure.savefig(picture, format=kind, dpi=200, metadata={"Date": None} if kind == "svg" else None)
    return f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{b64encode(picture.getvalue()).decode()}"
