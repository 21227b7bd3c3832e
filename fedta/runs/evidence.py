"""What the test scores show: whether the network beats chance on the whole, for each class, person and client."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import harmonic_mean
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import bdtr

from fedta.data.spelling import caseless
from fedta.readers.notes import listed
from fedta.runs.confidence_intervals import Interval, wilson_interval
from fedta.runs.measures import are_unbalanced
from fedta.runs.results import (
    ByClass,
    ContinuousEntry,
    NoisedScore,
    PersonScore,
    ResolutionEntry,
    Results,
    added_up,
    by_person,
)

MIN_SAMPLES = 30  # independent ones
MIN_OF_A_CLASS = 5  # test samples, with fewer of which a poor recall may be bad luck
MARGIN = 0.1  # of the way from chance to no mistakes, which an interval must clear
NEW_SHARE = 0.8  # of the test samples. If people who were not trained on have more, the others can be left out
MORE_DATA = "Test on more recordings: fedta export RUN --data PATH"
PUBLIC_DATA = "Test on recordings that may be published: fedta export RUN --data PATH"
CHECK_DATA = "Look at the labels and the signals with fedta check, or train on more samples or for longer."
CHECK_UNITS = "Check that their files have the same units, columns and labels as the others'."


class Finding(NamedTuple):
    """A reason against a file, and what to do about it."""

    status: Literal["failed", "unproven"]
    fault: str
    advice: str
    near_chance: bool = False  # whether it is a low score, whose cause is not known


@dataclass(frozen=True)
class Evidence:
    """One network's test scores, as far as they count towards the verdict."""

    accuracy: float
    samples: int
    independent_samples: float
    by_class: ByClass
    people: Mapping[str, PersonScore]
    trained_on: Sequence[str] = ()  # the test people who also have training samples
    left_out: Sequence[str] = ()  # such people, where the others are evidence enough

    @classmethod
    def of(cls, entry: ResolutionEntry | ContinuousEntry, results: Results) -> Self | None:
        """Return an entry's evidence, or None if it has no scores.

        Some data sets, such as SHD, add a few recordings of the training people to a test set of new people. Their
        scores are too high, so the new people are judged alone. A model that is fitted to one person is for them, and
        is rightly tested on their other recordings.
        """
        if entry.judged_accuracy is None or not entry.test_samples:
            return None
        people = entry.people or {}
        fitted_to = results.started_from.person if results.started_from else None
        personal = fitted_to and also_in(people, [fitted_to]) == [*people]
        seen = [] if personal else also_in(people, results.training_people or ())
        whole = cls(entry.judged_accuracy, entry.test_samples, entry.independent_samples, entry.by_class, people, seen)
        new = {name: score for name, score in people.items() if name not in seen}
        samples = sum(score.samples for score in new.values())
        counts = entry.people_by_class or {}
        if not seen or samples <= NEW_SHARE * whole.samples or not all(map(counts.get, new)):
            return whole
        by_class = added_up(counts[name] for name in new)
        accuracy = sum(score.samples * score.accuracy for score in new.values()) / samples
        return cls(accuracy, samples, whole.worth(samples), by_class, new, left_out=seen)

    @property
    def interval(self) -> Interval:
        """The accuracy's 95% interval. Of several people, it is for others like them."""
        return wilson_interval(self.accuracy, by_person(self.independent_samples, self.people))

    @property
    def commonest(self) -> float:
        """The commonest class's share of the samples."""
        return max((samples for _, samples, _ in self.by_class), default=0) / self.samples

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return float(np.mean([hits / samples for _, samples, hits in self.by_class]))

    @property
    def balanced_interval(self) -> Interval:
        """Its 95% interval, which is as wide as if every class had the harmonic mean of their sizes."""
        samples = len(self.by_class) * harmonic_mean([size for _, size, _ in self.by_class])
        return wilson_interval(self.balanced_accuracy, by_person(self.worth(samples), self.people))

    def worth(self, samples: float) -> float:
        """Return how many independent samples this many of the test samples amount to."""
        return samples * self.independent_samples / self.samples


def also_in(people: Iterable[str], others: Iterable[str]) -> list[str]:
    """Return those of the people who are among the others too, in upper or lower case."""
    known = {caseless(name) for name in others}
    return [name for name in people if caseless(name) in known]


def findings(entry: ResolutionEntry | ContinuousEntry, evidence: Evidence, classes: Sequence[str]) -> Iterator[Finding]:
    """Yield all that the scores hold against a network."""
    if evidence.trained_on:
        fault = f"these test people were also trained on, so the scores are too high: {listed([*evidence.trained_on])}"
        advice = (
            "Test on other people, as with data.test_people, or rename those who only share a name. "
            "For a model that is for these people alone, let the data name no people."
        )
        yield Finding("failed", fault, advice)
    if evidence.by_class:
        yield from _of_whole(evidence, classes)
        yield from _of_classes(evidence, classes)
    yield from _of_groups("test people", entry.people or {}, entry.people_by_class or {}, len(classes))
    if isinstance(entry, ResolutionEntry):
        yield from _of_groups("clients", entry.clients or {}, entry.clients_by_class or {}, len(classes))


def needed_accuracy(chance: float) -> float:
    """Return the accuracy above which a score counts as better than chance."""
    return chance + MARGIN * (1 - chance)


def validation_findings(score: NoisedScore) -> Iterator[Finding]:
    """Yield what a noised score holds against a model that has no test scores."""
    needed, rival = needed_accuracy(score.commonest), f"always guessing the commonest class ({score.commonest:.0%})"
    low, high = score.interval
    if not score.is_telling:
        yield Finding("unproven", "The noise hides the score on the held-out data", PUBLIC_DATA, near_chance=True)
    elif high <= needed:
        yield Finding("failed", f"It does little or no better than {rival}", CHECK_DATA, near_chance=True)
    elif low <= needed:
        fault = f"The noised score is not clearly above that of {rival}"
        yield Finding("unproven", fault, PUBLIC_DATA, near_chance=True)


def _of_whole(evidence: Evidence, classes: Sequence[str]) -> Iterator[Finding]:
    sizes = {label: samples for label, samples, _ in evidence.by_class}
    if untested := [name for label, name in enumerate(classes) if label not in sizes]:
        yield Finding("unproven", f"these classes have no test samples: {listed(untested)}", MORE_DATA)
    samples, independent, accuracy = evidence.samples, evidence.independent_samples, evidence.accuracy
    few = independent < MIN_SAMPLES
    if few:
        fault = f"there are only {samples} test samples"
        if independent < samples:
            fault = f"the {samples} test samples amount to only {int(independent)} independent ones"
        yield Finding("unproven", f"{fault}, and at least {MIN_SAMPLES} are needed", MORE_DATA)
    guess = evidence.commonest
    if len(sizes) < 2 or evidence.interval[0] > needed_accuracy(guess):
        return
    rival = f"always guessing the commonest class ({guess:.1%})"
    advice = MORE_DATA.replace("recordings", "people") if len(evidence.people) > 1 else MORE_DATA
    # A model that finds rare classes pays with mistakes on the common one, and may be right less often than a guess.
    needed = needed_accuracy(1 / len(sizes))
    if are_unbalanced(sizes.values()) and evidence.balanced_accuracy > needed:
        if evidence.balanced_interval[0] <= needed:
            fault = f"the balanced accuracy is not clearly above that of guessing ({1 / len(sizes):.1%})"
            yield Finding("unproven", fault, advice, near_chance=True)
    elif accuracy > needed_accuracy(guess) or (few and accuracy > guess):
        yield Finding("unproven", f"the accuracy is not clearly above that of {rival}", advice, near_chance=True)
    else:
        yield Finding("failed", f"it does little or no better than {rival}", CHECK_DATA, near_chance=True)


def _of_classes(evidence: Evidence, classes: Sequence[str]) -> Iterator[Finding]:
    """Yield the classes whose recall is not clearly above chance. A rare one hardly shows in the accuracy."""
    needed, missed, doubtful = needed_accuracy(1 / len(classes)), [], []
    for label, samples, hits in evidence.by_class:
        if hits / samples <= needed and samples >= MIN_OF_A_CLASS:
            missed.append(f"{classes[label]} ({hits} of {samples})")
        elif wilson_interval(hits / samples, evidence.worth(samples))[0] <= needed:
            doubtful.append(f"{classes[label]} ({hits} of {samples})")
    if missed:
        advice = "Train on more samples of them, and check their labels."
        yield Finding("failed", f"these classes are never or hardly found: {listed(missed)}", advice, near_chance=True)
    if doubtful:
        fault = f"too few samples show that these classes are found more often than by chance: {listed(doubtful)}"
        yield Finding("unproven", fault, MORE_DATA, near_chance=True)


def _of_groups(
    who: str, scores: Mapping[str, PersonScore], by_class: Mapping[str, ByClass], classes: int
) -> Iterator[Finding]:
    """Yield the people or clients who are served no better than by chance, though the accuracy may hide it."""
    at_chance, doubtful = [], []
    for name in _outliers(scores):
        recall, chance = _recall_and_chance(scores[name], by_class.get(name, []), classes)
        if recall <= needed_accuracy(chance):
            at_chance.append(f"{name} ({scores[name].accuracy:.0%})")
        elif wilson_interval(recall, scores[name].samples)[0] <= needed_accuracy(chance):
            doubtful.append(f"{name} ({scores[name].accuracy:.0%})")
    if at_chance:
        fault = f"it is no better than chance for these {who}: {listed(at_chance)}"
        yield Finding("failed", fault, CHECK_UNITS, near_chance=True)
    if doubtful:
        fault = f"it is not clearly above chance for these {who}: {listed(doubtful)}"
        yield Finding("unproven", fault, CHECK_UNITS, near_chance=True)


def _outliers(scores: Mapping[str, PersonScore]) -> Iterator[str]:
    """Yield those who score lower than bad luck explains. Among many people with few samples, some get all wrong."""
    total = sum(score.samples for score in scores.values())
    hits = {name: round(score.samples * score.accuracy) for name, score in scores.items()}
    all_hits = sum(hits.values())
    for name, score in scores.items():
        others = (all_hits - hits[name]) / (total - score.samples) if len(scores) > 1 else 1
        if bdtr(hits[name], score.samples, min(others, 0.9)) < 0.05 / len(scores):
            yield name


def _recall_and_chance(score: PersonScore, by_class: ByClass, classes: int) -> tuple[float, float]:
    """Return the mean recall of a person's common classes, and what always giving one answer would score.

    Earlier releases recorded no classes for a person, so their accuracy stands in.
    """
    most = max((samples for _, samples, _ in by_class), default=0)
    recalls = [hits / samples for _, samples, hits in by_class if samples >= most / 10] or [score.accuracy]
    return float(np.mean(recalls)), 1 / (len(recalls) if len(recalls) > 1 else classes)
