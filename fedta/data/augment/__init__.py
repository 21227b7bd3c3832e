"""Augmenting a batch on its device: `draw` chooses the changes, and `apply` makes them to dense or sparse counts."""

from dataclasses import replace
from math import log

import torch

from fedta.data.augment.apply import Augmented as Augmented, apply_changes
from fedta.data.augment.bands import with_other_bands
from fedta.data.augment.draw import AugmentSpec as AugmentSpec, draw_changes
from fedta.data.augment.rotation import rotated
from fedta.data.augment.sound import with_other_upper_bands, with_pauses
from fedta.data.augment.waves import with_swapped_waves
from fedta.data.batches import Batch


def augment(batch: Batch, spec: AugmentSpec, shape: tuple[int, ...], dt_ns: int) -> Augmented:
    """Return the batch's input with freshly drawn changes. `shape` is a frame's, and `dt_ns` its time step."""
    encoder = spec.encoder
    if spectra := encoder.spectra:  # its channels are no single row, so these four act on each column's bands
        batch = batch._replace(counts=with_other_bands(batch.counts, batch.lengths, spectra, spec))
        spec = replace(spec, gain=0, channel_gain=0, channel_stretch=0, channel_jitter=0)
    if spec.swap_waves:
        batch = batch._replace(counts=with_swapped_waves(batch, encoder.waves, spec.swap_waves))
    counts, changes = batch.counts, draw_changes(batch, spec, shape, dt_ns)
    if not encoder.graded:
        return apply_changes(counts, changes)
    if spec.rotation:
        counts = rotated(batch, encoder, spec.rotation)
    if encoder.decibels:  # a level is a logarithm, and a gain changes the sound before it
        per_level, gain = encoder.decibels * log(10) / 10, changes.channel_gain
        levels = apply_changes(counts, changes._replace(channel_gain=torch.ones_like(gain))).counts
        counts = ((levels * per_level).expm1() * gain.square()[:, None]).log1p() / per_level
        if spec.pauses:
            counts = with_pauses(counts, batch.lengths, spec.pauses)
        if spec.upper_bands:
            counts = with_other_upper_bands(counts, spec.upper_bands)
    else:
        counts = apply_changes(counts, changes).counts
    # Values are no events to count, so labels are mixed by the share of time.
    return Augmented(counts, None if changes.borrowed is None else changes.borrowed.sum(1) / batch.lengths)
