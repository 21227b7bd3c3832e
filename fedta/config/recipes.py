"""Defaults that depend on other settings, such as the encoder or a [privacy] section."""

from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

from fedta.encoders import ENCODERS, encoder_class

if TYPE_CHECKING:
    from fedta.config.schema import Config

AnyConfig = TypeVar("AnyConfig", bound="Config")
Recipe = dict[str, dict[str, Any]]

# DP-SGD adds noise to every weight at every training step, so a private run has few weights and few steps.
# The noise also regularises, which makes dropout, weight decay and augmentation needless. Without batch norm,
# loihi learns more than reset-free does; docs/results.md compares them.
PRIVATE: Recipe = {
    "model": {"neuron": "loihi", "hidden": [64, 256], "dropout": 0.0},
    "federation": {"local_epochs": 1},
    "training": {"batch_size": 256, "learning_rate": 0.015, "weight_decay": 0.0, "coarser_views": 0.0},
    "augment": dict.fromkeys(("time_stretch", "channel_jitter", "channel_stretch", "gain", "channel_gain"), 0.0),
}

# The papers' methods and private training average plainly. Under privacy, the updates differ mostly by their noise.
PLAIN_AVERAGING: Recipe = {"federation": {"aggregator": "fedavg"}}

# Fewer synapses and fewer spikes both save energy, so one setting controls both.
PENALTY_PER_SPARSITY = 0.03


def dependent_keys() -> set[str]:
    """Return the keys to which `with_recipes` may give another default."""
    recipes = [PRIVATE, PLAIN_AVERAGING, *(encoder_class(kind).defaults for kind in ENCODERS)]
    keys = {f"{section}.{key}" for recipe in recipes for section, defaults in recipe.items() for key in defaults}
    return keys | {"training.activity_penalty"}


def with_recipes(config: AnyConfig) -> AnyConfig:
    """Give a config the defaults that suit it. Keys that the user set stay as they are, and the others stay unset."""
    _apply(config.encoder_class.defaults, config)
    if config.privacy:
        _apply(PRIVATE, config)
    if not config.shares_statistics:
        _apply(PLAIN_AVERAGING, config)
    if config.spiking and not config.privacy:
        _apply({"training": {"activity_penalty": round(PENALTY_PER_SPARSITY * config.training.sparsity, 6)}}, config)
    return config


def _apply(recipe: Recipe, config: "Config") -> None:
    for name, defaults in recipe.items():
        section = getattr(config, name)
        unset = {key: copy(value) for key, value in defaults.items() if key not in section.model_fields_set}
        vars(section).update(unset)
