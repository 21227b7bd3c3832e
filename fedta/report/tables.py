"""Results as tables for the terminal, and the number formats that the report shares with them."""

from collections import Counter
from collections.abc import Sequence
from math import ceil, floor
from operator import itemgetter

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
MAX_PEOPLE, MAX_MATRIX_CLASSES = 30, 20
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
        accuracy, samples = entry.accuracy, entry.independent_samples
        if entry.test_samples:
            shares = accuracy.float, accuracy.quantized, accuracy.back_to_back
            counts = entry.resolution, entry.test_samples, int(samples)
            table.add_row(*map(str, counts), *(with_interval(share, samples) for share in shares))
    return table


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
            with_interval(entry.accuracy, entry.effective_samples or entry.test_samples or 0),
            percent(entry.windowed_accuracy),
            "yes" if entry.fit.fits else f"NO: {broken_limits(entry.fit)}",
            lava_verdict(entry.lava),
            *(
                watts(power.simulated_loihi if power else None)
                for power in (entry.power_watts, entry.windowed_power_watts)
            ),
        )
    return table


def people_table(entries: Sequence[ResolutionEntry]) -> Table:
    """Tabulate each test person's accuracy at each resolution. Of many people, only the worst are listed."""
    entries = [entry for entry in entries if entry.people]
    headers = (f"r = {entry.resolution}" if entry.resolution else "Accuracy" for entry in entries)
    table = new_table("Person", "Samples", *headers)
    for name, samples, _ in people_rows(entries)[:MAX_PEOPLE]:
        cells = (person_cell(entry, name) for entry in entries)
        table.add_row(name, str(samples), *cells)
    return table


def person_cell(entry: ResolutionEntry, name: str) -> str:
    """Format one person's accuracy with its interval. Their samples count for as much as the whole test set's do."""
    if not (score := (entry.people or {}).get(name)):
        return "-"
    return with_interval(score.accuracy, score.samples * entry.independent_samples / (entry.test_samples or 1))


def people_rows(entries: Sequence[ResolutionEntry]) -> list[tuple[str, int, list[float | None]]]:
    """Return each test person's name, samples and accuracy in each entry, with the worst first."""
    scores = [entry.people or {} for entry in entries]
    rows = [
        (name, max(one[name].samples for one in scores if name in one), [_accuracy(one.get(name)) for one in scores])
        for name in dict.fromkeys(name for one in scores for name in one)
    ]
    return sorted(rows, key=lambda row: min(accuracy for accuracy in row[2] if accuracy is not None))


def worst_person(entries: Sequence[ResolutionEntry]) -> str | None:
    """Name the test person with the lowest accuracy at any resolution, in a sentence."""
    if not (rows := people_rows(entries)):
        return None
    name, _, accuracies = rows[0]
    accuracy, entry = min(
        ((a, e) for a, e in zip(accuracies, entries, strict=True) if a is not None), key=itemgetter(0)
    )
    who = f"The worst of {len(rows)} test people" if len(rows) > 1 else "The only test person"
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


def _accuracy(score: PersonScore | None) -> float | None:
    return score.accuracy if score else None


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
