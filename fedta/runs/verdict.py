"""The verdict: whether a run's files are ready for a device, judged by its results and by what is on disk now."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from fedta.data.notes import listed
from fedta.runs.folder import RunFolder, file_hash
from fedta.runs.intervals import wilson_interval
from fedta.runs.results import ContinuousEntry, Precision, ResolutionEntry, Results, Verdict
from fedta_hardware.fit import Fit

MIN_SAMPLES = 30  # independent ones
MARGIN = 0.1  # of the way from always guessing the commonest class to no mistakes, which the interval must clear
MAX_LOSS = 0.03  # of accuracy, from one form of the network to the next
LEADS = {"ready": "Ready.", "unproven": "Not ready: too little evidence.", "failed": "Not ready: a check failed."}
MORE_DATA = "Test on more recordings: fedta export RUN --data PATH"


class Finding(NamedTuple):
    """A reason against a file, and what to do about it."""

    status: Literal["failed", "unproven"]
    fault: str
    advice: str


def record_results(folder: RunFolder, results: Results) -> None:
    """Give the results their verdict, and write them."""
    for entry in results.entries:
        entry.record_intervals()
    results.verdict = judge(results, folder)
    folder.write_results(results)


def rejudged(folder: RunFolder) -> Results:
    """Read a run's results, with a verdict on its files as they are now. The caller holds the folder.

    A stored verdict that no longer holds is replaced. Results that have none, as those of 1.0.0, stay as they are.
    """
    results = folder.read_results()
    stored, results.verdict = results.verdict, judge(results, folder)
    if stored not in (None, results.verdict):
        folder.write_results(results)
    return results


def judge(results: Results, folder: RunFolder) -> Verdict:
    """Judge a run. A finding that holds for several files is listed once, and failed checks come first."""
    places: dict[Finding, list[str]] = {}
    for entry in results.entries:
        for finding in _of_entry(entry, results.classes, folder):
            places.setdefault(finding, []).append(str(entry.resolution))
    for stream in results.continuous or ():
        for finding in _of_stream(stream, folder):
            places.setdefault(finding, []).append(f"{stream.resolution} (continuous)")
    places |= {finding: [] for finding in _of_run(results, folder)}
    findings = sorted(places, key=lambda finding: finding.status != "failed")
    reasons = [
        (f"At r = {', '.join(places[finding])}: " if places[finding] else "") + f"{finding.fault}. {finding.advice}"
        for finding in findings
    ]
    summary = f"{LEADS[findings[0].status if findings else 'ready']} {_accuracy(results.entries)}"
    summary += " Every file fits the chip's limits, and passes the check in Lava." * (not findings)
    return Verdict(
        ready=not findings, status=findings[0].status if findings else "ready", summary=summary, reasons=reasons
    )


def broken_limits(fit: Fit) -> str:
    """List the chip's limits that a network breaks, each once."""
    return ", ".join(dict.fromkeys(problem.limit for problem in fit.problems))


def _accuracy(entries: list[ResolutionEntry]) -> str:
    wordings: dict[Precision, str] = {"quantized": "in fixed point", "float": "in float"}
    for precision, words in wordings.items():
        if scores := [(score, entry) for entry in entries if (score := entry.accuracy.of(precision)) is not None]:
            (worst, entry), best = min(scores, key=lambda pair: pair[0]), max(score for score, _ in scores)
            low, high = entry.interval(precision)
            span = dict.fromkeys((f"{worst:.1%}", f"{best:.1%}"))
            whose = " of the lowest" * (len(span) > 1)
            return f"Test accuracy is {' to '.join(span)} {words} (95% interval{whose}: {low:.1%} to {high:.1%})."
    return "There are no test scores."


def _of_run(results: Results, folder: RunFolder) -> Iterator[Finding]:
    known = {folder.export_file(entry.resolution or 0) for entry in results.entries}
    known |= {folder.continuous_file(stream.resolution) for stream in results.continuous or ()}
    for path in sorted(set(folder.export_file(1).parent.glob("r*.net")) - known):
        if re.fullmatch(r"r[\d.]+(-continuous)?", path.stem):
            yield Finding("unproven", f"No check of export/{path.name} is on record", "Export it again, or delete it.")
    if privacy := results.privacy:
        for note in privacy.notes:
            advice = "Check that this guarantee is enough for you, or train again."
            if privacy.private:
                yield Finding("unproven", f"Privacy: {note}", advice)
            else:
                yield Finding("failed", f"Privacy: {note}", "Train again without privacy.repeatable.")


def _of_entry(entry: ResolutionEntry, classes: Sequence[str], folder: RunFolder) -> Iterator[Finding]:
    accuracy, path = entry.accuracy, folder.export_file(entry.resolution or 0)
    if entry.fit:
        yield from _of_file(entry, entry.fit, path, accuracy.quantized is not None, "fedta export RUN")
    else:
        fault = f"no check of export/{path.name} is on record" if path.exists() else "there is no netx file"
        yield Finding("unproven", fault, "For a spiking neuron, run: fedta export RUN")
    yield from _of_test_set(entry, classes)
    advice = "Raise export.weight_bits, or train again with training.quantization_aware and the default neuron."
    yield from _of_loss("quantizing", accuracy.float, accuracy.quantized, entry.independent_samples, advice)
    advice = "Leave a pause between samples, or train again with a shorter model.max_delay."
    before, after = accuracy.quantized, accuracy.back_to_back
    yield from _of_loss("running samples back to back", before, after, entry.independent_samples, advice)


def _of_stream(stream: ContinuousEntry, folder: RunFolder) -> Iterator[Finding]:
    path, command = folder.continuous_file(stream.resolution), "fedta export RUN --continuous"
    yield from _of_file(stream, stream.fit, path, stream.accuracy is not None, command)
    yield from _of_copies(stream)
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
    if not scored:
        yield Finding("unproven", "the file was not scored on test data", f"Run: {command} --data PATH")
    elif not entry.lava:
        yield Finding("unproven", "the file was not checked in Lava", f"Where Lava can be installed, run: {command}")


def _of_test_set(entry: ResolutionEntry, classes: Sequence[str]) -> Iterator[Finding]:
    precision: Precision = "float" if entry.accuracy.quantized is None else "quantized"
    sizes = Counter[int]()
    for true, _, count in entry.confusion.get(precision, ()):
        sizes[true] += count
    if (accuracy := entry.accuracy.of(precision)) is None or not sizes:
        return
    yield from _of_copies(entry)
    if untested := [name for label, name in enumerate(classes) if not sizes[label]]:
        yield Finding("unproven", f"these classes have no test samples: {listed(untested)}", MORE_DATA)
    if few := entry.independent_samples < MIN_SAMPLES:
        fault = f"there are only {sizes.total()} test samples"
        if entry.independent_samples < sizes.total():
            fault = f"the {sizes.total()} test samples amount to only {int(entry.independent_samples)} independent ones"
        yield Finding("unproven", f"{fault}, and at least {MIN_SAMPLES} are needed", MORE_DATA)
    guess = max(sizes.values()) / sizes.total()
    if len(sizes) > 1 and entry.interval(precision)[0] <= (needed := guess + MARGIN * (1 - guess)):
        rival = f"always guessing the commonest class ({guess:.1%})"
        if accuracy > needed or (few and accuracy > guess):
            yield Finding("unproven", f"the accuracy is not clearly above that of {rival}", MORE_DATA)
        else:
            advice = "Look at the labels and the signals with fedta check, or train for more rounds."
            yield Finding("failed", f"it does little or no better than {rival}", advice)


def _of_copies(entry: ResolutionEntry | ContinuousEntry) -> Iterator[Finding]:
    if entry.test_in_training:
        fault = f"{entry.test_in_training} test samples are also in the training data, so the scores are too high"
        yield Finding("failed", fault, "Remove them from the test set, and run: fedta export RUN")
    elif entry.test_in_training is None and entry.sha256 and entry.test_samples:
        fault = "the test samples could not be compared with the training samples"
        yield Finding("unproven", fault, "Export on a machine that has the training data.")


def _of_loss(change: str, before: float | None, after: float | None, samples: float, advice: str) -> Iterator[Finding]:
    """Yield a finding if a change costs too much accuracy. A few samples that flip in a small test prove nothing."""
    if before is None or after is None or (loss := before - after) <= MAX_LOSS + 1e-9:
        return
    fault = f"{change} takes the accuracy from {before:.1%} to {after:.1%}, and may lose only {100 * MAX_LOSS:g} points"
    if wilson_interval(loss, samples)[0] > MAX_LOSS:
        yield Finding("failed", fault, advice)
    else:
        yield Finding("unproven", f"{fault}, though the test set is too small to be sure of that loss", MORE_DATA)
