"""What a reader should take from a run, in one sentence and its reasons."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from fedta.report.tables import broken_limits
from fedta.runs.results import Precision, ResolutionEntry, Results

Level = Literal["good", "open", "bad"]  # "open" means that a check is missing or in doubt
NEAR_CHANCE = 0.05  # the margin that accuracy must have over always answering the commonest class
LARGE_LOSS = 0.03  # the accuracy that quantization may lose without a finding


class Verdict(NamedTuple):
    """Whether a run's files are ready for the chip, with the findings that speak against it, worst first."""

    level: Level
    headline: str
    findings: list[tuple[Level, str]]


def verdict_of(results: Results) -> Verdict:
    """Judge a run. A finding that holds at several resolutions is listed once."""
    entries, places = results.entries, dict[tuple[Level, str], list[str]]()
    for entry in entries:
        for finding in _findings(entry):
            places.setdefault(finding, []).append(str(entry.resolution))
    for stream in results.continuous or ():
        if stream.lava and stream.lava.mismatches:
            places.setdefault(("bad", "Lava disagrees on the continuous network"), []).append(str(stream.resolution))
        if not stream.fit.fits:
            places.setdefault(("bad", "the continuous network does not fit the chip"), []).append(
                str(stream.resolution)
            )
    findings = [(level, f"At r = {', '.join(where)}: {text}.") for (level, text), where in places.items()]
    if privacy := results.privacy:
        findings += [("open" if privacy.private else "bad", f"Privacy: {note}.") for note in privacy.notes]
    findings.sort(key=lambda finding: finding[0] != "bad")
    level = findings[0][0] if findings else "good"
    lead = {"good": "Ready", "open": "Not fully checked", "bad": "Not ready"}[level]
    checked = " Every file fits the chip's limits, and passes the check in Lava." if level == "good" else ""
    return Verdict(level, f"{lead}. {_accuracy(entries)}{checked}", findings)


def _accuracy(entries: list[ResolutionEntry]) -> str:
    wordings: dict[Precision, str] = {"quantized": "in fixed point", "float": "in float"}
    for precision, words in wordings.items():
        if scores := [score for entry in entries if (score := entry.accuracy.of(precision)) is not None]:
            span = " to ".join(dict.fromkeys(f"{score:.1%}" for score in (min(scores), max(scores))))
            return f"Test accuracy is {span} {words}."
    return "There are no test scores."


def _findings(entry: ResolutionEntry) -> Iterator[tuple[Level, str]]:
    fit, lava, accuracy = entry.fit, entry.lava, entry.accuracy
    if lava and lava.mismatches:
        yield "bad", "Lava disagrees with our simulator, so do not use that file"
    if fit and not fit.fits:
        yield "bad", f"the network does not fit the chip ({broken_limits(fit)})"
    if _near_chance(entry):
        yield "bad", "it does no better than always answering the commonest class"
    if not fit:
        yield "open", "there is no netx file"
    elif accuracy.quantized is None:
        yield "open", "the file was not scored on test data"
    elif not lava:
        yield "open", "the file was not checked in Lava"
    if accuracy.quantized is not None and (accuracy.float or 0) - accuracy.quantized > LARGE_LOSS:
        yield "open", f"quantizing loses more than {100 * LARGE_LOSS:g} points"


def _near_chance(entry: ResolutionEntry) -> bool:
    precision: Precision = "float" if entry.accuracy.quantized is None else "quantized"
    sizes: Counter[int] = Counter()
    for true, _, count in entry.confusion.get(precision, ()):
        sizes[true] += count
    if len(sizes) < 2 or (accuracy := entry.accuracy.of(precision)) is None:
        return False
    return accuracy <= min(max(sizes.values()) / sizes.total() + NEAR_CHANCE, 0.999)
