"""The stage behind `fedta simulate`: it runs a netx file on a test set or one recording. It imports no torch."""

import logging
from pathlib import Path

import numpy as np

from fedta.data.fingerprints import of_frames
from fedta.data.raw_windows import are_signals
from fedta.data.windows import Windows
from fedta.encoders import encoder_class, restored
from fedta.runs.confidence_intervals import Interval
from fedta.runs.drift import drift_in, warn_of_drift
from fedta.runs.folder import RunFolder
from fedta.runs.measures import Confusion, balanced_accuracy, macro_f1
from fedta.runs.results import Counts, Drift, Energy, JsonRecord, LavaCheck, PersonScore, Power, ResolutionEntry
from fedta.runs.training_data import TrainingData
from fedta.stages.alarms import EventScores, event_scores
from fedta.stages.answers import FAR_LONGER, to_answers
from fedta.stages.given_data import NO_LABEL, NetworkInput
from fedta.targets.netx import NETX
from fedta_hardware import Encoding, InputError, IntegerNetwork
from fedta_hardware.fit import Fit, check_fit
from fedta_hardware.placement import place
from fedta_hardware.target import LOIHI_2, Target
from fedta_sim import Simulator, Trace
from fedta_sim.energy import Activity, count_events
from fedta_sim.frames import Binned, Frames, Indices
from fedta_sim.lava.install import LavaUnavailableError
from fedta_sim.lava.runner import LavaJob, run_on_chip
from fedta_sim.score import DatasetResult, as_stream, confidences, predict_back_to_back, score

log = logging.getLogger(__name__)

LAVA_STEPS = 1000  # of a stream that is checked, at least
MANY_STEPS = 1000  # that are far more than a sample, where the file does not record how long those are


class ChipProfile(JsonRecord):
    """The energy and the time for one sample, as Lava's profiler measured them on a chip.

    The energy is the whole board's, static power included, and the time includes the host's input at every step.
    """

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
    interval: Interval | None  # of the accuracy, at 95%
    macro_f1: float | None
    balanced_accuracy: float | None
    recall: dict[str, float] | None  # of each class's samples
    events: EventScores | None  # of one labelled recording that is cut into windows
    drift: list[Drift] | None  # of signals, from the training signals
    confusion: Confusion | None
    people: dict[str, PersonScore] | None
    worst_person: str | None
    back_to_back_accuracy: float | None
    mismatches: int | None  # the samples on which the back end differs from our simulator
    threshold: float | None
    samples_over_threshold: int | None  # the labelled ones that got a class
    accuracy_over_threshold: float | None  # on those
    answers: list[str]  # each sample's class, or "unknown"
    predictions: list[int | None]  # the same, as an index into `classes` or as None
    values: list[int] | None  # of a network with one output, which is no classifier
    confidences: list[float] | None
    spans_seconds: list[tuple[float, float]] | None  # of each sample, where one recording is cut into several
    classes: list[str]
    continuous: bool  # then `mismatches` counts time steps
    energy: KnownEnergy
    power_watts: Power | None  # for windows, or for a continuous network
    counts: Counts
    fit: Fit
    profile: ChipProfile | None
    audio: bool  # whether the input passes through a front end, which the energy leaves out


class Measurer:
    """Places an integer network on the chip, runs it, and records the figures in an entry of the results."""

    def __init__(self, entry: ResolutionEntry, network: IntegerNetwork, target: Target) -> None:
        self.entry, self.network, self.target, self.placement = entry, network, target, place(network, target)
        entry.fit = self.fit = check_fit(network, self.placement, target)

    def simulate(self, frames: Binned, test: Windows, back_to_back: bool = True) -> DatasetResult:
        """Record the accuracy, the event counts and any overflow in our simulator, and return what it found."""
        scored, labels = score(self.network, frames), test.labels
        self.record(test, frames, scored.predictions)
        if self.entry.accuracy.quantized is not None and back_to_back and self.network.resets:
            lingers = any(layer.delay is not None or layer.recurrent is not None for layer in self.network.layers)
            streamed = predict_back_to_back(self.network, frames) if lingers else scored.predictions
            self.entry.accuracy.back_to_back = float(np.mean((streamed == labels)[labels != NO_LABEL]))
        unary, graded = (count_events(self.network, self.placement, scored.activity, each) for each in (False, True))
        self.entry.record_counts("simulated", unary, graded)
        self.entry.fit = self.fit = check_fit(self.network, self.placement, self.target, scored.overflows)
        return scored

    def record(self, test: Windows, frames: Binned, predictions: Indices) -> None:
        """Record the scores on those samples that have a label."""
        known = test.labels != NO_LABEL
        if known.any():
            self.entry.record_predictions("quantized", test.select(known), predictions[known], of_frames(frames)[known])

    def power(self) -> Power | None:
        """Return the power that the simulated samples take in real time, where windows follow one hop apart."""
        network, energy, selection = self.network, self.entry.energy, self.network.encoding.selection
        if not (energy.simulated_45nm and energy.simulated_loihi and network.encoding.dt_ns):
            return None
        if selection.only_at_points and not selection.hop_ns:  # its windows come as often as the points do
            return None
        steps = self.entry.counts.of("simulated")[0].neuron_updates / network.layers[0].outputs
        hop_ns = None if network.output.continuous else selection.hop_ns or selection.window_ns
        seconds = (hop_ns or steps * network.encoding.dt_ns) / 1e9
        return Power(simulated_45nm=energy.simulated_45nm / seconds, simulated_loihi=energy.simulated_loihi / seconds)

    def compare(self, job: LavaJob, theirs: Trace) -> None:
        """Record how Lava's trace of a job differs from our simulator's, and the event counts of each."""
        simulator = Simulator(self.network)
        ours = simulator.run_back_to_back(job.frames) if job.back_to_back else simulator.run(job.frames, history=True)
        if self.network.output.continuous:  # a stream is one sample, so its time steps are counted
            self.entry.lava = LavaCheck(samples=job.frames.lengths.sum(), mismatches=len(ours.differing_steps(theirs)))
        else:
            self.entry.lava = LavaCheck(samples=len(job.frames), mismatches=len(ours.mismatches(theirs)))
        self.entry.counts.checked, self.entry.counts.checked_lava = (
            count_events(self.network, self.placement, Activity.of(self.network, job.frames, trace))
            for trace in (ours, theirs)
        )

    def compare_with_chip(self, job: LavaJob, theirs: Frames) -> None:
        """Record how a chip's outputs differ from our simulator's. Between resets, those are compared at the end."""
        network, simulator = self.network, Simulator(self.network)
        if network.resets:
            differs = (simulator.run_back_to_back(job.frames).outputs(network) != outputs_of(network, theirs)).any(1)
        else:
            differs = (simulator.run(job.frames, history=True).output_steps(network).counts != theirs.counts).sum(1) > 0
            differs = differs if network.output.continuous else np.logical_or.reduceat(differs, theirs.starts)
        self.entry.lava = LavaCheck(samples=len(differs), mismatches=differs.sum())

    def check_in_lava(self, path: Path, frames: Binned, samples: int) -> None:
        """Run this many samples of the network's file in Lava and compare, or note why Lava could not run."""
        if self.network.output.continuous:
            stream, steps = as_stream(frames)[0], max(LAVA_STEPS, samples * int(frames.lengths.mean()))
            log.info("Checking a stream of %d steps in Lava", steps)
            inputs = Frames.from_rows(stream.counts[np.arange(steps) % stream.lengths[0]], [steps])  # it may repeat
        else:  # the samples are spread over the set, which may be sorted by class
            inputs = frames.select(np.unique(np.linspace(0, len(frames) - 1, min(samples, len(frames))).round()))
            log.info("Checking %d samples in Lava", len(inputs))
        job = LavaJob(path, self.network, inputs)
        try:
            self.compare(job, NETX.run(job))
        except LavaUnavailableError as error:
            self.entry.warn(f"not checked in Lava. {error}")

    def warn_of_misfit(self, path: Path) -> None:
        """Log each limit of the chip that the network in this file breaks."""
        for problem in self.fit.problems:
            log.warning("%s does not fit the chip: %s", path, problem.message)


def simulate(
    given: NetworkInput,
    samples: int | None = None,
    backend: str = "fast",
    target: Target = LOIHI_2,
    classifies: bool = True,
    threshold: float | None = None,
) -> tuple[ResolutionEntry, Simulation]:
    """Run a netx file on its first `samples`, and return an entry like a run's and the back end's own predictions.

    Our simulator always runs, and any other back end is compared with it. Unless the caller `classifies`, nothing is
    said of what would make a class doubtful. A sample whose confidence is under the `threshold` gets no class.
    """
    path, network, test = given.path, given.network, given.test.select(slice(samples))
    encoding, continuous, last = network.encoding, network.output.continuous, network.layers[-1].neuron
    frames = given.frames(samples)
    whole = test.frames(encoding.dt_ns) if encoding.duration_ns and len(given.test) == 1 else frames
    classifies = classifies and len(network.classes) > 1
    if isinstance(whole, Frames) and classifies:
        warn_if_far_longer(encoding, int(whole.lengths.max()))
    if not last.fires and last.voltage_leaks and not continuous and classifies:
        log.info("The last layer leaks and never fires. Its class is taken from its voltage at a sample's end.")
    entry = ResolutionEntry.unmeasured(None, encoding.dt_ns)
    measurer = Measurer(entry, network, target)
    outputs, profile = measurer.simulate(frames, test).outputs, None
    measurer.warn_of_misfit(path)
    if backend != "fast":
        if backend == "loihi" and not measurer.fit.fits:
            raise InputError(f"{path} does not fit the chip. If your chip has more room, give its limits with --chip.")
        inputs, read_at = as_stream(frames) if continuous else (frames.select(np.arange(len(frames))), None)
        job = LavaJob(path, network, inputs)
        if backend == "loihi":
            steps, profile = run_on_chip(job)
            measurer.compare_with_chip(job, steps)
        else:
            trace = NETX.run(job)
            measurer.compare(job, trace)
            steps = trace.output_steps(network)
        outputs = steps.counts[read_at].toarray() if continuous else outputs_of(network, steps)
        measurer.record(test, frames, outputs.argmax(axis=1))
    sure, spans = confidences(network, outputs, frames.lengths), given.spans_seconds()
    best = outputs.argmax(axis=1).tolist()
    whole_spans = [(0.0, steps * encoding.dt_ns / 1e9) for steps in frames.lengths]
    answers = to_answers(
        network.classes,
        spans[:samples] if spans else whole_spans,
        best,
        None if sure is None else sure.tolist(),
        threshold,
        np.zeros(len(test), bool) if test.frozen is None else test.frozen,
    )
    predictions = [n if answer.label == network.classes[n] else None for n, answer in zip(best, answers, strict=True)]
    hits = [
        n == label for n, label in zip(predictions, test.labels, strict=True) if n is not None and label != NO_LABEL
    ]
    confusion, events = entry.confusion.get("quantized"), None
    entry.record_derived(network.classes)
    if spans and encoding.selection.window_ns:
        answered = np.array([NO_LABEL if n is None else n for n in predictions])
        events = event_scores(test.spans, answered, network.classes, encoding.selection)
    return entry, Simulation(
        backend=backend,
        samples=len(frames),
        accuracy=entry.accuracy.quantized,
        interval=entry.interval("quantized") if confusion else None,
        macro_f1=macro_f1(confusion) if confusion else None,
        balanced_accuracy=balanced_accuracy(confusion) if confusion else None,
        recall=entry.recall,
        events=events,
        drift=_drift(path, network, test) if classifies else None,
        confusion=confusion,
        people=entry.people,
        worst_person=entry.worst_person,
        back_to_back_accuracy=entry.accuracy.back_to_back,
        mismatches=entry.lava.mismatches if entry.lava else None,
        threshold=threshold,
        samples_over_threshold=len(hits) if threshold else None,
        accuracy_over_threshold=float(np.mean(hits)) if hits and threshold else None,
        answers=[answer.label for answer in answers],
        predictions=predictions,
        values=outputs[:, 0].tolist() if len(network.classes) == 1 else None,
        confidences=None if sure is None else [answer.confidence or 0.0 for answer in answers],
        spans_seconds=spans and spans[:samples],
        continuous=continuous,
        power_watts=measurer.power() if continuous or encoding.selection.window_ns else None,
        classes=list(network.classes),
        energy=KnownEnergy(**entry.energy.model_dump()),
        counts=entry.counts,
        fit=measurer.fit,
        profile=ChipProfile(**profile) if profile else None,
        audio=encoder_class(network.encoding.encoder.kind).takes == "audio",
    )


def _drift(path: Path, network: IntegerNetwork, test: Windows) -> list[Drift] | None:
    """Return how the signals have drifted, and warn of it. A file that is still in its run has the run's profile."""
    if not (are_signals(test) and network.encoding.encoder.settings):  # a file from another tool has none
        return None
    folder = RunFolder(path.resolve().parent.parent)
    in_run = folder.results_file.is_file() and path.resolve().parent == folder.export_file(1).parent
    training = TrainingData.read(folder.training_data_file) if in_run else None
    profile = training.profile if training else None
    drifts = drift_in(test, network.classes, restored(network.encoding.encoder, path), profile)
    warn_of_drift(drifts)
    return drifts


def outputs_of(network: IntegerNetwork, steps: Frames) -> np.ndarray:
    """Return each sample's output, given the output at every time step."""
    fires = network.layers[-1].neuron.fires
    return steps.sample_totals() if fires else np.asarray(steps.counts[steps.offsets[1:] - 1].toarray())


def warn_if_far_longer(encoding: Encoding, steps: int) -> None:
    """Warn that one class cannot describe a recording of this many time steps, if it is far longer than a sample."""
    longest_ns = encoding.longest_ns or encoding.duration_ns or encoding.selection.window_ns
    if steps * encoding.dt_ns > FAR_LONGER * longest_ns if longest_ns else steps > MANY_STEPS:
        log.warning(
            "A recording of %s gets one class, though it is far longer than %s. To classify each part of it, use "
            "fedta simulate --timeline OUT.csv.",
            f"{steps * encoding.dt_ns / 1e9:.4g} s" if encoding.dt_ns else f"{steps:,} steps",
            f"the training samples of up to {longest_ns / 1e9:.3g} s" if longest_ns else "a usual training sample",
        )
