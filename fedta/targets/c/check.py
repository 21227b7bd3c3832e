"""Comparing a C export with the Python encoder and the integer simulator, spike for spike.

The C runs as a program of its own, so that a fault in it cannot harm this process.
"""

import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from fedta.targets.c.compiler import Compiler
from fedta.targets.c.project import render_project
from fedta.targets.c.reference import Encoded, in_batches
from fedta.targets.c.sources import CSources
from fedta_export.atomic import write_text
from fedta_hardware.errors import RunError
from fedta_sim import Frames, Simulator
from fedta_sim.frames import Indices, OverlappingFrames

INPUT, SCORE, ANSWER, END = -1, -2, -3, -4  # the kinds of record that check.c writes, beside each layer's spikes
BATCH_SECONDS = 600  # a batch takes about one, so a program that needs these is caught in a loop


@dataclass
class Comparison:
    """How much was compared, and each way in which a batch of recordings differed."""

    compiler: str
    layer_spikes: Indices
    recordings: int = 0
    answers: int = 0
    steps: int = 0
    differences: list[str] = field(default_factory=list)


def compare(sources: CSources, recordings: Iterable[Encoded], flags: Sequence[str] = ("-O1",)) -> Comparison:
    """Compile the sources with these flags, push the recordings through them, and compare all that they compute.

    That is each value of the network's input, each spike of each layer, each score and each answer. Raise
    `NoCompilerError` if nothing can be built here. For a whole test set:

        raw = recordings_of(dataset.test, sources)
        compare(sources, (encoded(sources, each) for each in raw), ["-O2", "-fsanitize=address,undefined"])
    """
    compiler = Compiler.find()
    found = Comparison(compiler.name, np.zeros(len(sources.network.layers), np.int64))
    with TemporaryDirectory(prefix="fedta-") as name:
        folder, simulator = Path(name), Simulator(sources.network)
        for file, text in sources.files.items():
            write_text(folder / "src" / file, text)
        write_text(folder / "check.c", render_project("check.c", sources))
        program = compiler.build(folder / "check.c", flags)
        for batch in in_batches(sources, recordings):
            _compare_batch(sources, simulator, batch, _run(program, batch), found)
            found.recordings += len(batch)
    return found


def _run(program: Path, batch: list[Encoded]) -> np.ndarray:
    """Return the program's records [record, (kind, time step, index, value)]."""
    given, written = program.with_name("input"), program.with_name("output")
    parts = (np.r_[raw.form == "events", len(raw.rows), raw.rows.ravel()] for raw, *_ in batch)
    np.concatenate(list(parts), dtype=np.float64).tofile(given)
    try:
        done = subprocess.run(
            [program, given, written], capture_output=True, text=True, errors="replace", timeout=BATCH_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise RunError("the C export's check did not end. Report this as a bug.") from None
    if done.returncode or done.stderr:  # a sanitizer may only print
        raise RunError(f"the C export's check failed, with the status {done.returncode}.\n{done.stderr[:2000]}".strip())
    return np.fromfile(written, np.int32).reshape(-1, 4)


def _compare_batch(
    sources: CSources, simulator: Simulator, batch: list[Encoded], records: np.ndarray, found: Comparison
) -> None:
    network, mode, kinds = sources.network, sources.schedule.mode, records[:, 0]
    answers, endings = records[kinds == ANSWER], records[kinds == END, 1]
    counts = np.diff(np.searchsorted(np.flatnonzero(kinds == ANSWER), np.flatnonzero(kinds == END)), prepend=0)

    def recorded(kind: int, channels: int) -> sparse.csr_array:
        _, steps, indices, values = records[kinds == kind].T
        return sparse.csr_array((values, (steps, indices)), (endings[-1] + 1, channels))

    inputs, answer_steps = recorded(INPUT, network.inputs), answers[:, 1].astype(np.int64)
    if mode == "points":
        own_steps = np.split(answer_steps, np.cumsum(counts)[:-1])
        batch = [_at_points(one, inputs, own, sources) for one, own in zip(batch, own_steps, strict=True)]
    expected = [len(recording.ends) for recording in batch]
    if counts.tolist() != expected:
        found.differences.append(f"it gives {len(answers)} answers, and Python {sum(expected)}, or at other times")
        return
    runs = Frames.concatenate([recording.runs(sources) for recording in batch])
    if not runs.lengths.sum():
        return

    # Windows that were not complete at a recording's end may have run too, and are passed over.
    starts = (endings if mode == "continuous" else answer_steps) - runs.lengths
    if starts.min() < 0:
        found.differences.append("it runs fewer time steps than Python")
        return
    trace = simulator.run(runs, history=mode == "continuous")
    if mode == "continuous":
        ends = np.concatenate([first + one.ends for first, one in zip(runs.starts, batch, strict=True)])
        scores = _scores_at(sources, runs, trace.output_steps(network), ends)
    else:
        scores = trace.outputs(network)
    pairs = {"the encoder's output": (inputs, runs)}
    for index, (layer, spikes) in enumerate(zip(network.layers, trace.spikes, strict=True)):
        pairs[f"layer {index}'s spikes"] = recorded(index, layer.outputs), spikes
        found.layer_spikes[index] += spikes.counts.nnz
    for what, (theirs, ours) in pairs.items():
        theirs = OverlappingFrames(theirs, starts, runs.lengths).select(np.arange(len(runs))).counts
        if differing := (theirs != ours.counts).nnz:
            found.differences.append(f"{differing:,} values of {what} differ")
    if differing := np.any(records[kinds == SCORE, 3].reshape(scores.shape) != scores, axis=1).sum():
        found.differences.append(f"the scores of {differing:,} answers differ")
    if differing := np.sum(answers[:, 3] != scores.argmax(axis=1)):
        found.differences.append(f"the classes of {differing:,} answers differ")
    found.answers += len(answers)
    found.steps += int(runs.lengths.sum())


def _scores_at(sources: CSources, runs: Frames, outputs: Frames, ends: Indices) -> np.ndarray:
    """Return a continuous network's scores before these time steps. A last layer that fires counts from the start."""
    rows = outputs.counts.toarray()
    if sources.network.layers[-1].neuron.fires:
        rows = np.concatenate([part.cumsum(axis=0) for part in np.split(rows, runs.starts[1:])])
    return np.asarray(rows[ends - 1])


def _at_points(recording: Encoded, inputs: sparse.csr_array, answer_steps: Indices, sources: CSources) -> Encoded:
    """Lay the windows where the C laid them, by finding each one's input among the encoder's time steps.

    One that is not found stays where the last was, and so counts as a difference.
    """
    length, mix = sources.schedule.steps or 0, np.random.default_rng(0).integers(1 << 40, size=inputs.shape[1])
    ours, theirs, place, ends = (recording.steps @ mix).tobytes(), inputs @ mix, 0, []
    for step in answer_steps:
        window = theirs[step - length : step].tobytes()
        found = ours.find(window, place)
        while found > 0 and found % mix.itemsize:
            found = ours.find(window, found + 1)
        place = max(found, place)
        ends.append(place // mix.itemsize + length)
    return recording._replace(ends=np.array(ends, np.int64))
