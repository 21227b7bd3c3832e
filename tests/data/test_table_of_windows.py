"""Selecting and joining `Windows`, and opening arrays as them."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from fedta.data import Reading
from fedta.data.binning import Events, from_events, from_frames, from_spans
from fedta.data.cutting import cut_windows
from fedta.data.files.arrays import open_array
from fedta.data.windows import NO_LABEL, Windows
from fedta_sim.frames import Frames

MS = 10**6


def three_sources():
    """Return nine samples of two channels, and each one's steps of 2 ms. Sample `n` has the label `n`."""
    counts = np.arange(24).reshape(3, 4, 2)
    frames = from_frames(Frames.from_dense(counts), np.arange(3), MS, np.array(["a", "b", "c"]))
    whole = from_events(lambda n: Events(np.array([0, 2 * n * MS]), np.array([0, 1])), np.arange(3, 6), 2)
    stretch = np.array([[0, 8 * MS]])
    ramp = np.array([[1, 0], [2, 0], [3, 0], [4, 0]])
    spans = cut_windows(stretch, np.array([0]), stretch, 4 * MS, 2 * MS)
    cut = from_spans(spans, lambda _: lambda start, end, dt: ramp[start // dt : end // dt], 4 * MS).relabelled(
        np.arange(6, 9)
    )
    steps = counts.reshape(3, 2, 2, 2).sum(axis=2).tolist()
    steps += [[[1, 1]], [[1, 0], [0, 1]], [[1, 0], [0, 0], [0, 1]]]
    steps += [[[n, 0], [n + 1, 0]] for n in (1, 2, 3)]
    return Windows.concat([frames, whole, cut]), steps


@given(st.lists(st.lists(st.integers(0, 8), min_size=1), min_size=1, max_size=3))
def test_a_sample_keeps_its_frames_label_and_person_however_it_is_selected_and_joined(choices):
    every, steps = three_sources()
    joined, numbers = Windows.concat([every.select(chosen) for chosen in choices]), np.concatenate(choices)
    assert [one.sample(0).tolist() for one in joined.frames(2 * MS).chunks(1)] == [steps[n] for n in numbers]
    assert joined.labels.tolist() == numbers.tolist()
    assert joined.people.tolist() == ["abc"[n : n + 1] for n in numbers]


def test_a_time_step_leaves_out_the_samples_that_cannot_be_binned_at_it():
    every, _ = three_sources()
    assert every.at(3 * MS // 2).labels.tolist() == [3, 4, 5, 6, 7, 8]  # frames need a multiple of their step
    assert every.at(5 * MS).labels.tolist() == [0, 1, 2, 3, 4, 5]  # a window needs a whole step
    assert every.recordings.tolist() == [0, 1, 2, 3, 4, 5, 6, 6, 6]


@pytest.mark.parametrize(
    ("stored", "wanted", "lengths", "found"),
    [
        ((7, 6), (6,), [7], (6,)),
        ((2, 7, 6), (6,), [7, 7], (6,)),
        ((7, 2, 3), (2, 3), [7], (2, 3)),
        ((2, 7, 6), (2, 3), [7, 7], (6,)),
        ((2, 7, 2, 3), (6,), [7, 7], (2, 3)),
        ((2, 7, 5), (6,), [7, 7], (5,)),
    ],
)
def test_an_array_is_one_sample_or_several(tmp_path, stored, wanted, lengths, found):
    np.save(tmp_path / "a.npy", np.ones(stored, int))
    dataset = open_array(tmp_path / "a.npy", Reading(MS), wanted, ["x"])
    assert (dataset.test.frames(MS).lengths.tolist(), dataset.shape) == (lengths, found)
    assert set(dataset.test.labels) == {NO_LABEL}
