"""Holding a run's netx files to the energy and the size that [export] states."""

from collections.abc import Iterator

from fedta.config.sections import ExportConfig
from fedta.runs.evidence import Finding
from fedta.runs.results import BudgetUse, ContinuousEntry, ResolutionEntry, Results
from fedta.support.units import as_setting, format_energy, format_size, rounded_up

ROOM = 0.95  # on a budget that is suggested, since the next run will differ


def budget_use(results: Results, export: ExportConfig) -> BudgetUse | None:
    """Return the budget with the most that any file takes of it, or None if the run has none."""
    if not export.has_budget:
        return None
    files = [entry for entry in (*results.entries, *(results.continuous or ())) if entry.fit]
    energies = [entry.energy.simulated_loihi for entry in results.entries]
    use = BudgetUse(
        energy_joules=export.energy,
        size_bytes=export.size,
        most_joules=max(filter(None, energies), default=None),
        most_bytes=max((entry.fit.synapse_bytes for entry in files if entry.fit), default=None),
        met=None,
    )
    is_known = all(entry.fit for entry in results.entries) and (not export.energy or all(energies))
    if any(any(findings_of(entry, results, export)) for entry in files):
        use.met = False
    elif files and is_known:
        use.met = True
    return use


def findings_of(entry: ResolutionEntry | ContinuousEntry, results: Results, export: ExportConfig) -> Iterator[Finding]:
    """Yield a reason for each budget that a file exceeds. A continuous network has no energy for a sample."""
    if export.size and entry.fit and entry.fit.synapse_bytes > export.size:
        size, most = format_size(rounded_up(entry.fit.synapse_bytes)), format_size(export.size)
        advice = "Lower export.weight_bits, or train again with this export.size."
        yield Finding("failed", f"the synapses take {size}, and export.size allows {most}", advice)
    if isinstance(entry, ResolutionEntry) and export.energy and (entry.energy.simulated_loihi or 0) > export.energy:
        energy, most = format_energy(rounded_up(entry.energy.simulated_loihi or 0)), format_energy(export.energy)
        fault = f"a test sample takes a modelled {energy}, and export.energy allows {most}"
        yield Finding("failed", fault, _energy_advice(entry, results, export.energy))


def budget_sentence(use: BudgetUse | None) -> str | None:
    """State the budget, and the most that any file takes of it."""
    if use is None:
        return None
    parts = []
    if use.energy_joules:
        reached = f"{format_energy(rounded_up(use.most_joules))}" if use.most_joules else "an unknown share"
        parts.append(f"{reached} of {format_energy(use.energy_joules)} a sample (modelled)")
    if use.size_bytes:
        reached = format_size(rounded_up(use.most_bytes)) if use.most_bytes else "an unknown share"
        parts.append(f"{reached} of {format_size(use.size_bytes)} for synapses")
    lead = {True: "The budget is met", False: "The budget is missed", None: "The budget is not yet checked in full"}
    return f"{lead[use.met]}: the files take up to {' and '.join(parts)}."


def _energy_advice(entry: ResolutionEntry, results: Results, most: float) -> str:
    """Name the likely cause, by what the last round found on the training samples."""
    if results.privacy:
        return "A private run is not pruned to this budget. Train for a longer time step, or raise export.energy."
    finest = min((own.resolution for own in results.resolutions if own.resolution), default=0)
    if (entry.resolution or 0) < finest:
        return f"The run was pruned for r = {finest} and above. Train again with this one in federation.resolutions."
    last = (results.rounds[-1].group or {}) if results.rounds else {}
    trained, margin = last.get("sample_joules", 0), last.get("energy_margin", 0)
    if not 0 < trained * (1 + margin) <= most:
        return "Train again with this export.energy or, if the run had it already, with a narrower model.hidden."
    highest = max(each.energy.simulated_loihi or 0 for each in results.resolutions)
    lower = rounded_up(ROOM * trained * (1 + margin) * most / max(highest, most))
    return (
        f"A training sample takes {format_energy(rounded_up(trained))}, and the test data exceed the margin of "
        f"{margin:.0%} on that. Train again with export.energy = {as_setting(format_energy(lower))}, and then run: "
        f"fedta export RUN --set export.energy={as_setting(format_energy(most))}"
    )
