"""Imitating other recordings of a sound, on the front end's levels [batch, time, band]."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from fedta.support.seeds import thread_generator

UPPER_BANDS = 0.7, 0.9  # they begin between these shares of the bands, which lie at about 3.4 and 5.7 kHz
PAUSE_CHANCE = 0.5
# A background's spectrum is drawn at three bands. Each lies between these levels, and one below zero is silent.
BACKGROUND_LEVELS = (-4.0, 22.0), (-6.0, 16.0), (-8.0, 14.0)


def with_pauses(levels: Tensor, lengths: Tensor, share: float) -> Tensor:
    """Replace up to `share` of some samples, at each end, by a steady background or by silence.

    A network that has only heard tightly trimmed clips would take a pause as evidence for some class.
    """
    size, steps, bands = levels.shape
    with levels.device:
        chance, before, after, loudness, *colours = torch.rand(7, size, 1, 1, generator=thread_generator())
        place = (torch.arange(steps)[:, None] + 0.5) / lengths[:, None, None]
        flicker = torch.randn(levels.shape, generator=thread_generator())
    paused = (chance < PAUSE_CHANCE) & ((place < share * before) | (place > 1 - share * after)) & (place < 1)
    knots = [
        low + (high - low) * (0.7 * loudness + 0.3 * colour)
        for (low, high), colour in zip(BACKGROUND_LEVELS, colours, strict=True)
    ]
    background = interpolate(torch.cat(knots, 2), bands, mode="linear", align_corners=True)
    return torch.where(paused, (background + flicker).clamp(min=0), levels)


def with_other_upper_bands(levels: Tensor, probability: float) -> Tensor:
    """Replace the upper bands of some samples, by silence or by a flat spectrum.

    A low sample rate leaves these bands silent, so a network must neither need them nor be upset if they appear.
    """
    size, _, bands = levels.shape
    lowest, highest = (round(share * bands) for share in UPPER_BANDS)
    with levels.device:
        chance, edge, height = torch.rand(3, size, 1, 1, generator=thread_generator())
        replaced = (chance < probability) & (torch.arange(bands) >= lowest + edge * (highest - lowest))
    flat = levels[..., :lowest].amax(2, keepdim=True) * (2 * height - 1).clamp(min=0)
    return torch.where(replaced, flat, levels)
