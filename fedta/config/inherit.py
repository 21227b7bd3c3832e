"""The config of a run that starts from a trained model, and so takes that model's structure and encoder."""

import logging
from collections.abc import Iterable
from typing import Any

from fedta.config.load import ConfigOrigin, Table, flatten, validate, with_overrides
from fedta.config.schema import Config
from fedta.config.sections import TrainingConfig
from fedta.data.tables.titles import name_key
from fedta.support.units import format_duration
from fedta_hardware import InputError

log = logging.getLogger(__name__)

# These decide what the model computes. A run inherits them, and may not set them otherwise.
ENCODER = ("data.encoder", "data.columns", "data.offset", "data.scale", "data.threshold")
STRUCTURE = ("neuron", "conv", "hidden", "batch_norm", "scale_input", "readout", "decay", "states", "max_delay")
FIXED = (
    *ENCODER,
    "data.shape",
    "data.gain_control",
    *(f"model.{key}" for key in (*STRUCTURE, "time_constant", "current_time_constant")),
)
# Likewise, but these may change.
INHERITED = ("federation.adaptation", "federation.norm", "model.surrogate_height", "training.sparsity")
INHERITED += ("data.steady", "data.gravity")
LEARNING_RATE_SHARE = 0.125  # of the usual rate, which would undo what the model has learnt


def inheriting(table: Table, earlier: Config, origin: ConfigOrigin, name: str) -> Config:
    """Check the config `origin`, after giving its unset keys the values of the run `name` that it starts from."""
    given, stored = flatten(table), _settings(earlier)
    if isinstance(columns := given.get("data.columns"), list) and not given.keys() & set(ENCODER[2:]):
        # Columns are matched by name, so their spelling and order do not matter.
        same = sorted(name_key(str(column)) for column in columns) == sorted(map(name_key, earlier.data.columns or ()))
        given = flatten(table := with_overrides(table, {"data.columns": earlier.data.columns} if same else {}))
    source = given.get("data.source", "frames")
    if (kind := _input_kind(str(source).lower())) != (wanted := _input_kind(earlier.data.source)):
        raise InputError(
            f"the model of {name} takes {wanted}, and {origin.of('data.source')} has {kind} (data.source = {source!r})"
        )
    if "privacy" in table and earlier.batch_norm:
        raise InputError(
            f"the model of {name} has model.batch_norm, which [privacy] rules out. Start from a run without it."
        )

    def refuse_other(settings: dict[str, Any], keys: Iterable[str]) -> None:
        if key := next((key for key in keys if key in given and settings.get(key) != stored.get(key)), None):
            was = f"{key} = {stored[key]!r}" if key in stored else f"no {key}"
            raise InputError(
                f"the model of {name} has {was}, and {origin.of(key)} has {given[key]!r}. Leave that key unset."
            )

    # Another encoder would not pass the checks beside the inherited scales, so it is compared as it is written.
    refuse_other(given, ["data.encoder", *(key for key in ENCODER if key not in stored)])
    if isinstance(columns, list) and len(columns) != len(earlier.data.columns or ()):
        refuse_other(given, ["data.columns"])
    needed = {key: stored[key] for key in FIXED if key in stored and key not in (*given, "model.max_delay")}
    own = validate(Config, with_overrides(table, needed), origin)
    if (earlier.model.max_delay or 0) > own.longest_delay_ns:  # the chip cannot hold it at the new, finer step
        stored["model.max_delay"] = format_duration(own.longest_delay_ns)
    refuse_other(_settings(own), FIXED)
    unset = {key: value for key, value in stored.items() if key in FIXED + INHERITED and key not in given}
    if "training.learning_rate" not in given:
        unset["training.learning_rate"] = LEARNING_RATE_SHARE * own.training.learning_rate
    elif own.training.learning_rate >= TrainingConfig().learning_rate:  # as in a config that `fedta init` printed
        log.warning("training.learning_rate suits a fresh model, and may undo what %s has learnt. Try it unset.", name)
    if own.data_paths == earlier.data_paths and earlier.data.test_people and "data.test_people" not in given:
        unset["data.test_people"] = earlier.data.test_people
    return validate(Config, with_overrides(table, unset), origin)


def _settings(config: Config) -> dict[str, Any]:
    settings = flatten(config.model_dump(exclude_none=True))
    return settings | ({"data.encoder": config.signal_encoder} if config.signal_encoder else {})


def _input_kind(source: str) -> str:
    return {"signals": "sampled signals", "audio": "audio"}.get(source, "events or frames")
