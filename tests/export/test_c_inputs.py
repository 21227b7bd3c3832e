"""A C export gives its network the same time steps as Python does, and answers at the same times."""

import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction
from math import floor, prod
from pathlib import Path

import numpy as np
import pytest

import fedta
from fedta.data.images import Images
from fedta.data.live import LiveRecording
from fedta.encoders import encoder_class, restored
from fedta.encoders.base import Chunk
from fedta.encoders.delta import DeltaEncoder
from fedta.encoders.events import EventEncoder
from fedta.encoders.scaling import Scaling
from fedta.encoders.value import ValueEncoder
from fedta.runs.folder import RunFolder
from fedta.stages.given_data import TestData as Given, open_given
from fedta.targets.c.sources import c_sources
from fedta_export import read_netx, write_netx
from fedta_hardware import Encoding, InputError
from fedta_hardware.inputs import Selection
from fedta_hardware.network import Output
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_hardware.read_options import ReadOptions
from fedta_sim import Frames, Simulator
from tests.support.c_inputs import Run, run_exports
from tests.support.c_networks import STRICT
from tests.support.networks import network_of, random_layer

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

MS = 10**6
FIXTURES = Path(__file__).parent.parent / "fixtures"
VALUE = ValueEncoder(("x", "y"), offsets=(101325.5, -0.002), scales=(16.0, 0.0031))
DELTA = DeltaEncoder(("x", "y"), thresholds=(2.0, 0.001))
SENSOR = (2, 3, 4)
PUSH_EVENT = "row[1] < -1 ? NAME_push_time(state, row[0]) : NAME_push_event(state, row[0], row[1], row[2], row[3])"


def tiny(encoder, dt_ms, window_ms=None, hop_ms=None, shape=None, continuous=False, before_ms=None, **encoding):
    """Return a network that is only a readout, so that every input shows in its scores."""
    shape, dt_ns = shape or encoder.shape, round(dt_ms * MS)
    layer = random_layer(np.random.default_rng(0), prod(shape), 3, "plain")
    window_ns, hop_ns, before_ns = (ms and round(ms * MS) for ms in (window_ms, hop_ms, before_ms))
    selection = Selection(window_ns=window_ns, hop_ns=hop_ns, before_ns=before_ns)
    source_dt_ns = encoding.pop("source_dt_ns", dt_ns)
    stored = Encoding(shape, dt_ns, source_dt_ns, 16, encoder=encoder.stored(), selection=selection, **encoding)
    network = network_of([replace(layer, neuron=INTEGRATOR)], 16)
    return replace(network, encoding=stored, output=Output(continuous, 1.0, True))


def signals(rows, seed=0):
    """Return samples with few decimals, as text has them, which often lie on a threshold or between two levels."""
    noise = np.random.default_rng(seed).normal(size=(rows, 2))
    return np.c_[(101325 + 20 * noise[:, 0]).round(), (0.004 * noise[:, 1]).round(4)]


def events(count, until_us, seed=0):
    """Return events [time, x, y, polarity], of which some lie on the edge of a time step."""
    rng = np.random.default_rng(seed)
    return np.c_[np.sort(rng.integers(0, until_us // 500, count)) * 500, rng.integers(0, SENSOR[::-1], (count, 3))]


class Cases:
    """Gathers exports and runs, with what Python makes of the same input."""

    def __init__(self, folder):
        self.folder, self.exports, self.runs, self.expected = folder, {}, [], {}

    def export(self, network, rate_hz=None, **windows):
        name = f"net{len(self.exports)}"
        self.exports[name] = c_sources(network, name, rate_hz, **windows)
        write_netx(self.exports[name].network, self.folder / f"{name}.net")
        return name

    def expect(self, case, run, samples, labels=None, read_at=None):
        """`samples` are the network's inputs between resets. It answers after each, or else at the steps `read_at`."""
        network = self.exports[run.name].network
        trace = Simulator(network).run(Frames.from_rows(np.vstack(samples), list(map(len, samples))), history=True)
        scores = trace.outputs(network) if read_at is None else trace.history[read_at]
        assert labels is None or labels == [network.classes[n] for n in scores.argmax(axis=1)]
        self.runs.append(run)
        self.expected[case] = np.vstack(samples), scores

    def as_stream(self, case, name, call, rows, rate_hz=None, samples=None, seconds=None, **windows):
        network, schedule = self.exports[name].network, self.exports[name].schedule
        encoder, dt_ns = restored(network.encoding.encoder, name), network.encoding.dt_ns
        samples = rows.astype(float) if samples is None else samples
        stream = fedta.Stream(self.folder / f"{name}.net", columns=encoder.columns, rate_hz=rate_hz, **windows)
        answers = stream.push(samples, seconds) + stream.finish()
        live = LiveRecording(encoder, network.encoding, rate_hz, schedule.window_ns)
        steps = np.vstack([block for _, block in [*live.push(samples, seconds), *live.finish()]])
        starts = np.array([round(answer.start_seconds * 1e9) // dt_ns for answer in answers])
        run, labels = Run(name, call, [rows]), [answer.label for answer in answers]
        if network.output.continuous:
            self.expect(case, run, [steps], labels, starts + schedule.steps - 1)
        else:  # the last steps, which end no window, are compared no further
            self.expect(case, run, [steps[start : start + schedule.steps] for start in starts], labels)

    def as_files(self, case, name, call, recordings, header):
        samples = []
        for number, rows in enumerate(recordings):
            file = self.folder / f"{name}-{number}.csv"
            np.savetxt(file, rows, "%.10g", ",", header=header, comments="")
            samples.append(open_given(self.folder / f"{name}.net", Given(str(file))).frames().sample(0))
        self.expect(case, Run(name, call, recordings), samples)


def add_signals(cases):
    push = "NAME_push_double(state, row)"
    for case, network, rate_hz, rows in (
        ("value", tiny(VALUE, 20, 200, 100), 100, 100),
        ("2.5 rows a step, and a hop of 2.8 steps", tiny(VALUE, 25, 210, 70), 100, 98),
        ("360 Hz, and gaps between windows", tiny(VALUE, 10, 50, 83), 360, 468),
        ("51.2 Hz, and several windows a row", tiny(VALUE, 5, 20, 3), 51.2, 40),
        ("continuous", tiny(VALUE, 12.5, 100, 30, continuous=True), 1024, 512),
        ("steps of seconds", tiny(VALUE, 7000, 21_000), 1 / 3, 63),
        ("delta", tiny(DELTA, 20, 200, 100), 100, 100),
        ("delta at 360 Hz", tiny(DELTA, 25, 50, 110), 360, 400),
        ("delta with few rows", tiny(DELTA, 3, 30, 30, continuous=True), 51.2, 32),
    ):
        cases.as_stream(case, cases.export(network, rate_hz), push, signals(rows), rate_hz)
    cases.as_stream("floats", "net0", "NAME_push(state, row)", signals(100, 1).astype(np.float32), 100)
    counts = np.c_[signals(100, 2)[:, 0], np.arange(100) % 2].astype(np.int32)
    name = cases.export(tiny(replace(VALUE, scales=(16.0, 1.0)), 20, typical_ns=10**9), 100, window_ns=100 * MS)
    cases.as_stream("integers, and a stated window", name, "NAME_push_int(state, row)", counts, 100, window="100ms")
    for case, encoder, rate_hz, duration_ns in (
        ("whole recordings", VALUE, 1024, None),
        ("recordings that are cut or filled", VALUE, 360, 310 * MS),
        ("whole recordings of delta", DELTA, 100, None),
    ):
        name = cases.export(tiny(encoder, 25, duration_ns=duration_ns, options=ReadOptions(rate_hz=rate_hz)), rate_hz)
        cases.as_files(case, name, push, [signals(rows, rows) for rows in (128, 51, 26, 125, 3)], "x,y")
    old = read_netx(FIXTURES / "format-1/signals/r2.5.net")
    name, columns = cases.export(old, 50, window_ns=500 * MS), len(old.encoding.encoder.settings["columns"])
    rows = np.random.default_rng(0).normal(0, 0.3, (100, columns)).round(2)
    cases.as_stream("an export of 1.0.0", name, push, rows, 50, window="500ms")


def add_events(cases):
    for case, network, start_us in (
        ("events", tiny(EventEncoder(), 10, 50, 25, SENSOR), 0),
        ("events on a clock that ran before", tiny(EventEncoder(), 10, 30, 40, SENSOR), 2**40),
    ):
        rows = events(200, 400_000) + np.array([start_us, 0, 0, 0])
        rows[100:, 0] += 300_000  # a silence, in which several windows end
        channels = np.ravel_multi_index(rows[:, :0:-1].T, SENSOR)
        outside = [[start_us + 10**6, 4, 0, 0], [0, 0, 3, 1], [0, -1, 0, 0]]
        silence = rows[-1, 0] + 123_000
        given = np.vstack([outside, rows, [[silence, -2, 0, 0], [silence, 0, 0, 0]]])
        seconds = (np.r_[rows[:, 0], silence] - (start_us and rows[0, 0])) / 1e6
        cases.as_stream(case, cases.export(network), PUSH_EVENT, given, samples=np.r_[channels, 0], seconds=seconds)
    name = cases.export(tiny(EventEncoder(), 6, shape=SENSOR, source_dt_ns=2 * MS))
    recordings = [events(40, 100_000, 1), np.array([[0, 1, 1, 1], [12_000, 0, 0, 0]])]
    cases.as_files("recordings of events", name, PUSH_EVENT, recordings, "t_us,x,y,p")
    frames = [np.random.default_rng(rows).poisson(0.5, (rows, prod(SENSOR))).astype(np.int32) for rows in (9, 10, 1)]
    sums = [np.add.reduceat(rows, np.arange(0, len(rows), 3)) for rows in frames]
    cases.expect("frames", Run(name, "NAME_push_frame(state, row)", frames), sums)
    foreign = replace(tiny(EventEncoder(), 1, shape=(5,)), encoding=Encoding((5,), 0, 0, 16))
    rows = np.random.default_rng(0).integers(-3000, 3000, (7, 5), np.int32)
    cases.expect("from another tool", Run(cases.export(foreign), "NAME_push_frame(state, row)", [rows]), [rows])


def add_others(cases):
    pixels = np.random.default_rng(0).permutation(256).astype(np.uint8).reshape(4, 64)
    for kind in ("direct", "rate", "latency"):
        encoder = encoder_class(kind)()
        name = cases.export(tiny(encoder, 2, shape=(1, 8, 8), source_dt_ns=MS, duration_ns=15 * MS))
        frames = Images(pixels, MS, encoder).frames(2 * MS, 15 * MS)
        cases.expect(kind, Run(name, "NAME_push(state, row)", [pixels]), [frames.sample(n) for n in range(4)])

    rows, name = signals(41), cases.export(tiny(VALUE, 20, 200, before_ms=150), 100)
    ask = "(NAME_push_double(state, row), count == 12 || count == 40 ? NAME_answer(state) : -1)"
    steps = encoded(VALUE, rows, 20)
    cases.expect("points", Run(name, ask, [rows]), [np.vstack([np.zeros((4, 2), int), steps[:6]]), steps[10:20]])

    held = signals(41)
    held[10:16] = [[1e300, -1e300], [-1e300, 1e300], [5e-324, -5e-324], [0.0, -0.0], [3e38, 1e-40], [-1e19, 1e19]]
    held[20:23] = held[19]
    rows = held.copy()
    rows[20:23] = [[np.nan, np.inf], [-np.inf, np.nan], [np.nan, np.nan]]
    for case, name, encoder in (("wild samples", "net0", VALUE), ("wild samples for delta", "net6", DELTA)):
        steps = encoded(encoder, held, 20)
        cases.expect(case, Run(name, "NAME_push_double(state, row)", [rows]), [steps[:10], steps[5:15], steps[10:20]])


def encoded(encoder, rows, count):
    """Return so many steps of 20 ms for rows at 100 Hz, with no repair."""
    output = encoder.in_order(encoder.encoded([Chunk(np.arange(len(rows)) * 10 * MS, rows)], 100))
    steps = encoder.steps(output, np.arange(count + 1) * 20 * MS, prod(encoder.shape))
    return steps if encoder.graded else steps.toarray()


def test_every_kind_of_input_gives_the_steps_and_answers_of_python(tmp_path):
    cases = Cases(tmp_path)
    for add in (add_signals, add_events, add_others):
        add(cases)
    all_seen = run_exports(cases.exports, cases.runs, tmp_path)
    for (case, (steps, scores)), seen in zip(cases.expected.items(), all_seen, strict=True):
        assert steps.any(), case
        np.testing.assert_array_equal(seen.steps[: len(steps)], steps, case)
        np.testing.assert_array_equal(seen.scores, scores, case)
        assert seen.classes == scores.argmax(axis=1).tolist(), case


def test_samples_become_whole_numbers_by_an_exact_rule():
    scaling = Scaling.of([1e9 + 0.3, -7.1, 0.0], [0.01, 3e12, 1e-30], 16)
    values = np.random.default_rng(0).normal([1e9, 0, 0], [1, 1e13, 1e-29], (50, 3))
    values[0] = 1e300, -5e-324, -1e300
    for column, (shift, offset) in enumerate(zip(scaling.shifts, scaling.offsets, strict=True)):
        exact = [floor(Fraction(value) * Fraction(2) ** shift) - offset for value in values[:, column]]
        assert scaling.whole(values)[:, column].tolist() == [min(max(n, 1 - 2**30), 2**30 - 1) for n in exact]


@pytest.mark.parametrize("encoder", [VALUE, DELTA])
def test_whole_numbers_give_what_floats_do_on_an_uneven_clock(encoder):
    rng = np.random.default_rng(0)
    times_ns, edges_ns = np.cumsum(rng.integers(0, 30 * MS, 500)), np.arange(300) * 25 * MS
    values = signals(500) + rng.normal(0, [1, 1e-4], (500, 2))
    values[rng.random(values.shape) < 0.1] = np.nan
    whole, floats = (
        each.steps(each.in_order(each.encoded([Chunk(times_ns, values)], None)), edges_ns, 4)
        for each in (encoder, replace(encoder, integer=False))
    )
    assert abs(whole).sum() > 1000 and abs(whole - floats).sum() == 0


def test_what_was_stored_with_floats_keeps_them_but_in_c():
    """A few levels in a million differ, and a run with other samples would not resume."""
    network = read_netx(FIXTURES / "format-2/finished/export/r1.net")
    assert not restored(network.encoding.encoder, "").integer
    assert not RunFolder(FIXTURES / "format-2/finished").read_config().encoder.integer
    assert restored(c_sources(network, "old", 50).network.encoding.encoder, "").integer


def test_names_stay_text(tmp_path):
    names = ('a "quoted" \\ name??/', "*/ int\n\0%s", "Größe 走る1" + "x" * 5000)
    network = replace(tiny(replace(VALUE, columns=("int", "??)\\")), 20, 200), classes=names)
    for file, text in c_sources(network, "odd", 100).files.items():
        (tmp_path / file).write_text(text, "ascii")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "odd.h"\nint main(void) {'
        "for (int n = 0; n < ODD_CLASSES; n++) fwrite(odd_class_names[n], 1, odd_class_lengths[n], stdout);"
        "for (int n = 0; n < ODD_ROW_SIZE; n++) fputs(odd_column_names[n], stdout); return 0; }\n"
    )
    subprocess.run(["cc", *STRICT, "-o", "main.exe", "main.c", "odd.c"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main.exe"]) == ("".join(names) + "int??)\\").encode()


@pytest.mark.parametrize(
    ("network", "arguments", "cause"),
    [
        (tiny(VALUE, 20, 200), ("net", None), "sample rate"),
        (tiny(VALUE, 20, 200), ("net", float("nan")), "impossible"),
        (tiny(VALUE, 20, 200), ("2 nets", 100), "identifier"),
        (tiny(VALUE, 20, 200), ("net", 100, MS), "shorter than"),
        (tiny(VALUE, 0.001, 60_000, 1000), ("net", 100), "too large"),
        (tiny(encoder_class("rate")(), 1, shape=(4,)), ("net", None, 10 * MS), "sensor"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(network, arguments, cause):
    with pytest.raises(InputError, match=cause):
        c_sources(network, *arguments)
