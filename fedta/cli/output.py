"""What the commands print when they end."""

import json
from typing import Any

from fedta.report import tables
from fedta.report.tables import MODELLED, joules, percent
from fedta.runs.folder import Results, RunFolder
from fedta.runs.results import all_entries, check_agreement
from fedta.support.terminal import stdout


def show_summary(folder: RunFolder, results: Results, report: bool = True) -> None:
    """Also writes report.html."""
    entries = all_entries(results)
    if exported := [entry for entry in entries if entry["fit"]]:
        stdout.print(tables.decay_table(exported), "", tables.fit_table(exported), "")
    if privacy := results.get("privacy"):
        stdout.print(tables.privacy_table(privacy["clients"]), "")
    stdout.print(tables.summary_table(entries), MODELLED)
    if privacy:
        spent = f"Privacy spent: ε = {privacy['epsilon']:.3g}, δ = {privacy['delta']:g}, for one sample of one client"
        print("; but ".join([spent, *privacy["notes"]]) + ".")
    if report:
        from fedta.report.page import write_report

        write_report(folder)
    print(f"The run is in {folder.path}" + (f", and its report is {folder.report_file}" if report else ""))
    check_agreement(results)


def show_check(found: dict[str, Any]) -> None:
    shown = ", ".join(found["classes"][:20]) + ", …" * (len(found["classes"]) > 20)
    stdout.print(f"{len(found['classes'])} classes: {shown}", soft_wrap=True)
    print(f"A step has the shape {found['shape']}. There are {found['test_samples']} test samples.")
    if found["signals"]:
        print(
            "The encoder is", *(f"{key} = {json.dumps(value)}" for key, value in found["signals"].items()), sep="\n  "
        )
    stdout.print("", tables.client_table(found["clients"]), "")
    warnings = [f"{client['name']} {text}." for client in found["clients"] for text in client["warnings"]]
    for text in warnings[:20] + [f"--json lists {len(warnings) - 20} more."] * (len(warnings) > 20):
        stdout.print(f"Warning: {text}", soft_wrap=True)
    if fit := found["fit"]:
        verdict = "should fit" if fit["fits"] else "will NOT fit"
        print(f"The model {verdict} the chip: {fit['cores']} of {fit['cores_available']} cores, before training.")
        print(*(f"  {problem['message']}\n" for problem in fit["problems"]), sep="", end="")
    else:
        print("The model sends no spikes, so it has no form on the chip.")
    print(f"Training should take roughly {tables.rough_time(found['estimated_seconds'])} ({found['device']}).")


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
    if result["accuracy"] is None:
        return stdout.print(result["classes"][result["predictions"][0]], soft_wrap=True)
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
