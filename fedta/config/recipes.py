"""Defaults that depend on other settings, such as the encoder or a [privacy] section."""

from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationInfo

from fedta.encoders import ENCODERS, encoder_class
from fedta.neurons import DEFAULT_NEURON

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
    "training": {
        "batch_size": 256,
        "learning_rate": 0.015,
        "weight_decay": 0.0,
        "coarser_views": 0.0,
        "class_weights": {},  # found ones would reveal the classes' sizes
    },
    "augment": dict.fromkeys(("time_stretch", "channel_jitter", "channel_stretch", "gain", "channel_gain"), 0.0),
}

# With only the readout to train, a round is a group of its steps between two checkpoints. No sample is augmented.
PRIVATE_READOUT: Recipe = {
    "model": {"dropout": 0.0},
    "federation": {"rounds": 10, "local_epochs": 1, "aggregator": "fedavg"},
    "training": {"coarser_views": 0.0, "quantization_aware": False, "class_weights": {}},
    "augment": PRIVATE["augment"] | {"upper_bands": 0.0, "pauses": 0.0},
}
# The keys that such a run has no use for, by section. None stands for all. Its hidden layers come from a design.
UNUSED_BY_READOUT: dict[str, tuple[str, ...] | None] = {
    "model": (
        *("conv", "hidden", "batch_norm", "scale_input", "readout_gain", "dropout", "readout", "decay", "states"),
        *("time_constant", "max_delay", "input_delay", "channel_delay", "receptive_field", "learn_delays"),
    ),
    "federation": ("norm", "remeasure", "local_epochs", "aggregator", "align_statistics", "refit_readout", "weighting"),
    "training": None,
    "augment": None,
    "privacy": ("clipping", "clip_norm"),
}

# The papers' methods and private training average plainly. Under privacy, the updates differ mostly by their noise.
PLAIN_AVERAGING: Recipe = {"federation": {"aggregator": "fedavg"}}

# Fewer synapses and fewer spikes both save energy, so one setting controls both.
PENALTY_PER_SPARSITY = 0.03


def dependent_keys() -> set[str]:
    """Return the keys to which `with_recipes` may give another default."""
    recipes = [PRIVATE, PRIVATE_READOUT, PLAIN_AVERAGING, *(encoder_class(kind).defaults for kind in ENCODERS)]
    keys = {f"{section}.{key}" for recipe in recipes for section, defaults in recipe.items() for key in defaults}
    return keys | {"training.activity_penalty", "export.weight_bits", "privacy.clip_norm"}


def with_recipes(config: AnyConfig, info: ValidationInfo) -> AnyConfig:
    """Give a config the defaults that suit it. Keys that the user set stay as they are, and the others stay unset."""
    stored = (info.context or {}).get("stored")  # such a run has the network that it built
    if config.trains == "readout" and not stored:
        _drop_unused(config)
    return apply_recipes(config)


def apply_recipes(config: AnyConfig) -> AnyConfig:
    """Set the unset keys, in place. That is done again once the data have chosen an encoder."""
    _apply(config.encoder_class.defaults, config)
    if trains := config.trains:
        _apply(PRIVATE_READOUT if trains == "readout" else PRIVATE, config)
    if not config.shares_statistics:
        _apply(PLAIN_AVERAGING, config)
    if config.spiking and not config.privacy:
        _apply({"training": {"activity_penalty": round(PENALTY_PER_SPARSITY * config.training.sparsity, 6)}}, config)
    return config


def is_unused(config: "Config", key: str) -> bool:
    """Tell whether a run has no use for this dotted key, as it trains only the readout."""
    section, _, name = key.partition(".")
    return (
        config.trains == "readout" and section in UNUSED_BY_READOUT and name in (UNUSED_BY_READOUT[section] or (name,))
    )


def _drop_unused(config: "Config") -> None:
    """Unset the keys that the readout's training does not use, and note those that were not at a default anyway."""
    if config.model.neuron != DEFAULT_NEURON:
        raise ValueError(f'privacy.trains = "readout" has {DEFAULT_NEURON} neurons, so leave model.neuron unset')
    unused = []
    for name in UNUSED_BY_READOUT:
        section = getattr(config, name).model_copy()
        for key, field in type(section).model_fields.items():
            if key in section.model_fields_set and is_unused(config, f"{name}.{key}"):
                if getattr(section, key) not in (field.default, PRIVATE_READOUT.get(name, {}).get(key)):
                    unused.append(f"{name}.{key}")
                vars(section)[key] = copy(field.default)
                section.model_fields_set.remove(key)
        vars(config)[name] = section
    config._unused = tuple(unused)


def _apply(recipe: Recipe, config: "Config") -> None:
    for name, defaults in recipe.items():
        section = getattr(config, name)
        unset = {key: copy(value) for key, value in defaults.items() if key not in section.model_fields_set}
        vars(section).update(unset)
