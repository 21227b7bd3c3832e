"""Writing report.html, a self-contained page that is made from the run folder alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fedta.config import Config
from fedta.config.render import render_config
from fedta.federation.history import RoundRecord
from fedta.report import c_exports, comparison, figures, privacy, tables
from fedta.report.figures import COLOURS, Curve
from fedta.runs.folder import RunFolder
from fedta.runs.rasters import Raster, load_raster
from fedta.runs.results import ResolutionEntry, Results
from fedta.runs.verdict import rejudged
from fedta.support.own_files import REPORT
from fedta.support.version import VERSION
from fedta_export.atomic import write_text
from fedta_sim.lava.install import VERSIONS

MAX_MATRIX_CLASSES = 40  # with more, a list of the commonest mistakes replaces the confusion matrix
MAX_CLIENT_ROWS = 50


class _Chart(NamedTuple):
    picture: str
    label: str
    legend: dict[str, str]  # the colour of each name


def write_report(folder: RunFolder) -> Results:
    """Write the run's report.html, and return the results that it shows, with a verdict on the files as they are."""
    folder.read_results()  # refuse a wrong folder before taking its lock
    REPORT.check_replaceable(folder.report_file)
    with folder.held(wait=True):
        results = rejudged(folder)
        write_text(folder.report_file, _page(folder, results))
    return results


def _page(folder: RunFolder, results: Results) -> str:
    config, entries, classes = folder.read_config(), results.entries, results.classes
    rasters = [(entry, raster) for entry in entries if (raster := _raster(folder, entry))]
    pages = Environment(loader=PackageLoader("fedta.report", ""), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"percent": tables.percent, "joules": tables.joules, "lava": tables.lava_verdict}
    pages.filters |= {"step": tables.time_step, "watts": tables.watts, "with_interval": tables.with_interval}
    priced = [entry for entry in entries if entry.energy.dense_45nm]
    steps = results.scored_steps
    by_step = len(steps) > 1 and figures.against_time_step(steps, config.trained_resolutions, config.encoder.graded)
    lava = {"Lava": VERSIONS} if any(entry.lava for entry in entries) else {}
    return pages.get_template("page.html").render(
        name=folder.path.resolve().name,
        verdict=results.verdict,
        results=results,
        entries=entries,
        config=config,
        max_rows=MAX_CLIENT_ROWS,
        max_matrix_classes=MAX_MATRIX_CLASSES,
        tables=tables,
        c_exports=c_exports,
        comparison=comparison,
        privacy=privacy,
        learning=_learning(results),
        rasters=[(entry, raster, figures.raster(raster, entry.dt_seconds or 0)) for entry, raster in rasters],
        timelines=_timelines(rasters, classes),
        shows_worst=all(raster.person is not None for _, raster in rasters),
        energy=figures.energy(priced) if priced else None,
        steps=steps,
        by_step=by_step,
        config_text=_config_text(config),
        versions=results.environment.model_dump() | lava,
        written_by=VERSION,
    )


def _learning(results: Results) -> list[_Chart]:
    """Return the charts of training loss and validation accuracy, leaving out any that has no data."""
    colours = {str(entry.resolution): COLOURS[n % len(COLOURS)] for n, entry in enumerate(results.resolutions)}
    return list(filter(None, [_loss_chart(results, colours), _validation_chart(results.rounds, colours)]))


def _loss_chart(results: Results, colours: Mapping[str, str]) -> _Chart | None:
    rounds, clients = results.rounds, results.training_cost.clients if results.training_cost else []
    by_resolution = {f"r = {resolution}": colour for resolution, colour in colours.items()}
    # A client takes its resolution's colour, unless a few clients share a resolution and can each have one.
    few, losses, by_client = len(clients) <= len(COLOURS), [], {}
    shared = len({client.resolution for client in clients}) < len(clients)
    for n, client in enumerate(clients):
        name, colour = client.name, COLOURS[n] if few and shared else colours[str(client.resolution)]
        if points := {r.round: r.clients[name]["loss"] for r in rounds if "loss" in r.clients.get(name, ())}:
            losses.append(Curve(colour, points))
            by_client[f"{name} (r = {client.resolution})"] = colour
    if losses:
        label = "Each client's training loss"
        return _Chart(figures.curves(losses, label), label, by_client if few else by_resolution)
    # Under secure aggregation, a server knows only the mean.
    if points := {r.round: r.group["loss"] for r in rounds if r.group and "loss" in r.group}:
        picture = figures.curves([Curve(COLOURS[0], points)], "Training loss")
        return _Chart(picture, "Training loss", {"The mean of all clients": COLOURS[0]})
    return None


def _validation_chart(rounds: Sequence[RoundRecord], colours: Mapping[str, str]) -> _Chart | None:
    """Plot each resolution's accuracy. Those that too few devices share are known only together, as in "1+2"."""
    keys = list(dict.fromkeys(key for record in rounds for key in record.validation))
    lines, legend = [], {}
    for key in keys:
        colour = colours.get(key) or colours.get(key.split("+")[0], COLOURS[-1])
        lines.append(Curve(colour, {r.round: r.validation[key] for r in rounds if key in r.validation}))
        legend[f"r = {key.replace('+', ', ')}"] = colour
    label = "Validation accuracy"
    return _Chart(figures.curves(lines, label, percent=True), label, legend) if lines else None


def _raster(folder: RunFolder, entry: ResolutionEntry) -> Raster | None:
    if not entry.resolution or entry.accuracy.quantized is None:
        return None  # the file was not simulated, so any raster is left over from an earlier export
    path = folder.raster_file(entry.resolution)
    return load_raster(path) if path.is_file() else None


def _timelines(rasters: Sequence[tuple[ResolutionEntry, Raster]], classes: Sequence[str]) -> list[_Chart]:
    """Draw the recording on which each file does worst. Files that share theirs share a picture."""
    recordings = defaultdict[tuple[str | None, bytes], dict[str, np.ndarray]](dict)
    for entry, raster in rasters:
        rows = raster.timeline
        if rows is not None and len(rows) > 1:
            recordings[raster.person, rows[:, :3].tobytes()][f"r = {entry.resolution}"] = rows
    shown = sorted({int(n) for files in recordings.values() for rows in files.values() for n in rows[:, 2:].flat})
    colours, charts = dict(zip(shown, figures.palette(len(shown)), strict=True)), []
    for (person, _), files in recordings.items():
        first = next(iter(files.values()))
        bands = {"Label": first[:, 2]} | {name: rows[:, 3] for name, rows in files.items()}
        painted = {name: [colours[n] for n in band] for name, band in bands.items()}
        legend = {classes[n]: colours[n] for n in np.unique([*bands.values()]).tolist()}
        label = f"A recording of {person}" if person else "A recording"
        charts.append(_Chart(figures.timeline(first[:, :2] / 1e9, painted), label, legend))
    return charts


def _config_text(config: Config) -> str:
    """Return the config without comments. Data paths lose their folders, since a report gets passed around."""
    shown = config.model_copy(deep=True)
    shown.data.path = shown.data.path and Path(shown.data.path).name
    for client in shown.clients:
        client.path = client.path and Path(client.path).name
    return "\n".join(line for line in render_config(shown).split("\n") if not line.startswith("#")).strip()
