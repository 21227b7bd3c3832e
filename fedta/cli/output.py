"""What the commands print when they end."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from typer import Exit

from fedta.readers.notes import listed
from fedta.report import c_exports, comparison, privacy, tables
from fedta.report.tables import MODELLED, Table, joules, percent
from fedta.runs.folder import RunFolder
from fedta.runs.measures import Confusion
from fedta.runs.noise import cost_sentence, rounded
from fedta.runs.results import CEntry, JsonRecord, Power, ResolutionEntry, Results, Verdict
from fedta.runs.verdict import judge
from fedta.stages.price import EnergyReport, PricedEntry
from fedta.support.system import command_line
from fedta.support.terminal import stderr, stdout
from fedta.support.units import format_duration

if TYPE_CHECKING:
    from fedta.readers.recording import TableSummary
    from fedta.stages.alarms import EventScores
    from fedta.stages.check import ClientData, Forecast, Quantiles
    from fedta.stages.check_budget import BudgetForecast, ServerForecast
    from fedta.stages.simulate import Simulation
    from fedta.timeline import TimelineFiles

MAX_LISTED = 20  # classes or warnings
MAX_ROWS = 30  # people or clients


def show_json(record: JsonRecord) -> None:
    """Print a record as one line of JSON."""
    print(json.dumps(record.model_dump()))


def show_summary(folder: RunFolder, results: Results, report: bool = True, strict: bool = False) -> None:
    """Print a run's tables and its verdict, and with `report` write its report.html.

    Raise `RunError` if Lava disagreed. With `strict`, exit with status 1 if the run is not ready.
    """
    if report:
        from fedta.report.page import write_report

        results = write_report(folder)
    entries, config, verdict = results.entries, folder.read_config(), judge(results, folder)
    _show_tables(tables.decay_table(entries), tables.fit_table(entries))
    if results.privacy:
        _show_tables(privacy.clients_table(results.privacy).first(MAX_ROWS))
    if scored := [entry for entry in entries if entry.by_class]:
        stdout.print(tables.recall_summary(scored, results.classes))
        stdout.print()
    if (balanced := tables.balanced_table(entries)).rows:
        stdout.print(balanced, tables.UNBALANCED, "")
    _show_people(entries)
    clients = tables.clients_table(entries)
    if len(clients.rows) > 1:
        _show_tables(clients.first(MAX_ROWS))
    if results.comparison:
        _show_tables(*(table.first(MAX_ROWS) for table in comparison.tables(results.comparison)))
        stdout.print(comparison.explanation(results.comparison), end="\n\n")
    if forest := results.forest:
        stdout.print(comparison.forest_table(forest), comparison.forest_explanation(forest))
        stdout.print(comparison.forest_sentence(forest), end="\n\n", soft_wrap=True)
    if any(entry.test_samples for entry in entries):
        stdout.print(tables.evidence_table(entries))
        stdout.print(tables.interval_meaning(len(tables.people_table(entries).rows)), end="\n\n")
    stdout.print(tables.summary_table(entries), MODELLED)
    if config.export.has_budget:
        stdout.print("", tables.budget_table(entries, config.export))
    if results.continuous:
        stdout.print()
        stdout.print(tables.continuous_table(results.continuous))
        stdout.print(tables.POWER)
    if config.data.source == "audio":
        print(tables.FRONT_END)
    if results.c_exports:
        stdout.print()
        show_c_exports(results.c_exports, c_exports.table_of_run(results, config.export))
    if results.privacy:
        stdout.print(f"\n{privacy.headline(results.privacy)}", soft_wrap=True)
        for heading, text in privacy.statements(results.privacy, results, config).items():
            stdout.print(f"- {heading}: {text}", soft_wrap=True)
    else:
        for sentence in privacy.without_privacy(results):
            if sentence not in verdict.summary:
                print(sentence)
    if results.started_from and results.started_from.fitting:
        print(results.started_from.fitting_note())
    print(f"The run is in {folder.path}" + (f", and its report is {folder.report_file}" if report else ""))
    show_verdict(verdict, folder)
    results.check_agreement()
    exit_if_not_ready(verdict, strict)


def show_c_exports(entries: list[CEntry], table: Table) -> None:
    """Print the table of C exports, and how each was checked."""
    stdout.print(table, c_exports.MEANING)
    for entry in entries:
        stdout.print(c_exports.check_sentence(entry), soft_wrap=True, style=None if entry.check else "yellow")
    if sentence := c_exports.input_sentence(entries):
        stdout.print(sentence, soft_wrap=True, style="bold")


def show_verdict(verdict: Verdict, folder: RunFolder) -> None:
    """Print the verdict, with the run's own path in the commands that it suggests."""
    style = {"ready": "green", "unproven": "yellow", "failed": "red"}[verdict.status]
    stdout.print(f"\n{verdict.summary}", style=f"bold {style}", soft_wrap=True)
    for reason in verdict.reasons:
        stdout.print(
            "- " + reason.replace("fedta export RUN", command_line("fedta", "export", folder.path)), soft_wrap=True
        )


def exit_if_not_ready(verdict: Verdict, strict: bool) -> None:
    """Exit with status 1 if the run is not ready and `--strict` was given."""
    if strict and not verdict.ready:
        raise Exit(1)


def show_forecast(forecast: "Forecast") -> None:
    """Print what `fedta check` found."""
    classes = forecast.classes
    shown = [*classes[:MAX_LISTED], "…"] if len(classes) > MAX_LISTED else classes
    stdout.print(f"{len(classes)} classes: {', '.join(shown)}", soft_wrap=True)
    print(f"A step has the shape {forecast.shape}. There are {forecast.test_samples} test samples.")
    if forecast.test_people:
        stdout.print(f"The test people are {listed(forecast.test_people)}.", soft_wrap=True)
    for table in forecast.tables[:MAX_LISTED]:
        stdout.print(*_table_lines(table), sep="\n  ", soft_wrap=True)
    if forecast.choice:
        print(forecast.choice)
    if forecast.narrowed:
        print(forecast.narrowed)
    if forecast.signals:
        from fedta.config.render import toml_value

        settings = (f"{key} = {toml_value(value)}" for key, value in forecast.signals if value)
        print("The encoder is", *settings, sep="\n  ")
    stdout.print("", _client_table(forecast.clients), "")
    kinds = defaultdict(list)
    for client in forecast.clients:
        for text in client.warnings:
            kinds[re.sub(r"[\d,]*\d", "", text)].append(f"{client.name} {text}.")
    warnings = [
        f"{first} Likewise {len(more)} more of the clients." if more else first for first, *more in kinds.values()
    ]
    if len(warnings) > MAX_LISTED:
        warnings[MAX_LISTED:] = [f"--json lists {len(warnings) - MAX_LISTED} more."]
    for text in warnings:
        stdout.print(f"Warning: {text}", soft_wrap=True)
    if fit := forecast.fit:
        verdict = "should fit" if fit.fits else "will NOT fit"
        print(f"The model {verdict} the chip: {fit.cores} of {fit.cores_available} cores, before training.")
        for problem in fit.problems:
            print(f"  {problem.message}")
    else:
        print("The model sends no spikes, so it has no form on the chip.")
    if forecast.plan:
        stdout.print(forecast.plan, soft_wrap=True)
    if len(forecast.clients) > 1:
        print(_masking(forecast.secure_aggregation))
    if budget := forecast.privacy:
        print(*_budget_lines(budget), sep="\n")
        print("This check has spent none of it, so its output is not private: copy no value from it into the config.")
    print(f"Training should take roughly {_rough_time(forecast.estimated_seconds)} ({forecast.device}).")


def show_server_forecast(forecast: "ServerForecast") -> None:
    """Print what `fedta check --clients` found."""
    print(_masking(forecast.secure_aggregation))
    if budget := forecast.privacy:
        print("This takes each device to hold one person's data.", *_budget_lines(budget), sep="\n")
    else:
        print("The config has no [privacy], so it adds no noise.")


def _masking(is_on: bool) -> str:
    if is_on:
        return "Across machines, secure aggregation will be on: the server will see only sums."
    return (
        "Across machines, secure aggregation will be off: the server will see what each client sends. "
        "It takes three clients that train, and federation.secure_aggregation."
    )


def _budget_lines(budget: "BudgetForecast") -> Iterator[str]:
    if budget.honest_clients > 1:
        yield f"The clients will split the noise, which rests on {budget.honest_clients} of them being honest."
    usable, ample = map(rounded, budget.people_needed)
    needs = f"about {usable} people for a rough model, and {ample} for the noise to cost little"
    count = f"{budget.people:,} {'person trains' if budget.people == 1 else 'people train'}" if budget.people else ""
    if budget.unit == "person":
        yield f"Each whole person will be protected, and {count or 'nobody trains'}."
        yield f"At this ε and with these classes, it takes {needs}. A hard task, such as speech, takes more."
    else:
        yield "Each sample will be protected, but not a whole person."
        if count:
            yield f"{count}. To protect each whole, as a client, would take {needs}."
    if budget.too_small is not None:
        judged = "looks too small" if budget.too_small else "does not look too small"
        words = f"The budget of ε = {budget.epsilon:g} {judged}.", cost_sentence(budget.rehearsal)
        yield " ".join(filter(None, words))


def show_energy(report: EnergyReport) -> None:
    """Print the energy of each layer under each cost table, and then the totals."""
    entries = report.resolutions
    kind = "simulated" if any(entry.counts.simulated for entry in entries) else "estimated"
    for name, table in report.tables.items():
        layers = _layer_table(entries, f"{kind}_{name}")
        if layers.rows:
            print(f"{kind.capitalize()} counts, priced by {table.source}")
            _show_tables(layers)
    stdout.print(_energy_table(entries), MODELLED)
    _show_power(report.power_watts)
    print("An input count is " + ("one graded message." if report.input == "graded" else "that many spikes."))


def show_simulation(entry: ResolutionEntry, result: "Simulation") -> None:
    """Print the scores on a test set, or the predicted classes of a recording without labels."""
    if result.confusion is None:
        stdout.print(*_answers(result), sep="\n", soft_wrap=True)
        if result.values is not None:
            stderr.print("That is the one output at the end. --output FILE saves it for every time step.")
        show_checks(result)
    else:
        _show_scores(entry, result, result.confusion)
    if result.spans_seconds and result.samples > 1 and result.values is None:
        stderr.print("--timeline OUT.csv writes each window's label and confidence.")


def _show_scores(entry: ResolutionEntry, result: "Simulation", confusion: Confusion) -> None:
    energy = result.energy
    print(f"Accuracy: {percent(result.accuracy)} on {entry.test_samples} samples ({result.backend} back end)")
    if result.interval:
        print("95% interval: {:.1%} to {:.1%}".format(*result.interval))
        print(tables.interval_meaning(len(result.people or ())))
    print(f"Macro F1: {percent(result.macro_f1)}")
    if entry.is_unbalanced:
        print(f"Balanced accuracy: {percent(result.balanced_accuracy)}")
    if result.back_to_back_accuracy is not None:
        print(f"Back to back in our simulator, as a chip runs them: {percent(result.back_to_back_accuracy)}")
    if result.mismatches is not None:
        print(_mismatches(result))
    print(f"Fits the chip: {'yes' if result.fit.fits else 'no'} (cores: {result.fit.cores})")
    print(
        f"Modelled energy per sample: {joules(energy.simulated_45nm)} at 45 nm "
        f"({joules(energy.dense_45nm)} as dense MACs), {joules(energy.simulated_loihi)} with Loihi's costs"
    )
    _show_power(result.power_watts)
    _show_profile(result)
    if result.audio:
        print(tables.FRONT_END)
    stdout.print("", tables.confusion_table(confusion, result.classes), "")
    if result.events:
        _show_events(result.events, result.recall or {})
    elif entry.is_unbalanced:
        stdout.print(tables.recall_summary([entry], result.classes), "")
    _show_people([entry])


def _show_events(scores: "EventScores", recalls: dict[str, float]) -> None:
    rows: list[list[object]] = []
    for name in recalls | scores.classes:
        cells: list[object] = [None] * 5  # the background has no events
        if own := scores.classes.get(name):
            cells = [
                own.events,
                own.found,
                percent(own.recall),
                own.false_alarms,
                tables.hourly(own.false_alarms_per_hour),
            ]
        rows.append([name, percent(recalls.get(name)), *cells])
    headers = [
        "Class",
        "Recall of\nwindows",
        "Events",
        "Found",
        "Recall of\nevents",
        "False\nalarms",
        "False alarms\nan hour",
    ]
    meaning = "Each labelled point is an event." if scores.by_point else "A run of windows is one event, or one alarm."
    stdout.print(Table(headers, rows).first(MAX_ROWS))
    stdout.print(f"{meaning} The labels cover {_rough_time(3600 * scores.hours)}.", end="\n\n")


def show_checks(result: "Simulation") -> None:
    """Print what another back end found, for samples without labels."""
    if result.mismatches is not None:
        stderr.print(_mismatches(result))
    _show_profile(result)


def _mismatches(result: "Simulation") -> str:
    return f"{'Time steps' if result.continuous else 'Samples'} that differ from our simulator: {result.mismatches}"


def _show_profile(result: "Simulation") -> None:
    if profile := result.profile:
        print(f"Lava's profiler, per sample: {joules(profile.energy_joules)} in {profile.seconds * 1e3:.3g} ms")
        print("That is the whole board, with its static power and its wait for the host's input at every time step.")


def show_timeline(entry: ResolutionEntry, result: "Simulation", files: "TimelineFiles") -> None:
    """Print a timeline's scores, where the recording has labels, and how many windows got each answer."""
    if result.confusion:
        _show_scores(entry, result, result.confusion)
    else:
        _show_power(result.power_watts)
        show_checks(result)
    shares = Counter(result.answers).most_common(MAX_LISTED)
    stdout.print(f"{result.samples} windows: {', '.join(f'{count} {name}' for name, count in shares)}", soft_wrap=True)
    if result.accuracy_over_threshold is not None and None in result.predictions:
        accuracy, kept = percent(result.accuracy_over_threshold), result.samples_over_threshold
        print(f"Over the threshold, the accuracy is {accuracy} on {kept} labelled windows.")
    stdout.print("Wrote", " and ".join(str(path) for path in files if path), soft_wrap=True)


def _show_power(power: Power | None) -> None:
    if power:
        at_45nm, on_loihi = tables.watts(power.simulated_45nm), tables.watts(power.simulated_loihi)
        print(f"Modelled power in real time, without static power: {at_45nm} at 45 nm, {on_loihi} with Loihi's costs")


def _show_people(entries: list[ResolutionEntry]) -> None:
    if worst := tables.worst_person(entries):
        stdout.print(tables.people_table(entries).first(MAX_ROWS))
        stdout.print(worst, end="\n\n", soft_wrap=True)


def _show_tables(*shown: Table) -> None:
    """Print each table that has rows, and an empty line after it."""
    for table in shown:
        if table.rows:
            stdout.print(table, "")


def _answers(result: "Simulation") -> Iterator[str]:
    """Yield a recording's class or, if it is cut into windows, the times of each run of windows with one class."""
    if result.values is not None or result.spans_seconds is None or result.samples == 1:
        yield from map(str, result.values or result.answers)
        return
    for answer, run in groupby(zip(result.answers, result.spans_seconds, strict=True), itemgetter(0)):
        spans = [span for _, span in run]
        yield f"{spans[0][0]:8.2f} to {spans[-1][1]:8.2f} s  {answer}"


def _energy_table(entries: list[PricedEntry]) -> Table:
    """Tabulate every energy that is known, and the gap between the estimated and the simulated ones."""
    names = [name for name in entries[0].energy if any(entry.energy[name] is not None for entry in entries)]
    gaps = ("counts", "prices") if any(entry.gap for entry in entries) else ()
    rows = []
    for entry in entries:
        factors = (f"×{getattr(entry.gap, gap):.3g}" if entry.gap else None for gap in gaps)
        rows.append([_label(entry), *(joules(entry.energy[name]) for name in names), *factors])
    return Table(["r", *map(tables.energy_header, names), *(f"Gap:\n{gap}" for gap in gaps)], rows)


def _layer_table(entries: list[PricedEntry], name: str) -> Table:
    """Tabulate one energy, such as `simulated_loihi`, by layer and by kind of event."""
    rows = []
    for entry in entries:
        for index, layer in enumerate(entry.layers.get(name, ())):
            parts = [layer.synapse, layer.neuron, layer.message]
            rows.append([_label(entry), index, *map(joules, [*parts, sum(parts)])])
    return Table(["r", "Layer", "Synapses", "Neurons", "Messages", "All"], rows)


def _label(entry: PricedEntry) -> str:
    """Return the resolution, or the time step of a netx file that is outside a run."""
    return tables.time_step(entry.dt_seconds) if entry.resolution is None else str(entry.resolution)


def _client_table(clients: list["ClientData"]) -> Table:
    rows = []
    for client in clients:
        classes = f"{sum(size > 0 for size in client.classes.values())}/{len(client.classes)}"
        spreads = map(_median_and_range, (client.duration_seconds, client.events_per_second))
        rows.append([client.name, tables.time_step(client.dt_seconds), client.samples, classes, *spreads])
    headers = "Seconds:\nmedian (range)", "Events a second:\nmedian (range)"
    return Table(["Client", "Step", "Training\nsamples", "Classes", *headers], rows)


def _median_and_range(spread: "Quantiles") -> str:
    values = spread.median, spread.least, spread.most
    return "{} ({} to {})".format(*(f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in values))


def _rough_time(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in (("h", 3600), ("min", 60)) if seconds >= 1.5 * size), ("s", 1))
    return f"{max(1, round(seconds / size))} {unit}"


def _table_lines(table: "TableSummary") -> Iterator[str]:
    yield f"From {table.file}, as an example:"
    yield f"Header: line {table.header_line}" if table.header_line else "Header: none"
    unit = f"in units of {format_duration(round(table.unit_seconds * 1e9))}" if table.unit_seconds else "as clock times"
    rate = "the file's own rate" if table.own_rate else "data.rate_hz"
    yield f"Time: {table.clock}, {unit}" if table.clock else f"Time: from {rate}"
    if table.rate_hz:
        gaps = f"gaps: {table.gaps}, the longest of {table.longest_gap_seconds:.3g} s" if table.gaps else "no gaps"
        yield f"Rate: {table.rate_hz:.4g} Hz; {gaps}"
    yield f"Columns used: {', '.join(table.columns)}"
    yield f"Left out: {', '.join(f'{name} ({why})' for name, why in table.left_out.items()) or 'none'}"
