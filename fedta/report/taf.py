"""The Temporal Amplification Factor as a table, a CSV file and a plot."""

import csv
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from fedta.privacy.taf import Point
from fedta.report.tables import Table
from fedta.support.own_files import save_picture
from fedta_export.atomic import replacing

BOUND = "The bound is proved for one dp-lif neuron. For a network, and for other neurons, it is a heuristic."
NOT_PRIVATE = "These figures come from raw gradients, so they are not private."


def taf_table(points: Sequence[Point]) -> Table:
    """Tabulate the gradient norms, their ratio and its bound for each number of time steps."""
    rows = [
        [steps, *("none: β ≥ 1" if value is None else f"{value:.3g}" for value in values)] for steps, *values in points
    ]
    return Table(["Steps", "SNN's norm", "ANN's norm", "TAF", "Bound, C*/C"], rows)


def save_csv(points: Sequence[Point], path: Path) -> None:
    """Write the points as CSV, with a column which says that they are not private."""
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([(*Point._fields, "private"), *((*point, "false") for point in points)])


def save_plot(points: Sequence[Point], path: Path) -> None:
    """Plot the measured factor and its bound against the number of time steps."""
    figure = Figure((5.6, 3.6), layout="constrained")
    panel, steps = figure.subplots(), [point.steps for point in points]
    panel.plot(steps, [point.taf for point in points], "o-", color="#0072B2", label="TAF, measured")
    if bounds := [point.bound for point in points if point.bound is not None]:
        panel.plot(steps, bounds, "s--", color="#D55E00", label="One neuron's bound, C*/C")
    panel.axhline(1, color="0.6", linewidth=0.8)
    panel.set_xscale("log")
    panel.minorticks_off()
    panel.set_xticks(steps, [str(count) for count in steps])
    panel.set(xlabel="Steps", ylabel="Mean gradient norm, SNN over ANN", ylim=(0, None))
    panel.set_title(NOT_PRIVATE, fontsize="small", loc="left")
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False)
    save_picture(figure, path, dpi=120)
