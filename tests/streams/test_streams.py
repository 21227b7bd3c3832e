"""Timelines, networks that run without resets, and raw samples that arrive in pieces."""

import csv
import json
import re
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import fedta as api
from fedta import InputError
from fedta.data.batches import FrameSamples
from fedta.encoders.delta import DeltaEncoder
from fedta.encoders.log_mel import LogMelEncoder
from fedta.model.confidence import fit_temperature
from fedta.runs.model import to_integer_network
from fedta.runs.model_file import load_model
from fedta.stages.given_data import TestData as Data, open_given
from fedta.stages.simulate import simulate
from fedta_export import read_netx, write_netx
from fedta_hardware.inputs import Selection, StoredEncoder
from fedta_hardware.network import Output
from fedta_sim import Frames, Simulator
from fedta_sim.score import confidences, score
from tests.support.logs import write_log

MS, ROOT = 10**6, Path(__file__).parents[2]
FILES = ["r1.net", "r3.net", "r1-continuous.net", "r3-continuous.net"]


def columns_of(log):
    rows = np.loadtxt(log, delimiter=",", skiprows=1, usecols=range(4))
    return rows[:, :3], rows[:, 3] / 1000


def timeline(fedta, file, data, out, *options):
    done = fedta("simulate", file, "--data", data, "--timeline", out, *options)
    assert done.returncode == 0, done.stderr
    with out.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table)), done


def answers_of_file(file, data):
    _, result = simulate(open_given(file, Data(str(data), timeline=True)))
    return [
        (*span, result.classes[n], pytest.approx(sure, abs=0.02))
        for span, n, sure in zip(result.spans_seconds, result.predictions, result.confidences, strict=True)
    ]


@pytest.mark.parametrize("name", ["r1.net", "r1-continuous.net"])
def test_a_timeline_covers_unlabelled_stretches_and_scores_the_rest(run, fedta, tmp_path, name):
    log = write_log(tmp_path / "a.csv", seed=7)
    log.write_text(log.read_text().replace(",sit", ",").replace(",stand", ",fly"))
    picture = tmp_path / "t.png"
    rows, done = timeline(fedta, run.path / "export" / name, log, tmp_path / "t.csv", "--plot", picture)
    assert list(rows[0]) == ["start_seconds", "end_seconds", "label", "confidence"]
    assert [(float(row["start_seconds"]), float(row["end_seconds"])) for row in rows] == [
        pytest.approx((n / 5, n / 5 + 0.4)) for n in range(29)
    ]
    assert [rows[n]["label"] for n in (0, 8, 12, 18, 22, 28)] == ["lie", "lie", "sit", "sit", "stand", "stand"]
    assert "Accuracy: 100.0% on 9 samples" in done.stdout and "network lacks, which are not scored: fly" in done.stderr
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_under_the_threshold_the_answer_is_unknown(run, fedta, tmp_path):
    arguments = fedta, run.path / "export/r1.net", write_log(tmp_path / "a.csv"), tmp_path / "t.csv"
    plain, _ = timeline(*arguments)
    threshold = np.median([float(row["confidence"]) for row in plain]).round(4)
    rows, done = timeline(*arguments, "--threshold", threshold)
    assert [row["label"] for row in rows] == [
        r["label"] if float(r["confidence"]) >= threshold else "unknown" for r in plain
    ]
    assert "unknown" in done.stdout and "not scaled" not in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--timeline", "a.csv"], "is no timeline, so it is kept"),
        (["--timeline", "t.csv", "--plot", "t.txt"], "must end in .png"),
        (["--threshold", "0.5"], "Add --timeline"),
        (["--timeline", "t.csv", "--window", "1ms"], "shorter than the network's time step"),
        (["--timeline", "t.csv", "--window", "9s"], "longer than every recording"),
        (["--timeline", "t.csv", "--data", "."], "takes the file of one recording"),
    ],
)
def test_a_timeline_names_bad_input(run, fedta, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    before = write_log(tmp_path / "a.csv").read_bytes()
    done = fedta("simulate", run.path / "export/r1.net", "--data", "a.csv", *options)
    assert (done.returncode, [path.read_bytes() for path in tmp_path.iterdir()]) == (
        2,
        [before],
    ) and words in done.stderr


def test_the_temperature_that_made_the_labels_is_found():
    class Logits:
        spec = type("Spec", (), {"readout": "rate"})

        def __call__(self, counts, lengths):
            return type("Output", (), {"logits": counts[:, 0] / 4})

    torch.manual_seed(0)
    counts = torch.randint(40, (4000, 1, 3))
    labels = torch.multinomial((counts[:, 0] / 4 / 2.5).softmax(1), 1)[:, 0].numpy()
    samples = FrameSamples(Frames.from_dense(counts.numpy()), labels, torch.device("cpu"))
    assert fit_temperature([(Logits(), samples)]) == pytest.approx(2.5, rel=0.06)


def test_a_files_confidence_is_the_float_models_at_its_temperature(run):
    model = replace(load_model(run.path / "model.safetensors").model, temperature=3.0)
    rows = np.random.default_rng(0).integers(-12, 12, (30, 1, 3)).repeat(100, 1)
    wanted = (run.network(1)(torch.from_numpy(rows)) / 3).softmax(1).amax(1).detach().numpy()
    for continuous in (False, True):
        network, frames = to_integer_network(model, 20 * MS, continuous), Frames.from_dense(rows)
        found = confidences(network, score(network, frames).outputs, frames.lengths)
        assert np.abs(found - wanted).mean() < 0.03 < wanted.std()


def test_the_report_draws_a_test_recording_with_its_labels(run, pictures):
    section = run.report().read_text(encoding="utf-8").split('id="timeline"')[1].split("</section>")[0]
    assert "<img " in section and all(f"<bdi>{name}</bdi>" in section for name in run.classes)


def test_a_continuous_network_computes_each_step_once(run):
    entry, report = run.results["continuous"][0], (run.path / "report.html").read_text(encoding="utf-8")
    assert entry["accuracy"] > 0.85 and entry["fit"]["fits"] and entry["lava"] == {"steps": 1000, "mismatches": 0}
    windowed = run.results["resolutions"][0]["energy"]["simulated_loihi"] / 0.2
    assert entry["windowed_power_watts"]["simulated_loihi"] == pytest.approx(windowed)
    assert entry["power_watts"]["simulated_loihi"] == pytest.approx(windowed / 2, rel=0.1)  # windows overlap by half
    assert "Running without resets" in report


@pytest.mark.parametrize("resolution", [0.1, 1, 10])
def test_no_steady_input_makes_the_leaky_readout_overflow(run, resolution):
    network = to_integer_network(load_model(run.path / "model.safetensors").model, round(20 * MS * resolution), True)
    corners = 127 * np.array(np.meshgrid(*[[-1, 0, 1]] * 3)).reshape(3, -1).T
    result = score(network, Frames.from_dense(corners[:, None].repeat(1500, 1)))
    assert result.overflows[-1] == (0, 0, 0) and network.layers[-1].weight_bits >= 5


def test_a_stream_without_resets_is_exact_in_lava(run, fedta, tmp_path, lava):
    network, file = read_netx(run.path / "export/r1-continuous.net"), tmp_path / "eager.net"
    eager = replace(network.layers[0], bias=np.full_like(network.layers[0].bias, 4095))  # it fires before any input
    write_netx(replace(network, layers=(eager, *network.layers[1:])), file)
    done = fedta("simulate", file, "--data", write_log(tmp_path / "a.csv"), "--backend", "lava", "--json")
    assert json.loads(done.stdout)["mismatches"] == 0


def test_a_changed_voltage_within_a_stream_is_a_mismatch(run):
    trace = Simulator(read_netx(run.path / "export/r1-continuous.net")).run(Frames.from_dense(np.ones((1, 9, 3))))
    other = replace(trace, history=trace.history + (np.arange(9) == 4)[:, None])
    assert (trace.differing_steps(other).tolist(), trace.mismatches(other).tolist()) == ([4], [0])


@pytest.mark.parametrize("name", FILES)
def test_pieces_of_any_size_give_the_files_timeline(run, tmp_path, name):
    log, file = write_log(tmp_path / "a.csv", rate_hz=100, seed=3), run.path / "export" / name
    lines = log.read_text().splitlines()
    log.write_text("\n".join(lines[:100] + lines[105:250] + lines[310:]))  # a short gap and a long one
    (values, seconds), results = columns_of(log), []
    for edges in ([], range(1, len(values)), np.sort(np.random.default_rng(0).integers(0, len(values), 30))):
        stream = api.Stream(file, columns=["AZ", "ay", "ax"])
        pieces = zip(np.split(values[:, ::-1], edges), np.split(seconds, edges), strict=True)
        results.append([answer for piece in pieces for answer in stream.push(*piece)] + stream.finish())
    assert results[0] == results[1] == results[2] == answers_of_file(file, log)
    assert [answer.start_seconds for answer in results[0][10:12]] == [2.0, 3.09]


@pytest.mark.parametrize("kind", ["audio", "delta", "events"])
def test_every_encoder_keeps_its_state(run, tmp_path, kind):
    network, rng = read_netx(run.path / "export/r1-continuous.net"), np.random.default_rng(0)
    encoding = replace(network.encoding, encoder=StoredEncoder(), selection=Selection(window_ns=100 * MS))
    options, data, seconds = {}, tmp_path / "a.csv", np.arange(200) / 100
    if kind == "audio":
        encoding, options, data = (
            replace(encoding, encoder=LogMelEncoder(bands=3).stored()),
            {"rate_hz": 44_100},
            tmp_path / "a.wav",
        )
        samples, seconds = (rng.normal(0, 9, (44_100, 2)) * np.arange(44_100)[:, None] ** 0.5).astype(np.int16), None
        soundfile.write(data, samples, 44_100)
    elif kind == "delta":
        first = replace(network.layers[0], weight=network.layers[0].weight[:, :2].copy())
        encoding = replace(encoding, shape=(2, 1), encoder=DeltaEncoder(("x",), (0.01,)).stored())
        network, samples = (
            replace(network, layers=(first, *network.layers[1:]), encoding=encoding),
            np.sin(9 * seconds).round(3),
        )
    else:
        samples, seconds = rng.integers(3, size=4000), np.sort(rng.integers(0, 2000, 4000)) / 1000
    if kind != "audio":
        np.savetxt(data, np.c_[seconds, samples], "%g", ",", header="t_s,x", comments="")
    write_netx(replace(network, encoding=encoding), file := tmp_path / "a.net")
    stream, edges = api.Stream(file, **options), np.sort(rng.integers(0, len(samples), 40))
    times = [None] * 41 if seconds is None else np.split(seconds, edges)
    answers = [a for piece in zip(np.split(samples, edges), times, strict=True) for a in stream.push(*piece)]
    assert answers + stream.finish() == answers_of_file(file, data) and len({a.confidence for a in answers}) > 3


@pytest.mark.parametrize("name", ["r1.net", "r1-continuous.net"])
def test_memory_does_not_grow(run, name):
    stream, sizes = api.Stream(run.path / "export" / name, rate_hz=50), []
    noise = np.resize([0.1, -0.1], 50)
    second = {"ax": 9.8 + noise, "ay": np.r_[np.nan, noise[1:]], "az": noise, "battery": ["low"] * 50}
    tracemalloc.start()
    for _ in range(3):
        labels = {answer.label for _ in range(40) for answer in stream.push(second)}
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert labels == {"lie"} and not stream.overflows and sizes[2] - sizes[1] < 40 * 50 * 8


def test_a_stream_invents_no_signal(run, tmp_path, caplog):
    values, seconds = columns_of(write_log(tmp_path / "a.csv"))

    def answers(values, seconds):
        return api.Stream(run.path / "export/r1.net", columns=["ax", "ay", "az"]).push(values, seconds)

    whole, later = answers(values, seconds), np.arange(300)[:, None] >= 100
    assert answers(values, np.rint(seconds * 1000).astype("datetime64[ms]")) == whole and not caplog.text
    assert answers(np.where(later, np.nan, values), seconds) == whole[:8]
    assert len(answers(values, seconds + 60 * (np.arange(300) > 0))) == len(whole)
    assert not answers(values, seconds * 1000) and "times are in seconds" in caplog.text
    assert answers(np.where(later & [0, 1, 0], np.nan, values), seconds) == whole[:8]
    assert "ay has stopped" in caplog.text


def test_frames_and_silent_events_get_answers(run, fedta, tmp_path):
    network = read_netx(run.path / "export/r1.net")
    encoding = replace(network.encoding, encoder=StoredEncoder(), selection=Selection())
    write_netx(replace(network, encoding=encoding), file := tmp_path / "counts.net")
    stream = api.Stream(file)
    assert not stream.push([0] * 9, [0.01] * 9)
    answers = stream.push([], 1.0)
    np.save(tmp_path / "frames.npy", np.pad([[9, 0, 0]], ((0, 49), (0, 0))))
    assert answers == answers_of_file(file, tmp_path / "frames.npy") and len(answers) == 4


def test_a_timeline_takes_labels_that_training_had_elsewhere(run, fedta, tmp_path):
    (tmp_path / "a.txt").write_text("0\t1\tlie\n1\t2\tsit\n")
    arguments = run.path / "export/r1.net", write_log(tmp_path / "a.csv"), tmp_path / "t.csv"
    assert "55.6% on 9 samples" in timeline(fedta, *arguments, "--intervals", "*.txt")[1].stdout


def test_a_stream_names_bad_input(run):
    file = run.path / "export/r1.net"
    named = api.Stream(file, columns=["ax", "ay", "az"])
    named.push([[0, 0, 0]] * 2, [5, 5.02])
    for push, words in (
        (lambda: api.Stream(file, rate_hz=50).push(np.zeros((2, 3))), "name the array's columns"),
        (lambda: named.push({"ax": 1, "ay": 2}, 6), "needs the column az"),
        (lambda: named.push(np.zeros((3, 2)), [6, 7, 8]), r"need \[sample, 3\]"),
        (lambda: named.push([1, 2, 3]), "give each sample's time"),
        (lambda: named.push([1, 2, 3], [6, 7]), "one time for each sample"),
        (lambda: named.push(["a", 2, 3], 6), "must be numbers"),
        (lambda: named.push([1, 2, 3], 1), "time goes back to 1.0 s"),
    ):
        with pytest.raises(InputError, match=words):
            push()


def test_the_example_follows_a_growing_log_without_torch(run, tmp_path):
    text, log = write_log(tmp_path / "whole.csv").read_text(), tmp_path / "log.csv"
    log.write_text(text[:2001])
    example, network = ROOT / "examples/follow_log.py", run.path / "export/r1-continuous.net"
    script = (
        f"import runpy, sys; runpy.run_path({str(example)!r}, run_name='__main__'); sys.exit('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, network, log, "--idle", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        with log.open("a") as file:
            file.write(text[2001:])
        lines = [first, *process.stdout]
    wanted = answers_of_file(network, log)
    assert process.returncode == 0 and [line.split()[2] for line in lines] == [label for _, _, label, _ in wanted]


def test_a_long_recording_does_not_get_one_class_in_silence(run, fedta, tmp_path, caplog):
    network, log = read_netx(run.path / "export/r1.net"), write_log(tmp_path / "a.csv", seconds=8)
    log.write_text(re.sub(r",[a-z]+\n", "\n", log.read_text()))
    clips, old = replace(network.encoding, selection=Selection()), {"typical_ns": None, "longest_ns": None}
    for encoding in (clips, replace(clips, duration_ns=400 * MS), replace(clips, **old)):
        write_netx(replace(network, encoding=encoding, output=Output()), file := tmp_path / "clips.net")
        done = fedta("simulate", file, "--data", log)
        assert len(done.stdout.split()) == 1 and "--timeline" in done.stderr
    rows, done = timeline(fedta, file, log, tmp_path / "t.csv", "--window", "1s")
    assert (
        len(rows) == 47
        and rows[-1]["label"] == "stand"
        and not rows[0]["confidence"]
        and "no confidence" in done.stderr
    )
    run.predict(log, 1)
    assert "--timeline" in caplog.text + fedta("simulate", run.path / "export/r1.net", "--data", log).stderr


def test_calibration_takes_one_continuous_recording(run, fedta, tmp_path):
    copy, log = shutil.copytree(run.path, tmp_path / "run"), write_log(tmp_path / "a.csv", seconds=8)
    log.write_text(log.read_text().replace(",sit", ",").replace(",stand", ","))
    done = fedta("export", copy, "--resolution", 2, "--calibrate", log)
    assert "on 119 samples" in done.stderr and "one-sided" not in done.stderr
    assert api.load(copy).results["other_resolutions"][0]["accuracy"]["quantized"] > 0.9
