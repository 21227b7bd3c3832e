"""The entries of results.json. docs/formats.md describes them."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fedta.units import plain
from fedta_hardware.costs import CMOS_45NM, LOIHI
from fedta_sim.counts import LayerCounts
from fedta_sim.energy import dense_energy_joules, event_energy_joules

Entry = dict[str, Any]
ENERGIES = ("dense_45nm", "estimated_45nm", "simulated_45nm", "estimated_loihi", "simulated_loihi")
COSTS = ("macs", "additions", "energy_joules", "seconds")  # of training


def new_entry(resolution: float, dt_ns: int) -> Entry:
    return {
        "resolution": plain(resolution),
        "dt_seconds": dt_ns / 1e9,
        "accuracy": {"float": None, "quantized": None},
        "lava": None,
        "energy": dict.fromkeys(ENERGIES),
        "counts": {"estimated": None, "simulated": None},
        "notes": [],
    }


def record_counts(entry: Entry, kind: str, counts: Sequence[LayerCounts]) -> None:
    """Enter the "estimated" or "simulated" counts, and their prices."""
    entry["counts"][kind] = [asdict(layer) for layer in counts]
    entry["energy"]["dense_45nm"] = dense_energy_joules(counts)
    entry["energy"][f"{kind}_45nm"] = event_energy_joules(counts, CMOS_45NM)
    entry["energy"][f"{kind}_loihi"] = event_energy_joules(counts, LOIHI)


def all_entries(results: dict[str, Any]) -> list[Entry]:
    """The run's own resolutions, and those that were exported later."""
    entries = [*results["resolutions"], *results.get("other_resolutions", [])]
    return sorted(entries, key=lambda entry: entry["resolution"])
