"""What to expect of a model at time steps that it was not trained at: warnings, and scores to choose a step by."""

from collections.abc import Iterator
from math import floor, log2

import numpy as np

from fedta.data.windows import Windows
from fedta.neurons import NEURONS
from fedta.runs.model import Model, clamped_delays, to_integer_network
from fedta.runs.results import ResolutionEntry, TrialStep
from fedta.stages.simulate import Measurer
from fedta.support.units import format_duration, plain

COARSE_STEP = 1.5  # in time constants; at this step a neuron keeps under a quarter of its state
COARSER_OCTAVES = 2  # that are tried beyond the coarsest trained step
MIN_STEPS = 2  # of the longest recording, at a step that is tried


def needs_calibration(model: Model, dt_ns: int) -> bool:
    """Tell whether the model keeps statistics for each time step, and has none near this one."""
    per_resolution = model.config.batch_norm and model.config.norm == "per-resolution"
    return per_resolution and not min(model.statistics) <= dt_ns <= max(model.statistics)


def step_warnings(model: Model, resolution: float) -> Iterator[str]:
    """Yield the reasons why the model may do badly at this resolution. They need no data."""
    config, dt_ns = model.config, model.config.step_ns(resolution)
    if needs_calibration(model, dt_ns):
        yield (
            "no client trained near it, so its batch-norm statistics may be far off. Measure them on unlabelled "
            f"samples: fedta export RUN --resolution {plain(resolution)} --calibrate PATH"
        )
    trained = config.trained_resolutions
    carries_over = not config.spiking or (NEURONS[config.model.neuron].norm == "shared" and config.adaptation != "none")
    if config.norm == "shared" and not carries_over and not trained[0] <= resolution <= trained[-1]:
        yield "no client trained near it, and only reset-free neurons with Δ adaptation carry over to other time steps"
    coarsest_ns = config.step_ns(trained[-1])
    coarsest_ns = max(config.own_view_steps_ns(coarsest_ns), default=coarsest_ns)
    if config.spiking and dt_ns > coarsest_ns:
        decays = [layer.neuron.decay().mean().item() for layer in model.network_at(coarsest_ns).layers]
        time_constant_ns = -coarsest_ns / np.log(np.clip(decays, 1e-9, 1 - 1e-9)).mean()
        if dt_ns > COARSE_STEP * time_constant_ns:
            yield (
                f"a step of {format_duration(dt_ns)} is too coarse for what the model learnt: it was trained at up to "
                f"{format_duration(coarsest_ns)}, and its time constants are about {time_constant_ns / 1e6:.3g} ms. "
                "Use a shorter step, or train with a client at this one"
            )


def trial_steps(model: Model, test: Windows) -> list[TrialStep]:
    """Score the integer network at further time steps, an octave apart, without writing their files."""
    config, trials = model.config, list[TrialStep]()
    if config.adaptation == "euler":  # its decays would leave their stable range
        return trials
    coarsest = max(config.trained_resolutions)
    for octave in range(-floor(log2(max(coarsest, 1))), COARSER_OCTAVES + 1):
        resolution = plain(coarsest * 2.0**octave)
        dt_ns = config.step_ns(resolution)
        if resolution in config.resolutions or needs_calibration(model, dt_ns) or MIN_STEPS * dt_ns > model.longest_ns:
            continue
        recordings = test.at(dt_ns)
        if recordings and not clamped_delays(model.network_at(dt_ns)):
            entry = ResolutionEntry.unmeasured(resolution, dt_ns)
            # `secret` only keeps a cut from being reported again for each step.
            frames = recordings.frames(dt_ns, duration_ns=config.data.duration, secret=True)
            Measurer(entry, to_integer_network(model, dt_ns), config.chip.limits()).simulate(
                frames, recordings, back_to_back=False
            )
            trials += filter(None, [TrialStep.of(entry)])
    return trials
