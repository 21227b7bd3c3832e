"""The stage behind `fedta energy`: it prices stored event counts by layer, with our cost tables or the user's."""

from collections.abc import Sequence
from typing import Literal

from fedta.runs.results import COST_TABLES, COUNT_KINDS, Counts, JsonRecord, Power, Resolution, ResolutionEntry
from fedta_hardware.target import CostTable
from fedta_sim.energy import joules_by_kind


class LayerEnergy(JsonRecord):
    """One layer's joules for one sample, by the kind of event."""

    synapse: float
    neuron: float
    message: float


class EnergyGap(JsonRecord):
    """The two factors that lead from the paper's estimate to the simulated figure for Loihi."""

    counts: float  # simulated events over estimated ones, both at 45 nm
    prices: float  # Loihi's costs over those at 45 nm, both for the simulated events


class PricedEntry(JsonRecord):
    """The energy at one resolution. `energy` and `layers` have keys such as `simulated_loihi`."""

    resolution: Resolution | None
    dt_seconds: float | None
    energy: dict[str, float | None]
    gap: EnergyGap | None
    layers: dict[str, list[LayerEnergy]]
    counts: Counts


class EnergyReport(JsonRecord):
    """The energy at every resolution. `fedta energy --json` prints it."""

    absent_if_none = ("power_watts",)

    input: Literal["unary", "graded"]
    tables: dict[str, CostTable]
    resolutions: list[PricedEntry]
    power_watts: Power | None = None  # of a file that runs on windows or on a stream


def price(
    entries: Sequence[ResolutionEntry],
    graded: bool = False,
    custom: CostTable | None = None,
    power: Power | None = None,
) -> EnergyReport:
    """Price each entry's counts. With `graded`, an input count is one message and not that many spikes."""
    tables = COST_TABLES | ({"custom": custom} if custom else {})
    priced = [_priced(entry, tables, graded) for entry in entries]
    if power:  # it is for the entry's own energies, whose input may be counted otherwise
        own, now = entries[0].energy.model_dump(), priced[0].energy
        power = Power(**{name: watts * now[name] / own[name] for name, watts in power})
    return EnergyReport(input="graded" if graded else "unary", tables=tables, resolutions=priced, power_watts=power)


def _priced(entry: ResolutionEntry, tables: dict[str, CostTable], graded: bool) -> PricedEntry:
    energy, counts = entry.counts.priced(tables, graded), {kind: entry.counts.of(kind, graded) for kind in COUNT_KINDS}
    layers = {
        f"{kind}_{name}": [LayerEnergy(**joules_by_kind(layer, costs)) for layer in counts[kind]]
        for name, costs in tables.items()
        for kind in COUNT_KINDS
        if energy[f"{kind}_{name}"] is not None
    }
    return PricedEntry(
        resolution=entry.resolution,
        dt_seconds=entry.dt_seconds,
        energy=energy,
        gap=_gap(energy["estimated_45nm"], energy["simulated_45nm"], energy["simulated_loihi"]),
        layers=layers,
        counts=Counts(estimated=counts["estimated"] or None, simulated=counts["simulated"] or None),
    )


def _gap(estimated: float | None, simulated: float | None, on_loihi: float | None) -> EnergyGap | None:
    if not (estimated and simulated and on_loihi):
        return None
    return EnergyGap(counts=simulated / estimated, prices=on_loihi / simulated)
