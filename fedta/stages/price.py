"""Pricing stored counts: by layer and kind, and with a user's own costs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fedta.runs.results import KINDS, TABLES, Entry, counts_of, priced
from fedta_hardware.costs import CostTable
from fedta_sim.energy import joules_by_kind


def energy_report(entries: Sequence[Entry], graded: bool = False, custom: CostTable | None = None) -> dict[str, Any]:
    tables = TABLES | ({"custom": custom} if custom else {})
    resolutions = []
    for entry in entries:
        energy, counts = priced(entry, tables, graded), {kind: counts_of(entry, kind, graded) for kind in KINDS}
        layers = {
            f"{kind}_{name}": [joules_by_kind(layer, costs) for layer in counts[kind]]
            for name, costs in tables.items()
            for kind in KINDS
            if energy[f"{kind}_{name}"] is not None
        }
        resolutions.append(
            {
                **{key: entry[key] for key in ("resolution", "dt_seconds")},
                "energy": energy,
                "gap": _gap(energy["estimated_45nm"], energy["simulated_45nm"], energy["simulated_loihi"]),
                "layers": layers,
                "counts": {kind: [*map(asdict, own)] or None for kind, own in counts.items()},
            }
        )
    described = {name: asdict(costs) for name, costs in tables.items()}
    return {"input": "graded" if graded else "unary", "tables": described, "resolutions": resolutions}


def _gap(estimated: float | None, simulated: float | None, on_loihi: float | None) -> dict[str, float] | None:
    """The two factors that lead from the paper's estimate to the simulated Loihi figure."""
    if not (estimated and simulated and on_loihi):
        return None
    return {"counts": simulated / estimated, "prices": on_loihi / simulated}
