"""Writing report.html, a self-contained page that is made from the run folder alone."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedta.config import Config
from fedta.config.render import render_config
from fedta.report import figures, tables
from fedta.report.figures import COLOURS, Curve
from fedta.report.verdict import verdict_of
from fedta.runs.folder import RunFolder
from fedta.runs.rasters import load_raster
from fedta.runs.results import Precision, ResolutionEntry, Results
from fedta.support.version import VERSION
from fedta_export.atomic import write_text
from fedta_hardware.target import FORMATS
from fedta_sim.lava.install import VERSIONS

MAX_MATRIX_CLASSES = 40  # with more, a list of the commonest mistakes replaces the confusion matrix
MAX_CLIENT_ROWS = 50


class _Chart(NamedTuple):
    picture: str
    label: str
    legend: dict[str, str]  # the colour of each name


class _Confusion(NamedTuple):
    entry: ResolutionEntry
    precision: Precision
    rows: list[list[int]]  # empty if there are too many classes
    mistakes: list[tuple[str, str, int]]  # the true class, the predicted one, and the samples


class _RasterFigure(NamedTuple):
    entry: ResolutionEntry
    picture: str
    label: str
    predicted: str


def write_report(folder: RunFolder) -> Path:
    """Write the run's report.html, and return its path."""
    results, config = folder.read_results(), folder.read_config()
    entries, classes = results.entries, results.classes
    pages = Environment(loader=PackageLoader("fedta.report", ""), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"percent": tables.percent, "joules": tables.joules, "lava": tables.lava_verdict}
    pages.filters |= {"step": tables.time_step, "watts": tables.watts}
    priced = [entry for entry in entries if entry.energy.dense_45nm]
    steps = results.scored_steps
    by_step = len(steps) > 1 and figures.against_time_step(steps, config.trained_resolutions, config.graded_input)
    lava = {"Lava": VERSIONS} if any(entry.lava for entry in entries) else {}
    page = pages.get_template("page.html").render(
        name=folder.path.resolve().name,
        verdict=verdict_of(results),
        results=results,
        entries=entries,
        config=config,
        max_rows=MAX_CLIENT_ROWS,
        decay_one=FORMATS.decay_one,
        people=tables.people_rows(entries),
        worst_person=tables.worst_person(entries),
        power=tables.POWER,
        not_inherited=tables.NOT_INHERITED,
        front_end=tables.FRONT_END,
        many_windows=tables.MANY_WINDOWS,
        learning=_learning(results),
        confusions=[matrix for entry in entries if (matrix := _confusion(entry, classes))],
        rasters=[figure for entry in entries if (figure := _raster(folder, entry, classes))],
        energy=figures.energy(priced) if priced else None,
        steps=steps,
        by_step=by_step,
        config_text=_config_text(config),
        versions=results.environment.model_dump() | lava,
        written_by=VERSION,
    )
    write_text(folder.report_file, page)
    return folder.report_file


def _learning(results: Results) -> list[_Chart]:
    """Return the charts of training loss and validation accuracy, leaving out any that has no data."""
    rounds, clients = results.rounds, results.training_cost.clients if results.training_cost else []
    colours = {str(entry.resolution): COLOURS[n % len(COLOURS)] for n, entry in enumerate(results.resolutions)}
    by_resolution = {f"r = {resolution}": colour for resolution, colour in colours.items()}
    # A client takes its resolution's colour, unless a few clients share a resolution and can each have one.
    few, losses, by_client = len(clients) <= len(COLOURS), [], {}
    shared = len({client.resolution for client in clients}) < len(clients)
    for n, client in enumerate(clients):
        name, colour = client.name, COLOURS[n] if few and shared else colours[str(client.resolution)]
        if points := {r.round: r.clients[name]["loss"] for r in rounds if "loss" in r.clients.get(name, ())}:
            losses.append(Curve(colour, points))
            by_client[f"{name} (r = {client.resolution})"] = colour
    scores = [
        Curve(colour, points)
        for resolution, colour in colours.items()
        if (points := {r.round: r.validation[resolution] for r in rounds if resolution in r.validation})
    ]
    charts = (
        (losses, "Each client's training loss", by_client if few else by_resolution),
        (scores, "Validation accuracy", by_resolution),
    )
    return [
        _Chart(figures.curves(lines, label, percent=lines is scores), label, legend)
        for lines, label, legend in charts
        if lines
    ]


def _confusion(entry: ResolutionEntry, classes: Sequence[str]) -> _Confusion | None:
    precision: Precision = "quantized" if entry.confusion.get("quantized") else "float"
    counts = Counter({(true, predicted): count for true, predicted, count in entry.confusion.get(precision, ())})
    if not counts:
        return None
    if len(classes) > MAX_MATRIX_CLASSES:
        wrong = [(classes[true], classes[said], count) for (true, said), count in counts.most_common() if true != said]
        return _Confusion(entry, precision, [], wrong[:20])
    rows = [[counts[true, predicted] for predicted in range(len(classes))] for true in range(len(classes))]
    return _Confusion(entry, precision, rows, [])


def _raster(folder: RunFolder, entry: ResolutionEntry, classes: Sequence[str]) -> _RasterFigure | None:
    if not (entry.resolution and entry.dt_seconds) or entry.accuracy.quantized is None:
        return None  # the file was not simulated, so any raster is left over from an earlier export
    if not (path := folder.raster_file(entry.resolution)).is_file():
        return None
    sample = load_raster(path)
    picture = figures.raster(sample, entry.dt_seconds)
    return _RasterFigure(entry, picture, classes[sample.label], classes[sample.predicted])


def _config_text(config: Config) -> str:
    """Return the config without comments. Data paths lose their folders, since a report gets passed around."""
    shown = config.model_copy(deep=True)
    shown.data.path = shown.data.path and Path(shown.data.path).name
    for client in shown.clients:
        client.path = client.path and Path(client.path).name
    return "\n".join(line for line in render_config(shown).split("\n") if not line.startswith("#")).strip()
