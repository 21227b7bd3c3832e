"""What the commands print when they end."""

from typing import Any

from fedta.pipeline.folder import Results, RunFolder
from fedta.pipeline.results import all_entries
from fedta.report import tables
from fedta.report.console import stdout
from fedta.report.tables import MODELLED, joules, percent
from fedta_hardware.errors import RunError


def show_summary(folder: RunFolder, results: Results) -> None:
    entries = all_entries(results)
    if exported := [entry for entry in entries if entry["fit"]]:
        stdout.print(tables.decay_table(exported), "", tables.fit_table(exported), "")
    if privacy := results.get("privacy"):
        stdout.print(tables.privacy_table(privacy["clients"]), "")
    stdout.print(tables.summary_table(entries), MODELLED)
    if privacy:
        spent = f"Privacy spent: ε = {privacy['epsilon']:.3g}, δ = {privacy['delta']:g}, for one sample of one client"
        print("; but ".join([spent, *privacy["notes"]]) + ".")
    print(f"The run is in {folder.path}")
    if differing := [str(entry["resolution"]) for entry in entries if entry["lava"] and entry["lava"]["mismatches"]]:
        raise RunError(f"Lava disagrees with our simulator at resolution {', '.join(differing)}. Do not use that file.")


def show_energy(report: dict[str, Any]) -> None:
    entries = report["resolutions"]
    kind = "simulated" if any(entry["counts"]["simulated"] for entry in entries) else "estimated"
    for name, table in report["tables"].items():
        if any(f"{kind}_{name}" in entry["layers"] for entry in entries):
            print(f"{kind.capitalize()} counts, priced by {table['source']}")
            stdout.print(tables.layer_table(entries, f"{kind}_{name}"), "")
    stdout.print(tables.energy_table(entries), MODELLED)
    print("An input count is " + ("one graded message." if report["input"] == "graded" else "that many spikes."))


def show_simulation(result: dict[str, Any]) -> None:
    energy, fit = {name: joules(value) for name, value in result["energy"].items()}, result["fit"]
    print(f"Accuracy: {percent(result['accuracy'])} on {result['samples']} samples ({result['backend']} back end)")
    print(f"Back to back in our simulator, as a chip runs them: {percent(result['back_to_back_accuracy'])}")
    if result["mismatches"] is not None:
        print(f"Samples that differ from our simulator: {result['mismatches']}")
    print(f"Fits the chip: {'yes' if fit['fits'] else 'no'} (cores: {fit['cores']})")
    print(
        f"Modelled energy per sample: {energy['simulated_45nm']} at 45 nm ({energy['dense_45nm']} as dense MACs), "
        f"{energy['simulated_loihi']} with Loihi's costs"
    )
    if profile := result["profile"]:
        print(f"Lava's profiler, per sample: {joules(profile['energy_joules'])} in {profile['seconds'] * 1e3:.3g} ms")
