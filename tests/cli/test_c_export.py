"""`fedta export --target c`, as a user meets it: the folder, its example, the check and the verdict."""

import json
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pytest

import fedta as api
from fedta.config import Config
from fedta.data.rates import nominal_rate_hz
from fedta.model.global_model import CPU
from fedta.report import page
from fedta.report.page import _page as whole_page
from fedta.stages.prepare import column_order, prepare
from fedta.targets.c import cortex, target
from fedta.targets.c.project import identifier, title_of
from fedta_export import read_netx, write_netx
from fedta_sim import Simulator
from tests.support.logs import CONTINUOUS, write_log
from tests.support.networks import random_case

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ("cc", "make"))), reason="needs cc and make")
FIXTURES = Path(__file__).parents[1] / "fixtures/format-2"
STRICT = "-Wall -Wextra -Werror -pedantic"
FOLDER = Path("run/export/r1-c")
ARDUINO = """
#include <stdio.h>
static struct { void begin(long) {} void println(const char *text) { puts(text); } } Serial;
enum { A0 };
static unsigned long now;
static unsigned long micros() { return now; }
static int analogRead(int) { return 1; }
void setup(), loop();
int main() { for (setup(); now < 1100000; now += 1000) loop(); }
"""


@pytest.fixture(autouse=True)
def quick(project, monkeypatch):
    monkeypatch.setattr(page, "_page", lambda *_: "<!doctype html>\n<title>: fedta report</title>")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(target, "measured_flash", lambda *_: None)


@pytest.fixture
def no_compiler(quick, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")


def made(folder):
    subprocess.run(["make", "-s", "-C", folder, f"CFLAGS={STRICT}"], check=True)
    return lambda text: subprocess.run([Path(folder, "classify")], input=text.encode(), capture_output=True)


def lines(rows, end="\n"):
    return end.join(",".join(map(str, row)) for row in np.asarray(rows).tolist())


def reasons():
    return " ".join(api.load("run").results["verdict"]["reasons"])


def test_a_run_becomes_a_program_that_answers_as_its_netx_file(fedta):
    stored = Path("run/export/r1.net").read_bytes()
    done = fedta("export", "run", "--target", "c")
    assert Path("run/export/r1.net").read_bytes() == stored
    (entry,) = api.load("run").results["c_exports"]
    assert done.returncode == 0 and "equals the encoder and the simulator" in done.stdout
    assert (entry["rate_hz"], entry["input"], entry["check"]["silent_layers"]) == (40, "test", [])
    assert "r1-c" not in reasons() and "**40 Hz**" in (FOLDER / "README.md").read_text("utf-8")

    rows = np.loadtxt("logs/e/log.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    stream = api.Stream("run/export/r1.net", columns=["x", "y"], rate_hz=40)
    wanted = [answer.label for answer in stream.push(rows) + stream.finish()]
    classify = made(FOLDER)
    assert len(set(wanted)) > 1 and entry["check"]["answers"] == len(wanted)
    for text in (lines(rows) + "\n\n", "\ufeff" + lines(rows, "\r\n")):
        assert classify(text).stdout.decode().split() == wanted
    for text, fault in (
        ("1,2\n3\n", b"line 2: it has 1 values"),
        ("x,y\n", b"line 1"),
        ("1,2\n1,2\n1,2e\n", b"line 3"),
    ):
        refused = classify(text)
        assert (refused.returncode, refused.stdout) == (2, b"") and fault in refused.stderr


def test_rows_keep_the_order_of_the_training_files(monkeypatch):
    monkeypatch.setattr("fedta.stages.export.trial_steps", lambda *_: [])
    for log in (write_log(Path(f"own/p{n}/0.csv"), seed=n) for n in range(3)):
        log.write_text(log.read_text().replace("ax,ay,az", "up,aft,side"))
    data = CONTINUOUS | {"path": "own", "test_people": ["p2"], "encoder": "value"}
    training = {"resolutions": [1], "rounds": 2, "local_epochs": 3}
    run = api.run({"data": data, "model": {"hidden": [12]}, "federation": training}, "own-run", export=False)
    classify, rows = made(run.export(1, target="c")), np.loadtxt(log, delimiter=",", skiprows=1, usecols=(0, 1, 2))
    stream = api.Stream("own-run/export/r1.net", columns=["up", "aft", "side"], rate_hz=50)
    wanted = [answer.label for answer in stream.push(rows) + stream.finish()]
    assert stream.columns == ("aft", "side", "up") and run.results["c_exports"][0]["columns"] == ["up", "aft", "side"]
    assert classify(lines(rows)).stdout.decode().split() == wanted and len(set(wanted)) == 3

    for stated, order in (
        (["*"], ("up", "aft", "side")),
        (list(stream.columns), ("up", "aft", "side")),  # as in the run's config.toml
        (["side", "up", "aft"], ()),
    ):
        config = Config.model_validate({"data": data | {"columns": stated}, "federation": training})
        assert column_order(prepare(config, CPU), stated) == order


def test_the_folder_is_an_arduino_library_and_a_cmake_project(fedta, no_compiler, monkeypatch):
    if not all(map(shutil.which, ("c++", "cmake"))):
        pytest.skip("needs c++ and cmake")
    assert fedta("export", "run/export/r1-continuous.net", "--target", "c", "--rate-hz", 40).returncode == 0
    monkeypatch.delenv("CC")
    folder, name = Path("run/export/r1-continuous-c"), "run_r1_continuous"
    assert f"includes={name}.h" in (folder / "library.properties").read_text()
    Path("Arduino.h").write_text(ARDUINO)
    Path("sketch.cpp").write_text(f'#include "Arduino.h"\n#include "{folder}/examples/Classify/Classify.ino"\n')
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nset(CMAKE_C_COMPILER_WORKS 1)\nset(CMAKE_CXX_COMPILER_WORKS 1)\n"
        f"project(board C CXX)\nadd_compile_options({STRICT})\nadd_subdirectory({folder})\n"
        f"add_executable(sketch sketch.cpp)\ntarget_link_libraries(sketch PRIVATE {name})\n"
    )
    for command in ("cmake -B build", "cmake --build build"):
        subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
    printed = subprocess.run(["build/sketch"], capture_output=True, text=True).stdout.split()
    assert len(printed) == 3 and set(printed) <= set(api.load("run").classes)  # at 0.5, 0.75 and 1 s


def test_whole_recordings_of_frames_or_events_with_any_class_names(fedta):
    network, frames = random_case(0, "axonal")
    network = replace(network, classes=('*/ "a" \\ ??/ %s', "<b>|`é`", "$(x) {{ y }}"))
    write_netx(network, Path("9 lives.net"))
    assert "synthetic recordings" in fedta("export", "9 lives.net", "--format", "c").stdout
    samples, classify = [frames.sample(n) for n in range(len(frames))], made("9 lives-c")
    for sample in samples:
        sample[-1, 0] += 1  # events end with the last one
    frames = frames.from_rows(np.concatenate(samples), frames.lengths)
    wanted = [network.classes[n] for n in Simulator(network).run(frames).predictions(network)]
    events = [np.repeat(np.argwhere(sample) * [10_000, 1], sample[sample > 0], axis=0) for sample in samples]
    for recordings in (samples, events):
        assert classify("\n\n".join(map(lines, recordings))).stdout.decode().splitlines() == wanted
    assert b"line 2: times" in classify("5,0\n4,0").stderr
    readme = Path("9 lives-c/README.md").read_text("utf-8")
    assert "<b>" not in readme and all(name in unescape(readme) for name in network.classes)


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("FEDTA_TRACE(1, neuron, 1)", "FEDTA_TRACE(1, neuron / 2, 1)", "layer 1's spikes"),
        ("_row_offsets[column]", "_row_offsets[0]", "the encoder's output"),
    ],
)
def test_the_check_can_fail(fedta, monkeypatch, right, wrong, fault):
    def spoilt(*arguments):
        sources = whole(*arguments)
        return replace(sources, files={name: text.replace(right, wrong) for name, text in sources.files.items()})

    whole = target.c_sources
    monkeypatch.setattr(target, "c_sources", spoilt)
    done = fedta("export", "run/export/r1.net", "--target", "c", "--rate-hz", 40)
    assert done.returncode == 1 and fault in done.stderr and not FOLDER.exists()


def test_the_verdict_knows_an_unchecked_export_a_budget_and_a_later_network(fedta, no_compiler, monkeypatch):
    budget = "--set", "export.flash_bytes=1000", "--set", "export.ram_bytes=1e6"
    done = fedta("export", "run", "--target", "c", "--rate-hz", 80, *budget, "--strict")
    (entry,) = json.loads(Path("run/results.json").read_text())["c_exports"]
    assert done.returncode == 1 and "UNCHECKED" in done.stdout and "unchecked**" in (FOLDER / "README.md").read_text()
    assert entry["check"] is None and "no-such-compiler" in entry["unchecked"] and "r1-c is unchecked" in reasons()
    assert "export.flash_bytes allows 1,000" in reasons() and "ram_bytes" not in reasons()
    # The 20 neurons and the readout run 10 steps for each of nearly four windows a second.
    assert entry["neuron_updates_per_second"] == pytest.approx(40 * (20 + len(api.load("run").classes)), rel=0.1)
    for figure in ("raster", "curves", "energy", "against_time_step", "timeline"):
        monkeypatch.setattr(page.figures, figure, lambda *_, **__: "")
    with monkeypatch.context() as patch:
        patch.setattr(page, "_page", whole_page)
        report = api.load("run").report().read_text("utf-8")
    assert "r1-c is UNCHECKED" in report and "takes 80 Hz" in report and "<td>1 kB</td>" in report

    assert "OUTDATED" in fedta("export", "run", "--resolution", 1, "--set", "export.weight_bits=4").stdout
    assert "outdated" in reasons() and "--target c --resolution 1 --rate-hz 80" in reasons()
    assert api.load("run").export(1, target="c", continuous=True) == FOLDER.absolute() and "outdated" not in reasons()
    with (FOLDER / "src/run_r1_continuous.c").open("a") as source:
        source.write("\n")
    assert "r1-c/src has changed" in reasons() and not (FOLDER / "src/run_r1.c").exists()


def test_exporting_again_loses_nothing_of_the_users(fedta, no_compiler):
    command = "export", "run/export/r1.net", "--target", "c", "--rate-hz"
    assert fedta(*command, 40).returncode == 0
    for name in ("classify", "notes.txt", "src/mine.c"):
        (FOLDER / name).write_text("mine")
    assert fedta(*command, 50).returncode == 0 and "**50 Hz**" in (FOLDER / "README.md").read_text()
    assert (FOLDER / "notes.txt").exists() and (FOLDER / "src/mine.c").exists() and not (FOLDER / "classify").exists()

    (FOLDER / "Makefile").write_text("mine")
    assert "Makefile was edited" in fedta(*command, 60).stderr and "**50 Hz**" in (FOLDER / "README.md").read_text()
    (FOLDER / "fedta.json").unlink()
    assert "is no export from fedta" in fedta(*command, 60).stderr and (FOLDER / "Makefile").read_text() == "mine"
    assert not list(FOLDER.parent.glob(".*"))


def test_a_refusal_writes_nothing(fedta):
    shutil.copy(FIXTURES / "audio/r2.net", "audio.net")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for arguments, message in (
        (["run/export/r1.net"], "--rate-hz"),
        (["run", "--resolution", 2, "--window", "1ms"], "shorter than the network's time step"),
        (["run/export/r1.net", "--continuous"], "need a run"),
        (["audio.net", "--rate-hz", 5], "impossible"),
    ):
        done = fedta("export", *arguments, "--target", "c")
        assert done.returncode == 2 and message in done.stderr
    assert 'target "c"' in fedta("export", "run", "--hop", "1s").stderr
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert not list(Path().rglob("*-c"))


def test_the_estimator_exports_for_the_rate_of_its_training():
    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(2 * y[:, None, None], 0.5, (40, 20, 2))
    clf = api.SpikingClassifier(rate_hz=51.2, hidden=[8], rounds=2, epochs=3, encoder="value").fit(X, y)
    assert read_netx(clf.export("watch.net")).encoding.rate_hz == 51.2
    printed = made(clf.export("watch", target="c"))("\n\n".join(map(lines, X))).stdout
    assert list(map(int, printed.split())) == clf.predict(X).tolist() and len(set(printed.split())) == 2


@pytest.mark.skipif(not shutil.which(cortex.GCC), reason=f"needs {cortex.GCC}")
def test_flash_is_measured_with_the_tables_in_it():
    network, _ = random_case(0, "plain")
    named = replace(network, classes=("a" * 2000, *network.classes[1:]))
    sources = [target.C_FOLDER.sources(each, "net") for each in (network, named)]
    short, long = (cortex.measured_flash(each, "events") for each in sources)
    assert sources[0].table_bytes < short and long - short == pytest.approx(2000, abs=20)


def test_different_runs_get_different_names_in_c():
    network, _ = random_case(0, "plain")
    runs = "watch", "Café", "часы", "слова", "2 words", "fedta", *(f"{'long' * 7}-{seed}" for seed in (0, 1))
    names = [identifier(title_of(Path(run, "export/r2.net")), network) for run in runs]
    assert names == [identifier(run, network, 2) for run in runs] and names[:2] == ["watch_r2", "cafe_r2"]
    assert len(set(names)) == len(runs) and all(name.isascii() and name.isidentifier() for name in names)


def test_a_clock_gives_its_nominal_rate():
    rng = np.random.default_rng(0)
    hasty_ms = np.cumsum(
        rng.choice([10, 10, 10, 5, 11], 3000) + (np.arange(3000) % 900 < 300) * rng.integers(2, size=3000)
    )
    assert nominal_rate_hz(hasty_ms * 10**6) == 100 and np.diff(hasty_ms).mean() < 9.7
    for rate_hz in (12.5, 104, 128, 360):  # as a clock in milliseconds shows them
        assert nominal_rate_hz(np.rint(np.arange(3000) * 1000 / rate_hz).astype(int) * 10**6) == rate_hz
