"""What the commands print when they end."""

import json
from typing import Any

from fedta.pipeline.folder import Results, RunFolder
from fedta.pipeline.results import all_entries
from fedta.report.console import stderr, stdout
from fedta.report.tables import energy_table, joules, percent, summary_table
from fedta_hardware.errors import RunError


def show_summary(folder: RunFolder, results: Results) -> None:
    entries = all_entries(results)
    stdout.print(summary_table(entries))
    stdout.print(f"The run is in {folder.path}", soft_wrap=True)
    if differing := [str(entry["resolution"]) for entry in entries if entry["lava"] and entry["lava"]["mismatches"]]:
        raise RunError(f"Lava disagrees with our simulator at resolution {', '.join(differing)}. Do not use that file.")


def show_energy(folder: RunFolder, results: Results, as_json: bool) -> None:
    entries = all_entries(results)
    if as_json:
        keys = "resolution", "dt_seconds", "energy", "counts"
        print(json.dumps({"resolutions": [{key: entry[key] for key in keys} for entry in entries]}))
    else:
        stdout.print(energy_table(entries))
    if not any(entry["counts"]["simulated"] for entry in entries):
        stderr.print(f"Simulated energy needs an exported network: fedta export {folder.path}")


def show_simulation(result: dict[str, Any]) -> None:
    energy = {name: joules(value) for name, value in result["energy"].items()}
    print(f"Accuracy: {percent(result['accuracy'])} on {result['samples']} samples ({result['backend']} back end)")
    if result["mismatches"] is not None:
        print(f"Samples that differ from our simulator: {result['mismatches']}")
    print(
        f"Modelled energy per sample: {energy['simulated_45nm']} at 45 nm ({energy['dense_45nm']} as dense MACs), "
        f"{energy['simulated_loihi']} with Loihi's costs"
    )
