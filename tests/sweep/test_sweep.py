import csv
import json
import os
from itertools import product
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import pytest

from fedta import InputError
from fedta.config import load_config, schema
from fedta.runs.folder import RunFolder
from fedta.stages.train import train
from fedta.sweep import jobs, run
from fedta.sweep.jobs import jobs_of
from fedta.sweep.spec import load_sweep


@pytest.fixture
def sweep_file(small_config, tmp_path):
    def write(text):
        header = f"base = {json.dumps(str(small_config))}\n"
        (tmp_path / "grid.toml").write_text(
            f"{header}{text}\n[set.federation]\nrounds = 1\nlocal_epochs = 1\n", "utf-8"
        )
        return tmp_path / "grid.toml"

    return write


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def runs_of(sweep, **labels):
    cells = [cell for cell in sweep.cells if labels.items() <= cell.labels.items()]
    return {job.run_name for cell in cells for job in jobs_of(cell)}


def test_the_presets_train_once_what_they_can():
    table = load_sweep("table1", seeds=1)
    assert len(table.cells) == 6 * (10 + 4 * 2)
    methods = ["FedAvg", "FedTA-Δ", "FedTA-Int", "FedTA-Eul", "alone", "pooled"]
    assert [len(runs_of(table, scenario="B", method=method)) for method in methods] == [4, 2, 6, 6, 60, 12]
    assert runs_of(table, scenario="A", method="pooled") == runs_of(table, scenario="B", method="pooled")
    assert runs_of(load_sweep("figure3", seeds=1)) < runs_of(table)
    figure = load_sweep("figure4", seeds=1)
    assert (len(figure.cells), len(runs_of(figure))) == (9 * 16, 3 * (4 + 10 + 10))


@pytest.mark.parametrize(
    ("neuron", "rule", "when"), [("lif", "integral", "end"), ("delta-ssm", "delta", "round"), ("ssm", "none", "round")]
)
def test_a_shared_run_scores_as_its_own_would(fedta, sweep_file, small_config, tmp_path, neuron, rule, when):
    federation = {
        "resolutions": [4],
        "server_resolution": 1,
        "adaptation": rule,
        "adapt_when": when,
        "norm": "averaged",
    }
    settings = {f"federation.{key}": value for key, value in federation.items()} | {"model.neuron": neuron}
    options = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    assert fedta("sweep", sweep_file(""), "--out", tmp_path, *options).returncode == 0
    config = load_config(small_config, settings | {"federation.rounds": 1, "federation.local_epochs": 1})
    alone = train(config, RunFolder(tmp_path / "alone"), "cpu").resolutions
    assert [float(row["accuracy"]) for row in rows_of(tmp_path / "grid.csv")] == [e.accuracy.float for e in alone]


def test_shards_failures_and_resuming(fedta, sweep_file, tmp_path, monkeypatch):
    path, trained = sweep_file("seeds = [0, 1]\n[grid]\nmodel.hidden = [[8], [9]]"), []

    def flaky(config, *rest, **options):
        trained.append((config.model.hidden, config.seed))
        if len(trained) == 1:
            raise MemoryError("no room")
        return train(config, *rest, **options)

    monkeypatch.setattr(run, "train", flaky)
    first = fedta("sweep", path, "--out", tmp_path, "--shard", "1/2")
    assert first.returncode == 1 and "(1 of 2 seeds)" in first.stdout and "waiting" in first.stdout
    rows = rows_of(tmp_path / "grid.csv")
    assert [row["status"] for row in rows[::3]] == ["failed", "done", "waiting", "waiting"]
    assert rows[0]["error"] == "MemoryError: no room"

    assert fedta("sweep", path, "--out", tmp_path, "--shard", "2/2").returncode == 0
    last = fedta("sweep", path, "--out", tmp_path)
    assert last.returncode == 0 and trained == [([8], 0), ([8], 1), ([9], 0), ([9], 1), ([8], 0)]
    values = [100 * float(row["accuracy"]) for row in rows_of(tmp_path / "grid.csv")[6::3]]
    assert f"| \\[9\\] | {mean(values):.1f} ± {stdev(values):.1f} |" in last.stdout
    assert (tmp_path / "grid.md").read_text("utf-8") == last.stdout


@pytest.mark.parametrize("plot", ["bars", "cost", "lines"])
def test_baselines_plots_and_labels_that_stay_text(fedta, sweep_file, tmp_path, plot):
    text = f'plot = "{plot}"\nmetric = "validation"\nscore = "server"\nrows = []\n[grid.n]\nx = {{}}\n[grid.who]\n'
    path = sweep_file(text + "'=1|$^$' = { baseline = 'alone' }\npooled = { baseline = 'pooled' }")
    done = fedta("sweep", path, "--out", tmp_path)
    assert done.returncode == 0 and r"=1\|\$^\$" in done.stdout
    rows = rows_of(tmp_path / "grid.csv")
    assert rows[0]["who"] == "'=1|$^$" and (tmp_path / "grid.png").read_bytes().startswith(b"\x89PNG")
    results = [RunFolder(tmp_path / row["runs"]).read_results() for row in rows]
    clients = [[(c.resolution, c.samples) for c in each.training_cost.clients] for each in results]
    assert clients == [[(2, 27)], [(2, 81)]]
    assert [float(row["accuracy"]) for row in rows] == [each.rounds[-1].validation["2"] for each in results]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[grid]\nmodel.hiden = [[4]]", "did you mean model.hidden"),
        ("[grid]\nfederation.adaptation = ['none', 'eular']", "must be one of"),
        ("[grid]\nmodel.dropout = 0.5", "must be a list"),
        ("[grid]\nseed = [1]", "write seeds"),
        ("rows = ['size']", "the axes are resolution"),
        ("metric = 'quantized'\n[grid]\nmodel.neuron = ['ssm']", "needs a spiking neuron"),
    ],
)
def test_a_bad_sweep_is_named(sweep_file, text, message):
    with pytest.raises(InputError, match=message):
        load_sweep(str(sweep_file(text)))


@pytest.mark.parametrize("options", [["--shard", "0/2"], ["--set", "data.path=missing.npz"], ["--set", "seed=3"]])
def test_bad_options_write_nothing(fedta, sweep_file, tmp_path, options):
    assert fedta("sweep", sweep_file(""), "--out", tmp_path / "out", *options).returncode == 2
    assert not (tmp_path / "out").exists()


def test_runs_follow_their_data(fedta, sweep_file, tmp_path, arrays):
    def runs_after(name, **changes):
        np.savez(tmp_path / name, **arrays | changes)
        assert (
            fedta("sweep", sweep_file(""), "--out", tmp_path, "--set", f"data.path={tmp_path / name}").returncode == 0
        )
        return len(list((tmp_path / "runs").iterdir()))

    assert [runs_after("a.npz"), runs_after("moved.npz"), runs_after("a.npz", y_test=arrays["y_test"][::-1])] == [
        1,
        1,
        2,
    ]
    assert fedta("sweep", sweep_file(""), "--out", tmp_path, "--set", "model.conv=[{pool=2}]").returncode == 2


def test_a_file_in_a_subfolder_that_is_edited_to_the_same_size_gets_a_new_run(fedta, sweep_file, tmp_path):
    for split, label, n in product(("train", "test"), "ab", range(5)):
        (recording := tmp_path / f"data/{split}/{label}/{n}.csv").parent.mkdir(parents=True, exist_ok=True)
        recording.write_text("t_ms,channel\n" + "".join(f"{10 * t + n},{'ab'.index(label)}\n" for t in range(9)))
    path = sweep_file("[set.data]\nsource = 'events'\npath = 'data'")
    for expected in ("1 are to do", "0 are to do"):
        assert expected in fedta("sweep", path, "--out", tmp_path / "out").stderr
    recording.write_text(recording.read_text().replace(",1", ",0"))
    assert "1 are to do" in fedta("sweep", path, "--out", tmp_path / "out").stderr


def test_a_new_default_or_version_trains_again(fedta, sweep_file, tmp_path, monkeypatch):
    path = sweep_file("score = 'server'")
    assert fedta("sweep", path, "--out", tmp_path).returncode == 0
    monkeypatch.setattr(schema, "CHANNEL_JITTER", 0.01)
    assert "waiting" in fedta("sweep", path, "--out", tmp_path, "--shard", "2/2").stdout
    assert "augment.channel_jitter = 0.06, which is now 0.01" in fedta("sweep", path, "--out", tmp_path).stderr
    (config,) = tmp_path.glob("runs/*/config.toml")
    assert load_config(config).augment.channel_jitter == 0.01
    assert "0 are to do" in fedta("sweep", path, "--out", tmp_path).stderr

    results = RunFolder(config.parent).read_results()
    results.environment.fedta = "0.9"
    RunFolder(config.parent).write_results(results)
    done = fedta("sweep", path, "--out", tmp_path)
    assert done.returncode == 0 and "trained by fedta 0.9" in done.stderr and "waiting" not in done.stdout
    assert len(list(tmp_path.glob("outdated/*/model.safetensors"))) == 2


def test_a_private_run_is_never_trained_again_silently(fedta, sweep_file, tmp_path, monkeypatch, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    path = sweep_file("score = 'server'\n[set]\nprivacy.epsilon = 50\ndata.path = 'a.npz'")
    assert fedta("sweep", path, "--out", tmp_path).returncode == 0
    (model,) = tmp_path.glob("runs/*/model.safetensors")
    before = model.read_bytes()
    monkeypatch.setattr(jobs, "VERSION", "99")
    done = fedta("sweep", path, "--out", tmp_path)
    assert "0 are to do" in done.stderr and "the model is from fedta" in done.stdout

    config = model.with_name("config.toml")  # as if the run had begun under another default
    stored = config.read_text("utf-8")
    config.write_text(stored.replace("beta2 = 0.99", "beta2 = 0.5"), "utf-8")
    done = fedta("sweep", path, "--out", tmp_path)
    assert done.returncode == 1 and "failed" in done.stdout and "would spend its privacy budget again" in done.stderr

    config.write_text(stored, "utf-8")
    os.utime(tmp_path / "a.npz", (0, 0))
    done = fedta("sweep", path, "--out", tmp_path)
    assert done.returncode == 2 and "the data have another date" in done.stderr
    assert [path.read_bytes() for path in tmp_path.glob("runs/*/model.safetensors")] == [before]


def test_a_private_run_of_an_earlier_release_is_not_repeated_by_the_new_default(fedta, sweep_file, tmp_path, any_noise):
    path, old = sweep_file("score = 'server'\n[set]\nprivacy.epsilon = 50"), ("--set", "privacy.trains=all")
    assert fedta("sweep", path, "--out", tmp_path, *old).returncode == 0
    (config,) = tmp_path.glob("runs/*/config.toml")
    config.write_text(config.read_text("utf-8").replace('trains = "all"', ""), "utf-8")
    done = fedta("sweep", path, "--out", tmp_path)
    assert done.returncode == 2 and 'set privacy.trains = "all"' in done.stderr
    assert "0 are to do" in fedta("sweep", path, "--out", tmp_path, *old).stderr


def test_each_budget_trains_its_own_run_once(fedta, sweep_file, tmp_path):
    path = sweep_file('[grid]\nexport.size = ["500B", "950B"]\n')
    assert fedta("sweep", path, "--out", tmp_path / "out").returncode == 0
    found = [job for cell in load_sweep(str(path)).cells for job in jobs_of(cell)]
    assert {job.folder(tmp_path / "out").read_config().export.weight_bits for job in found} == {4, 7}
    assert not any(job.is_outdated(tmp_path / "out") for job in found)


def test_only_narrows_an_axis():
    narrow = load_sweep("table1", seeds=1, only=["scenario=A", "method=FedAvg, FedTA-Δ", "neuron=Δ-LIF"])
    assert len(narrow.cells) == 3 * 2 and runs_of(narrow) < runs_of(load_sweep("table1", seeds=1))
    for entry, message in (("senario=A", "the axes are scenario"), ("scenario=C", "the labels of scenario are A, B")):
        with pytest.raises(InputError, match=message):
            load_sweep("table1", only=[entry])


@pytest.mark.parametrize("name", ["headline", "cures", "ablation"])
def test_the_sweeps_behind_the_results_load(name):
    sweep = load_sweep(str(Path(__file__).parents[2] / f"benchmarks/accuracy/{name}.toml"))
    ours = [cell for cell in sweep.cells if cell.config.model.neuron in ("reset-free", "loihi")]
    assert sweep.cells and all((cell.metric == "quantized") == (cell in ours) for cell in sweep.cells)


def run_names(tmp_path, grid):
    (path := tmp_path / "a.toml").write_text(f'base = "demo"\n[grid]\n{grid}')
    return list(dict.fromkeys(job.run_name for cell in load_sweep(str(path)).cells for job in jobs_of(cell)))


def test_a_private_run_of_the_first_release_keeps_its_name(tmp_path):
    grid = "privacy.epsilon = [15]\nprivacy.trains = ['all']"
    assert run_names(tmp_path, grid) == ["a41aef0c9c31"]  # or it would spend its budget again


@pytest.mark.parametrize(("neuron", "runs"), [("reset-free", 2), ("loihi", 1)])
def test_rules_share_a_run_only_if_nothing_is_adapted(tmp_path, neuron, runs):
    grid = f'model.neuron = ["{neuron}"]\nfederation.resolutions = [[1]]\nfederation.adaptation = ["delta", "none"]'
    assert len(run_names(tmp_path, grid)) == runs
