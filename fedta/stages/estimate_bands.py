"""A private run's choice between "value" and "bands", and its bands, from public facts and noised answers."""

from dataclasses import replace

import numpy as np

from fedta.config import Config
from fedta.encoders.bands import BandsEncoder
from fedta.encoders.choice import SLOWER, Undecided, as_bands, with_levels
from fedta.encoders.layout import RESOLVED, Timescales, check_covered, is_sampled_fast, laid_out, least_step
from fedta.encoders.signals import SignalEncoder
from fedta.encoders.survey import vibration_hz
from fedta.privacy.estimates.plans import Estimates
from fedta_hardware import InputError

USUAL_DB = -4.0  # of a band's usual power, from its mean one


def chosen_privately(config: Config, basis: SignalEncoder, estimates: Estimates) -> SignalEncoder:
    """Finish the config's encoder, given the columns' estimated offsets and scales in `basis`."""
    sample = (config.data.window or config.data.duration or 0) / 1e9
    finest, coarsest = (config.step_ns(choose(config.federation.resolutions)) / 1e9 for choose in (min, max))
    step, (centres, scales) = max(coarsest, least_step(sample)), (tuple(one.tolist()) for one in basis.usual())
    stated_hz = None if config.clients else config.data.rate_hz
    undecided = isinstance(config.encoder, Undecided)
    if undecided and not (stated_hz and is_sampled_fast(stated_hz, step)):
        if stated_hz and stated_hz * step <= RESOLVED:
            return basis
        if not estimates.mostly(
            centres=centres, scales=scales, frequency_hz=vibration_hz(step, sample), step_seconds=step
        ):
            return basis
    lowest_hz, highest_hz = (stated_hz, stated_hz) if stated_hz else estimates.rates()
    if np.isnan([lowest_hz, highest_hz]).any():
        if undecided:
            return basis
        raise InputError('the noise hides the sample rate, which data.encoder = "bands" needs. Raise privacy.epsilon.')
    assert isinstance(config.encoder, SignalEncoder)
    # A readout is trained without dropping bands, and so prepared for no slower device.
    timescales = Timescales((lowest_hz,) * len(scales), highest_hz, finest, sample)
    bands = laid_out(as_bands(config.encoder, basis), timescales, SLOWER if config.trains == "all" else 1)
    check_covered(bands, highest_hz if stated_hz else 1.25 * highest_hz)  # an estimate errs on the low side
    level_hz = 250 / bands.hop_ms
    keeps = bands.levels or estimates.mostly(centres=centres, scales=scales, frequency_hz=level_hz, below=True)
    bands = with_levels(bands, np.full(len(scales), 2 if keeps else 0))
    return replace(bands, band_offsets_db=bands.band_offsets_db or _offsets_db(bands, highest_hz, estimates))


def _offsets_db(bands: BandsEncoder, rate_hz: float, estimates: Estimates) -> tuple[float, ...]:
    """Start from a flat spectrum with each column's scale, and correct that as far as the noise allows."""
    shares = np.diff(bands.edges_hz) / (rate_hz / 2)
    expected = (20 * np.log10(bands.scales)[:, None] + 10 * np.log10(shares) + USUAL_DB).ravel()
    found = expected + estimates.band_shifts(bands.edges_hz, tuple(expected.tolist()))
    return tuple((found.clip(-999, 999).round(1) + 0.0).tolist())
