"""Results as terminal tables."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.table import Table

from fedta.units import format_duration

MODELLED = "Energy is per sample, and is modelled from event counts, not measured on a chip."


def summary_table(entries: Sequence[dict[str, Any]]) -> Table:
    energies = ("estimated_45nm", "simulated_45nm", "estimated_loihi", "simulated_loihi")
    table = _table(
        "r",
        "Step",
        "Float",
        "Quant.",
        "Lava",
        "45 nm\nestim.",
        "45 nm\nsimul.",
        "Loihi\nestim.",
        "Loihi\nsimul.",
    )
    for entry in entries:
        table.add_row(
            *_resolution(entry),
            *(percent(entry["accuracy"][kind]) for kind in ("float", "quantized")),
            _verdict(entry["lava"]),
            *(joules(entry["energy"][name]) for name in energies),
        )
    return table


def energy_table(entries: Sequence[dict[str, Any]]) -> Table:
    names = list(entries[0]["energy"])
    table = _table(
        "r",
        "Step",
        *(name.capitalize().replace("_45nm", "\n45 nm").replace("_loihi", "\nLoihi") for name in names),
    )
    for entry in entries:
        table.add_row(*_resolution(entry), *(joules(entry["energy"][name]) for name in names))
    return table


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def joules(energy: float | None) -> str:
    if energy is None:
        return "-"
    units = (("J", 1), ("mJ", 1e-3), ("µJ", 1e-6), ("nJ", 1e-9))
    unit, size = next((unit for unit in units if energy >= 0.9995 * unit[1]), ("pJ", 1e-12))
    return f"{energy / size:.0f} {unit}" if energy / size >= 99.95 else f"{energy / size:#.3g} {unit}"


def _table(*headers: str) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD,
        caption=MODELLED,
        caption_justify="left",
        show_edge=False,
        padding=(0, 0, 0, 1),
        pad_edge=False,
    )
    for header in headers:
        table.add_column(header, justify="right", overflow="fold")
    return table


def _resolution(entry: dict[str, Any]) -> tuple[str, str]:
    return str(entry["resolution"]), format_duration(round(entry["dt_seconds"] * 1e9))


def _verdict(lava: dict[str, int] | None) -> str:
    if lava is None:
        return "not run"
    if lava["mismatches"]:
        return f"{lava['mismatches']}/{lava['samples']} DIFFER"
    return f"{lava['samples']}/{lava['samples']} exact"
