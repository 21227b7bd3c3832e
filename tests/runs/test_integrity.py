"""What is on record stays true of the files: through stops, full disks, damage, and data that change."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import fedta as api
from fedta.runs.folder import RunFolder
from fedta.stages import train as train_stage
from fedta.stages.export import ExportOptions, export_netx
from fedta_export import atomic, read_netx


@pytest.fixture(scope="module")
def exported(small_config, tmp_path_factory):
    settings = {"federation.resolutions": [4], "federation.rounds": 1}
    return api.run(small_config, tmp_path_factory.mktemp("exported"), settings=settings).path


@pytest.fixture
def folder(exported, tmp_path):
    return RunFolder(shutil.copytree(exported, tmp_path / "run"))


def assert_entries_describe_their_files(folder):
    for entry in folder.read_results().entries:
        if entry.fit or entry.lava or entry.accuracy.quantized is not None:
            file = folder.export_file(entry.resolution)
            assert entry.sha256 == sha256(file.read_bytes()).hexdigest()
            assert (len(np.unique(read_netx(file).layers[0].weight)) <= 4) == (entry.weight_bits == 2)


def test_a_runs_own_export_reuses_its_data_and_scores_and_equals_a_later_one(small_config, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr("fedta.stages.export.open_data")
        patch.delattr("fedta.stages.export_file.float_entry")
        run = api.run(small_config, tmp_path, settings={"federation.resolutions": [2, 4], "federation.rounds": 1})
    at_once = run.results
    export_netx(RunFolder(run.path), ExportOptions())
    assert run.results == at_once


def test_an_export_that_is_stopped_at_any_write_leaves_true_entries(exported, tmp_path, monkeypatch):
    whole, outcomes = atomic.rename, set()
    for stop in range(1, 8):
        folder, writes = RunFolder(shutil.copytree(exported, tmp_path / str(stop))), iter(range(1, 99))

        def interrupted(source, target, stop=stop, writes=writes):
            if next(writes) == stop:
                raise KeyboardInterrupt
            whole(source, target)

        monkeypatch.setattr(atomic, "rename", interrupted)
        with pytest.raises(KeyboardInterrupt):
            export_netx(folder, ExportOptions(overrides={"export.weight_bits": 2}))
        assert_entries_describe_their_files(folder)
        outcomes.add((folder.read_results().entries[0].weight_bits, folder.read_config().export.weight_bits))
    assert outcomes == {(8, 8), (None, 8), (2, 8), (2, 2)}


def test_two_exports_at_once_lose_no_entry(folder):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda resolution: export_netx(folder, ExportOptions([resolution])), (3, 5)))
    assert [entry.resolution for entry in folder.read_results().entries if entry.lava] == [3, 4, 5]
    assert_entries_describe_their_files(folder)


@pytest.mark.parametrize("options", [[], ["--continuous"], ["--format=nir"]])
def test_a_full_disk_gives_one_line_and_keeps_the_files(folder, fedta, options):
    resource = pytest.importorskip("resource")
    before = {path: path.read_bytes() for path in folder.path.rglob("*.*")}
    (folder.path / "export/.unfinished-12345678.r4.net").write_bytes(b"left by a kill")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        done = fedta("export", folder.path, *options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (line,) = (line for line in done.stderr.splitlines() if "has delays" not in line)  # a warning about NIR
    assert done.returncode == 1 and line.startswith(f"Error: {folder.path / 'export/r4'}") and "too large" in line
    assert {path: path.read_bytes() for path in folder.path.rglob("*.*")} == before


def stopped_after_a_round(fedta, monkeypatch, *arguments):
    def save_and_stop(*saved, save=train_stage.save_checkpoint):
        save(*saved)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(train_stage, "save_checkpoint", save_and_stop)
        assert fedta(*arguments).returncode
    return lambda: fedta(*arguments, "--resume")


@pytest.mark.parametrize("part", ["tensors", "header"])
def test_a_damaged_checkpoint_is_refused(small_config, fedta, monkeypatch, tmp_path, part):
    resume = stopped_after_a_round(fedta, monkeypatch, "train", small_config, "--out", tmp_path)
    with safe_open(file := tmp_path / "checkpoint.safetensors", "pt") as opened:
        header = json.loads(opened.metadata()["fedta"]) | ({"rounds": 2} if part == "header" else {})
    tensors = {name: value * (part != "tensors" or "weight" not in name) for name, value in load_file(file).items()}
    save_file(tensors, file, {"fedta": json.dumps(header)})
    done = resume()
    assert done.returncode == 2 and "checkpoint.safetensors is damaged" in done.stderr and "checksum" in done.stderr


def swap_classes(root):
    for old, new in (("a", "x"), ("b", "a"), ("x", "b")):
        (root / "train" / old).rename(root / "train" / new)


def rename_a_column(root):
    for path in root.rglob("*.csv"):
        path.write_text(path.read_text().replace("ay", "az"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (swap_classes, "the data have changed"),
        (lambda root: (root / "train/a/0.csv").unlink(), "there are 19 samples, and there were 20"),
        (lambda root: shutil.copy(root / "train/b/1.csv", root / "train/b/0.csv"), "1 of 20 samples are other ones"),
        (rename_a_column, "their columns are ax, az, and were ax, ay"),
    ],
)
def test_resuming_notices_other_data(fedta, monkeypatch, tmp_path, change, words):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for path in (
        Path(f"data/{split}/{name}/{n}.csv") for split in ("train", "test") for name in "ab" for n in range(10)
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = np.c_[np.arange(30) / 100, rng.normal(size=(30, 2))]
        np.savetxt(path, rows, "%.3f", ",", header="time_s,ax,ay", comments="")
    Path("c.toml").write_text(
        '[data]\nsource = "signals"\npath = "data"\nvalidation = 0\n[model]\nhidden = [8]\n'
        "[federation]\nresolutions = [1]\nrounds = 2\nlocal_epochs = 1\n"
    )
    resume = stopped_after_a_round(fedta, monkeypatch, "train", "c.toml", "--out", "run")
    shutil.copytree("data", "kept")
    change(Path("data"))
    done = resume()
    assert done.returncode == 2 and words in done.stderr and "data.columns" not in done.stderr
    shutil.rmtree("data")
    Path("kept").rename("data")
    assert resume().returncode == 0
