"""A sweep's results as they stand on disk, whichever shard measured them."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Literal, NamedTuple

from fedta.runs.results import COSTS
from fedta.sweep.jobs import ScoringJob, jobs_of
from fedta.sweep.spec import Cell, Sweep

MEASURES = ("accuracy", *COSTS)
Labels = tuple[str, ...]


class Outcome(NamedTuple):
    """The state of one cell, and its measures if it is done."""

    cell: Cell
    status: Literal["done", "failed", "waiting"]
    values: dict[str, float]
    runs: list[str]
    error: str = ""
    notes: tuple[str, ...] = ()


class Spread(NamedTuple):
    """The mean of a measure over seeds, and its standard deviation."""

    mean: float
    deviation: float  # 0 for one seed
    seeds: int


@dataclass(frozen=True)
class Summary:
    """The results over seeds, by row and column in the grid's order. `measures` holds only finished cells."""

    rows: list[Labels]
    columns: list[Labels]
    measures: dict[tuple[Labels, Labels], dict[str, Spread]]
    outcomes: dict[tuple[Labels, Labels], list[Outcome]]


def collect(sweep: Sweep, out: Path) -> list[Outcome]:
    """Read each cell's outcome from the sweep's folder. The scores of an outdated run do not count."""
    cells = [(cell, jobs_of(cell)) for cell in sweep.cells]
    by_run = {job.run_name: job for _, jobs in cells for job in jobs}
    usable = {name: _version_notes(job, out) for name, job in by_run.items() if not job.is_outdated(out)}
    outcomes = []
    for cell, jobs in cells:
        runs, scores = [job.run_name for job in jobs], list(filter(None, (job.read_score(out) for job in jobs)))
        failed = [job.failure_file(out) for job in jobs if job.failure_file(out).is_file()]
        if len(scores) == len(jobs) and usable.keys() >= set(runs):
            measured = {name: [getattr(score, name) for score in scores] for name in MEASURES}
            values = {name: mean(each) for name, each in measured.items() if None not in each}
            notes = [note for run, score in zip(runs, scores, strict=True) for note in (*score.notes, *usable[run])]
            outcomes.append(Outcome(cell, "done", values, runs, notes=tuple(dict.fromkeys(notes))))
        elif failed:
            outcomes.append(Outcome(cell, "failed", {}, runs, failed[0].read_text(encoding="utf-8").strip()))
        else:
            outcomes.append(Outcome(cell, "waiting", {}, runs))
    return outcomes


def summarise(sweep: Sweep, outcomes: list[Outcome]) -> Summary:
    """Group the outcomes into the table's rows and columns, and average each group over its seeds."""
    groups: dict[tuple[Labels, Labels], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        row, column = (tuple(outcome.cell.labels[axis] for axis in axes) for axes in (sweep.rows, sweep.columns))
        groups[row, column].append(outcome)
    measures = {}
    for key, group in groups.items():
        if done := [outcome.values for outcome in group if outcome.values]:
            measures[key] = {name: _spread([each[name] for each in done if name in each]) for name in done[0]}
    rows, columns = (list(dict.fromkeys(labels)) for labels in zip(*groups, strict=True))
    return Summary(rows, columns, measures, dict(groups))


def _version_notes(job: ScoringJob, out: Path) -> list[str]:
    if job.training.privacy and (version := job.other_version(out)):
        return [f"the model is from fedta {version}, since training it again would spend its privacy budget again"]
    return []


def _spread(values: list[float]) -> Spread:
    return Spread(mean(values), stdev(values) if len(values) > 1 else 0.0, len(values))
