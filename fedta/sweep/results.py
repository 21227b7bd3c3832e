"""A sweep's results as they stand on disk, whichever shard measured them."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import NamedTuple

from fedta.runs.results import COSTS
from fedta.sweep.jobs import jobs_of
from fedta.sweep.spec import Cell, Sweep

MEASURES = ("accuracy", *COSTS)
Labels = tuple[str, ...]


class Outcome(NamedTuple):
    cell: Cell
    status: str  # done, failed or waiting
    values: dict[str, float]
    runs: list[str]
    error: str = ""
    notes: tuple[str, ...] = ()


class Spread(NamedTuple):
    mean: float
    deviation: float  # the sample's; 0 for one seed
    seeds: int


@dataclass(frozen=True)
class Summary:
    """Results over seeds. Rows and columns are in the grid's order, and `measures` lacks what has no result."""

    rows: list[Labels]
    columns: list[Labels]
    measures: dict[tuple[Labels, Labels], dict[str, Spread]]
    outcomes: dict[tuple[Labels, Labels], list[Outcome]]


def collect(sweep: Sweep, out: Path) -> list[Outcome]:
    outcomes = []
    for cell in sweep.cells:
        jobs = jobs_of(cell)
        runs, scores = [job.run_name for job in jobs], [score for job in jobs if (score := job.read_score(out))]
        if len(scores) == len(jobs):
            # A private run counts no operations.
            known = [name for name in MEASURES if all(score[name] is not None for score in scores)]
            values = {name: mean(score[name] for score in scores) for name in known}
            notes = tuple(dict.fromkeys(note for score in scores for note in score.get("notes", ())))
            outcomes.append(Outcome(cell, "done", values, runs, notes=notes))
        elif failed := [path for job in jobs if (path := job.failure_file(out)).is_file()]:
            outcomes.append(Outcome(cell, "failed", {}, runs, failed[0].read_text(encoding="utf-8").strip()))
        else:
            outcomes.append(Outcome(cell, "waiting", {}, runs))
    return outcomes


def summarise(sweep: Sweep, outcomes: list[Outcome]) -> Summary:
    groups: dict[tuple[Labels, Labels], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        row, column = (tuple(outcome.cell.labels[axis] for axis in axes) for axes in (sweep.rows, sweep.columns))
        groups[row, column].append(outcome)
    measures = {
        key: {name: _spread([own.values[name] for own in done if name in own.values]) for name in done[0].values}
        for key, group in groups.items()
        if (done := [outcome for outcome in group if outcome.values])
    }
    rows, columns = (list(dict.fromkeys(labels)) for labels in zip(*groups, strict=True))
    return Summary(rows, columns, measures, dict(groups))


def _spread(values: list[float]) -> Spread:
    return Spread(mean(values), stdev(values) if len(values) > 1 else 0.0, len(values))
