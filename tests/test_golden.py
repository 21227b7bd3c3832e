"""The frames, labels and splits that each source gives. Stored runs resume only while these stay as they are.

It uses the public API alone. fingerprints.npz holds each sample's client, label, time step and a hash of its frames.
"""

from hashlib import sha256

import numpy as np
import pytest
import soundfile

import fedta
from tests.support.logs import CONTINUOUS, write_people

FLOAT_AUDIO = {"source": "audio", "integer_audio": False}  # as in stored runs
CLASSES = ("low", "high")
EVERY_THIRD = [f"s{n:02}" for n in range(3, 22, 3)]


def logs(root):
    return write_people(root, people=4)


def clips(root):
    """Signals with a file for each sample, at two sample rates, and with some values missing."""
    rng = np.random.default_rng(0)
    for number in range(24):
        rate_hz, label = (50, 80)[number % 2], number // 12
        values = np.sin(np.arange(rate_hz)[:, None] * (label + 1) / 5 + [0, 1]) + rng.normal(0, 0.1, (rate_hz, 2))
        rows = [f"{n / rate_hz:.4f},{x:.3f},{'' if n % 17 == 9 else f'{y:.3f}'}" for n, (x, y) in enumerate(values)]
        (root / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        (root / CLASSES[label] / f"{number}.csv").write_text("\n".join(["time_s,x,y", *rows]))
    return root


def events(root):
    rng = np.random.default_rng(0)
    for number in range(24):
        times, places = np.sort(rng.integers(0, 900_000, 200)), rng.integers(0, [4, 3, 2], (200, 3))
        rows = [f"{t},{x},{y},{p}" for t, (x, y, p) in zip(times, places, strict=True)]
        folder = root / ("test" if number % 4 == 0 else "train") / CLASSES[number // 12]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.csv").write_text("\n".join(["t_us,x,y,p", *rows]))
    return root


def sounds(root):
    """Each file has two labelled intervals."""
    rng = np.random.default_rng(0)
    root.mkdir()
    for number in range(8):
        rate_hz = (16_000, 22_050)[number % 2]
        pitch_hz = np.repeat([400, 1500], rate_hz // 2) + 20 * number
        sound = 0.3 * np.sin(2 * np.pi * np.cumsum(pitch_hz) / rate_hz) + rng.normal(0, 0.01, rate_hz)
        soundfile.write(root / f"{number}.wav", sound, rate_hz)
        (root / f"{number}.txt").write_text("0.05\t0.48\tlow\n0.5\t0.97\thigh\n")
    return root


def frames(root):
    rng, arrays = np.random.default_rng(0), {}
    for split, size in (("train", 60), ("test", 12)):
        arrays |= {f"x_{split}": rng.poisson(0.5, (size, 15, 6)), f"y_{split}": np.arange(size) % 3}
        arrays[f"person_{split}"] = np.arange(size) // 6 + 10 * (split == "test")
    root.mkdir()
    np.savez(root / "frames.npz", **arrays)
    return root / "frames.npz"


def digest(tmp_path, config):
    """Train a tiny network for a moment, and return a digest of the run's record of its samples."""
    tiny = {"model.hidden": [2], "model.conv": [], "federation.rounds": 1, "federation.local_epochs": 1}
    run = fedta.run(config, tmp_path / "run", settings=tiny | {"training.batch_size": 256}, export=False)
    with np.load(run.path / "fingerprints.npz") as record:
        columns = [record[name].tolist() for name in ("classes", "client", "label", "dt_ns", "fingerprint")]
    return f"{len(columns[1])} {sha256(repr(columns).encode()).hexdigest()[:12]}"


MADE_UP = {
    "windows": (logs, CONTINUOUS | {"hop": "130ms"}, {}, "440 8a57e07c46b6"),
    "windows by person": (logs, CONTINUOUS, {"split": "person"}, "150 13d27fd492b6"),
    "windows of one folder": (logs, CONTINUOUS | {"files": "p1/*.csv"}, {"resolutions": [1.5]}, "30 2bf2bef07b60"),
    "windows as events": (logs, CONTINUOUS | {"encoder": "delta"}, {}, "150 3ca0b58f0f5b"),
    "clips": (clips, {"source": "signals", "dt": "30ms"}, {}, "28 92d7cf1719d7"),
    "clips as events": (clips, {"source": "signals", "threshold": 0.2, "duration": "900ms"}, {}, "28 b6dd2b7b0b03"),
    "events": (events, {"source": "events"}, {"resolutions": [1, 2.5]}, "26 7fea7e734dd3"),
    "windows of events": (events, {"source": "events", "window": "400ms", "hop": "200ms"}, {}, "84 4c3dbe800a48"),
    "audio": (sounds, FLOAT_AUDIO | {"intervals": "*.txt"}, {}, "20 3ef372be274b"),
    "audio in whole numbers": (sounds, {"source": "audio", "intervals": "*.txt"}, {}, "20 7861c34db801"),
    "audio without gain control": (
        sounds,
        FLOAT_AUDIO | {"intervals": "*.txt", "window": "200ms", "gain_control": False},
        {},
        "40 4bdc25a58832",
    ),
    "frames": (frames, {}, {"dirichlet": 0.5}, "84 fe14b96ab4b9"),
    "frames by person": (frames, {"test_people": ["2", "10"]}, {"split": "person"}, "78 9cfcdde4c2a0"),
    "synthetic": (None, {"source": "synthetic"}, {}, "1840 50f55b6cd9f0"),
}
REAL = {
    "nmnist-500.tar.xz": (".", {"source": "nmnist", "dt": "50ms"}, "578 81fa89eb16c9"),
    "shd-layout-200.tar.xz": (".", {"source": "shd", "dt": "40ms"}, "240 46ca84792f47"),
    "spsw.tar.xz": (
        "DATA",
        CONTINUOUS | {"files": "{person}/*_01_sw.csv", "window": "960ms", "hop": "480ms", "test_people": EVERY_THIRD},
        "610 30fab84cf796",
    ),
    "words.tar.xz": ("words", FLOAT_AUDIO | {"files": "{person}/{label}_3.wav"}, "140 0d70f5d1e7f9"),
}


@pytest.mark.parametrize("name", MADE_UP)
def test_made_up_data(name, tmp_path):
    write, data, federation, expected = MADE_UP[name]
    path = {"path": write(tmp_path / "data")} if write else {}
    assert digest(tmp_path, {"data": data | path, "federation": federation}) == expected


def test_clients_with_their_own_data(tmp_path):
    root = logs(tmp_path / "data")
    clients = [{"name": name, "path": root / name, "dt": dt} for name, dt in (("p1", "20ms"), ("p2", "50ms"))]
    clients.append({"name": "tester", "path": root / "p3", "dt": "20ms", "test_only": True})
    assert digest(tmp_path, {"data": CONTINUOUS, "clients": clients}) == "90 5d6152ad686b"


@pytest.mark.parametrize("name", REAL)
def test_real_data(name, real_data, tmp_path):
    folder, data, expected = REAL[name]
    assert digest(tmp_path, {"data": data | {"path": real_data(name) / folder}}) == expected
