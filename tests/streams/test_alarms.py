"""A timeline's recall and false alarms, against counts made by hand."""

import numpy as np
import pytest

from fedta.data.windows import SPAN
from fedta.stages.alarms import event_scores
from fedta_hardware.inputs import Selection

SECOND = 10**9
WINDOWS = {"window_ns": 2 * SECOND, "hop_ns": SECOND}


def scores(labels, answers, selection, starts=None):
    """Each letter is a window of two seconds, and a dot is no label or no answer."""
    spans = np.zeros(len(labels), SPAN)
    spans["start"] = SECOND * np.array(starts or range(len(labels)))
    spans["end"], spans["label"] = spans["start"] + 2 * SECOND, ["nfs".find(letter) for letter in labels]
    return event_scores(spans, np.array(["nfs".find(letter) for letter in answers]), "nfs", selection)


def counts(scored):
    return {name: (own.events, own.found, own.false_alarms) for name, own in scored.classes.items()}


def test_a_run_of_alarms_is_one_and_only_known_time_counts():
    labels = "nnnnffnnnnffnn....nn"
    answer = "fffnnfffnnnnnnnffnsn"  # false, on an event and beyond it, on unknown time, and of another class
    scored = scores(labels, answer, Selection(**WINDOWS))
    assert counts(scored) == {"n": (4, 4, 0), "f": (2, 1, 1), "s": (0, 0, 1)}
    fall = scored.classes["f"]
    assert scored.hours * 3600 == pytest.approx(15 + 3) and fall.false_alarms_per_hour == pytest.approx(200)
    assert (fall.recall, fall.false_alarm_spans_seconds, scored.classes["s"].recall) == (0.5, [(0, 4)], None)


def test_a_gap_or_a_doubtful_window_ends_an_alarm():
    scored = scores("nnnnnn", "ffff.f", Selection(**WINDOWS), starts=[0, 1, 60, 61, 62, 63])
    assert counts(scored)["f"] == (0, 0, 3) and scored.hours * 3600 == pytest.approx(3 + 5)


def test_an_alarm_at_the_edge_of_an_event_finds_it():
    among_background = Selection(**WINDOWS, labels=(("n", ("",)),))
    scored = scores("nn.f.nnnn.f.nn", "nnnnffnfnnnnnn", among_background)
    assert counts(scored) == {"f": (2, 1, 1), "s": (0, 0, 0)}
    assert scored.false_alarms_per_hour == pytest.approx(3600 / 15)


def test_each_point_counts_by_itself():
    at_points = Selection(window_ns=2 * SECOND, before_ns=SECOND)
    scored = scores("nssnn.n", "nsnsssn", at_points, starts=[-1, 1, 2, 5, 6, 7, 10])
    assert counts(scored) == {"n": (4, 2, 1), "f": (0, 0, 0), "s": (2, 1, 2)}
    assert scored.classes["s"].false_alarms_per_hour == pytest.approx(2 * 3600 / 12)


def test_without_labels_there_are_no_scores():
    assert scores("...", "nfn", Selection(**WINDOWS)) is None
