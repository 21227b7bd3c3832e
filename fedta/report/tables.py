"""Results as tables for the terminal, and the number formats that the report shares with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil, floor
from operator import itemgetter
from typing import Literal

from rich import box
from rich.table import Table

from fedta.runs.intervals import wilson_interval
from fedta.runs.results import (
    ClientPrivacy,
    Confusion,
    ContinuousEntry,
    LavaCheck,
    PersonScore,
    ResolutionEntry,
    StreamCheck,
)
from fedta.runs.verdict import broken_limits
from fedta.support.units import format_duration

MODELLED = "Energy is per sample, and is modelled from event counts, not measured on a chip."
POWER = "Power is modelled with Loihi's costs for each event, and leaves out the chip's static power."
NOT_INHERITED = "It started from a private run, whose guarantee does not cover the data that this run trained on."
FRONT_END = "The audio front end runs on the host, and is not in the energy."
MANY_WINDOWS = "The protected sample is one window, and a person has many, so a whole person is protected far less."
MAX_PEOPLE, MAX_MATRIX_CLASSES, MAX_RECALL_ROWS, MAX_RECALLS = 30, 20, 12, 100
Group = Literal["people", "clients"]
TABLE_NAMES = {"45nm": "45 nm", "loihi": "Loihi", "custom": "Yours"}


def summary_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each resolution's accuracy, its check in Lava and its energy."""
    energies = ("estimated_45nm", "simulated_45nm", "estimated_loihi", "simulated_loihi")
    table = new_table("r", "Step", "Float", "Quant.", "Lava", *map(energy_header, energies))
    for entry in entries:
        table.add_row(
            str(entry.resolution),
            time_step(entry.dt_seconds),
            percent(entry.accuracy.float),
            percent(entry.accuracy.quantized),
            lava_verdict(entry.lava),
            *(joules(getattr(entry.energy, name)) for name in energies),
        )
    return table


def evidence_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each accuracy with its confidence interval, and the test samples that it rests on."""
    table = new_table("r", "Test\nsamples", "Indep.\nsamples", "Float\n(95% interval)", "Quantized", "Back to back")
    for entry in entries:
        accuracy, samples = entry.accuracy, entry.interval_samples
        if entry.test_samples:
            shares = accuracy.float, accuracy.quantized, accuracy.back_to_back
            counts = entry.resolution, entry.test_samples, int(entry.independent_samples)
            table.add_row(*map(str, counts), *(with_interval(share, samples) for share in shares))
    return table


def interval_meaning(people: int) -> str:
    """Say what the interval of an accuracy is for, given the number of test people."""
    if people > 1:
        return f"The interval counts by person, and is for the mean over people like these {people}."
    return f"The interval is for more recordings of this {'one person' if people else 'kind, from the same sources'}."


def recall_rows(entries: Sequence[ResolutionEntry], classes: Sequence[str]) -> list[list[str]]:
    """Return each class's name, test samples and recall in each entry, with the worst first."""
    counts = [{label: (samples, hits) for label, samples, hits in entry.by_class} for entry in entries]
    rows = []
    for label in _lowest_recalls(entries):
        samples = max(each[label][0] for each in counts if label in each)
        cells = (
            _part_cell(entry, each[label][0], each[label][1] / each[label][0]) if label in each else "-"
            for entry, each in zip(entries, counts, strict=True)
        )
        rows.append([classes[label], str(samples), *cells])
    return rows


def recall_summary(entries: Sequence[ResolutionEntry], classes: Sequence[str]) -> Table | str:
    """Tabulate each class's recall at each resolution or, of many classes, list each one's lowest."""
    if len(lowest := _lowest_recalls(entries)) <= MAX_RECALL_ROWS:
        table = new_table("Class", "Samples", *(f"Recall, r = {entry.resolution}" for entry in entries))
        for row in recall_rows(entries, classes):
            table.add_row(*row)
        return table
    cells = [f"{classes[label]} ({recall:.0%})" for label, recall in lowest.items()]
    if len(cells) > MAX_RECALLS:
        cells[MAX_RECALLS:] = [f"results.json has {len(cells) - MAX_RECALLS} more"]
    return f"Each class's {'lowest recall' if len(entries) > 1 else 'recall'}: {', '.join(cells)}."


def _lowest_recalls(entries: Sequence[ResolutionEntry]) -> dict[int, float]:
    """Return each class's lowest recall in any entry, with the worst first."""
    lowest: dict[int, float] = {}
    for label, samples, hits in (row for entry in entries for row in entry.by_class):
        lowest[label] = min(lowest.get(label, 1), hits / samples)
    return dict(sorted(lowest.items(), key=itemgetter(1)))


def fit_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate whether each exported file fits the chip, and how much of the chip it takes."""
    table = new_table("r", "Bits", "Fits", "Cores", "Chips", "Synapse\nmemory")
    for entry in entries:
        if fit := entry.fit:
            yes = "yes" if fit.simulated else "yes; overflow not checked"
            table.add_row(
                str(entry.resolution),
                str(entry.weight_bits),
                yes if fit.fits else f"NO: {broken_limits(fit)}",
                str(fit.cores),
                str(fit.chips),
                f"{fit.synapse_bytes / 1000:,.1f} kB",
            )
    return table


def continuous_table(entries: Sequence[ContinuousEntry]) -> Table:
    """Tabulate each continuous network's accuracy, check and power, beside those of the windowed one."""
    headers = (
        "Continuous\naccuracy",
        "Windowed\naccuracy",
        "Fits",
        "Steps in\nLava",
        "Continuous\npower",
        "Windowed\npower",
    )
    table = new_table("r", "Bits", *headers)
    for entry in entries:
        table.add_row(
            str(entry.resolution),
            str(entry.weight_bits),
            with_interval(entry.accuracy, entry.interval_samples),
            percent(entry.windowed_accuracy),
            "yes" if entry.fit.fits else f"NO: {broken_limits(entry.fit)}",
            lava_verdict(entry.lava),
            *(
                watts(power.simulated_loihi if power else None)
                for power in (entry.power_watts, entry.windowed_power_watts)
            ),
        )
    return table


def people_table(entries: Sequence[ResolutionEntry], group: Group = "people") -> Table:
    """Tabulate each test person's accuracy at each resolution, or each client's. Of many, only the worst are listed."""
    entries = [entry for entry in entries if getattr(entry, group)]
    headers = (f"r = {entry.resolution}" if entry.resolution else "Accuracy" for entry in entries)
    table = new_table(*(("Person", "Samples") if group == "people" else ("Client", "Test samples")), *headers)
    for row in people_rows(entries, group)[:MAX_PEOPLE]:
        table.add_row(*row)
    return table


def people_rows(entries: Sequence[ResolutionEntry], group: Group = "people") -> list[list[str]]:
    """Return each test person's name, samples and accuracy in each entry, or each client's, with the worst first."""
    scores: list[Mapping[str, PersonScore]] = [getattr(entry, group) or {} for entry in entries]
    names, rows = dict.fromkeys(name for each in scores for name in each), []
    for name in sorted(names, key=lambda name: min(each[name].accuracy for each in scores if name in each)):
        samples = max(each[name].samples for each in scores if name in each)
        cells = (
            _part_cell(entry, each[name].samples, each[name].accuracy) if name in each else "-"
            for entry, each in zip(entries, scores, strict=True)
        )
        rows.append([name, str(samples), *cells])
    return rows


def _part_cell(entry: ResolutionEntry, samples: int, accuracy: float) -> str:
    """Format the accuracy on a part of the test set. Its samples count for as much as those of the whole do."""
    return with_interval(accuracy, samples * entry.independent_samples / (entry.test_samples or 1))


def worst_person(entries: Sequence[ResolutionEntry]) -> str | None:
    """Name the test person with the lowest accuracy at any resolution, in a sentence."""
    scores = [(score.accuracy, name, entry) for entry in entries for name, score in (entry.people or {}).items()]
    if not scores:
        return None
    (accuracy, name, entry), people = min(scores, key=itemgetter(0)), len({name for _, name, _ in scores})
    who = f"The worst of {people} test people" if people > 1 else "The only test person"
    return f"{who} is {name}, with {percent(accuracy)}" + (f" at r = {entry.resolution}." if entry.resolution else ".")


def confusion_table(confusion: Confusion, classes: Sequence[str]) -> Table:
    """Tabulate the samples of each true class by their answer or, of many classes, the commonest mistakes."""
    counts = Counter({(true, predicted): count for true, predicted, count in confusion})
    if len(classes) > MAX_MATRIX_CLASSES:
        table = new_table("True class", "Taken for", "Samples")
        for (true, said), count in [item for item in counts.most_common() if item[0][0] != item[0][1]][:10]:
            table.add_row(classes[true], classes[said], str(count))
        return table
    table = new_table("True class, and answer:", *(str(number + 1) for number in range(len(classes))))
    table.padding, table.columns[0].justify = 0 if len(classes) > 10 else (0, 0, 0, 1), "left"
    for true, name in enumerate(classes):
        table.add_row(f"{true + 1} {name}", *(str(counts[true, said] or "·") for said in range(len(classes))))
    return table


def privacy_table(clients: Sequence[ClientPrivacy]) -> Table:
    """Tabulate what each client has spent of its privacy budget."""
    table = new_table("Client", "r", "Samples", "Steps", "Clipping norm", "Noise multiplier", "ε")
    for client in clients:
        counts = ("-" if count is None else str(count) for count in (client.resolution, client.samples, client.steps))
        sizes = client.clip_norm, client.noise_multiplier, client.epsilon
        table.add_row(client.name, *counts, *("-" if size is None else f"{size:.3g}" for size in sizes))
    return table


def decay_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each layer's decays before and after they are rounded for the chip."""
    table = new_table("r", "Layer", "Wanted decay", "On the chip", "Time constant's error")
    for entry in entries:
        for decay in entry.decays or ():
            error = "infinite" if decay.error is None else f"{decay.error:+.2%}"
            stored = f"{decay.field} {decay.value:>4}"
            table.add_row(str(entry.resolution), str(decay.layer), f"{decay.wanted:.5f}", stored, error)
    return table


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


def new_table(*headers: str) -> Table:
    """Return an empty table in the compact style that all commands use."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0, pad_edge=False)
    for header in headers:
        table.add_column(header, justify="right", overflow="fold")
    table.padding = (0, 0, 0, 1) if len(headers) < 10 else 0
    return table


def energy_header(name: str) -> str:
    """Return the column header for an energy such as `simulated_loihi`."""
    kind, table = name.split("_")
    return f"{TABLE_NAMES[table]}\n{kind if kind == 'dense' else kind[:5] + '.'}"
