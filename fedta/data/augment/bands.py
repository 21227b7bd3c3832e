"""Imitating other sensors, other speeds and lower sample rates, on the bands of signals.

A band's level is a logarithm, so a gain adds to it. A missing band sends 0 throughout, and must go on doing so.
"""

from functools import cache
from math import log, sqrt
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from fedta.data.augment.draw import AugmentSpec
from fedta.encoders.base import Spectra
from fedta.support.seeds import thread_generator

DB_PER_NEPER = 20 / log(10)
BANDS_A_KNOT = 8  # of a random frequency response, which is straight between its knots
MANY_BANDS = 22  # in a column. Over more, random gains average out, so they grow with the root of the number
LOWEST_RATE_SHARE = 0.6  # of the samples that lose bands. The others get a rate between that and the highest
ALIASED_SHARE = 0.3  # of those samples too. They are at the lowest rate, and from a device without an anti-alias filter


class Constants(NamedTuple):
    """What follows from the bands alone. It stays on the device, since a CUDA graph could not copy it there."""

    zero_db: Tensor  # [column, band]: the power in each Hz at which a band sends 0
    slopes: Tensor  # [band]: by how many bands a frequency moves, if it changes by a factor of e
    fewest: Tensor  # [column, 1]: the bands that the lowest rate covers
    aliases: Tensor  # [column, band, band]: the power in each Hz that a band gives to each, at the lowest rate


def with_other_bands(counts: Tensor, lengths: Tensor, spectra: Spectra, spec: AugmentSpec) -> Tensor:
    """Return the input [batch, time, channel] with its bands changed at random. Other channels stay as they are."""
    zero_db, slopes, fewest, aliases = _constants(spectra, counts.device)
    channels = slice(spectra.first_channel, spectra.first_channel + zero_db.numel())
    levels = counts[..., channels].unflatten(2, zero_db.shape)
    size, steps, columns, bands = levels.shape
    with counts.device:
        sent = (levels != 0).any(1, keepdim=True) * torch.arange(1, bands + 1)
        covered = torch.arange(bands) < sent.amax(3, keepdim=True)
        decibels = levels * spectra.level_db + zero_db
        if spec.channel_stretch:
            moves = _signed(size, 1, 1, 1) * spec.channel_stretch * slopes
            decibels = _between(decibels, (torch.arange(bands) + moves).clamp(0, bands - 1), dim=3)
        if spec.channel_jitter:  # as when a ring of electrodes is worn at another angle
            moves = _signed(size, 1, 1, 1) * spec.channel_jitter * columns
            decibels = _between(decibels, torch.arange(columns)[:, None] + moves, dim=2)
        gains = _signed(size, 1, 1, 1) * spec.gain + _responses(size, columns, bands) * spec.channel_gain
        decibels = decibels + gains * DB_PER_NEPER
        if spec.upper_bands:
            draw = torch.rand(size, 1, 1, 1, generator=thread_generator()) / spec.upper_bands
            decibels = torch.where(draw < ALIASED_SHARE, _aliased(decibels, covered, aliases), decibels)
            share = ((draw - LOWEST_RATE_SHARE) / (1 - LOWEST_RATE_SHARE)).clamp(min=0)
            covered = covered & (torch.arange(bands) < fewest + share * (bands - fewest))
        recorded = (torch.arange(steps) < lengths[:, None])[..., None, None]
    levels = torch.where(covered & recorded, (decibels - zero_db) / spectra.level_db, 0)
    return counts.slice_scatter(levels.flatten(2), 2, channels.start, channels.stop)


def _signed(*size: int) -> Tensor:
    return 2 * torch.rand(size, generator=thread_generator()) - 1


def _between(values: Tensor, places: Tensor, dim: int) -> Tensor:
    """Return the values at places that need not be whole, along an axis whose ends meet."""
    below = places.floor()
    lower, upper = (((below.long() + step) % values.shape[dim]).expand_as(values) for step in (0, 1))
    return values.gather(dim, lower).lerp(values.gather(dim, upper), places - below)


def _responses(size: int, columns: int, bands: int) -> Tensor:
    """Draw a sensor's log gain [batch, 1, column, band]: the sum of one for the column, a curve, and one for each band.

    Each sample has its own strength, so that a network also meets samples in which small differences are intact.
    """
    knots = _signed(size, columns, 1 + bands // BANDS_A_KNOT)
    curve = interpolate(knots, bands, mode="linear", align_corners=True)
    strength = torch.rand(size, 1, 1, generator=thread_generator()) * sqrt(max(bands / MANY_BANDS, 1))
    return (strength * (_signed(size, columns, 1) + curve + _signed(size, columns, bands)))[:, None]


def _aliased(decibels: Tensor, covered: Tensor, aliases: Tensor) -> Tensor:
    """Return the bands, with the power above the lowest rate's Nyquist frequency folded into them."""
    peak = decibels.amax(3, keepdim=True)  # so that float32 holds the powers in any unit
    power = 10 ** ((decibels - peak) / 10) * covered
    return peak + 10 * torch.einsum("stcb,cba->stca", power, aliases).clamp(min=1e-30).log10()


@cache
def _constants(spectra: Spectra, device: torch.device) -> Constants:
    edges = np.array(spectra.edges_hz)
    widths = np.diff(edges)
    zero_db = np.reshape(spectra.offsets_db, (-1, len(widths))) - 10 * np.log10(widths)
    aliases = np.stack([_aliases(edges, rate_hz) for rate_hz in spectra.lowest_rates_hz])
    arrays = zero_db, (edges[:-1] + widths / 2) / widths, np.array(spectra.fewest)[:, None], aliases
    return Constants(*(torch.tensor(array, dtype=torch.float32, device=device) for array in arrays))


def _aliases(edges: np.ndarray, rate_hz: float) -> np.ndarray:
    """Return the power in each Hz [band, band] that each band gives to each, if it is sampled at this rate."""
    widths = np.diff(edges)
    if not rate_hz:
        return np.eye(len(widths))
    parts = 256
    frequencies = edges[:-1, None] + widths[:, None] * (np.arange(parts) + 0.5) / parts
    folded = np.abs(frequencies - rate_hz * np.rint(frequencies / rate_hz))
    shares = np.stack([np.histogram(row, edges)[0] for row in folded]) / parts
    return np.asarray(shares * widths[:, None] / widths)
