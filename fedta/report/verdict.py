"""What a reader should take from a run, in one sentence and its reasons."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from fedta.runs.results import Entry, all_entries

Level = Literal["good", "open", "bad"]
NEAR_CHANCE = 0.05  # over always answering the commonest class
LARGE_LOSS = 0.03  # to quantization


class Verdict(NamedTuple):
    level: Level
    headline: str
    findings: list[tuple[Level, str]]


def verdict_of(results: dict[str, Any]) -> Verdict:
    entries, places = all_entries(results), dict[tuple[Level, str], list[str]]()
    for entry in entries:
        for finding in _findings(entry):
            places.setdefault(finding, []).append(str(entry["resolution"]))
    findings = [(level, f"At r = {', '.join(where)}: {text}.") for (level, text), where in places.items()]
    if privacy := results.get("privacy"):
        findings += [("open" if privacy["private"] else "bad", f"Privacy: {note}.") for note in privacy["notes"]]
    findings.sort(key=lambda finding: finding[0] != "bad")
    level = findings[0][0] if findings else "good"
    lead = {"good": "Ready", "open": "Not fully checked", "bad": "Not ready"}[level]
    checked = " Every file fits the chip's limits, and passes the check in Lava." if level == "good" else ""
    return Verdict(level, f"{lead}. {_accuracy(entries)}{checked}", findings)


def _accuracy(entries: list[Entry]) -> str:
    for kind, words in (("quantized", "in fixed point"), ("float", "in float")):
        if scores := [entry["accuracy"][kind] for entry in entries if entry["accuracy"][kind] is not None]:
            span = " to ".join(dict.fromkeys(f"{score:.1%}" for score in (min(scores), max(scores))))
            return f"Test accuracy is {span} {words}."
    return "There are no test scores."


def _findings(entry: Entry) -> Iterator[tuple[Level, str]]:
    fit, lava, accuracy = entry["fit"], entry["lava"], entry["accuracy"]
    if lava and lava["mismatches"]:
        yield "bad", "Lava disagrees with our simulator, so do not use that file"
    if fit and not fit["fits"]:
        yield (
            "bad",
            f"the network does not fit the chip ({', '.join(dict.fromkeys(p['limit'] for p in fit['problems']))})",
        )
    kind = "float" if accuracy["quantized"] is None else "quantized"
    if pairs := entry["confusion"].get(kind):
        sizes: Counter[int] = Counter()
        for true, _, count in pairs:
            sizes[true] += count
        if len(sizes) > 1 and accuracy[kind] <= min(max(sizes.values()) / sizes.total() + NEAR_CHANCE, 0.999):
            yield "bad", "it does no better than always answering the commonest class"
    if not fit:
        yield "open", "there is no netx file"
    elif accuracy["quantized"] is None:
        yield "open", "the file was not scored on test data"
    elif not lava:
        yield "open", "the file was not checked in Lava"
    if (
        None not in (accuracy["float"], accuracy["quantized"])
        and accuracy["float"] - accuracy["quantized"] > LARGE_LOSS
    ):
        yield "open", f"quantizing loses more than {100 * LARGE_LOSS:g} points"
