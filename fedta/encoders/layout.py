"""Where the bands of signals lie, and how long their frames are. Only rates, lengths and counts decide that."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from fedta.encoders.bands import BandsEncoder
from fedta_hardware import InputError

RESOLVED = 1.5  # rows in a time step, up to which its mean loses nothing
# Without labels, signals that are sampled this fast get bands, which lose little that "value" would keep.
FAST_RATE_HZ, FAST_ROWS = 450.0, 4  # the latter in a time step
USUAL_HOP = 0.01  # seconds. A network does not follow faster oscillations, even if its time step shows them
LEAST_HOPS = 20  # in a sample, for which a hop may be shorter than that
LONGEST_HOP = 0.25
# A frame lasts this share of a sample, unless that is too many rows at the highest rate. But it is long enough for the
# least rows at the lowest rate, and for the least time, unless that is half a sample.
FRAME_SHARE, MOST_ROWS, LEAST_ROWS, LEAST_FRAME = 0.25, 480, 24, 0.04
MOST_CHANNELS, BANDS = 128, (6, 64)  # in all, and the least and the most that this allows a column
LEAST_BINS = 1.75  # in a band
TOPS = np.arange(45, 38, -1) / 100  # of the rate, where the last band ends: the first that the rate covers
# Bands are evenly spaced below this share of the lowest rate, and logarithmically above. It falls with their number,
# since a few bands must still tell the low frequencies apart.
KNEE = 1 / 8
KEPT_BANDS = 2  # that a device slower than any in training must cover


class Timescales(NamedTuple):
    """The sample rates of the training data, and how they are cut."""

    lowest_hz: tuple[float, ...]  # of each column, or 0 for one without values
    highest_hz: float
    step_seconds: float  # the finest
    sample_seconds: float


def least_step(sample_seconds: float) -> float:
    """Return the time step in seconds below which oscillations count as fast anyway."""
    return min(USUAL_HOP, sample_seconds / LEAST_HOPS)


def is_sampled_fast(rate_hz: float, step_seconds: float) -> bool:
    """Tell whether a sample rate alone calls for bands, where no labels can show whether they are needed."""
    return rate_hz >= FAST_RATE_HZ and rate_hz * step_seconds >= FAST_ROWS


def hop_of(step_seconds: float, sample_seconds: float) -> float:
    """Return the seconds from one frame to the next: the time step, or a whole multiple or part of it."""
    if step_seconds > LONGEST_HOP:
        return step_seconds / ceil(step_seconds / LONGEST_HOP)
    return step_seconds * max(1, int(least_step(sample_seconds) / step_seconds + 1e-3))


def laid_out(encoder: BandsEncoder, scales: Timescales, spare: float) -> BandsEncoder:
    """Fill in the hop, frame, bands and lowest rates that are not stated.

    Devices may be slower than the slowest in training by the factor `spare`, as long as they cover some bands.
    """
    highest_hz, sample = scales.highest_hz, scales.sample_seconds
    slowest_hz = min((hz for hz in scales.lowest_hz if hz > highest_hz / 16), default=highest_hz)  # no thermometer
    hop_ms = encoder.hop_ms or round(max(1000 * hop_of(scales.step_seconds, sample), 0.1), 6)
    least = min(max(LEAST_ROWS / slowest_hz, LEAST_FRAME), max(sample / 2, 4 / slowest_hz))
    frame = max(min(FRAME_SHARE * sample, MOST_ROWS / highest_hz), least)
    frame_ms = encoder.frame_ms or min(max(_rounded(1000 * frame, 2), 2 * hop_ms), 60_000)
    encoder = replace(encoder, hop_ms=min(hop_ms, frame_ms), frame_ms=frame_ms)
    if not encoder.edges_hz:
        most = int(np.clip(MOST_CHANNELS // len(encoder.columns), *BANDS))
        knee_hz = KNEE * slowest_hz * most / BANDS[1]
        tried = (replace(encoder, edges_hz=_edges(top * highest_hz, knee_hz, 1000 / frame_ms, most)) for top in TOPS)
        encoder = next(one for one in tried if one.covered(highest_hz) == one.bands)
    if any(encoder.lowest_rates_hz):
        return encoder
    kept_hz = float(encoder.needed_rates_hz[:KEPT_BANDS][-1])
    lowest = tuple(_rounded(max(rate_hz / spare, min(rate_hz, kept_hz)), 4) for rate_hz in scales.lowest_hz)
    return replace(encoder, lowest_rates_hz=lowest)


def check_covered(encoder: BandsEncoder, highest_hz: float) -> None:
    """Refuse stated bands that even the fastest training recording does not cover."""
    if (covered := encoder.covered(highest_hz)) < encoder.bands:
        low, high = encoder.edges_hz[covered : covered + 2]
        raise InputError(
            f"data.encoder_settings.edges_hz has a band from {low:g} to {high:g} Hz, which needs a sample rate of "
            f"{encoder.needed_rates_hz[covered]:.5g} Hz. The fastest training recording has {highest_hz:.5g} Hz, and "
            f"so a Nyquist rate of {highest_hz / 2:.5g} Hz. Lower the edges, or leave them unset."
        )


def _edges(top_hz: float, knee_hz: float, bin_hz: float, most: int) -> tuple[float, ...]:
    """Return the edges of at most so many bands, which widen with their frequency."""
    frequencies = np.linspace(min(bin_hz, top_hz / 2), top_hz, 4097)
    growth = np.log((top_hz + knee_hz) / (frequencies[0] + knee_hz)) / most
    widths = np.maximum(growth * (frequencies[1:] + knee_hz), LEAST_BINS * bin_hz)
    counted = np.r_[0, np.cumsum(np.diff(frequencies) / widths)]
    edges = np.interp(np.linspace(0, counted[-1], max(1, round(counted[-1])) + 1), counted, frequencies)
    return tuple(_rounded(edge, 4 if edge >= 1000 else 3) for edge in edges)


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
