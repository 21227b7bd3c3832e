"""What a [privacy] section changes in the rest of a config, and what it rules out."""

from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

from fedta.data import FIXED_LENGTH

if TYPE_CHECKING:
    from fedta.config.schema import Config

AnyConfig = TypeVar("AnyConfig", bound="Config")

# DP-SGD adds noise to every weight at every training step, so a private run has few weights and few steps.
# The noise also regularises, which makes dropout, weight decay and augmentation needless. Without batch norm,
# loihi learns more than reset-free does; docs/private-results.md compares them.
RECIPE: dict[str, dict[str, Any]] = {
    "model": {"neuron": "loihi", "hidden": [64, 256], "dropout": 0.0},
    "federation": {"local_epochs": 1},
    "training": {"batch_size": 256, "learning_rate": 0.015, "weight_decay": 0.0, "coarser_views": 0.0},
    "augment": dict.fromkeys(("time_stretch", "channel_jitter", "channel_stretch", "gain", "channel_gain"), 0.0),
}


def with_private_recipe(config: AnyConfig) -> AnyConfig:
    """Give a private run its own defaults. Keys that the user set stay as they are, and the others stay unset."""
    for name, defaults in RECIPE.items() if config.privacy else ():
        section = getattr(config, name)
        vars(section).update(
            {key: copy(value) for key, value in defaults.items() if key not in section.model_fields_set}
        )
    return config


def check_private(config: AnyConfig) -> AnyConfig:
    """Refuse the settings that would break the privacy guarantee, or that private training does not support."""
    if config.privacy is None:
        return config
    data, model = config.data, config.model
    refused = {
        "model.batch_norm: its statistics mix samples, and would leave the client without noise": model.batch_norm,
        "augment.cutmix: it lets one sample change another's gradient": config.augment.cutmix,
        "data.validation: its scores would leave the client without noise": (
            data.validation and not config.privacy.repeatable
        ),
        "training.activity_penalty: it is a mean over the batch's samples": config.training.activity_penalty,
        "model.learn_delays: only the weights are clipped and trained": model.learn_delays,
    }
    for reason, asked in refused.items():
        if asked:
            raise ValueError(f"[privacy] rules out {reason}. Leave that key unset.")
    if data.duration is None and data.source not in FIXED_LENGTH:
        raise ValueError(
            f"[privacy] needs data.duration for {data.source}: the recordings' own lengths are private, "
            "and would show in the model's settings"
        )
    if config.clipping == "temporal" and not config.spiking:
        raise ValueError(f'privacy.clipping = "temporal" needs a spiking neuron, and {model.neuron} does not spike')
    return config
