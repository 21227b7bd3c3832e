"""Changing one private sample changes no other sample's frames, and only noised messages, by a bounded amount."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings, strategies as st

from fedta.config.load import load_config
from fedta.config.sections import ClientConfig
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.privacy.mechanism import Respondent
from fedta.remote.device.answers import Device
from fedta.remote.protocol.configs import shared_table
from fedta.remote.protocol.messages import Hello, RunContext, Task, flattened
from fedta.runs.model import Model
from fedta.stages.prepare import prepare

SAMPLES, CLASSES = 12, ["a", "b"]  # in each file; a sample lasts 200 ms
LOG = {"source": "signals", "columns": ["x", "y"], "window": "200ms", "label_column": "label"}
ESTIMATED = ("columns", "scale", "threshold", "shape", "duration", "encoder_settings")
BANDS = {"edges_hz": [5, 25], "hop_ms": 20, "frame_ms": 100, "levels": ["changes"], "band_offsets_db": [-10, -10]}
# What may become of one sample's values, which are about 1 otherwise.
CHANGES = {
    "noise": lambda x, rng: rng.normal(0, 1, x.shape),
    "huge": lambda x, rng: x * 1e7,
    "sentinel": lambda x, rng: np.where(rng.random(x.shape) < 0.3, -9999, x),
    "stuck": lambda x, rng: np.full_like(x, 156.9),
    "silent": lambda x, rng: x * 0,
    "missing": lambda x, rng: x * np.nan,
    "edges": lambda x, rng: np.concatenate([x[:1] * np.nan, x[1:-1], x[-1:] + 50]),
}


def write_signals(path, values, labels):
    """A sentinel and a stuck signal are in other samples, where a judgement over the recording would mend them."""
    rows, names = values[:, :14, :2].reshape(-1, 2).copy(), np.repeat(labels, 14)
    rows[(np.arange(len(rows)) % 30 == 7), 0] = -9999
    rows[:, 1] = np.where(np.abs(rows[:, 1] - 0.5) <= 0.5, 156.9, rows[:, 1])
    lines = (f"{n / 70:.6f},{x},{y},{name}\n" for n, ((x, y), name) in enumerate(zip(rows, names, strict=True)))
    path.with_suffix(".csv").write_text("time_s,x,y,label\n" + "".join(lines) + f"{SAMPLES / 5},0,0,\n")


def write_events(path, values, labels):
    """The clock ran long before the recording. A value says when its event is, and a missing one that there is none."""
    lines = []
    for number, (sample, label) in enumerate(zip(values[:, :40, 0], labels, strict=True)):
        offsets = np.sort(sample[np.isfinite(sample)] % 1 * 199_999).astype(int)
        lines += [f"{10**9 + number * 200_000 + offset},{offset % 4},{label}\n" for offset in offsets]
    last = f"{10**9 + SAMPLES * 200_000},0,\n"
    path.with_suffix(".csv").write_text("t_us,x,label\n" + "".join(lines) + last)


def write_audio(path, values, labels):
    sound = np.nan_to_num(values[:, :, 0].ravel()).clip(-4, 4) / 4
    soundfile.write(path.with_suffix(".wav"), np.r_[sound, np.zeros(100)], 8000)
    rows = (f"{n / 5:.1f}\t{(n + 1) / 5:.1f}\t{label}\n" for n, label in enumerate(labels))
    path.with_suffix(".txt").write_text("".join(rows))


def write_clips(path, values, labels):
    """Each sample is a file of its own."""
    for number, (sample, label) in enumerate(zip(values, labels, strict=True)):
        if label:
            (path.parent / label).mkdir(exist_ok=True)
            lines = (f"{n / 70:.6f},{x},{y}\n" for n, (x, y) in enumerate(sample[:14, :2]))
            (path.parent / label / f"{path.name}-{number}.csv").write_text("time_s,x,y\n" + "".join(lines))


SOURCES = {
    "value": (write_signals, LOG | {"scale": 1.0}),
    "bands": (write_signals, LOG | {"encoder": "bands", "scale": 1.0, "encoder_settings": BANDS}),
    "delta": (write_signals, LOG | {"encoder": "delta", "threshold": 0.3}),
    "clips": (write_clips, {"source": "signals", "columns": ["x", "y"], "scale": 1.0, "duration": "200ms"}),
    "events": (write_events, {"source": "events", "shape": [4], "window": "200ms", "label_column": "label"}),
    "audio": (write_audio, {"source": "audio", "window": "200ms", "intervals": "*.txt"}),
    "audio intervals": (write_audio, {"source": "audio", "duration": "200ms", "intervals": "*.txt"}),
    "frames": (None, {"source": "frames"}),
}


def write_data(root, source, change=None):
    """Write two private recordings and a public one. `change` is the place, the kind and the new label of a change."""
    rng, parts = np.random.default_rng(0), {}
    for name in ("train/0", "train/1", "test/0"):
        values, labels = rng.random((SAMPLES, 1600, 2)), [CLASSES[n // 3 % 2] for n in range(SAMPLES)]
        if change and name == "train/0":
            place, kind, label = change
            values[place], labels[place] = CHANGES[kind](values[place], np.random.default_rng(1)), label
        parts[name] = values, labels
        if write := SOURCES[source][0]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            write(root / name, values, labels)
    if SOURCES[source][0]:
        return root
    arrays = {}
    for split, names in (("train", ("train/0", "train/1")), ("test", ("test/0",))):
        values, labels = (np.concatenate(part) for part in zip(*(parts[name] for name in names), strict=True))
        counts = np.nan_to_num(np.abs(values[:, :40]) * 9).clip(0, 999).astype(int).reshape(-1, 10, 8)
        arrays |= {f"x_{split}": counts[labels != ""], f"y_{split}": labels[labels != ""]}
    root.mkdir()
    np.savez(root / "frames.npz", **arrays)
    return root / "frames.npz"


def config_of(source, unset=(), **data):
    data = SOURCES[source][1] | {"dt": "20ms", "classes": CLASSES} | data
    data = {key: value for key, value in data.items() if key not in unset}
    federation, privacy = {"resolutions": [1, 2], "rounds": 1}, {"epsilon": 100, "repeatable": True, "trains": "all"}
    return load_config({"data": data, "model": {"hidden": [4]}, "federation": federation, "privacy": privacy})


def placed_samples(source, path, answers):
    """Return each private sample as its client, label and frames; all that shapes the model; and the exact answers.

    The run estimates all that it can. It is given the noised `answers` of an earlier run, if there was one.
    """
    answer, given, exact, found = Respondent.answer, iter(answers.copy()), [], []

    def replayed(respondent, question, data, group):
        exact.append((question, question.clipped_sum(data)))
        if earlier := next(given, None):
            return earlier
        answers.append(answer(respondent, question, data, group))
        return answers[-1]

    with patch.object(Respondent, "answer", replayed):
        prepared = prepare(config_of(source, ESTIMATED, path=str(path)), CPU)
    sums = [(question, first + second) for (question, first), (_, second) in zip(exact[::2], exact[1::2], strict=True)]
    for client, shard in prepared.shards.items():
        for batch in shard.in_order(1):
            found.append((client, int(batch.labels), batch.counts.to_dense().numpy().tobytes()))
    shape = prepared.dataset.shape, prepared.dataset.classes, prepared.longest_ns, prepared.typical_ns
    return found, (shape, shared_table(prepared.config), [question for question, _ in sums]), sums


def messages(source, path, folder):
    """Return what a device sends when it joins and trains, but for its session, key, noised size and weights."""
    config = config_of(source).for_duration(2 * 10**8)
    with ExitStack() as held:
        client = ClientConfig(name="a", path=str(path), dt="20ms")
        device = Device(client, Budget(folder / "budget", None), folder / "run", CPU, held)
        about = device.about(Hello(run="a" * 32, config=shared_table(config)))
        layout = {"shape": about.shape, "classes": about.classes, "steps_ns": [about.dt_ns], "server_dt_ns": 10**7}
        context = RunContext(run="a" * 32, session=device.session, config=shared_table(config), **layout)
        state = Model.initial(config, about.shape, about.classes, about.longest_ns).state_at(about.dt_ns)
        record, tensors = device.work(Task(kind="train", setting=context, rounds=0), flattened({about.dt_ns: state}))
    assert record.weight == about.samples
    untrained = {name: value.tolist() for name, value in tensors.items() if "synapses.weight" not in name}
    return about.model_dump(exclude={"session", "key", "samples"}), record.metrics, untrained


@pytest.mark.parametrize("source", SOURCES)
def test_one_sample_changes_nothing_else(source, tmp_path, any_noise):
    path, answers = write_data(tmp_path / "data", source), []
    (before, model, sums), sent = placed_samples(source, path, answers), messages(source, path, tmp_path)
    assert sums and "unclear" not in model[1]["privacy"]
    assert len(before) == 2 * SAMPLES and len(set(before)) > SAMPLES

    @settings(max_examples=8)
    @given(st.sampled_from([0, 2, 3, 7, SAMPLES - 1]), st.sampled_from(list(CHANGES)), st.sampled_from([*CLASSES, ""]))
    def check(place, kind, label):
        shutil.rmtree(tmp_path / "data")
        write_data(tmp_path / "data", source, (place, kind, label))
        after, same_model, other_sums = placed_samples(source, path, answers)
        for sample in before:
            if sample in after:
                after.remove(sample)
            else:
                after.append(None)
        assert after.count(None) <= 1 and len(after) - after.count(None) <= 1  # one has gone, and one has come
        assert same_model == model
        for (question, total), (_, other) in zip(sums, other_sums, strict=True):
            assert np.linalg.norm(total - other) <= (2 if label else 1) * question.sensitivity + 1e-6
        with TemporaryDirectory(dir=tmp_path) as folder:
            assert messages(source, path, Path(folder)) == sent

    check()
