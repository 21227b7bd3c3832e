"""A long recording's answers, as a CSV file and as a picture under its signal."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedta.report.tables import hourly
from fedta.support.own_files import save_picture
from fedta.support.terminal import inert_cell
from fedta_export.atomic import write_text

MOST_LINES = 12  # signals that are drawn as lines; more channels make a heat map
MOST_NAMED = 20
Window = tuple[float, float, str, float | None]  # its start and end in seconds, its label, and the confidence


class Signal(NamedTuple):
    """What a picture shows of a recording."""

    values: np.ndarray  # [step, channel], over the whole time axis; NaN in long gaps
    seconds: float
    names: Sequence[str]  # of the channels, if they are signals


class Found(NamedTuple):
    """What a picture shows of one class's events."""

    found: int
    events: int
    false_alarms_per_hour: float
    false_alarms: Sequence[tuple[float, float]]  # their starts and ends in seconds


def write_csv(path: Path, windows: Sequence[Window]) -> None:
    """Write a row for each window."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["start_seconds", "end_seconds", "label", "confidence"])
    writer.writerows(
        [start, end, _label_cell(label), "" if sure is None else f"{np.floor(sure * 1e4) / 1e4:.4f}"]
        for start, end, label, sure in windows
    )
    write_text(path, text.getvalue())


def _label_cell(label: str) -> str:
    """Keep a class such as -1 as it is, so that it still equals the label in the user's own table."""
    return label if re.fullmatch("-[0-9]+", label) else inert_cell(label)


def draw(
    path: Path,
    signal: Signal,
    windows: Sequence[Window],
    labels: Sequence[str | None],
    classes: Sequence[str],
    threshold: float | None,
    found: Mapping[str, Found],
) -> None:
    """Draw the signal, and under it the file's `labels`, the answers and their confidence. False alarms are marked."""
    from matplotlib import rc_context
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    from fedta.report.figures import draw_bands, palette

    bands = {"Label": labels} if any(labels) else {}
    bands["Answer"] = [label for _, _, label, _ in windows]
    shown = [name for name in classes if any(name in band for band in bands.values())]
    colours = dict(zip(shown, palette(len(shown)), strict=True))
    colours |= {name: "#CCCCCC" for name in bands["Answer"] if name and name not in classes}
    spans_seconds = np.array([window[:2] for window in windows])
    with rc_context({"text.parse_math": False}):  # names stay text
        figure = Figure((10, 4.8 + 0.1 * min(len(found), MOST_NAMED)), layout="constrained")
        top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=[6, 0.7 * len(bands), 1.6])
        if 0 < len(signal.names) <= MOST_LINES:
            times = (np.arange(len(signal.values)) + 0.5) * signal.seconds / len(signal.values)
            centred = signal.values - np.nanmedian(signal.values, axis=0)
            rows = -np.arange(len(signal.names))
            top.plot(
                times, 0.6 * centred / np.nanmax(np.abs(centred), initial=1) + rows, color="#333333", linewidth=0.8
            )
            top.set_yticks(rows, signal.names)
        else:
            extent = 0, signal.seconds, -0.5, signal.values.shape[1] - 0.5
            top.imshow(signal.values.T, "Greys", aspect="auto", origin="lower", extent=extent)
            top.set_ylabel("Input channel")
        painted = {name: [colours.get(label or "", "none") for label in band] for name, band in bands.items()}
        draw_bands(middle, spans_seconds, painted)
        confidences = [np.nan if sure is None else sure for *_, sure in windows]
        bottom.plot(spans_seconds.mean(1), confidences, ".", color="#333333", markersize=4)
        if threshold:
            bottom.axhline(threshold, color="#999999", linewidth=0.8, linestyle="--")
        bottom.set(ylabel="Confidence", xlabel="Seconds", ylim=(0, 1.08), xlim=(0, signal.seconds))
        for panel in (top, middle, bottom):
            panel.spines[["top", "right"]].set_visible(False)
        named = list(colours)[:MOST_NAMED]
        handles: list[Artist] = [Patch(color=colours[name]) for name in named]
        texts = [f" {name}{_scores(found.get(name))}" for name in named]
        if middles := [np.mean(span) for own in found.values() for span in own.false_alarms]:
            handles += middle.plot(middles, np.full(len(middles), -1.65), "^", color="#333333", markersize=4)
            texts.append(" false alarm")
            middle.set_ylim(bottom=-1.9)
        figure.legend(handles, texts, loc="outside upper center", ncols=2 if found else 6, frameon=False)
        save_picture(figure, path, dpi=130)


def _scores(own: Found | None) -> str:
    if own is None:
        return ""
    return f": {own.found} of {own.events} found, {hourly(own.false_alarms_per_hour)} false alarms an hour"
