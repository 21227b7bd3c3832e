"""Filling in a private run's settings from noised answers. What the config states is kept, and costs nothing.

The server's part needs only a way to ask, so it is the same in one process and across machines. A run stores the
config that results, and so asks nothing when it resumes.
"""

from collections.abc import Sequence
from math import ceil, hypot

import numpy as np

from fedta.config import Config
from fedta.config.specs import units_of
from fedta.data import FIXED_LENGTH
from fedta.data.batches import Samples
from fedta.data.people import person_numbers
from fedta.data.windows import Windows
from fedta.encoders.choice import basis_of, is_surveyed
from fedta.encoders.images import DIRECT_LEVELS
from fedta.encoders.signals import SignalEncoder
from fedta.model import INPUT_PEAK
from fedta.privacy.estimates import Measures
from fedta.privacy.estimates.plans import (
    BANDS_PART,
    DURATION_PART,
    PEAKS_PART,
    SIZE_PART,
    Estimates,
    FromPeople,
    FromSamples,
)
from fedta.privacy.questions import Ask, People, by_unit
from fedta.readers.limits import MAX_STEPS
from fedta.stages.estimate_bands import chosen_privately
from fedta_hardware.inputs import LEVELS

PEAK_MARGIN = 2.0  # for the other samples, and for new people
FALLBACK_STEPS = 100  # the duration, if the noise hides it


def measures_of(
    config: Config, resolution: float, windows: Windows | None, samples: Samples | None = None
) -> Measures | People:
    """Return what a client at this resolution answers from. Questions about the input need its `samples`."""
    counted = 1 / resolution if config.scale_input else 1.0
    dt_ns, scale = config.step_ns(resolution), 1 / LEVELS if config.encoder.graded else counted
    if config.unit != "person":
        return Measures(windows, dt_ns, samples, scale)
    if samples is not None:
        assert samples.people is not None
        return People(by_unit(samples.people, lambda chosen: Measures(None, dt_ns, samples, scale, chosen)))
    assert windows is not None
    people = person_numbers(windows.people, len(windows))
    return People(by_unit(people, lambda chosen: Measures(windows.select(chosen), dt_ns)))


def lacks_reading(config: Config) -> bool:
    """Tell whether a private run must estimate something before it can turn recordings into frames."""
    return bool(config.privacy and (config.encoder.missing or _lacks_duration(config)))


def with_reading_estimates(config: Config, ask: Ask) -> Config:
    """Return the config with the samples' duration and the encoder's scales. Its columns must be known."""
    if not lacks_reading(config):
        return config
    estimates, part = _estimates(config, ask), 1.0 if _takes_standard_input(config) else 1 - SIZE_PART - PEAKS_PART
    if _lacks_duration(config):
        config, part = _with_duration(config, estimates), part - DURATION_PART
    return _with_encoder(config, estimates, part) if config.encoder.missing else config


def with_input_estimates(config: Config, ask: Ask) -> Config:
    """Return the config with the size of the network's input, and with the limits that decide its headroom."""
    if not config.privacy or _takes_standard_input(config):
        return config
    estimates = _estimates(config, ask)
    if config.model.input_rms is None:
        config = _with_size(config, estimates)
    if config.spiking and config.export.input_peak is None and config.model.input_limits is None:
        config = _with_limits(config, estimates)
    return config


def _estimates(config: Config, ask: Ask) -> Estimates:
    return (
        FromSamples(ask) if units_of(config) == "samples" else FromPeople(ask, one_each=units_of(config) == "clients")
    )


def _lacks_duration(config: Config) -> bool:
    return not (config.data.duration or config.data.window) and config.data.source not in FIXED_LENGTH


def _takes_standard_input(config: Config) -> bool:
    """Tell whether the encoder itself gives the input a known size and a known limit."""
    return isinstance(config.encoder, SignalEncoder) and config.encoder.scaled_by == "signals"


def _with_duration(config: Config, estimates: Estimates) -> Config:
    seconds = estimates.duration()
    finest_ns, step_ns = (config.step_ns(choose(config.resolutions)) for choose in (min, max))
    if np.isnan(seconds):
        return _with_unclear(config.changed("data", duration=FALLBACK_STEPS * finest_ns), ["the samples' duration"])
    return config.changed("data", duration=min(ceil(seconds * 1e9 / step_ns) * step_ns, MAX_STEPS * finest_ns))


def _with_encoder(config: Config, estimates: Estimates, part: float) -> Config:
    assert isinstance(config.encoder, SignalEncoder)
    encoder, unclear = basis_of(config.encoder), list[str]()
    if is_surveyed(config.encoder) and config.trains == "all":  # DP-SGD allows the estimates no more in all
        part -= BANDS_PART
    if encoder.missing:
        assert encoder.scaled_by
        stated = [0.0] * len(encoder.columns) if encoder.scaled_by == "changes" else config.data.offset
        centres, scales = estimates.signals(encoder.scaled_by, encoder.columns, stated, part)
        unclear = [f"the scale of {encoder.columns[column]}" for column in np.flatnonzero(np.isnan(scales))]
        # A constant is to send nothing, although its offset is not exact.
        scales = np.where(scales > 0, scales, np.where(centres == 0, 1, np.abs(centres)))
        encoder = encoder.with_usual(centres.tolist(), scales.tolist())
    if is_surveyed(config.encoder):
        encoder = chosen_privately(config, encoder, estimates)
    return _with_unclear(config.with_encoder(encoder), unclear)


def _with_size(config: Config, estimates: Estimates) -> Config:
    # Counts of events are measured from zero, and levels and a picture's brightness from their mean.
    centred = config.encoder.graded or config.encoder.takes == "images"
    (mean,), (scale,) = estimates.input(None if centred else [0.0])
    if not scale > 0:
        return _with_unclear(config.changed("model", input_rms=1.0), ["the input's size"])
    return config.changed("model", input_rms=float(hypot(mean, scale)), input_mean=float(mean) if centred else None)


def _with_limits(config: Config, estimates: Estimates) -> Config:
    peaks = estimates.peaks()
    if np.isnan(peaks).any():  # the export counts its overflows, so the usual headroom can be tried
        return config.changed("export", input_peak=INPUT_PEAK)
    # The finest time steps have the highest peaks, but those of a few clients are lost in the noise.
    resolutions = sorted(config.client_resolutions[client] for client in config.training_clients)
    dt_ns = config.step_ns(resolutions[len(resolutions) // 4])
    limits = [float(f"{PEAK_MARGIN * peak:.3g}") for peak in peaks]
    if config.encoder.takes == "images" and config.scale_input:  # no pixel is brighter than white
        limits[0] = min(limits[0], float(DIRECT_LEVELS))
    return config.changed("model", input_limits=limits, input_limits_dt=dt_ns)


def _with_unclear(config: Config, subjects: Sequence[str]) -> Config:
    assert config.privacy is not None
    return config.changed("privacy", unclear=[*(config.privacy.unclear or ()), *subjects] or None)
