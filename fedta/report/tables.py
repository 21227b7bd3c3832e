"""Results as terminal tables."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.table import Table

from fedta.support.units import format_duration

MODELLED = "Energy is per sample, and is modelled from event counts, not measured on a chip."
TABLE_NAMES = {"45nm": "45 nm", "loihi": "Loihi", "custom": "Yours"}
Entries = Sequence[dict[str, Any]]


def summary_table(entries: Entries) -> Table:
    energies = ("estimated_45nm", "simulated_45nm", "estimated_loihi", "simulated_loihi")
    table = new_table("r", "Step", "Float", "Quant.", "Lava", *map(_energy_header, energies))
    for entry in entries:
        accuracies = (percent(entry["accuracy"][kind]) for kind in ("float", "quantized"))
        table.add_row(
            *_resolution(entry),
            *accuracies,
            lava_verdict(entry["lava"]),
            *(joules(entry["energy"][name]) for name in energies),
        )
    return table


def fit_table(entries: Entries) -> Table:
    table = new_table("r", "Bits", "Fits", "Cores", "Chips", "Synapse\nmemory", "Accuracy,\nback to back")
    for entry in entries:
        fit = entry["fit"]
        verdict = "yes" if fit["simulated"] else "yes; overflow not checked"
        if not fit["fits"]:
            verdict = "NO: " + ", ".join(dict.fromkeys(problem["limit"] for problem in fit["problems"]))
        sizes = str(fit["cores"]), str(fit["chips"]), f"{fit['synapse_bytes'] / 1000:,.1f} kB"
        table.add_row(
            str(entry["resolution"]),
            str(entry["weight_bits"]),
            verdict,
            *sizes,
            percent(entry["accuracy"]["back_to_back"]),
        )
    return table


def privacy_table(clients: Entries) -> Table:
    table = new_table("Client", "r", "Samples", "Steps", "Clipping norm", "Noise over it", "ε")
    for client in clients:
        counts = (
            "-" if client[key] is None else str(client[key]) for key in ("name", "resolution", "samples", "steps")
        )
        sizes = (client[key] for key in ("clip_norm", "noise_multiplier", "epsilon"))
        table.add_row(*counts, *("-" if size is None else f"{size:.3g}" for size in sizes))
    return table


def client_table(clients: Entries) -> Table:
    table = new_table(
        "Client", "Step", "Training\nsamples", "Classes", "Seconds:\nmedian (range)", "Events a second:\nmedian (range)"
    )
    for client in clients:
        classes = f"{sum(size > 0 for size in client['classes'].values())}/{len(client['classes'])}"
        spreads = (
            "{} ({} to {})".format(*(_short(client[key][part]) for part in ("median", "least", "most")))
            for key in ("duration_seconds", "events_per_second")
        )
        table.add_row(client["name"], step_of(client), str(client["samples"]), classes, *spreads)
    return table


def decay_table(entries: Entries) -> Table:
    table = new_table("r", "Layer", "Wanted decay", "On the chip", "Time constant's error")
    for entry in entries:
        for row in entry["decays"]:
            error = "infinite" if row["error"] is None else f"{row['error']:+.2%}"
            table.add_row(
                str(entry["resolution"]),
                str(row["layer"]),
                f"{row['wanted']:.5f}",
                f"{row['field']} {row['value']:>4}",
                error,
            )
    return table


def energy_table(entries: Entries) -> Table:
    names = [name for name in entries[0]["energy"] if any(entry["energy"][name] is not None for entry in entries)]
    gaps = ("counts", "prices") if any(entry["gap"] for entry in entries) else ()
    table = new_table("r", *map(_energy_header, names), *(f"Gap:\n{gap}" for gap in gaps))
    for entry in entries:
        factors = (f"×{entry['gap'][gap]:.3g}" if entry["gap"] else "-" for gap in gaps)
        table.add_row(_label(entry), *(joules(entry["energy"][name]) for name in names), *factors)
    return table


def layer_table(entries: Entries, name: str) -> Table:
    """The energy called `name`, by layer and kind."""
    kinds = "synapse", "neuron", "message"
    table = new_table("r", "Layer", "Synapses", "Neurons", "Messages", "All")
    for entry in entries:
        for index, layer in enumerate(entry["layers"].get(name, ())):
            parts = [layer[kind] for kind in kinds]
            table.add_row(_label(entry), str(index), *map(joules, [*parts, sum(parts)]))
    return table


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def joules(energy: float | None) -> str:
    if not energy:
        return "-" if energy is None else "0"
    units = (("J", 1), ("mJ", 1e-3), ("µJ", 1e-6), ("nJ", 1e-9))
    unit, size = next((unit for unit in units if energy >= 0.9995 * unit[1]), ("pJ", 1e-12))
    return f"{energy / size:.0f} {unit}" if energy / size >= 99.95 else f"{energy / size:#.3g} {unit}"


def rough_time(seconds: float) -> str:
    unit, size = next((own for own in (("h", 3600), ("min", 60)) if seconds >= 1.5 * own[1]), ("s", 1))
    return f"{max(1, round(seconds / size))} {unit}"


def new_table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0, pad_edge=False)
    for header in headers:
        table.add_column(header, justify="right", overflow="fold")
    table.padding = (0, 0, 0, 1) if len(headers) < 10 else 0
    return table


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _energy_header(name: str) -> str:
    kind, table = name.split("_")
    return f"{TABLE_NAMES[table]}\n{kind if kind == 'dense' else kind[:5] + '.'}"


def step_of(entry: dict[str, Any]) -> str:
    return format_duration(round(entry["dt_seconds"] * 1e9)) if entry["dt_seconds"] else "-"


def _resolution(entry: dict[str, Any]) -> tuple[str, str]:
    return str(entry["resolution"] or "-"), step_of(entry)


def _label(entry: dict[str, Any]) -> str:
    """A file by itself has a step, and no resolution."""
    return _resolution(entry)[entry["resolution"] is None]


def lava_verdict(lava: dict[str, int] | None) -> str:
    if lava is None:
        return "not run"
    if lava["mismatches"]:
        return f"{lava['mismatches']}/{lava['samples']} DIFFER"
    return f"{lava['samples']}/{lava['samples']} exact"
