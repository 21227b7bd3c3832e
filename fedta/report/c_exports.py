"""The table of a run's C exports and its explanation, for both the terminal and the report."""

from collections.abc import Collection, Sequence

from fedta.config.sections import ExportConfig
from fedta.report.tables import Table
from fedta.runs.results import CEntry, Results

MEANING = (
    "Flash, RAM and instructions are for a Cortex-M4, with the code and the stack. ~ marks an estimate. Flash is "
    "measured where arm-none-eabi-gcc is installed. Synaptic operations are counted in the simulator. Work is for each "
    "second of input. No board ran this code."
)


def table_of_run(results: Results, budget: ExportConfig) -> Table:
    """Tabulate a run's C exports."""
    entries = results.c_exports or []
    return table(entries, [entry.resolution for entry in entries if results.is_outdated(entry)], budget)


def table(entries: Sequence[CEntry], outdated: Collection[object] = (), budget: ExportConfig | None = None) -> Table:
    """Tabulate each export's sizes, work and check, above any budget. `outdated` holds resolutions."""
    rows: list[list[object]] = []
    for entry in entries:
        sizes = _marked(entry, "flash_bytes", "B"), _size(entry.table_bytes, "B"), _marked(entry, "ram_bytes", "B")
        work = _marked(entry, "instructions_per_second"), _size(entry.synaptic_operations_per_second)
        check = "OUTDATED" if entry.resolution in outdated else "exact" if entry.check else "UNCHECKED"
        rows.append([entry.folder, *sizes, _size(entry.state_bytes, "B"), *work, check])
    if budget and (budget.flash_bytes or budget.ram_bytes or budget.instructions_per_second):
        flash, ram = _size(budget.flash_bytes, "B"), _size(budget.ram_bytes, "B")
        rows.append(["Budget", flash, "", ram, "", _size(budget.instructions_per_second), "", ""])
    headers = ["C export", "Flash", "Its\ntables", "RAM", "Its\nstate"]
    return Table([*headers, "Instr. a\nsecond", "Synapses\na second", "Check"], rows)


def check_sentence(entry: CEntry) -> str:
    """Say what an export was compared with, or that it was not."""
    name = entry.folder + (" (continuous)" if entry.continuous else "")
    if not (check := entry.check):
        return f"{name} is UNCHECKED, since {entry.unchecked}. Its work is counted on {entry.input} input."
    recordings = f"{check.recordings:,}"
    if entry.test_recordings:
        whole = entry.test_recordings == check.recordings
        recordings = f"all {recordings}" if whole else f"{recordings} of the {entry.test_recordings:,}"
    sentence = (
        f"{name}, built with {check.compiler}, equals the encoder and the simulator on {recordings} {entry.input} "
        f"recordings: {check.answers:,} answers and {check.spikes:,} spikes."
    )
    if check.silent_layers:
        sentence += f" No input made these layers fire: {', '.join(map(str, check.silent_layers))}."
    if entry.input == "synthetic":
        sentence += " Its work is counted on those too, and will differ on real ones."
    return sentence


def input_sentence(entries: Sequence[CEntry]) -> str:
    """Give each export's sample rate, and the order of a row's signals."""
    rates = [f"{entry.folder} takes {entry.rate_hz:g} Hz." for entry in entries if entry.rate_hz]
    columns = entries[0].columns
    order = [f"A row holds these columns, in this order: {', '.join(columns)}."] if len(columns) > 1 else []
    return " ".join(rates + order)


def _marked(entry: CEntry, key: str, unit: str = "") -> str | None:
    text = _size(getattr(entry, key), unit)
    return f"~{text}" if text and key in entry.estimated else text


def _size(size: float | None, unit: str = "") -> str | None:
    """Format a number to three digits, with k for a thousand and M for a million."""
    if size is None:
        return None
    prefix, factor = next((pair for pair in (("G", 1e9), ("M", 1e6), ("k", 1e3)) if size >= 0.9995 * pair[1]), ("", 1))
    return f"{size / factor:.3g} {prefix}{unit}".strip()
