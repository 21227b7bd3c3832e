"""The stage behind `fedta export --continuous`: a network whose readout leaks, so that it never needs a reset."""

import logging

import numpy as np

from fedta.data.dataset import Recordings
from fedta.runs.folder import RunFolder
from fedta.runs.model import RunModel, to_integer_network
from fedta.runs.results import ContinuousEntry, ResolutionEntry, StreamCheck
from fedta.stages.simulate import Measurer
from fedta_export import read_netx, write_netx
from fedta_sim import Frames
from fedta_sim.lava.install import LavaUnavailableError
from fedta_sim.lava.runner import LavaJob, run_jobs
from fedta_sim.score import as_stream

log = logging.getLogger(__name__)

LAVA_STEPS = 1000  # at least; a step for each of export.lava_samples' steps, if those are more
LARGE_LOSS = 0.03


def continuous_entry(model: RunModel, resolution: float, folder: RunFolder, test: Recordings | None) -> ContinuousEntry:
    """Write one resolution's continuous netx file, and compare it with the network that is reset for each window."""
    config, dt_ns, path = model.config, model.config.step_ns(resolution), folder.continuous_file(resolution)
    write_netx(to_integer_network(model, dt_ns, continuous=True), path)
    log.info("Wrote %s", path)
    entry, windowed = (ResolutionEntry.unmeasured(resolution, dt_ns) for _ in range(2))
    measurer, baseline = (
        Measurer(own, network, config.chip.limits())
        for own, network in ((entry, read_netx(path)), (windowed, to_integer_network(model, dt_ns)))
    )
    if recordings := test and test.at(dt_ns):
        frames = recordings.frames(dt_ns, duration_ns=config.data.duration)
        for each in (measurer, baseline):
            each.simulate(frames, recordings.labels, back_to_back=False, people=recordings.people)
        if (loss := (windowed.accuracy.quantized or 0) - (entry.accuracy.quantized or 0)) > LARGE_LOSS:
            entry.warn(f"running without resets loses {100 * loss:.1f} points")
        steps = max(LAVA_STEPS, config.export.lava_samples * int(frames.lengths.mean()))
        _check_in_lava(measurer, LavaJob(path, measurer.network, _repeated(as_stream(frames)[0], steps)))
    else:
        entry.notes.append("there were no test data for this step, so the file is not scored or checked in Lava")
    measurer.warn_of_misfit(path)
    return ContinuousEntry(
        **entry.model_dump(include={"resolution", "dt_seconds", "test_samples", "people", "worst_person", "notes"}),
        weight_bits=config.export.weight_bits,
        accuracy=entry.accuracy.quantized,
        windowed_accuracy=windowed.accuracy.quantized,
        power_watts=measurer.power(),
        windowed_power_watts=baseline.power(),
        lava=StreamCheck(steps=entry.lava.samples, mismatches=entry.lava.mismatches) if entry.lava else None,
        fit=measurer.fit,
    )


def _repeated(stream: Frames, steps: int) -> Frames:
    """Return the stream's first time steps. One that is too short starts again."""
    return Frames.from_rows(stream.counts[np.arange(steps) % stream.lengths[0]], [steps])


def _check_in_lava(measurer: Measurer, job: LavaJob) -> None:
    log.info("Checking a stream of %d steps in Lava", job.frames.lengths[0])
    try:
        measurer.compare(job, run_jobs([job])[0])
    except LavaUnavailableError as error:
        measurer.entry.warn(f"not checked in Lava. {error}")
