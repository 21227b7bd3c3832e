"""The stage behind `fedta simulate`: it runs a netx file on a test set or one recording. It imports no torch."""

import logging
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedta.data import Reading
from fedta.data.cut_recordings import CutRecordings
from fedta.data.dataset import Recordings, SteppedRecordings
from fedta.data.sources import check_shape, matching_test_split, open_path
from fedta.runs.results import Confusion, Counts, Energy, JsonRecord, LavaCheck, PersonScore, ResolutionEntry
from fedta.support.units import format_duration
from fedta_export.netx import read_encoding, read_netx
from fedta_hardware import Encoding, InputError, IntegerNetwork
from fedta_hardware.fit import Fit, check_fit
from fedta_hardware.inputs import GUESSED, TableSettings
from fedta_hardware.placement import place
from fedta_hardware.target import LOIHI_2, Target
from fedta_sim import Simulator, Trace
from fedta_sim.energy import Activity, count_events
from fedta_sim.frames import Binned, Indices
from fedta_sim.lava.install import require_chip_extension
from fedta_sim.lava.runner import LavaJob, run_jobs, run_on_chip
from fedta_sim.score import predict_back_to_back, score

log = logging.getLogger(__name__)

ANY_STEP_NS = 10**7  # with no step given at all, frames are fed as they are


class TestData(NamedTuple):
    """The data to run a netx file on, and how to read them where the file does not say."""

    path: str
    samples: int | None = None  # only the first so many
    frames_dt_ns: int | None = None  # the time step of the given frames
    dt_ns: int | None = None  # the network's step, for a file that does not record it
    time_unit: str | None = None  # in place of the training data's
    rate_hz: float | None = None  # in place of the training data's
    table: TableSettings = GUESSED  # each in place of the training data's
    files: str | None = None  # likewise


class ChipProfile(JsonRecord):
    """The energy and the time for one sample, as Lava's profiler measured them on a chip."""

    energy_joules: float
    seconds: float


class KnownEnergy(Energy):
    """The energies of a file alone, without those that only a run's float model can estimate."""

    absent_if_none = tuple(Energy.model_fields)


class Simulation(JsonRecord):
    """What a back end made of the samples. `fedta simulate --json` prints it."""

    backend: str
    samples: int
    accuracy: float | None  # a single recording may have no label
    macro_f1: float | None
    confusion: Confusion | None
    people: dict[str, PersonScore] | None
    worst_person: str | None
    back_to_back_accuracy: float | None
    mismatches: int | None  # the samples on which the back end differs from our simulator
    predictions: list[int]
    spans_seconds: list[tuple[float, float]] | None  # of each sample, where one recording is cut into several
    classes: list[str]
    energy: KnownEnergy
    counts: Counts
    fit: Fit
    profile: ChipProfile | None
    audio: bool  # whether the input passes through a front end, which the energy leaves out


class Measurer:
    """Places an integer network on the chip, runs it, and records the figures in an entry of the results."""

    def __init__(self, entry: ResolutionEntry, network: IntegerNetwork, target: Target) -> None:
        self.entry, self.network, self.target, self.placement = entry, network, target, place(network, target)
        entry.fit = self.fit = check_fit(network, self.placement, target)

    def simulate(
        self, frames: Binned, labels: Indices | None, back_to_back: bool = True, people: np.ndarray | None = None
    ) -> Indices:
        """Record the accuracy, the event counts and any overflow in our simulator, and return the predictions."""
        scored = score(self.network, frames)
        if labels is not None:
            self.entry.record_predictions("quantized", labels, scored.predictions, people)
        if labels is not None and back_to_back:
            streamed = predict_back_to_back(self.network, frames) if self.network.longest_delays else scored.predictions
            self.entry.accuracy.back_to_back = float(np.mean(streamed == labels))
        unary, graded = (count_events(self.network, self.placement, scored.activity, each) for each in (False, True))
        self.entry.record_counts("simulated", unary, graded)
        self.entry.fit = self.fit = check_fit(self.network, self.placement, self.target, scored.overflows)
        return scored.predictions

    def compare(self, job: LavaJob, theirs: Trace) -> None:
        """Record how Lava's trace of a job differs from our simulator's, and the event counts of each."""
        simulator = Simulator(self.network)
        ours = simulator.run_back_to_back(job.frames) if job.back_to_back else simulator.run(job.frames)
        self.entry.lava = LavaCheck(samples=len(job.frames), mismatches=len(ours.mismatches(theirs)))
        self.entry.counts.checked, self.entry.counts.checked_lava = (
            count_events(self.network, self.placement, Activity.of(self.network, job.frames, trace))
            for trace in (ours, theirs)
        )

    def warn_of_misfit(self, path: Path) -> None:
        """Log each limit of the chip that the network in this file breaks."""
        for problem in self.fit.problems:
            log.warning("%s does not fit the chip: %s", path, problem.message)


def simulate(
    path: Path, data: TestData, backend: str = "fast", target: Target = LOIHI_2
) -> tuple[ResolutionEntry, Simulation]:
    """Run a netx file, and return an entry like a run's together with the back end's own predictions.

    Our simulator always runs, and any other back end is compared with it.
    """
    if backend == "loihi":
        require_chip_extension()
    network, test, labelled = _open(path, data)
    indices = np.arange(len(test))[: data.samples]
    frames = test.frames(network.encoding.dt_ns or ANY_STEP_NS, indices, network.encoding.duration_ns)
    labels, people = test.labels[indices] if labelled else None, None if test.people is None else test.people[indices]
    last = network.layers[-1].neuron
    if not last.fires and last.voltage_leaks:
        log.warning("The last layer leaks and never fires. Its class is taken from its voltage at a sample's end.")
    entry = ResolutionEntry.unmeasured(None, network.encoding.dt_ns)
    measurer = Measurer(entry, network, target)
    predictions, profile = measurer.simulate(frames, labels, people=people), None
    measurer.warn_of_misfit(path)
    if backend != "fast":
        if backend == "loihi" and not measurer.fit.fits:
            raise InputError(f"{path} does not fit the chip. If your chip has more room, give its limits with --chip.")
        job = LavaJob(path, network, frames.select(indices), back_to_back=backend == "loihi")
        trace, profile = run_on_chip(job) if backend == "loihi" else (run_jobs([job])[0], None)
        measurer.compare(job, trace)
        predictions = trace.predictions(network)
        if labels is not None:
            entry.record_predictions("quantized", labels, predictions, people)
    confusion = entry.confusion.get("quantized")
    return entry, Simulation(
        backend=backend,
        samples=len(frames),
        accuracy=entry.accuracy.quantized,
        macro_f1=macro_f1(confusion) if confusion else None,
        confusion=confusion,
        people=entry.people,
        worst_person=entry.worst_person,
        back_to_back_accuracy=entry.accuracy.back_to_back,
        mismatches=entry.lava.mismatches if entry.lava else None,
        predictions=predictions.tolist(),
        spans_seconds=spans[: data.samples] if (spans := _spans_seconds(test)) else None,
        classes=list(network.classes),
        energy=KnownEnergy(**entry.energy.model_dump()),
        counts=entry.counts,
        fit=measurer.fit,
        profile=ChipProfile(**profile) if profile else None,
        audio=network.encoding.audio is not None,
    )


def macro_f1(confusion: Confusion) -> float:
    """Return the mean F1 score of the classes that occur, as a label or as an answer."""
    hits, mentions = Counter[int](), Counter[int]()
    for true, predicted, count in confusion:
        hits[true] += count * (true == predicted)
        mentions[true] += count
        mentions[predicted] += count
    return float(np.mean([2 * hits[label] / count for label, count in mentions.items()]))


def _spans_seconds(test: Recordings) -> list[tuple[float, float]] | None:
    """Return each sample's start and end, if all are cut from one recording."""
    if not isinstance(test, CutRecordings) or len(test) == 1 or not test.is_one_recording():
        return None
    return [(start / 1e9, end / 1e9) for start, end in test.cuts[["start", "end"]].tolist()]


def _open(path: Path, data: TestData) -> tuple[IntegerNetwork, Recordings, bool]:
    """Return the network and the test samples, and tell whether those have labels."""
    encoding = read_encoding(path)
    if encoding and encoding.dt_ns and data.dt_ns not in (None, encoding.dt_ns):
        raise InputError(f"--dt is for files that record no step, and {path} is for {format_duration(encoding.dt_ns)}")
    dt_ns = (encoding and encoding.dt_ns) or data.dt_ns or data.frames_dt_ns or 0
    dataset = open_path(data.path, _reading(encoding, data, dt_ns))
    if not dt_ns and not isinstance(dataset.split("test"), SteppedRecordings):
        raise InputError(f"{path} does not record its step, which events need. Give it with --dt, such as --dt 1ms.")
    network = read_netx(path, dataset.shape)
    classes = dataset.classes if encoding is None and len(dataset.classes) == len(network.classes) else network.classes
    network = replace(network, encoding=replace(network.encoding, dt_ns=dt_ns), classes=classes)
    check_shape(dataset.name, dataset.shape, network.encoding.shape)
    if not dataset.classes and len(dataset.split("test")) > 1 and not _spans_seconds(dataset.split("test")):
        cure = (
            "label them as the training data"
            if network.encoding.selection.labels_inside
            else "put them in folders: test/CLASS/FILE"
        )
        raise InputError(f"{data.path} has no classes. Give one recording, or {cure}.")
    test = matching_test_split(dataset, network.encoding.shape, classes) if dataset.classes else dataset.split("test")
    return network, test, bool(dataset.classes)


def _reading(encoding: Encoding | None, data: TestData, dt_ns: int) -> Reading:
    """Return how to read the data: as the training data were read, unless the user says otherwise."""
    stored = Reading(dt_ns or ANY_STEP_NS)
    if encoding:
        alike = (field.name for field in fields(Reading) if hasattr(encoding, field.name))
        stored = Reading(**{name: getattr(encoding, name) for name in alike})
        stored = replace(stored, dt_ns=encoding.source_dt_ns or dt_ns or ANY_STEP_NS)
    reading = stored.for_scoring(data.time_unit, data.rate_hz, data.table, data.files)
    return replace(reading, dt_ns=data.frames_dt_ns or reading.dt_ns)
