"""Augmenting a batch on its device: `plan` draws the changes, and `apply` makes them to dense or sparse counts."""

from fedta.data.augment.apply import Augmented as Augmented, apply_plan
from fedta.data.augment.plan import AugmentSpec as AugmentSpec, draw_plan
from fedta.data.batches import Batch


def augment(batch: Batch, spec: AugmentSpec, shape: tuple[int, ...], dt_ns: int) -> Augmented:
    """Return the batch's counts with freshly drawn changes. `shape` is a frame's, and `dt_ns` its time step."""
    return apply_plan(batch.counts, draw_plan(batch, spec, shape, dt_ns))
