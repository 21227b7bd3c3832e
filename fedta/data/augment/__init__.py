"""Augmenting a batch on its device: `draw` chooses the changes, and `apply` makes them to dense or sparse counts."""

from fedta.data.augment.apply import Augmented as Augmented, apply_changes
from fedta.data.augment.draw import AugmentSpec as AugmentSpec, draw_changes
from fedta.data.batches import Batch


def augment(batch: Batch, spec: AugmentSpec, shape: tuple[int, ...], dt_ns: int) -> Augmented:
    """Return the batch's counts with freshly drawn changes. `shape` is a frame's, and `dt_ns` its time step."""
    return apply_changes(batch.counts, draw_changes(batch, spec, shape, dt_ns))
