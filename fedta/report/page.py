"""report.html: one file, made from a run folder alone, that loads nothing else."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedta.config import Config, load_config
from fedta.config.render import render_config
from fedta.report import figures, tables
from fedta.report.figures import COLOURS, Curve
from fedta.report.verdict import verdict_of
from fedta.runs.folder import Results, RunFolder
from fedta.runs.rasters import load_raster
from fedta.runs.results import Entry, all_entries
from fedta.support.version import VERSION
from fedta_export.atomic import write_text
from fedta_hardware.formats import DECAY_ONE
from fedta_sim.lava.install import VERSIONS

MAX_MATRIX = 40  # classes. Beyond that, the commonest mistakes are listed
MAX_ROWS = 50  # of clients


def write_report(folder: RunFolder) -> Path:
    results, config = folder.read_results(), load_config(folder.config_file)
    entries, classes = all_entries(results), results["classes"]
    pages = Environment(loader=PackageLoader("fedta.report", ""), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"percent": tables.percent, "joules": tables.joules, "lava": tables.lava_verdict}
    pages.filters["step"] = tables.step_of
    priced = [entry for entry in entries if entry["energy"]["dense_45nm"]]
    page = pages.get_template("page.html").render(
        name=folder.path.resolve().name,
        verdict=verdict_of(results),
        results=results,
        entries=entries,
        config=config,
        max_rows=MAX_ROWS,
        decay_one=DECAY_ONE,
        learning=_learning(results),
        confusions=[own for entry in entries if (own := _confusion(entry, classes))],
        rasters=[_raster(folder, entry, classes) for entry in entries if _has_raster(folder, entry)],
        energy=figures.energy(priced) if priced else None,
        config_text=_config_text(config),
        versions=results["environment"] | {"Lava": VERSIONS}
        if any(e["lava"] for e in entries)
        else results["environment"],
        written_by=VERSION,
    )
    write_text(folder.report_file, page)
    return folder.report_file


def _learning(results: Results) -> list[dict[str, Any]]:
    rounds, clients = results["rounds"], results["training_cost"]["clients"] if results["training_cost"] else []
    by_step = {str(entry["resolution"]): COLOURS[n % len(COLOURS)] for n, entry in enumerate(results["resolutions"])}
    steps = {f"r = {resolution}": colour for resolution, colour in by_step.items()}
    few, losses, names = len(clients) <= len(COLOURS), [], {}
    alone = len({client["resolution"] for client in clients}) == len(clients)
    for n, client in enumerate(clients):
        name, colour = client["name"], COLOURS[n] if few and not alone else by_step[str(client["resolution"])]
        if points := {r["round"]: r["clients"][name]["loss"] for r in rounds if "loss" in r["clients"].get(name, ())}:
            losses.append(Curve(colour, points))
            names[f"{name} (r = {client['resolution']})"] = colour
    scores = [
        Curve(colour, points)
        for resolution, colour in by_step.items()
        if (points := {r["round"]: r["validation"][resolution] for r in rounds if resolution in r["validation"]})
    ]
    charts = (losses, "Each client's training loss", names if few else steps), (scores, "Validation accuracy", steps)
    return [
        {"picture": figures.curves(lines, label, percent=lines is scores), "label": label, "legend": legend}
        for lines, label, legend in charts
        if lines
    ]


def _confusion(entry: Entry, classes: Sequence[str]) -> dict[str, Any] | None:
    kind = next((kind for kind in ("quantized", "float") if entry["confusion"].get(kind)), None)
    if kind is None:
        return None
    counts = Counter({(true, predicted): count for true, predicted, count in entry["confusion"][kind]})
    if len(classes) > MAX_MATRIX:
        wrong = [(classes[true], classes[said], count) for (true, said), count in counts.most_common() if true != said]
        return {"entry": entry, "kind": kind, "rows": None, "mistakes": wrong[:20]}
    rows = [[counts[true, predicted] for predicted in range(len(classes))] for true in range(len(classes))]
    return {"entry": entry, "kind": kind, "rows": rows}


def _has_raster(folder: RunFolder, entry: Entry) -> bool:
    """One that is left from an earlier file does not count."""
    return entry["accuracy"]["quantized"] is not None and folder.raster_file(entry["resolution"]).is_file()


def _raster(folder: RunFolder, entry: Entry, classes: Sequence[str]) -> dict[str, Any]:
    sample = load_raster(folder.raster_file(entry["resolution"]))
    names = {"label": classes[sample.label], "predicted": classes[sample.predicted]}
    return names | {"entry": entry, "picture": figures.raster(sample, entry["dt_seconds"])}


def _config_text(config: Config) -> str:
    """Without comments, and without the folders above the data, which a reader has no need to know."""
    shown = config.model_copy(deep=True)
    shown.data.path = shown.data.path and Path(shown.data.path).name
    for client in shown.clients:
        client.path = client.path and Path(client.path).name
    return "\n".join(line for line in render_config(shown).split("\n") if not line.startswith("#")).strip()
