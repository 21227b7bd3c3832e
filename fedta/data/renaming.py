"""Merging, renaming and leaving out labels, as data.labels and data.leave_out say."""

import re
from collections.abc import Collection

from fedta.data.spelling import caseless_words
from fedta_hardware.inputs import Selection

LEFT_OUT = ""  # as a label's class


class Renaming:
    """Gives each label its class. A label that no setting names is a class of its own.

    What names a label most closely holds: its own name, then a class of that name, then the longest pattern.
    """

    def __init__(self, selection: Selection) -> None:
        self._classes = [name for name, _ in selection.labels]
        self._rules = [(label, name) for name, labels in selection.labels for label in labels]
        self._rules += [(label, LEFT_OUT) for label in selection.leave_out]

    @property
    def named(self) -> list[str]:
        """The labels and patterns in the settings."""
        return [label for label, _ in self._rules if label]

    def class_of(self, label: str) -> str:
        """Return the class of a label, which may be `LEFT_OUT`."""
        for key in (str, _key):
            for named, name in (*self._rules, *zip(self._classes, self._classes, strict=True)):
                if key(named) == key(label):
                    return name
        longest_first = sorted(self._rules, key=lambda rule: -len(rule[0].replace("*", "")))
        return next((name for pattern, name in longest_first if label and _matches(pattern, label)), label)

    def unused(self, labels: Collection[str]) -> list[str]:
        """Return what the settings name, and none of these labels is."""
        return [named for named in self.named if named != "*" and not any(_matches(named, one) for one in labels)]

    def check(self) -> None:
        """Raise ValueError if the settings contradict each other."""
        if ("", LEFT_OUT) in self._rules:
            raise ValueError('data.leave_out need not hold "": the time without a label is left out anyway')
        first: dict[str, str] = {}
        for label, name in self._rules:
            if (other := first.setdefault(label, name)) == name:
                continue
            if name == LEFT_OUT:
                raise ValueError(f'the label "{label}" is both in data.labels and in data.leave_out')
            raise ValueError(
                f'data.labels has the label "{label}" in two classes, {other} and {name}. Write each class before '
                'its labels, as in { moving = ["walk", "run"] }'
            )


def _key(label: str) -> str:
    """Return what all spellings of a label share, such as 1 and 1.0, or Walk and walk."""
    return re.sub(r"^([-+]?\d+)[.,]0+$", r"\1", caseless_words(label))


def _matches(pattern: str, label: str) -> bool:
    """Tell whether a label fits a pattern. Only * is special, since ECG annotations have labels such as ? and [."""
    if "*" not in pattern:
        return _key(pattern) == _key(label)
    # A wildcard may stand for the rest of a word, so case counts only in a label of one letter.
    text, (first, *middle, last) = label, pattern.split("*")
    if len(label) > 1:
        text, (first, *middle, last) = label.casefold(), pattern.casefold().split("*")
    if not text.startswith(first):
        return False
    text = text.removeprefix(first)
    for part in middle:
        if part not in text:
            return False
        text = text[text.index(part) + len(part) :]
    return text.endswith(last)
