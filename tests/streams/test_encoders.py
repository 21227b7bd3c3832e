"""What holds for every encoder, and for a new one that is only a file and a line in the table."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
import tomlkit

from fedta import InputError, Stream, run
from fedta.config.load import load_config
from fedta.config.sections import ClientConfig
from fedta.data.live import LiveRecording
from fedta.data.sources import open_path
from fedta.encoders import ENCODERS, encoder_class, restored
from fedta.model.global_model import CPU
from fedta.privacy.budget import Budget
from fedta.remote.device.answers import Device
from fedta.remote.server import serve as serving
from fedta.remote.server.federation import RoundPolicy
from fedta.runs.folder import RunFolder
from fedta_export import read_netx
from fedta_hardware import Encoding
from tests.support import smoothing
from tests.support.direct_link import Link
from tests.support.logs import CONTINUOUS, POSTURES, write_people

MS = 10**6
FIXTURES = Path(__file__).parents[1] / "fixtures"
STREAMED = [kind for kind in ENCODERS if encoder_class(kind).takes != "images"]
TINY = {"model": {"hidden": [12]}, "federation": {"rounds": 2, "local_epochs": 6, "resolutions": [1]}}
SMOOTHING = {"encoder": "smoothing", "encoder_settings": {"memory": 0.25}}


@pytest.fixture(autouse=True)
def _table_line(monkeypatch):
    monkeypatch.setitem(ENCODERS, "smoothing", smoothing.LOCATION)


def signals(path, rng):
    """Write a walk on an uneven clock, with missing values and a sentinel. Return it, its times and its rate."""
    seconds = np.r_[0, rng.integers(8, 13, 199).cumsum()] / 1000
    values = rng.normal(0, 1, (200, 2)).cumsum(axis=0)
    values[rng.random(values.shape) < 0.05] = np.nan
    values[rng.integers(20, 180), 0] = -9999
    np.savetxt(path, np.c_[seconds, values], "%.17g", ",", header="t_s,a,b", comments="")
    return values, seconds, None


def events(path, rng):
    seconds, channels = np.sort(rng.integers(0, 2000, 900)) / 1000, rng.integers(5, size=900)
    np.savetxt(path, np.c_[seconds, channels], "%g", ",", header="t_s,x", comments="")
    return channels, seconds, None


def audio(path, rng):
    rate_hz = int(rng.choice([8000, 16_000, 22_050, 44_100]))
    count = int(rate_hz * rng.uniform(0.5, 0.6))
    sound = rng.normal(0, 0.2, count).clip(-1, 1) * np.linspace(0, 1, count) ** 3
    soundfile.write(path, sound, rate_hz, "DOUBLE", format="WAV")
    return sound, None, rate_hz


@pytest.mark.parametrize("kind", [*STREAMED, "smoothing"])
def test_a_file_and_its_stream_give_the_same_frames_however_it_is_cut(tmp_path, kind):
    source = encoder_class(kind).takes
    for seed in range(8):
        rng, path = np.random.default_rng(seed), tmp_path / f"{seed}.{'wav' if source == 'audio' else 'csv'}"
        samples, seconds, rate_hz = {"signals": signals, "events": events, "audio": audio}[source](path, rng)
        dataset = open_path(path, load_config({"data": {"source": source, "encoder": kind}}).reading())
        dt_ns = int(rng.choice([3, 10, 15, 47])) * MS
        whole_steps = dataset.test.frames(dt_ns).sample(0)[:-1]  # a file's last step may be shorter
        assert np.ptp(whole_steps) > 0
        encoder = restored(dataset.reading.encoder.stored(), kind)
        for cuts in (0, 3, 150):
            stream = LiveRecording(encoder, Encoding(dataset.shape, dt_ns, dt_ns, 16), rate_hz, 500 * MS)
            parts = np.split(np.arange(len(samples)), np.unique(rng.integers(1, len(samples), cuts)))
            blocks = [b for n in parts for b in stream.push(samples[n], None if rate_hz else seconds[n])]
            steps = np.concatenate([block for _, block in (*blocks, *stream.finish())])
            assert np.array_equal(steps[: len(whole_steps)], whole_steps), f"seed {seed}, {cuts} cuts"


def test_a_new_encoder_works_on_files_in_exports_and_in_streams(tmp_path, fedta):
    root = write_people(tmp_path / "data", people=3)
    trained = run(TINY | {"data": CONTINUOUS | SMOOTHING | {"path": root, "test_people": "p3"}}, tmp_path / "run")
    file, log = trained.path / "export/r1.net", root / "p3/0.csv"
    with h5py.File(file) as stored:
        record = json.loads(stored.attrs["encoder"])
    assert (record["kind"], record["graded"], record["settings"]["memory"]) == ("smoothing", True, 0.25)
    assert record["settings"]["peaks"] == pytest.approx([11.3] * 3, abs=0.6)
    assert RunFolder(trained.path).read_config().encoder == restored(read_netx(file).encoding.encoder, file)

    simulated = json.loads(fedta("simulate", file, "--data", log, "--json").stdout)["answers"]
    stream = Stream(file, columns=["ax", "ay", "az"], rate_hz=50)
    answers = stream.push(np.loadtxt(log, delimiter=",", skiprows=1, usecols=range(3))) + stream.finish()
    assert [answer.label for answer in answers] == simulated == np.repeat(list(POSTURES), 5).tolist()


@pytest.mark.parametrize("data", [SMOOTHING, {"encoder": "delta"}], ids=["smoothing", "delta"])
def test_devices_fit_an_encoder_as_clients_in_one_process_do(tmp_path, monkeypatch, data):
    monkeypatch.chdir(write_people(tmp_path, people=3, files=2))
    clients = [{"name": f"p{n}", "path": str(tmp_path / f"p{n}"), "dt": "20ms"} for n in (1, 2, 3)]
    table = {"data": CONTINUOUS | data, "model": {"hidden": [4]}, "federation": {"rounds": 1, "local_epochs": 1}}
    with ExitStack() as held:
        devices = [Device(ClientConfig(**c), Budget(tmp_path / "b", None), None, CPU, held) for c in clients]
        monkeypatch.setattr(serving, "SuperLink", lambda _: Link(devices))
        hosting = serving.Hosting(None, None, 3, RoundPolicy(None, 60))
        serving.serve(load_config(table), RunFolder(tmp_path / "server"), hosting, False)
    (exported,) = {restored(read_netx(path).encoding.encoder, path) for path in tmp_path.glob("**/*.net")}
    local = run(table | {"clients": clients}, "local", export=False)
    assert exported == RunFolder(local.path).read_config().encoder and exported.kind == data["encoder"]


def test_check_prints_a_new_encoders_fit_as_settings(tmp_path, fedta):
    table = TINY | {"data": CONTINUOUS | SMOOTHING | {"path": str(write_people(tmp_path / "data", people=2, files=1))}}
    (tmp_path / "a.toml").write_text(tomlkit.dumps(table))
    line = next(line for line in fedta("check", tmp_path / "a.toml").stdout.splitlines() if "encoder_settings" in line)
    assert tomlkit.loads(line)["encoder_settings"]["peaks"] == pytest.approx([11] * 3, abs=0.8)


def test_an_encoders_settings_are_checked():
    audio = {"source": "audio", "encoder_settings": {"bands": 64}}
    assert load_config({"data": audio}).encoder.shape == (64,)
    for data, words in (
        (audio | {"encoder_settings": {"band": 64}}, "no setting band, only .* bands"),
        (audio | {"encoder_settings": {"bands": 0}}, "bands: .* greater than or equal to 1"),
        (audio | {"encoder": "smoothing"}, "is for signals, not audio"),
    ):
        with pytest.raises(InputError, match=words):
            load_config({"data": data})
    with pytest.raises(InputError, match=r"\[privacy\] needs data\.encoder_settings\.peaks"):
        load_config({"data": CONTINUOUS | SMOOTHING, "privacy": {"epsilon": 3}})


@pytest.mark.parametrize(
    ("scales", "words"), [([1] * 9, "scales do not match its columns"), ([1, 0, 1], "scales: .* greater than 0")]
)
def test_a_file_with_an_impossible_encoder_is_refused(tmp_path, scales, words):
    file = shutil.copy(FIXTURES / "format-2/finished/export/r1.net", tmp_path)
    with h5py.File(file, "r+") as stored:
        stored.attrs["signal_scales"] = scales
    with pytest.raises(InputError, match=f"r1.net is damaged .*{words}"):
        Stream(file)
