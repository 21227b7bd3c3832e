"""Augmenting a batch on its device: `plan` draws the changes, and `apply` makes them to dense or sparse counts."""

from fedta.config.sections import AugmentConfig
from fedta.data.augment.apply import Augmented, apply_plan
from fedta.data.augment.plan import draw_plan
from fedta.data.batches import Batch


def augment(batch: Batch, settings: AugmentConfig, shape: tuple[int, ...], dt_ns: int) -> Augmented:
    return apply_plan(batch.counts, draw_plan(batch, settings, shape, dt_ns))


def changes_anything(settings: AugmentConfig) -> bool:
    return any(value for name, value in settings if name not in ("drop_chance", "cutmix_length"))
