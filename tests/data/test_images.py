"""The privacy paper's data sets, on small files in their formats, and the encoders of still images."""

import gzip
import json
import os
import pickle
import struct

import numpy as np
import pytest
import torch

from fedta import InputError
from fedta.data import Reading
from fedta.data.batches import ImageSamples
from fedta.data.images import Images
from fedta.data.public.cifar10 import CLASSES
from fedta.data.sources import open_path, open_source
from fedta.encoders import encoder_class

MS = 10**6


def write_mnist(folder, pack=False):
    """Digit 0 is bright on the left, and 1 on the right."""
    folder.mkdir(parents=True)
    for split, size in (("train", 200), ("t10k", 20)):
        labels = (np.arange(size) % 2).astype(np.uint8)
        images = np.random.default_rng(size).integers(0, 256, (size, 28, 28), np.uint8)
        images *= np.arange(28) // 14 == labels[:, None, None]
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            raw = struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()
            (folder / f"{split}-{name}-ubyte{'.gz' * pack}").write_bytes(gzip.compress(raw) if pack else raw)
    return images, labels


def test_the_encoders_on_paper():
    pixels = [0, 64, 255]
    assert encoder_class("direct")().table(2)[:, pixels].T.tolist() == [[0, 0], [4, 4], [15, 15]]
    assert encoder_class("rate")().table(4)[:, pixels].T.tolist() == [[0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 1]]
    assert encoder_class("latency")().table(4)[:, pixels].T.tolist() == [[0, 0, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize("encoder", ["direct", "rate", "latency"])
def test_training_and_the_chip_see_the_same_events(encoder):
    pixels, labels = np.random.default_rng(0).integers(0, 256, (300, 5), np.uint8), np.arange(300)
    images = Images(pixels, MS, encoder_class(encoder)())
    frames, samples = (
        images.frames(3 * MS, 7 * MS),
        ImageSamples(pixels, images.table(3 * MS, 7 * MS), labels, torch.device("cpu")),
    )
    assert np.array_equal(frames.padded(np.int32), images.frames(MS, 7 * MS).coarsen(3).padded(np.int32))
    assert torch.equal(next(samples.in_order(300)).counts, torch.from_numpy(frames.padded(np.float32)))
    assert samples.filled_bins == frames.counts.nnz


@pytest.mark.parametrize(("place", "pack"), [("MNIST/raw", False), ("plain", True)])
def test_mnist_files(tmp_path, place, pack):
    images, labels = write_mnist(tmp_path / place, pack)
    test = open_path(tmp_path / place if pack else tmp_path, Reading(MS)).test
    assert np.array_equal(test.images.pixels, images.reshape(20, -1)) and np.array_equal(test.labels, labels)
    file = next((tmp_path / place).glob("train-images*"))
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"train-images.* is damaged"):
        open_source("mnist", tmp_path / place, Reading(MS))


def test_real_mnist_has_its_known_figures(real_data):
    dataset = open_source("mnist", real_data("mnist.tar.xz"), Reading(MS))
    assert (len(dataset.train), len(dataset.test), dataset.test.labels[:5].tolist()) == (
        60_000,
        10_000,
        [7, 2, 1, 0, 4],
    )
    assert dataset.train.images.pixels.mean() / 255 == pytest.approx(0.1307, abs=1e-4)


def test_the_encoder_travels_with_the_export(lava, fedta, tmp_path):
    write_mnist(tmp_path / "digits")
    settings = f"data.path={tmp_path / 'digits'}", "data.encoder=latency", "model.hidden=[16]", "training.batch_size=50"
    done = fedta("run", "paper-mnist", "--out", tmp_path / "run", *(p for s in settings for p in ("--set", s)))
    assert done.returncode == 0 and "8/8 exact" in done.stdout
    entry = json.loads((tmp_path / "run/results.json").read_text())["resolutions"][0]
    simulated = json.loads(
        fedta("simulate", tmp_path / "run/export/r1.net", "--data", tmp_path / "digits", "--json").stdout
    )
    assert simulated["counts"]["simulated"] == entry["counts"]["simulated"]
    assert entry["counts"]["simulated"][0]["messages"] < 28 * 14


@pytest.mark.parametrize("version", ["bin", "py"])
def test_cifar10_files(tmp_path, version):
    folder, pixels = (
        tmp_path / f"cifar-10-batches-{version}",
        np.random.default_rng(0).integers(0, 256, (6, 3072), "u1"),
    )
    folder.mkdir()
    for name, labels in (("data_batch_1", [0, 1]), ("data_batch_2", [2, 3]), ("test_batch", [4, 5])):
        if version == "bin":
            (folder / f"{name}.bin").write_bytes(b"".join(bytes([n]) + pixels[n].tobytes() for n in labels))
        else:
            (folder / name).write_bytes(pickle.dumps({b"data": pixels[labels], b"labels": labels}, protocol=2))
    dataset = open_path(tmp_path, Reading(MS))
    assert (dataset.shape, dataset.train.labels.tolist()) == ((3, 32, 32), [0, 1, 2, 3])
    assert np.array_equal(dataset.test.images.pixels, pixels[4:])


def test_a_cifar10_pickle_runs_no_code(tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "test_batch").write_bytes(pickle.dumps(Folder()))
    with pytest.raises(InputError, match="may hold only arrays"):
        open_source("cifar10", tmp_path, Reading(MS))
    assert not (tmp_path / "made").exists()


def write_aedat(path, events):
    if path.suffix == ".aedat4":
        import faery

        array = np.array(events, faery.EVENTS_DTYPE)
        faery.events_stream_from_array(array, (128, 128)).to_file(path, zero_t0=False)
    else:
        records = (struct.pack(">II", (127 - x) << 8 | (127 - y) << 1 | (not on), t) for t, x, y, on in events)
        path.write_bytes(b"#!AER-DAT2.0\r\n# A comment\r\n" + b"".join(records))


@pytest.mark.parametrize("suffix", ["aedat", "aedat4"])
def test_cifar10_dvs_files(tmp_path, suffix):
    for name in CLASSES[2:4]:
        (tmp_path / name).mkdir()
        for n in range(11):
            events = [(70_000, n, 5, True), (70_900, n, 5, True), (72_000, 127, 0, False)]
            write_aedat(tmp_path / name / f"cifar10_{name}_{n}.{suffix}", events)
    dataset = open_path(tmp_path, Reading(MS))
    assert (len(dataset.train), dataset.test.labels.tolist()) == (18, [2, 2, 3, 3])
    frames = dataset.test.frames(MS).padded(np.int32).reshape(4, 3, 2, 128, 128)
    assert sorted(np.argwhere(frames[:2, 0] == 2)[:, 1:].tolist()) == [[1, 5, 9], [1, 5, 10]]
    assert (frames[:, 2, 0, 0, 127] == 1).all() and frames.sum() == 12
    (tmp_path / "cat" / f"cifar10_cat_10.{suffix}").write_bytes(b"not events")
    with pytest.raises(InputError, match=r"cifar10_cat_10.* is damaged"):
        open_path(tmp_path, Reading(MS)).test.frames(MS)
