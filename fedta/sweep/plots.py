"""A sweep's plot. The first column axis forms groups, such as neurons, within which the other axes are compared."""

from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fedta.support.own_files import save_picture
from fedta.sweep.results import Labels, Summary
from fedta.sweep.spec import Sweep
from fedta.sweep.tables import METRICS

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666", "#000000", "#B8A900")
MARKERS = "o^sDvPX*<"
STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}


def save_plot(sweep: Sweep, summary: Summary, path: Path) -> None:
    """Write the kind of plot that the sweep asks for as an image."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = {"bars": _bars, "cost": _cost, "lines": _lines}[sweep.plot](sweep, summary)
        figure.supylabel(f"{METRICS[sweep.metric]} (%)", fontsize="medium")
        save_picture(figure, path, dpi=130)


def _bars(sweep: Sweep, summary: Summary) -> Figure:
    """Draw a panel of bars for each row of the table."""
    if len(sweep.columns) < 2:
        return _grouped_bars(sweep, summary)
    figure = _figure(max(6, 2.5 + 0.45 * len(summary.columns)), 0.8 + 1.7 * len(summary.rows))
    colours = _assign((column[1:] for column in summary.columns), COLOURS)
    groups = _distinct(column[:1] for column in summary.columns)
    places = {column: index + groups.index(column[:1]) for index, column in enumerate(summary.columns)}
    panels = figure.subplots(len(summary.rows), sharey=True, squeeze=False)[:, 0]
    for row, panel in zip(summary.rows, panels, strict=True):
        for column, place in places.items():
            if measures := summary.measures.get((row, column)):
                mean, deviation, _ = measures["accuracy"]
                bar = panel.bar(place, 100 * mean, yerr=100 * deviation or None, color=colours[column[1:]])
                panel.bar_label(bar, fmt="%.0f", fontsize="small")
        members = [[place for column, place in places.items() if column[:1] == group] for group in groups]
        panel.set_xticks([sum(group) / len(group) for group in members], [group[0] for group in groups])
        panel.set(ylim=(0, 110), xlim=(-1, max(places.values()) + 1))
        panel.set_title(_named(sweep.rows, row), loc="left", fontsize="medium")
    handles = [Patch(color=colour, label=" ".join(labels)) for labels, colour in colours.items()]
    figure.legend(handles=handles, loc="outside right upper")
    return figure


def _grouped_bars(sweep: Sweep, summary: Summary) -> Figure:
    """Draw all rows of the table in one panel, which suits a table with one column axis."""
    width = len(summary.columns) + 1
    figure = _figure(max(6, 2.5 + 0.4 * width * len(summary.rows)), 4)
    panel, colours = figure.subplots(), _assign(summary.columns, COLOURS)
    for (row, column), measures in summary.measures.items():
        mean, deviation, _ = measures["accuracy"]
        place = summary.rows.index(row) * width + summary.columns.index(column)
        bar = panel.bar(place, 100 * mean, yerr=100 * deviation or None, color=colours[column])
        panel.bar_label(bar, fmt="%.0f", fontsize="small")
    panel.set_xticks(
        [(n + 0.5) * width - 1 for n in range(len(summary.rows))], ["\n".join(row) for row in summary.rows]
    )
    panel.set(ylim=(0, 105), xlabel=", ".join(sweep.rows))
    handles = [Patch(color=colour, label=" ".join(labels)) for labels, colour in colours.items()]
    figure.legend(handles=handles, title=" ".join(sweep.columns), loc="outside right upper")
    return figure


def _cost(sweep: Sweep, summary: Summary) -> Figure:
    """Plot accuracy against the cost of training, like the FedTA paper's figure 3."""
    costs = {
        "Training time (s)": ("seconds",),
        "Modelled training energy at 45 nm (J)": ("energy_joules",),
        "MACs and additions": ("macs", "additions"),
    }
    figure = _figure(12.5, 0.4 + 3.4 * len(summary.rows))
    colours = _assign((column[:1] for column in summary.columns), COLOURS)
    markers = _assign((column[1:] for column in summary.columns), MARKERS)
    for row, panels in zip(
        summary.rows, figure.subplots(len(summary.rows), 3, sharey=True, squeeze=False), strict=True
    ):
        panels[0].set_title(_named(sweep.rows, row), loc="left", fontsize="medium")
        for (label, parts), panel in zip(costs.items(), panels, strict=True):
            for column in summary.columns:
                if measures := summary.measures.get((row, column)):
                    mean, deviation, _ = measures["accuracy"]
                    cost, colour = sum(measures[part].mean for part in parts), colours[column[:1]]
                    panel.errorbar(cost, 100 * mean, 100 * deviation, marker=markers[column[1:]], ms=8, color=colour)
            panel.set_xlabel(label)
            panel.grid(alpha=0.3)
            panel.set_xlim(left=0)
    handles: list[Patch | Line2D] = [Patch(color=colour, label=" ".join(labels)) for labels, colour in colours.items()]
    for labels, marker in markers.items():
        handles.append(Line2D([], [], marker=marker, color="gray", linestyle="", label=" ".join(labels)))
    figure.legend(handles=handles, loc="outside right upper")
    return figure


def _lines(sweep: Sweep, summary: Summary) -> Figure:
    """Plot accuracy along the last row axis, like the FedTA paper's figure 4."""
    split = 1 if len(sweep.columns) > 1 else 0
    bands, ticks = _distinct(row[:-1] for row in summary.rows), _distinct(row[-1:] for row in summary.rows)
    groups, compared = _distinct(c[:split] for c in summary.columns), [c[split:] for c in summary.columns]
    colours, markers = _assign(compared, COLOURS), _assign(compared, MARKERS)
    figure = _figure(2.6 + 2.8 * len(groups), 0.8 + 2.4 * len(bands))
    panels = figure.subplots(len(bands), len(groups), sharex=True, sharey=True, squeeze=False)
    for band, band_panels in zip(bands, panels, strict=True):
        for column in summary.columns:
            panel, line = band_panels[groups.index(column[:split])], column[split:]
            found = {n: summary.measures.get((band + tick, column)) for n, tick in enumerate(ticks)}
            points = {n: measures["accuracy"] for n, measures in found.items() if measures}
            means, deviations = ([100 * point[part] for point in points.values()] for part in (0, 1))
            panel.errorbar(list(points), means, deviations, color=colours[line], marker=markers[line], alpha=0.85)
            panel.set_title(", ".join(filter(None, [*column[:split], _named(sweep.rows, band)])), fontsize="medium")
            panel.set_xticks(range(len(ticks)), [" ".join(tick) for tick in ticks])
            panel.set_ylim(0, 100)
            panel.grid(alpha=0.3)
    figure.supxlabel(" ".join(sweep.rows[-1:]), fontsize="medium")
    handles = [Line2D([], [], color=colours[line], marker=markers[line], label=" ".join(line)) for line in colours]
    figure.legend(handles=handles, loc="outside right upper")
    return figure


def _figure(width: float, height: float) -> Figure:
    return Figure((min(width, 200), min(height, 200)), layout="constrained")


def _distinct(labels: Iterable[Labels]) -> list[Labels]:
    return list(dict.fromkeys(labels))


def _assign(labels: Iterable[Labels], styles: Iterable[str]) -> dict[Labels, str]:
    return dict(zip(_distinct(labels), cycle(styles)))


def _named(axes: list[str], labels: Labels) -> str:
    return ", ".join(f"{axis} {label}" for axis, label in zip(axes, labels, strict=False))
