"""Results as tables, and the formats of their numbers, for both the terminal and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor
from operator import itemgetter

import rich.box
import rich.table

from fedta.config.sections import ExportConfig
from fedta.runs.confidence_intervals import wilson_interval
from fedta.runs.measures import Confusion, balanced_accuracy, macro_f1
from fedta.runs.results import (
    ClientCost,
    ContinuousEntry,
    LavaCheck,
    PersonScore,
    ResolutionEntry,
    StreamCheck,
)
from fedta.runs.verdict import broken_limits
from fedta.support.units import format_duration, format_energy, format_size, rounded_up
from fedta_hardware.fit import Fit
from fedta_hardware.target import FORMATS

MODELLED = "Energy is per sample, and is modelled from event counts, not measured on a chip."
POWER = "Power is modelled with Loihi's costs for each event, and leaves out the chip's static power."
FRONT_END = "The audio front end runs on the host, and is not in the energy."
UNBALANCED = "The classes are unbalanced. Balanced accuracy, which is the mean recall, and macro F1 weigh them alike."
MAX_MATRIX_CLASSES, MAX_RECALL_ROWS, MAX_RECALLS = 20, 12, 100
Scores = Mapping[str, PersonScore]  # of each class, person or client
TABLE_NAMES = {"45nm": "45 nm", "loihi": "Loihi", "custom": "Yours"}


@dataclass(frozen=True)
class Table:
    """Headers and rows, which the terminal prints and the report shows. A header may have two lines."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    is_matrix: bool = False  # whether the first column names the rows, beside many narrow ones

    def first(self, count: int) -> "Table":
        """Return the table with at most this many rows."""
        return replace(self, rows=self.rows[:count])

    def __rich__(self) -> rich.table.Table:
        is_crowded = len(self.headers) > (11 if self.is_matrix else 9)
        padding = (0, 0, 0, 0 if is_crowded else 1)
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=padding, pad_edge=False)
        for index, header in enumerate(self.headers):
            table.add_column(header, justify="left" if self.is_matrix and not index else "right", overflow="fold")
        for row in self.rows:
            table.add_row(*map(cell, row))
        return table


def summary_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each resolution's accuracy, its check in Lava and its energy."""
    energies, rows = ("estimated_45nm", "simulated_45nm", "estimated_loihi", "simulated_loihi"), []
    for entry in entries:
        checks = percent(entry.accuracy.float), percent(entry.accuracy.quantized), lava_verdict(entry.lava)
        prices = (joules(getattr(entry.energy, name)) for name in energies)
        rows.append([entry.resolution, time_step(entry.dt_seconds), *checks, *prices])
    return Table(["r", "Step", "Float", "Quant.", "Lava", *map(energy_header, energies)], rows)


def evidence_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each accuracy with its confidence interval, and the test samples that it rests on."""
    rows = []
    for entry in entries:
        if entry.test_samples:
            shares = entry.accuracy.float, entry.accuracy.quantized, entry.accuracy.back_to_back
            scores = (with_interval(share, entry.interval_samples) for share in shares)
            rows.append([entry.resolution, entry.test_samples, int(entry.independent_samples), *scores])
    return Table(["r", "Test\nsamples", "Indep.\nsamples", "Float\n(95% interval)", "Quantized", "Back to back"], rows)


def interval_meaning(people: int) -> str:
    """Say what the interval of an accuracy is for, given the number of test people."""
    if people > 1:
        return f"The interval counts by person, and is for the mean over people like these {people}."
    return f"The interval is for more recordings of this {'one person' if people else 'kind, from the same sources'}."


def recall_table(entries: Sequence[ResolutionEntry], classes: Sequence[str]) -> Table:
    """Tabulate each class's recall at each resolution, with the worst first."""
    return _parts_table(["Class", "Samples"], [(entry, _recalls(entry, classes)) for entry in entries], "Recall, ")


def recall_summary(entries: Sequence[ResolutionEntry], classes: Sequence[str]) -> Table | str:
    """Return the table of recalls or, of many classes, a list of each one's lowest."""
    lowest = _lowest([_recalls(entry, classes) for entry in entries])
    if len(lowest) <= MAX_RECALL_ROWS:
        return recall_table(entries, classes)
    cells = [f"{name} ({recall:.0%})" for name, recall in lowest.items()]
    if len(cells) > MAX_RECALLS:
        cells[MAX_RECALLS:] = [f"results.json has {len(cells) - MAX_RECALLS} more"]
    return f"Each class's {'lowest recall' if len(entries) > 1 else 'recall'}: {', '.join(cells)}."


def balanced_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate the scores that weigh all classes alike, for each resolution whose test classes are unbalanced."""
    rows = []
    for entry in entries:
        if entry.is_unbalanced:
            confusion = entry.confusion[entry.precision]
            shares = entry.judged_accuracy, balanced_accuracy(confusion), macro_f1(confusion)
            rows.append([entry.resolution, *map(percent, shares)])
    return Table(["r", "Accuracy", "Balanced\naccuracy", "Macro F1"], rows)


def people_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each test person's accuracy at each resolution, with the worst first."""
    return _parts_table(["Person", "Samples"], [(entry, entry.people or {}) for entry in entries])


def clients_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each client's accuracy on its own test samples at each resolution, with the worst first."""
    return _parts_table(["Client", "Test samples"], [(entry, entry.clients or {}) for entry in entries])


def training_table(clients: Sequence[ClientCost]) -> Table:
    """Tabulate each client's part in training. What only went into a sum is unknown, and has no column."""
    columns: dict[str, list[object]] = {
        "Client": [client.name for client in clients],
        "r": [client.resolution for client in clients],
        "Samples": [client.samples for client in clients],
        "Rounds": [client.rounds for client in clients],
        "Training time": [None if client.seconds is None else f"{client.seconds:.1f} s" for client in clients],
    }
    known = {header: cells for header, cells in columns.items() if any(cell is not None for cell in cells)}
    return Table(list(known), list(zip(*known.values(), strict=True)))


def _recalls(entry: ResolutionEntry, classes: Sequence[str]) -> Scores:
    return {classes[row[0]]: PersonScore.of([row]) for row in entry.by_class}


def _lowest(columns: Sequence[Scores]) -> dict[str, float]:
    """Return the lowest accuracy that each part of the test set has in any column, with the worst first."""
    lowest: dict[str, float] = {}
    for scores in columns:
        for name, score in scores.items():
            lowest[name] = min(lowest.get(name, 1), score.accuracy)
    return dict(sorted(lowest.items(), key=itemgetter(1)))


def _parts_table(headers: list[str], columns: Sequence[tuple[ResolutionEntry, Scores]], prefix: str = "") -> Table:
    """Tabulate the accuracy on each part of the test set, whose samples count for as much as those of the whole."""

    def score_cell(entry: ResolutionEntry, score: PersonScore) -> str:
        return with_interval(score.accuracy, score.samples * entry.independent_samples / (entry.test_samples or 1))

    columns, rows = [(entry, scores) for entry, scores in columns if scores], []
    for name in _lowest([scores for _, scores in columns]):
        samples = max(scores[name].samples for _, scores in columns if name in scores)
        cells = (score_cell(entry, scores[name]) if name in scores else None for entry, scores in columns)
        rows.append([name, samples, *cells])
    steps = [
        f"{prefix}r = {entry.resolution}" if entry.resolution else prefix.rstrip(", ") or "Accuracy"
        for entry, _ in columns
    ]
    return Table(headers + steps, rows)


def fit_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate whether each exported file fits the chip, and how much of the chip it takes."""
    rows = []
    for entry in entries:
        if fit := entry.fit:
            fits = "yes; overflow not checked" if fit.fits and not fit.simulated else _fits(fit)
            sizes = fit.cores, fit.chips, fit.neurons, f"{fit.synapse_bytes / 1000:,.1f} kB"
            rows.append([entry.resolution, entry.weight_bits, fits, *sizes])
    return Table(["r", "Bits", "Fits", "Cores", "Chips", "Neurons", "Synapse\nmemory"], rows)


def budget_table(entries: Sequence[ResolutionEntry], budget: ExportConfig) -> Table:
    """Tabulate what each resolution takes of the energy and the size that [export] states."""
    energies = [entry.energy.simulated_loihi for entry in entries]
    sizes = [entry.fit.synapse_bytes if entry.fit else None for entry in entries]
    limits = (
        ("Loihi\nsimul.", budget.energy, format_energy, energies),
        ("Synapse\nmemory", budget.size, format_size, sizes),
    )
    columns: dict[str, list[object]] = {"r": [entry.resolution for entry in entries]}
    for header, most, written, figures in limits:
        if most:
            columns[header] = [figure and written(rounded_up(figure)) for figure in figures]
            columns[f"Of the budget\nof {written(most)}"] = [figure and _used(figure / most) for figure in figures]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _used(share: float) -> str:
    return f"{'OVER: ' if share > 1 else ''}{ceil(100 * share)}%"


def continuous_table(entries: Sequence[ContinuousEntry]) -> Table:
    """Tabulate each continuous network's accuracy, check and power, beside those of the windowed one."""
    rows = []
    for entry in entries:
        scores = with_interval(entry.accuracy, entry.interval_samples), percent(entry.windowed_accuracy)
        powers = (
            watts(each.simulated_loihi) if each else None for each in (entry.power_watts, entry.windowed_power_watts)
        )
        rows.append([entry.resolution, entry.weight_bits, *scores, _fits(entry.fit), lava_verdict(entry.lava), *powers])
    accuracy, power = ([f"Continuous\n{what}", f"Windowed\n{what}"] for what in ("accuracy", "power"))
    return Table(["r", "Bits", *accuracy, "Fits", "Steps in\nLava", *power], rows)


def _fits(fit: Fit) -> str:
    return "yes" if fit.fits else f"NO: {broken_limits(fit)}"


def worst_person(entries: Sequence[ResolutionEntry]) -> str | None:
    """Name the test person with the lowest accuracy at any resolution, in a sentence."""
    scores = [(score.accuracy, name, entry) for entry in entries for name, score in (entry.people or {}).items()]
    if not scores:
        return None
    (accuracy, name, entry), people = min(scores, key=itemgetter(0)), len({name for _, name, _ in scores})
    who = f"The worst of {people} test people" if people > 1 else "The only test person"
    return f"{who} is {name}, with {percent(accuracy)}" + (f" at r = {entry.resolution}." if entry.resolution else ".")


def confusion_matrix(confusion: Confusion, classes: int) -> list[list[int]]:
    """Return the number of samples of each true class that got each answer."""
    matrix = [[0] * classes for _ in range(classes)]
    for true, answer, count in confusion:
        matrix[true][answer] = count
    return matrix


def mistakes_table(confusion: Confusion, classes: Sequence[str]) -> Table:
    """Tabulate the mistakes, with the commonest first."""
    rows = [(classes[true], classes[answer], count) for true, answer, count in confusion if true != answer]
    return Table(["True class", "Taken for", "Samples"], sorted(rows, key=itemgetter(2), reverse=True))


def confusion_table(confusion: Confusion, classes: Sequence[str]) -> Table:
    """Tabulate the samples of each true class by their answer or, of many classes, the commonest mistakes."""
    if len(classes) > MAX_MATRIX_CLASSES:
        return mistakes_table(confusion, classes).first(10)
    numbers, matrix = [str(n + 1) for n in range(len(classes))], confusion_matrix(confusion, len(classes))
    rows = [
        [f"{n} {name}", *(count or "·" for count in row)] for n, name, row in zip(numbers, classes, matrix, strict=True)
    ]
    return Table(["True class, and answer:", *numbers], rows, is_matrix=True)


def decay_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each layer's decays before and after they are rounded for the chip."""
    rows = []
    for entry in entries:
        for decay in entry.decays or ():
            shares = f"{decay.wanted:.5f}", f"{decay.value / FORMATS.decay_one:.5f}"
            error = "infinite" if decay.error is None else f"{decay.error:+.2%}"
            rows.append([entry.resolution, decay.layer, *shares, f"{decay.field} {decay.value:>4}", error])
    return Table(["r", "Layer", "Wanted decay", "Rounded", "On the chip", "Time constant's error"], rows)


def cell(value: object) -> str:
    """Format a table's cell, or None as a dash."""
    return "-" if value is None else str(value)


def three_digits(size: float | None) -> str:
    """Format a number to three digits, or None as a dash."""
    return "-" if size is None else f"{size:.3g}"


def hourly(rate: float) -> str:
    """Format a number of events an hour."""
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def percent(share: float | None) -> str:
    """Format a share as a percentage, or None as a dash."""
    return "-" if share is None else f"{share:.1%}"


def with_interval(share: float | None, samples: float) -> str:
    """Format an accuracy, followed by its 95% interval for this many independent samples."""
    if share is None:
        return "-"
    low, high = wilson_interval(share, samples)
    return f"{share:.1%} ({floor(100 * low)}-{ceil(100 * high)})"


def joules(energy: float | None) -> str:
    """Format an energy to three digits with an SI prefix, or None as a dash."""
    if not energy:
        return "-" if energy is None else "0"
    units = (("J", 1), ("mJ", 1e-3), ("µJ", 1e-6), ("nJ", 1e-9))
    unit, size = next((unit for unit in units if energy >= 0.9995 * unit[1]), ("pJ", 1e-12))
    return f"{energy / size:.0f} {unit}" if energy / size >= 99.95 else f"{energy / size:#.3g} {unit}"


def watts(power: float | None) -> str:
    """Format a power as `joules` formats an energy."""
    return joules(power).replace("J", "W")


def time_step(dt_seconds: float | None) -> str:
    """Format a time step as a config writes it, or None as a dash."""
    return format_duration(round(dt_seconds * 1e9)) if dt_seconds else "-"


def lava_verdict(lava: LavaCheck | StreamCheck | None) -> str:
    """Say in two words how the check in Lava went."""
    if lava is None:
        return "not run"
    count = lava.samples if isinstance(lava, LavaCheck) else lava.steps
    return f"{lava.mismatches}/{count} DIFFER" if lava.mismatches else f"{count}/{count} exact"


def energy_header(name: str) -> str:
    """Return the column header for an energy such as `simulated_loihi`."""
    kind, table = name.split("_")
    return f"{TABLE_NAMES[table]}\n{kind if kind == 'dense' else kind[:5] + '.'}"
