"""The event cameras' data sets, and the cache of their frames."""

import shutil

import numpy as np
import pytest
import torch

from fedta import InputError
from fedta.data import Reading, binning, cache
from fedta.data.batches import FrameSamples
from fedta.data.sources import open_path

MS = 10**6


@pytest.fixture
def gestures(tmp_path):
    """Three recordings of (x, y, polarity, ms)."""
    folder = tmp_path / "DVSGesture/ibmGestureTest/user01_led"
    folder.mkdir(parents=True)
    for label in (10, 2, 0):
        np.save(folder / f"{label}.npy", [[3, 5, 1, 0], [3, 5, 1, 79.9], [127, 0, 0, 80.0 * label]])
    (folder / ".DS_Store").touch()
    return folder


def test_gestures_are_binned_by_polarity_y_and_x(gestures):
    dataset = open_path(gestures.parents[2], Reading(80 * MS))
    assert (dataset.train, dataset.test.labels.tolist(), dataset.shape) == (None, [0, 10, 2], (2, 128, 128))
    frames = dataset.test.select(np.array([2, 1, 2])).frames(80 * MS)
    assert frames.lengths.tolist() == [3, 11, 3]
    sample = frames.sample(0).reshape(3, 2, 128, 128)
    assert (sample[0, 1, 5, 3], sample[2, 0, 0, 127], sample.sum()) == (2, 1, 3)
    batch = next(FrameSamples(frames, np.arange(3), torch.device("cpu")).in_order(3))
    assert batch.counts.is_sparse
    np.testing.assert_array_equal(batch.counts.to_dense(), frames.padded(np.float32))


def test_the_cache_is_used_mended_and_renewed(gestures, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    parsed, honest = [], binning.bin_events
    monkeypatch.setattr(binning, "bin_events", lambda *given: parsed.append(1) or honest(*given))

    def total(dt_ms=80):
        return open_path(gestures.parents[1], Reading(MS)).test.frames(dt_ms * MS).counts.sum(), len(parsed)

    assert total() == total() == (9, 3)
    (entry,) = (tmp_path / "cache").rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:-30])
    assert total() == total() == (9, 6)
    assert total(40) == (9, 9)
    np.save(gestures / "2.npy", np.zeros((300, 4)))
    assert total() == total() == (306, 12)


@pytest.mark.parametrize(
    ("content", "message"),
    [([[128, 0, 0, 1]], "outside the sensor"), ([[1, 0, 0, np.nan]], "negative or NaN"), ([1, 2, 3], "is damaged")],
)
def test_a_bad_recording_is_named(gestures, content, message):
    np.save(gestures / "2.npy", content)
    with pytest.raises(InputError, match=rf"2\.npy .*{message}"):
        open_path(gestures.parents[1], Reading(MS)).test.frames(80 * MS)


@pytest.mark.parametrize(
    ("archive", "name", "split", "dt_us"),
    [("nmnist-500.tar.xz", "NMNIST", "test", 7_000), ("dvs-gesture-10.tar.xz", "DVSGesture", "train", 80_000)],
)
def test_against_tonic(real_data, tmp_path, monkeypatch, archive, name, split, dt_us):
    tonic = pytest.importorskip("tonic")
    shutil.copytree(real_data(archive), tmp_path, dirs_exist_ok=True)
    kind = getattr(tonic.datasets, name)
    monkeypatch.setattr(kind, "_check_exists", lambda _: True)  # or Tonic would download
    theirs, ours = kind(str(tmp_path), train=split == "train"), open_path(tmp_path, Reading(MS)).split(split)
    frames = ours.frames(dt_us * 1000)
    to_frame = tonic.transforms.ToFrame(kind.sensor_size, time_window=dt_us, start_time=0, include_incomplete=True)
    assert len(ours) == len(theirs) >= 10
    for index, their_index in enumerate(np.argsort(theirs.data)):
        recording, label = theirs[their_index]
        expected = to_frame(recording).reshape(-1, frames.channels)
        np.testing.assert_array_equal(frames.sample(index)[: len(expected)], expected)
        assert (ours.labels[index], frames.sample(index).sum()) == (label, len(recording))
