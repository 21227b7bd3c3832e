"""The entries of results.json. docs/formats.md describes them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from fedta.support.units import plain
from fedta_hardware.costs import CMOS_45NM, LOIHI, CostTable
from fedta_hardware.errors import RunError
from fedta_hardware.fit import Overflows
from fedta_sim.counts import LayerCounts
from fedta_sim.energy import dense_energy_joules, event_energy_joules
from fedta_sim.frames import Indices

Entry = dict[str, Any]
KINDS = ("estimated", "simulated")
TABLES = {"45nm": CMOS_45NM, "loihi": LOIHI}
COSTS = ("macs", "additions", "energy_joules", "seconds")  # of training


def new_entry(resolution: float | None, dt_ns: int) -> Entry:
    entry: Entry = {
        "resolution": resolution and plain(resolution),
        "dt_seconds": dt_ns / 1e9 or None,
        "test_samples": None,
        "accuracy": dict.fromkeys(("float", "quantized", "back_to_back")),
        "confusion": {},
        "lava": None,
        "fit": None,
        "counts": dict.fromkeys(KINDS),
        "notes": [],
    }
    return entry | {"energy": priced(entry, TABLES)}


def record_counts(entry: Entry, kind: str, unary: Sequence[LayerCounts], graded: Sequence[LayerCounts]) -> None:
    """Enter the "estimated" or "simulated" counts for both kinds of input, and the prices of the unary ones."""
    entry["counts"] |= {kind: [*map(asdict, unary)], f"{kind}_graded": [*map(asdict, graded)]}
    entry["energy"] = priced(entry, TABLES)


def record_predictions(entry: Entry, kind: str, labels: Indices, predictions: Indices) -> None:
    """Enter the "float" or "quantized" accuracy, and each pair of classes that occurs as [true, predicted, count]."""
    pairs = Counter(zip(labels.tolist(), predictions.tolist(), strict=True))
    entry["accuracy"][kind], entry["test_samples"] = int((labels == predictions).sum()) / len(labels), len(labels)
    entry["confusion"][kind] = [[*pair, count] for pair, count in sorted(pairs.items())]


def counts_of(entry: Entry, kind: str, graded: bool = False) -> list[LayerCounts]:
    return [LayerCounts(**layer) for layer in entry["counts"].get(f"{kind}_graded" if graded else kind) or ()]


def priced(entry: Entry, tables: Mapping[str, CostTable], graded: bool = False) -> dict[str, float | None]:
    counts = {kind: counts_of(entry, kind, graded) for kind in KINDS}
    either = counts["simulated"] or counts["estimated"]
    energy = {"dense_45nm": dense_energy_joules(either) if either else None}
    for name, costs in tables.items():
        for kind, layers in counts.items():
            # Hidden layers that send values are no spiking network, and Loihi's costs say nothing of them.
            applies = layers and not (costs is LOIHI and layers[-1].multiplications and len(layers) > 1)
            energy[f"{kind}_{name}"] = event_energy_joules(layers, costs) if applies else None
    return energy


def overflows_of(entry: Entry) -> list[dict[str, str]]:
    """The problems of its fit that only a simulation finds."""
    return [own for own in entry["fit"]["problems"] if own["limit"] in Overflows._fields] if entry["fit"] else []


def all_entries(results: dict[str, Any]) -> list[Entry]:
    """The run's own resolutions, and those that were exported later."""
    entries = [*results["resolutions"], *results.get("other_resolutions", [])]
    return sorted(entries, key=lambda entry: entry["resolution"])


def check_agreement(results: dict[str, Any]) -> None:
    if differing := [str(e["resolution"]) for e in all_entries(results) if e["lava"] and e["lava"]["mismatches"]]:
        raise RunError(f"Lava disagrees with our simulator at resolution {', '.join(differing)}. Do not use that file.")
