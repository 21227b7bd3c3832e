"""The verdict: whether a run's files are ready for a device, judged by its results and by what is on disk now."""

import re
from collections.abc import Iterator
from pathlib import Path

from fedta.readers.notes import listed
from fedta.runs import c_exports, chip_budget
from fedta.runs.confidence_intervals import wilson_interval
from fedta.runs.drift import described, harmful_drift, harmless_drift
from fedta.runs.evidence import MORE_DATA, PUBLIC_DATA, Evidence, Finding, findings, validation_findings
from fedta.runs.folder import RunFolder, file_hash
from fedta.runs.guarantee import guarantee_sentences, server_sentence
from fedta.runs.measures import are_unbalanced
from fedta.runs.noise import budget_findings, cost_sentence
from fedta.runs.results import FORMAT, ContinuousEntry, Precision, Privacy, ResolutionEntry, Results, Verdict
from fedta_hardware.fit import Fit

MAX_LOSS = 0.03  # of accuracy, from one form of the network to the next
LEADS = {"ready": "Ready.", "unproven": "Not ready: too little evidence.", "failed": "Not ready: a check failed."}
CHECK_SENSOR = "Check that sensor's mounting, gain and unit, or train on recordings like these too."
UNPROVEN_EPSILON = Finding(
    "unproven",
    "Privacy: ε is not proven, since a run from before fedta 1.2 publishes its exact sizes, and lets one sample "
    "change others",
    "Train again.",
)
Places = dict[Finding, list[str]]  # the resolutions at which each finding holds


def record_results(folder: RunFolder, results: Results) -> None:
    """Give the results their verdict, and write them."""
    for entry in results.entries:
        entry.record_derived(results.classes)
    results.budget = chip_budget.budget_use(results, folder.export_settings())
    results.format, results.verdict = FORMAT, judge(results, folder)
    folder.write_results(results)


def rejudged(folder: RunFolder) -> Results:
    """Read a run's results, with a verdict on its files as they are now. The caller holds the folder.

    A stored verdict that no longer holds is replaced. Results that have none, as those of 1.0.0, stay as they are.
    """
    results = folder.read_results()
    stored, results.verdict = results.verdict, judge(results, folder)
    if stored not in (None, results.verdict):
        record_results(folder, results)
    return results


def judge(results: Results, folder: RunFolder) -> Verdict:
    """Judge a run. A finding that holds for several files is listed once, and failed checks come first."""
    places: Places = {}
    settings = folder.export_settings()
    for entry in results.entries:
        for finding in (*_of_entry(entry, results, folder), *chip_budget.findings_of(entry, results, settings)):
            places.setdefault(finding, []).append(str(entry.resolution))
    for stream in results.continuous or ():
        for finding in (*_of_stream(stream, results, folder), *chip_budget.findings_of(stream, results, settings)):
            places.setdefault(finding, []).append(f"{stream.resolution} (continuous)")
    for export in results.c_exports or ():
        for finding in c_exports.findings_of(export, results, folder):
            places.setdefault(finding, []).append(str(export.resolution))
    places |= {finding: [] for finding in (*_of_run(results, folder), *c_exports.findings_of_run(results, folder))}
    if results.privacy:
        places = _with_budget(places, results.privacy, results)
    found = sorted(places, key=lambda finding: (finding.status != "failed", finding.advice != CHECK_SENSOR))
    reasons = [
        (f"At r = {', '.join(places[finding])}: " if places[finding] else "") + f"{finding.fault}. {finding.advice}"
        for finding in found
    ]
    status = found[0].status if found else "ready"
    summary = f"{LEADS[status]} {_accuracy(results, ready=not found)}"
    if not found:
        summary += " Every file fits the chip's limits, and passes the check in Lava."
        if results.c_exports:
            summary += " Every C export equals the simulator, and is within any budget that is stated."
    budget = chip_budget.budget_sentence(chip_budget.budget_use(results, settings))
    protection = _protection(results, proven=UNPROVEN_EPSILON not in places)
    summary = " ".join(filter(None, [summary, budget, harmless_drift(results), *protection]))
    return Verdict(ready=not found, status=status, summary=summary, reasons=reasons)


def broken_limits(fit: Fit) -> str:
    """List the chip's limits that a network breaks, each once."""
    return ", ".join(dict.fromkeys(problem.limit for problem in fit.problems))


def _with_budget(places: Places, privacy: Privacy, results: Results) -> Places:
    """Put a budget that is too small first. If it explains the low scores, they are not listed one by one."""
    near_chance = any(finding.near_chance and finding.status == "failed" for finding in places)
    causes = list(budget_findings(privacy, results, near_chance))
    explained = any(cause.status == "failed" for cause in causes)
    others = {finding: where for finding, where in places.items() if not (explained and finding.near_chance)}
    return {cause: [] for cause in causes} | others


def _protection(results: Results, proven: bool) -> list[str | None]:
    """State a private run's guarantee and its cost or, without one, what a server on another machine saw."""
    privacy = results.privacy
    if privacy and privacy.private and proven:
        return [guarantee_sentences(privacy, results), cost_sentence(privacy.rehearsal)]
    return [server_sentence(results)] if results.role else []


def _accuracy(results: Results, ready: bool) -> str:
    """State the test accuracy with its interval, and whom those are for."""
    wordings: dict[Precision, str] = {"quantized": "in fixed point", "float": "in float"}
    for precision, words in wordings.items():
        entries = [entry for entry in results.entries if entry.precision == precision]
        if scores := list(filter(None, (Evidence.of(entry, results) for entry in entries))):
            worst, best = min(scores, key=lambda each: each.accuracy), max(each.accuracy for each in scores)
            span = dict.fromkeys((f"{worst.accuracy:.1%}", f"{best:.1%}"))
            interval = "95% interval of the lowest" if len(span) > 1 else "95% interval"
            if len(worst.people) > 1:
                interval += f", for people like these {len(worst.people)}"
            low, high = worst.interval
            text = f"Test accuracy is {' to '.join(span)} {words} ({interval}: {low:.1%} to {high:.1%})."
            if are_unbalanced([samples for _, samples, _ in worst.by_class]):
                lowest = min(each.balanced_accuracy for each in scores)
                text += f" The balanced accuracy is {'at least ' if len(scores) > 1 else ''}{lowest:.1%}."
            if worst.left_out:
                text += f" That leaves out the test people who were also trained on: {listed([*worst.left_out])}."
            if ready and len(worst.people) == 1:
                text += f" It holds for {next(iter(worst.people))} alone, as nobody else was tested."
            return text
    privacy = results.privacy
    if privacy and privacy.validation and privacy.validation.is_telling:
        score, (low, high) = privacy.validation, privacy.validation.interval
        held_out = "people" if privacy.unit == "person" else "private samples of the same sources"
        return (
            f"There are no test scores. On held-out {held_out}, counted with noise, the "
            f"accuracy is {score.accuracy:.0%} in float (95% interval: {low:.0%} to {high:.0%})."
        )
    return "There are no test scores."


def _of_run(results: Results, folder: RunFolder) -> Iterator[Finding]:
    known = {folder.export_file(entry.resolution or 0) for entry in results.entries}
    known |= {folder.continuous_file(stream.resolution) for stream in results.continuous or ()}
    for path in sorted(set(folder.export_file(1).parent.glob("r*.net")) - known):
        if re.fullmatch(r"r[\d.]+(-continuous)?", path.stem):
            yield Finding("unproven", f"No check of export/{path.name} is on record", "Export it again, or delete it.")
    if privacy := results.privacy:
        if folder.config_file.is_file() and not folder.read_config().isolates_samples:
            yield UNPROVEN_EPSILON
        if privacy.validation and not any(entry.test_samples for entry in results.entries):
            yield from validation_findings(privacy.validation)
        for note in privacy.notes:
            advice = "Check that this guarantee is enough for you, or train again."
            if privacy.private:
                yield Finding("unproven", f"Privacy: {note}", advice)
            else:
                yield Finding("failed", f"Privacy: {note}", "Train again without privacy.repeatable.")


def _of_entry(entry: ResolutionEntry, results: Results, folder: RunFolder) -> Iterator[Finding]:
    accuracy, path = entry.accuracy, folder.export_file(entry.resolution or 0)
    if entry.fit:
        yield from _of_file(entry, entry.fit, path, accuracy.quantized is not None, "fedta export RUN")
    else:
        fault = f"no check of export/{path.name} is on record" if path.exists() else "there is no netx file"
        yield Finding("unproven", fault, "For a spiking neuron, run: fedta export RUN")
    yield from _of_test_set(entry, results)
    advice = "Raise export.weight_bits, or train again with training.quantization_aware and the default neuron."
    yield from _of_loss("quantizing", accuracy.float, accuracy.quantized, entry.independent_samples, advice)
    advice = "Leave a pause between samples, or train again with a shorter model.max_delay."
    before, after = accuracy.quantized, accuracy.back_to_back
    yield from _of_loss("running samples back to back", before, after, entry.independent_samples, advice)


def _of_stream(stream: ContinuousEntry, results: Results, folder: RunFolder) -> Iterator[Finding]:
    path, command = folder.continuous_file(stream.resolution), "fedta export RUN --continuous"
    yield from _of_file(stream, stream.fit, path, stream.accuracy is not None, command)
    yield from _of_test_set(stream, results)
    samples, advice = stream.effective_samples or 0, "Use the file that is reset for each window, or train longer."
    yield from _of_loss("running without resets", stream.windowed_accuracy, stream.accuracy, samples, advice)
    if stream.quantization_loss is not None and stream.windowed_accuracy is not None:
        before, advice = stream.windowed_accuracy + stream.quantization_loss, "Raise export.weight_bits."
        yield from _of_loss("quantizing", before, stream.windowed_accuracy, samples, advice)


def _of_file(
    entry: ResolutionEntry | ContinuousEntry, fit: Fit, path: Path, scored: bool, command: str
) -> Iterator[Finding]:
    again = f"Write and check it again: {command} --resolution {entry.resolution}"
    if not path.is_file():
        yield Finding("failed", f"export/{path.name} is missing", again)
    elif entry.sha256 is None:
        yield Finding("unproven", f"an earlier release wrote export/{path.name}, and recorded no hash of it", again)
    elif entry.sha256 != file_hash(path):
        yield Finding("failed", f"export/{path.name} has changed since it was checked", again)
    if entry.lava and entry.lava.mismatches:
        yield Finding("failed", "Lava disagrees with our simulator", "Do not use that file, and report this as a bug.")
    if not fit.fits:
        advice = "Follow the notes on its fit in the report or, if your chip has more room, set [chip]."
        yield Finding("failed", f"the network does not fit the chip ({broken_limits(fit)})", advice)
    if not scored and entry.lava:
        advice = PUBLIC_DATA.replace("fedta export RUN", command)
        yield Finding("unproven", "the file ran only on synthetic input, so its own accuracy is unknown", advice)
    elif not scored:
        yield Finding("unproven", "the file was not scored on test data", f"Run: {command} --data PATH")
    elif not entry.lava:
        yield Finding("unproven", "the file was not checked in Lava", f"Where Lava can be installed, run: {command}")


def _of_test_set(entry: ResolutionEntry | ContinuousEntry, results: Results) -> Iterator[Finding]:
    evidence = Evidence.of(entry, results)
    if not evidence:
        return
    if entry.test_in_training:
        fault = f"{entry.test_in_training} test samples are also in the training data, so the scores are too high"
        yield Finding("failed", fault, "Remove them from the test set, and run: fedta export RUN")
    elif entry.test_in_training is None and entry.sha256:
        fault = "the test samples could not be compared with the training samples"
        yield Finding("unproven", fault, "Export on a machine that has the training data.")
    if harmful := harmful_drift(entry, results):
        fault = f"the scores are low, and the test data have drifted from the training data: {described(harmful)}"
        yield Finding("failed", fault, CHECK_SENSOR)
    yield from findings(entry, evidence, results.classes)


def _of_loss(change: str, before: float | None, after: float | None, samples: float, advice: str) -> Iterator[Finding]:
    """Yield a finding if a change costs too much accuracy. A few samples that flip in a small test prove nothing."""
    if before is None or after is None or before - after <= MAX_LOSS + 1e-9:
        return
    fault = f"{change} takes the accuracy from {before:.1%} to {after:.1%}, and may lose only {100 * MAX_LOSS:g} points"
    if wilson_interval(before - after, samples)[0] > MAX_LOSS:
        yield Finding("failed", fault, advice)
    else:
        yield Finding("unproven", f"{fault}, though the test set is too small to be sure of that loss", MORE_DATA)
