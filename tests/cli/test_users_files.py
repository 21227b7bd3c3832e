"""No command replaces or deletes a file that fedta did not write, and every command can be repeated."""

from io import BytesIO
from pathlib import Path

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure

import fedta as api

SIMULATE = "simulate run/export/r1.net --data logs/e/log.csv --samples 4"
TIMELINE = f"{SIMULATE} --timeline t.csv"
TAF = "taf base.toml --out out --steps 1 --samples 2"
SWEEP = "sweep sweep.toml --out out"
TRAIN = "train logs.toml --out out"

pytestmark = pytest.mark.usefixtures("project")


def put_users_file(name):
    """Write a sound file of the format that its name asks for, as another program would."""
    path, content = Path(name), BytesIO()
    if path.suffix == ".npy":
        np.save(content, np.ones((9, 3), np.int32))
    elif path.suffix == ".npz":
        np.savez(content, x=np.ones(3))
    elif path.suffix in (".png", ".svg", ".pdf"):
        Figure((1, 1)).savefig(content, format=path.suffix[1:])
    elif path.suffix in (".net", ".nir"):
        with h5py.File(content, "w") as file:
            file["layer/0/type"] = "dense"
    elif path.suffix == ".toml":
        content.write(Path("base.toml").read_bytes())
    else:
        content.write(b"\nsample,step,ax\n0,0,1.5\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.getvalue())


def all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{SIMULATE} --output mine.csv", "mine.csv"),
        (f"{SIMULATE} --output mine.npy", "mine.npy"),
        (TIMELINE, "t.csv"),
        *((f"{TIMELINE} --plot mine.{kind}", f"mine.{kind}") for kind in ("png", "svg", "pdf")),
        *((TAF, f"out/taf.{kind}") for kind in ("csv", "png")),
        *((SWEEP, f"out/sweep.{kind}") for kind in ("csv", "md", "png")),
        ("report run", "run/report.html"),
        *(("export run", f"run/{name}") for name in ("report.html", "export/r1.net", "rasters/r1.npz")),
        ("export run --continuous", "run/export/r1-continuous.net"),
        ("export run --format nir", "run/export/r1.nir"),
        ("export run --calibrate logs", "run/calibrated/r1.safetensors"),
        *((TRAIN, f"out/{name}") for name in ("config.toml", "results.json", "report.html", "model.safetensors")),
        *((TRAIN, f"out/{name}") for name in ("start.safetensors", "fingerprints.npz")),
        ("invite watch --address localhost", "watch.invite"),
        ("invite watch --address localhost --keys .", ".gitignore"),
    ],
)
def test_a_users_file_is_kept_and_nothing_is_written(fedta, command, name):
    put_users_file(name)
    before = all_files()
    done = fedta(*command.split())
    assert done.returncode == 2 and Path(name).name in done.stderr and "--resume" not in done.stderr
    assert all_files() == before


def test_the_api_keeps_them_too():
    for name in ("run/report.html", "out/config.toml", "out/model.safetensors"):
        put_users_file(name)
    before, run = all_files(), api.load("run")
    for call, words in (
        (run.report, "is no report from fedta"),
        (lambda: run.export(1), "is no report from fedta"),
        (lambda: api.run("base.toml", "out", resume=True), "would replace your config.toml"),
    ):
        with pytest.raises(api.InputError, match=words):
            call()
    assert all_files() == before


@pytest.mark.parametrize(
    "command",
    [
        f"{TIMELINE} --output out.csv --plot out.svg",
        f"{TIMELINE} --output out.npy --plot out.pdf",
        TAF,
        "report run",
        "export run --format nir",
    ],
)
def test_a_command_replaces_its_own_output(fedta, command):
    for _ in range(2):
        done = fedta(*command.split())
        assert done.returncode == 0, done.stderr


def test_a_marked_array_is_a_plain_one(fedta):
    for name in ("out.npy", "out.csv"):
        fedta(*SIMULATE.split(), "--output", name)
    table = np.loadtxt("out.csv", delimiter=",", skiprows=1)
    for mode in (None, "r"):
        np.testing.assert_array_equal(np.load("out.npy", mode), table[:, 2:].reshape(4, 10, -1))


def test_an_empty_file_holds_nothing_to_lose(fedta):
    Path("t.csv").touch()
    assert fedta(*TIMELINE.split()).returncode == 0 and len(Path("t.csv").read_text().splitlines()) == 5


@pytest.mark.parametrize("target", ["logs/a/log.csv", "missing.csv"])
def test_a_link_is_kept(fedta, target):
    Path("t.csv").symlink_to(target)
    assert "is a link" in fedta(*TIMELINE.split()).stderr and Path("t.csv").is_symlink()


def test_an_output_is_no_other_output_and_no_input(fedta):
    assert "a file of their own" in fedta(*TIMELINE.split(), "--output", "t.csv").stderr
    assert fedta(*TIMELINE.split()).returncode == 0
    assert "a file of the input" in fedta(*TIMELINE.split(), "--intervals", "t.csv").stderr


def test_files_named_like_a_lock_or_a_leftover_are_kept(fedta):
    names = "run/.lock", "run/.unfinished-notes.txt"
    for name in names:
        Path(name).write_text("mine")
    assert fedta("report", "run").returncode == 0
    assert [Path(name).read_text() for name in names] == ["mine", "mine"]


def test_a_server_replaces_only_its_own_certificate():
    from fedta.remote.protocol.keys import Keys

    keys = Keys(Path("keys"))
    first = keys.certify(["localhost"]).read_bytes()
    assert keys.certify(["localhost"]).read_bytes() != first
    Path("keys/server.pem").write_text("mine")
    with pytest.raises(api.InputError, match="so it is kept"):
        keys.certify(["localhost"])
    assert Path("keys/server.pem").read_text() == "mine"
