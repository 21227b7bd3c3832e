"""The stage behind `fedta export --continuous`: a network whose readout leaks, so that it never needs a reset."""

import logging
from pathlib import Path

import numpy as np

from fedta.data.windows import Windows
from fedta.model.global_model import CPU
from fedta.runs.folder import RunFolder, file_hash
from fedta.runs.model import RunModel, to_integer_network
from fedta.runs.results import ContinuousEntry, ResolutionEntry, StreamCheck
from fedta.stages.simulate import Measurer
from fedta.stages.summarize import float_entry
from fedta_export import read_netx, write_netx
from fedta_sim import Frames
from fedta_sim.lava.runner import LavaJob
from fedta_sim.score import as_stream

log = logging.getLogger(__name__)

LAVA_STEPS = 1000  # at least; a step for each of export.lava_samples' steps, if those are more


def continuous_entry(
    model: RunModel, resolution: float, folder: RunFolder, staged: Path, test: Windows | None
) -> ContinuousEntry:
    """Write one resolution's continuous network to `staged`, and compare it with the one that is reset each window."""
    config, dt_ns = model.config, model.config.step_ns(resolution)
    write_netx(to_integer_network(model, dt_ns, continuous=True), staged)
    entry, windowed = ResolutionEntry.unmeasured(resolution, dt_ns), float_entry(model, resolution, test, CPU)
    measurer = Measurer(entry, read_netx(staged), config.chip.limits())
    baseline = Measurer(windowed, to_integer_network(model, dt_ns), config.chip.limits())
    if recordings := test and test.at(dt_ns):
        frames = recordings.frames(dt_ns, duration_ns=config.data.duration)
        for each in (measurer, baseline):
            each.simulate(frames, recordings, back_to_back=False)
        steps = max(LAVA_STEPS, config.export.lava_samples * int(frames.lengths.mean()))
        log.info("Checking a stream of %d steps in Lava", steps)
        measurer.check_in_lava(LavaJob(staged, measurer.network, _repeated(as_stream(frames)[0], steps)))
    else:
        entry.notes.append("there were no test data for this step, so the file is not scored or checked in Lava")
    measurer.warn_of_misfit(folder.continuous_file(resolution))
    shared = {"resolution", "dt_seconds", "test_samples", "effective_samples", "notes"}
    shared |= {"people", "people_by_class", "worst_person"}
    before, after = windowed.accuracy.float, windowed.accuracy.quantized
    return ContinuousEntry(
        **entry.model_dump(include=shared),
        weight_bits=config.export.weight_bits,
        accuracy=entry.accuracy.quantized,
        confusion=entry.confusion.get("quantized"),
        interval=entry.interval("quantized") if entry.test_samples else None,
        windowed_accuracy=after,
        quantization_loss=None if before is None or after is None else before - after,
        power_watts=measurer.power(),
        windowed_power_watts=baseline.power(),
        lava=StreamCheck(steps=entry.lava.samples, mismatches=entry.lava.mismatches) if entry.lava else None,
        fit=measurer.fit,
        sha256=file_hash(staged),
    )


def _repeated(stream: Frames, steps: int) -> Frames:
    """Return the stream's first time steps. One that is too short starts again."""
    return Frames.from_rows(stream.counts[np.arange(steps) % stream.lengths[0]], [steps])
