"""Fitting a trained model to new data: how far it may move, and whether the fitted model is kept."""

import logging
from collections.abc import Collection
from functools import partial
from math import inf

import torch
from torch import Tensor

from fedta.config import Config
from fedta.config.specs import privacy_of
from fedta.data.folds import FOLDS
from fedta.federation.retention import MASKED, blended, class_offsets
from fedta.federation.rounds import Federation, Offsets, trial_rounds
from fedta.model.tally import added
from fedta.readers.notes import listed
from fedta.runs.folder import RunFolder
from fedta.runs.model import Model
from fedta.runs.model_file import save_model
from fedta.runs.results import Fitting, HeldOut, Origin
from fedta.stages.time_steps import needs_calibration
from fedta.training.balance import logit_offsets
from fedta_hardware import InputError

log = logging.getLogger(__name__)

FEW_SAMPLES = 500
CAUTIOUS_SHARE = 0.5  # of the way from the earlier model to the trained one, if the data are few or lack a class
CLEAR_GAIN = 2  # in held-out samples, for which a fit goes all the way after all


def with_frozen_statistics(config: Config, earlier: Model, present: Collection[str], samples: int) -> Config:
    """Keep the earlier statistics if they still hold, and the new samples are too few or lack a class to give any."""
    prunes = _prunes_further(config, earlier.config)
    hold = earlier.statistics and not prunes and not _has_new_steps(config, earlier)
    wanted = samples < FEW_SAMPLES or _absent_classes(config, earlier, present)
    if config.training.freeze_statistics is not None or not (hold and wanted):
        return config
    return config.changed("training", freeze_statistics=True)


def with_plain_labels(config: Config, earlier: Model, present: Collection[str]) -> Config:
    """Smooth no labels if a class has no samples. Its logit is masked, so no training could give it its share."""
    if config.training.label_smoothing is None and _absent_classes(config, earlier, present):
        return config.changed("training", label_smoothing=0.0)
    return config


def plan_fitting(config: Config, earlier: Model, present: Collection[str], samples: int) -> Fitting:
    """Decide how to fit the earlier model to this many samples, among which are the `present` classes.

    What would unlearn a class is refused. A private run compares no models, since the choice would reveal its samples.
    """
    absent, change = _absent_classes(config, earlier, present), _required_change(config, earlier, present)
    cause = change or _unlearning_setting(config)
    if absent and cause:
        raise InputError(
            f"no training sample is of {listed(absent)}, which the model would unlearn through {cause}. "
            "Add samples of each, or drop them by listing only the other classes in data.classes."
        )
    few = samples < FEW_SAMPLES
    fitting = Fitting(absent_classes=absent, share=CAUTIOUS_SHARE if (few or absent) and not change else 1, check=None)
    if not change and not privacy_of(config).secret:
        fitting.check = "folds" if few else "validation"
    return fitting


def _absent_classes(config: Config, earlier: Model, present: Collection[str]) -> list[str]:
    return [name for name in config.data.classes or () if name in earlier.classes and name not in present]


def _prunes_further(config: Config, before: Config) -> bool:
    limits = (config.export.energy, before.export.energy), (config.export.size, before.export.size)
    is_tighter = any((new or inf) < (old or inf) for new, old in limits)
    return is_tighter or config.training.sparsity > before.training.sparsity


def _has_new_steps(config: Config, earlier: Model) -> bool:
    return any(needs_calibration(earlier, config.step_ns(resolution)) for resolution in config.trained_resolutions)


def _required_change(config: Config, earlier: Model, present: Collection[str]) -> str | None:
    """Name what the run asks for and the earlier model lacks. That model cannot then stand in for the new one."""
    before = earlier.config
    if new := [name for name in present if name not in earlier.classes]:
        return f"learning {listed(new)}"
    if _prunes_further(config, before):
        return "pruning further"
    if config.training.activity_penalty > before.training.activity_penalty:
        return "a higher training.activity_penalty"
    same_grid = before.quantization_aware and before.export.weight_bits == config.export.weight_bits
    if config.quantization_aware and not same_grid:
        return f"training for {config.export.weight_bits}-bit weights"
    return "measuring statistics at a new time step" if _has_new_steps(config, earlier) else None


def _unlearning_setting(config: Config) -> str | None:
    if config.batch_norm and not config.training.freeze_statistics:
        return "training.freeze_statistics = false"
    if config.training.label_smoothing:
        return "training.label_smoothing"
    return "federation.refit_readout" if config.federation.refit_readout else None


def offsets_for(origin: Origin | None) -> Offsets[Model] | None:
    """Return what keeps a run from unlearning the classes that it has few samples of, if it is fitted."""
    return partial(_offsets, origin.fitting) if origin and origin.fitting else None


def _offsets(fitting: Fitting, federation: Federation[Model], model: Model) -> Tensor:
    """The clients count in every round, since they may come and go. Private ones only name their classes."""
    if privacy_of(model.config).secret:
        return torch.tensor([MASKED if name in fitting.absent_classes else 0.0 for name in model.classes])
    offsets = class_offsets(federation.class_counts(model))
    if model.class_weights:  # which correct for a part of the rarity already
        return offsets.where(offsets == MASKED, (offsets - logit_offsets(model.class_weights)).clamp(max=0))
    return offsets


def cross_validate(federation: Federation[Model], start: Model, origin: Origin, folder: RunFolder) -> None:
    """If samples are too few to hold many out, try the fit without each fold of them, and score it on that fold.

    This settles how far the fit goes, and adds to the evidence on whether it is kept.
    """
    fitting = origin.fitting
    if not fitting or fitting.check != "folds" or fitting.held_out:
        return
    cautious, whole = HeldOut(), HeldOut()
    for fold in range(FOLDS):
        log.info("Trying the fit on a part of the samples, %d/%d", fold + 1, FOLDS)
        part = federation.in_fold(fold, start)
        trained = trial_rounds(part, start, partial(_offsets, fitting))
        cautious += _compared(part, start, trained, fitting.share)
        whole += _compared(part, start, trained, 1.0)
    gain = whole.gain - max(cautious.gain, 0)
    if gain >= CLEAR_GAIN and not fitting.absent_classes:  # no sample would show the harm to an absent class
        fitting.share, fitting.held_out = 1.0, whole
    else:
        fitting.held_out = cautious
    save_start(folder, start, origin)


def chosen_model(
    federation: Federation[Model], start: Model, trained: Model, origin: Origin, folder: RunFolder
) -> Model:
    """Return the fitted model if it does better on held-out samples than the earlier one, and else the earlier one.

    The choice is stored, so that a run which resumes hands the same model to its remaining devices.
    """
    if not (fitting := origin.fitting):  # a new readout, or a run that release 1.1.0 began
        return blended(start, trained, 1.0)
    if fitting.check and fitting.kept_earlier is None:
        held_out = (fitting.held_out or HeldOut()) + _compared(federation, start, trained, fitting.share)
        fitting.held_out = held_out
        fitting.kept_earlier = held_out.samples > 0 and not held_out.fitted_is_better
        save_start(folder, start, origin)
    return blended(start, trained, 0.0 if fitting.kept_earlier else fitting.share)


def _compared(federation: Federation[Model], start: Model, trained: Model, share: float) -> HeldOut:
    """Score the earlier and the fitted model. A device that answers for only one of them does not count."""
    earlier, fitted = (federation.validate(blended(start, trained, each)) for each in (0.0, share))
    both = sorted(earlier.keys() & fitted.keys())
    return HeldOut(
        samples=sum(fitted[key].samples for key in both),
        earlier=sum(round(earlier[key].accuracy * earlier[key].samples) for key in both),
        fitted=sum(round(fitted[key].accuracy * fitted[key].samples) for key in both),
        loss_change=sum((fitted[key].loss - earlier[key].loss) * fitted[key].samples for key in both),
        earlier_tally=list(added(earlier[key].tally for key in both)) or None,
        fitted_tally=list(added(fitted[key].tally for key in both)) or None,
    )


def save_start(folder: RunFolder, start: Model, origin: Origin) -> None:
    """Store the model before the first round, with what is known so far of its fitting."""
    save_model(folder.start_file, start, **origin.model_dump())
