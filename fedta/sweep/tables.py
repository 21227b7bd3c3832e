"""A sweep's results as CSV and Markdown. Labels come from users, so both formats escape them."""

import csv
import io
import re

from fedta.report.tables import joules
from fedta.support.terminal import inert_cell
from fedta.sweep.results import MEASURES, Labels, Outcome, Summary
from fedta.sweep.spec import Sweep

METRICS = {"float": "Test accuracy", "quantized": "Quantized test accuracy", "validation": "Validation accuracy"}


def as_csv(sweep: Sweep, outcomes: list[Outcome]) -> str:
    """Return CSV text with a line for each cell and seed."""
    axes, text = sweep.rows + sweep.columns, io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*map(inert_cell, axes), "seed", "status", *MEASURES, "runs", "error", "notes"])
    for cell, status, values, runs, error, notes in outcomes:
        labels, measures = (inert_cell(cell.labels[axis]) for axis in axes), (values.get(name) for name in MEASURES)
        folders = " ".join(f"runs/{run}" for run in runs)
        writer.writerow([*labels, cell.config.seed, status, *measures, folders, error, "; ".join(notes)])
    return text.getvalue()


def as_markdown(sweep: Sweep, summary: Summary) -> str:
    """Return a Markdown table of the means over seeds, followed by the runs' notes."""
    seeds = len({cell.config.seed for cell in sweep.cells})
    over = f"mean ± s.d. over {seeds} seeds" if seeds > 1 else "one seed"
    header = [*sweep.rows, *(" ".join(column) or "accuracy" for column in summary.columns)]
    if sweep.columns and ((len(sweep.columns) == 1 and "." in sweep.columns[0]) or sweep.columns == ["resolution"]):
        header[len(sweep.rows) :] = [f"{sweep.columns[0]} = {label}" for (label,) in summary.columns]
    body = [[*row, *(_accuracy(summary, row, column) for column in summary.columns)] for row in summary.rows]
    if sweep.plot == "cost":
        header = [*sweep.rows, *sweep.columns, "accuracy", "MACs", "additions", "energy (modelled)", "seconds"]
        body = [
            [*row, *column, _accuracy(summary, row, column), *_costs(summary, row, column)]
            for row, column in summary.outcomes
        ]
    lines = [[*map(_escaped, header)], ["---"] * len(header), *([*map(_escaped, line)] for line in body)]
    notes = dict.fromkeys(note for group in summary.outcomes.values() for outcome in group for note in outcome.notes)
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{METRICS[sweep.metric]} in %, {over}.\n\n{table}" + "".join(f"\nIn some runs, {note}.\n" for note in notes)


def _accuracy(summary: Summary, row: Labels, column: Labels) -> str:
    outcomes = summary.outcomes.get((row, column), [])
    if (row, column) not in summary.measures:
        return "failed" if any(outcome.error for outcome in outcomes) else "waiting" if outcomes else ""
    mean, deviation, seeds = summary.measures[row, column]["accuracy"]
    text = f"{100 * mean:.1f} ± {100 * deviation:.1f}" if seeds > 1 else f"{100 * mean:.1f}"
    return text if seeds == len(outcomes) else f"{text} ({seeds} of {len(outcomes)} seeds)"


def _costs(summary: Summary, row: Labels, column: Labels) -> list[str]:
    if (row, column) not in summary.measures:
        return [""] * 4
    macs, additions, energy, seconds = (summary.measures[row, column][name].mean for name in MEASURES[1:])
    return [f"{macs:.2e}", f"{additions:.2e}", joules(energy), f"{seconds:.1f}"]


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*|<>\[\]&~$]|\b_|_\b)", r"\\\1", " ".join(text.split()))
