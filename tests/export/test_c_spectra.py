"""The encoders of spectra and pulses give the same time steps in C as in Python."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from fedta.encoders.bands import BandsEncoder
from fedta.encoders.log_mel import LogMelEncoder
from fedta.encoders.rhythm import RhythmEncoder
from fedta.targets.c.encoder import RUNTIME
from fedta.targets.c.project import render_project
from fedta.targets.c.sources import c_sources
from fedta_export.c import BASE_HEADER
from fedta_hardware import Encoding, InputError
from fedta_hardware.inputs import WHOLE_FILES, Selection
from fedta_hardware.neurons.cuba import INTEGRATOR
from tests.support.c_inputs import Run, run_exports
from tests.support.c_networks import SANITIZERS, STRICT
from tests.support.c_spectra import Case, Program
from tests.support.networks import network_of, random_layer

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

MS = 10**6
WORDS = LogMelEncoder.from_settings({"integer": True, "gain_control": True})
MUSCLE = BandsEncoder(
    ("a", "b", "c"),
    edges_hz=(4, 10, 20, 40, 80),
    hop_ms=20,
    frame_ms=320,
    levels=("changes", "none", "whole"),
    offsets=(0, 512, -9.81),
    scales=(0.003, 47, 1),
    level_doublings=(3, 0, 0),
    band_offsets_db=tuple(db + band for db in (-60, 20, -10) for band in range(4)),
    lowest_rates_hz=(100,) * 3,
)
BEARING = BandsEncoder(("a",), (50, 400, 1500, 5000), 5, 20, ("none",), (0,), (1,), band_offsets_db=(-10, -9, -8))
HEART = RhythmEncoder(("breath", "ecg"), (0, 1024), (1, 80), pulsed=("ecg",))
CASES = {
    "words": Case(WORDS, 16_000, 10 * MS),
    "bands above the Nyquist rate": Case(WORDS, 8000, 40 * MS),
    "hops between two samples": Case(replace(WORDS, hop_ms=12.5), 44_100, 5 * MS),
    "no gain control": Case(LogMelEncoder(integer=True), 48_000, 33_333_333),
    "several frames": Case(MUSCLE, 360, 50 * MS),
    "half the rate": Case(replace(MUSCLE, hop_ms=4), 102.4, 10 * MS),
    "bearing": Case(BEARING, 12_000, 20 * MS),
    "heart": Case(HEART, 360, 20 * MS),
    "ticks without a sample": Case(HEART, 85, 10 * MS),
}


def recording(case, seconds):
    """Noise with silence, a burst at full scale, a step, and for a heart pulses of several kinds."""
    rng, encoder = np.random.default_rng(0), case.encoder
    count, audio = round(seconds * case.rate_hz), encoder.takes == "audio"
    values = 0.05 * rng.normal(size=(count, len(encoder.columns) or 1))
    if encoder is HEART:
        for time in rng.choice([0.8, 0.8, 0.8, 0.5, 0.3, 1.1, 3.5], 60).cumsum():
            distances = (np.arange(count) / case.rate_hz - time) / rng.choice([0.015, 0.015, 0.03])
            values[:, 1] += rng.choice([4, 4, 4, -6, 20]) * np.exp(-(distances**2))
    _, silence, _, burst, *_ = np.array_split(values, 12)
    silence[:], burst[:] = 0, rng.choice([-1, 1], burst.shape) * (1 if audio else 1e30)
    values[3 * count // 4 :] += 0.5
    return values if audio else values * encoder.scales + encoder.offsets


def readout(encoder, selection=WHOLE_FILES):
    layer = replace(random_layer(np.random.default_rng(0), encoder.shape[0], 3, "plain"), neuron=INTEGRATOR)
    return replace(
        network_of([layer]),
        encoding=Encoding(encoder.shape, 10 * MS, 10 * MS, 16, encoder=encoder.stored(), selection=selection),
    )


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(list(CASES.values()), tmp_path_factory.mktemp("spectra"))


@pytest.mark.parametrize("name", CASES)
def test_c_gives_the_steps_of_python_from_the_first_to_the_last(program, name):
    case = CASES[name]
    longest = {"log-mel": 0.5, "bands": 2, "rhythm": 50}[case.encoder.kind]
    recordings = [recording(case, seconds) for seconds in (longest, 0.213, 0.047)]  # even shorter than a frame
    if case.encoder.takes == "signals":
        recordings[0][[-90, -40, -39], 0] = np.nan
        recordings[1][:, -1] = np.inf
    for whole in (False, True):
        found = program.steps(case, recordings, whole)
        for values, steps in zip(recordings, found, strict=True):
            np.testing.assert_array_equal(steps, case.in_python(values, whole))
        assert np.ptp(found[0], axis=0).astype(bool).mean() > 0.7


def test_products_of_32_bits_give_the_same_steps(tmp_path):
    case = CASES["several frames"]
    values = recording(case, 2)
    (steps,) = Program([case], tmp_path, [*SANITIZERS, "-DFEDTA_SHORT_PRODUCTS=1"]).steps(case, [values], True)
    np.testing.assert_array_equal(steps, case.in_python(values, True))


def test_a_column_that_stops_has_no_bands_and_is_soon_right_again(program):
    case = CASES["bearing"]
    values = recording(case, 1.5)
    values[6000:12_000] = np.nan
    (steps,), expected = program.steps(case, [values], True), case.in_python(values, True)
    assert not steps[38:50].any()
    np.testing.assert_array_equal(np.delete(steps, 50, axis=0), np.delete(expected, 50, axis=0))


def test_an_export_answers_by_itself_when_the_window_around_a_pulse_ends(tmp_path):
    encoder, beats = RhythmEncoder(("ecg",), (0,), (1,)), np.array([0.5, 1.3, 2.1, 2.45, 3.4])
    values = 4 * np.exp(-(((np.arange(1440)[:, None] / 360 - beats) / 0.015) ** 2)).sum(axis=1, keepdims=True)
    sources = c_sources(readout(encoder, Selection(window_ns=800 * MS, before_ns=300 * MS)), "heart", 360)
    (seen,) = run_exports({"heart": sources}, [Run("heart", "NAME_push_double(state, row)", [values])], tmp_path, [])
    peaks = seen.steps[:, 0].reshape(len(beats), 80).argmax(axis=1)
    assert np.abs(peaks - 31).max() <= 2  # 300 ms, and the delay of a level
    too_short = readout(encoder, Selection(window_ns=400 * MS, before_ns=300 * MS))
    assert not c_sources(too_short, "heart", 360).finds_points


def test_no_two_headers_of_the_runtime_use_one_name(tmp_path):
    folders, source = (BASE_HEADER.parent, RUNTIME), tmp_path / "all.c"
    source.write_text("".join(f'#include "{header.name}"\n' for folder in folders for header in folder.glob("*.h")))
    subprocess.run(["cc", *STRICT, *(f"-I{folder}" for folder in folders), "-c", source], cwd=tmp_path, check=True)


def test_classify_tells_a_sounds_full_scale_by_its_values_and_not_their_spelling(tmp_path):
    network = readout(WORDS)
    sources = c_sources(replace(network, encoding=replace(network.encoding, longest_ns=MS)), "sound", 16_000)
    spy = '#include "sound.c"\n#define sound_push_double(state, x) (printf("%g ", (x) * 32768), SOUND_NONE)\n'
    for name, text in {**sources.files, "main.c": spy + render_project("classify.c", sources)}.items():
        (tmp_path / name).write_text(text)
    subprocess.run(["cc", *STRICT, "main.c", "-o", "classify"], cwd=tmp_path, check=True)
    for samples, pushed, status in (
        ("0.0 1.0e+00 -1.0 7.0 -32768", "0 1 -1 7 -32768", 0),
        ("1 nan -1 0.5 1", "32768 0 -32768 16384 32768", 0),
        ("1 -1  0.25", "1 -1 8192", 0),  # two recordings
        ("2 0.5", "2", 2),
        ("0.5 300", "16384", 2),
        (" ".join("7" * 33), " ".join("7" * 33), 0),  # over twice the longest recording of training
    ):
        done = subprocess.run([tmp_path / "classify"], input=samples.replace(" ", "\n"), capture_output=True, text=True)
        assert (done.stdout.strip(), done.returncode) == (pushed, status)
        assert ("far longer" in done.stderr) == (len(samples.split()) > 32)


def test_nan_in_a_sound_is_silence(program):
    case = CASES["words"]
    values = recording(case, 0.2)
    values[1000:2000] = np.nan
    np.testing.assert_array_equal(program.steps(case, [values], True)[0], case.in_python(np.nan_to_num(values), True))


@pytest.mark.parametrize(
    ("encoder", "rate_hz", "message"),
    [
        (LogMelEncoder(), 16_000, "fedta 1.1.0.*data.integer_audio=true"),
        (WORDS, 16_000.5, "a whole number as its sample rate"),
        (MUSCLE, 50, "a is sampled at 50 Hz, but the network needs a sample rate of at least 80 Hz"),
        (MUSCLE, 300_000, '"bands" has 96,000 samples'),
        (BEARING, 10, '"bands" have too few samples'),
        (HEART, 50, "ecg is sampled at 50 Hz, but its pulses need"),
    ],
)
def test_what_c_cannot_encode_is_refused(encoder, rate_hz, message):
    with pytest.raises(InputError, match=message):
        c_sources(readout(encoder), "refused", rate_hz)
