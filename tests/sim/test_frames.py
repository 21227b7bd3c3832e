import numpy as np
from hypothesis import given, strategies as st

from fedta_sim import Frames

lengths = st.lists(st.integers(1, 12), min_size=1, max_size=5)


def ragged(lengths):
    rng = np.random.default_rng(lengths)
    samples = [rng.integers(0, 2, (length, 3)) * 250 for length in lengths]
    return samples, Frames.from_rows(np.concatenate(samples).astype(np.uint8), lengths)


@given(lengths, st.integers(1, 7))
def test_coarsening_sums_neighbours_without_wrapping(lengths, factor):
    samples, frames = ragged(lengths)
    for index, sample in enumerate(samples):
        expected = np.add.reduceat(sample, np.arange(0, len(sample), factor))
        np.testing.assert_array_equal(frames.coarsen(factor).sample(index), expected)


@given(lengths)
def test_selecting_and_padding_keep_each_sample(lengths):
    samples, frames = ragged(lengths)
    padded = frames.select(np.arange(len(samples))[::-1]).padded(np.float32)
    for row, sample in zip(padded, samples[::-1], strict=True):
        np.testing.assert_array_equal(row[: len(sample)], sample)
        assert not row[len(sample) :].any()
