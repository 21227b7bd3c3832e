"""The config of a run that starts from a trained model, and so takes that model's structure and encoder."""

from collections.abc import Iterable
from typing import Any

from fedta.config.load import ConfigOrigin, Table, flatten, validate, with_overrides
from fedta.config.recipes import PRIVATE
from fedta.config.schema import Config
from fedta.config.sections import TrainingConfig
from fedta.neurons import DEFAULT_NEURON
from fedta.readers.annotations import OWN
from fedta.readers.column_patterns import stand_for
from fedta.support.units import format_duration
from fedta_hardware import InputError

# These decide what the model computes. A run inherits them, and may not set them otherwise.
ENCODER = ("data.encoder", "data.columns", "data.offset", "data.scale", "data.threshold")
STRUCTURE = (
    *("neuron", "conv", "hidden", "batch_norm", "scale_input", "readout", "decay", "states"),
    *("max_delay", "input_delay", "channel_delay", "receptive_field"),
)
FIXED = (
    *ENCODER,
    "data.shape",
    "data.gain_control",
    "data.integer_signals",
    *(f"model.{key}" for key in (*STRUCTURE, "time_constant", "current_time_constant")),
)
# Likewise, but these may change.
OF_DATA = ("data.steady", "data.gravity", "data.integer_audio")
BUDGET = ("export.energy", "export.size")
INHERITED = ("federation.adaptation", "federation.norm", "model.surrogate_height", *OF_DATA, *BUDGET)
INPUT = ("model.input_rms", "model.input_mean", "model.input_limits", "model.input_limits_dt", "export.input_peak")
LABELS = ("labels", "leave_out", "before")  # of [data]. A run inherits all or none
LEARNING_RATE_SHARE = 0.125  # of the usual rate, which would undo what the model has learnt


def inheriting(table: Table, earlier: Config, origin: ConfigOrigin, name: str, fitted: bool) -> Config:
    """Check the config `origin`, after giving its unset keys the values of the run `name` that it starts from.

    `fitted` tells whether that run started from another one in its turn.
    """
    given, stored = flatten(table), _settings(earlier)
    fixed = (*FIXED, *(key for key in given | stored if key.startswith("data.encoder_settings.")))
    # The first layer is scaled already, so a private run need not pay to estimate its input again.
    inherited: tuple[str, ...] = INHERITED + INPUT if "privacy" in table else INHERITED
    if new_readout := _trains_readout(given):  # it gets its layers with the model
        fixed = tuple(key for key in fixed if key.startswith("data."))
        inherited = (*OF_DATA, *INPUT, *BUDGET)
    columns = given.get("data.columns")
    # Columns are matched by name, so their spelling and order do not matter.
    same_columns = isinstance(columns, list) and stand_for(list(map(str, columns)), earlier.data.columns or ())
    if same_columns and not given.keys() & set(ENCODER[2:]):
        table = with_overrides(table, {"data.columns": earlier.data.columns})
        given = flatten(table)
    if earlier.data.units and "data.units" not in given:  # the model's scales are in these
        table = with_overrides(table, {"data.units": earlier.data.units})
    source = given.get("data.source", "frames")
    kind, wanted = _input_kind(str(source).lower()), _input_kind(earlier.data.source)
    if kind != wanted:
        raise InputError(
            f"the model of {name} takes {wanted}, and {origin.of('data.source')} has {kind} (data.source = {source!r})"
        )
    if "privacy" in table and earlier.batch_norm and not new_readout:
        raise InputError(
            f"the model of {name} has model.batch_norm, which [privacy] rules out where all layers are trained. "
            'Set privacy.trains = "readout", or start from a run without it.'
        )

    def refuse_other(settings: dict[str, Any], keys: Iterable[str]) -> None:
        for key in keys:
            if key in given and settings.get(key) != stored.get(key):
                was = f"{key} = {stored[key]!r}" if key in stored else f"no {key}"
                raise InputError(
                    f"the model of {name} has {was}, and {origin.of(key)} has {given[key]!r}. Leave that key unset."
                )

    # Another encoder would not pass the checks beside the inherited scales, so it is compared as it is written.
    refuse_other(given, ["data.encoder", *(key for key in ENCODER if key not in stored)])
    if isinstance(columns, list) and len(columns) != len(earlier.data.columns or ()):
        refuse_other(given, ["data.columns"])
    needed = {key: stored[key] for key in fixed if key in stored and key not in (*given, "model.max_delay")}
    if "privacy" in table and not new_readout:
        needed["privacy.trains"] = "all"
    own = validate(Config, with_overrides(table, needed), origin)
    if (earlier.model.max_delay or 0) > own.longest_delay_ns:  # the chip cannot hold it at the new, finer step
        stored["model.max_delay"] = format_duration(own.longest_delay_ns)
    refuse_other(_settings(own), fixed)
    unset = {key: value for key, value in stored.items() if key in fixed + inherited and key not in given}
    if own.data_paths == earlier.data_paths and earlier.data.test_people and "data.test_people" not in given:
        unset["data.test_people"] = earlier.data.test_people
    if _labelled_alike(own, earlier):
        data = earlier.data.model_dump(exclude_none=True)
        unset |= {f"data.{key}": data[key] for key in LABELS if key in data}
    if "privacy" in table:  # which an inherited neuron must not change
        unset["privacy.trains"] = "readout" if new_readout else "all"
    training = {} if new_readout else _for_fitting(own, earlier, origin, fitted)
    unset |= {f"training.{key}": value for key, value in training.items()}
    config = validate(Config, with_overrides(table, unset), origin)
    config.training.model_fields_set.difference_update(training)  # a run that resumes keeps its own
    return config


def _labelled_alike(own: Config, earlier: Config) -> bool:
    """Tell whether a run's recordings are labelled and cut as the earlier run's, and it says no more of the labels."""
    ours, theirs = own.data, earlier.data
    if any(getattr(ours, key) is not None for key in (*LABELS, "classes")):
        return False
    same = all(getattr(ours, key) == getattr(theirs, key) for key in ("source", "intervals", "window", "hop"))
    in_names = {"{label}" in (data.files or "") for data in (ours, theirs)}
    return same and len(in_names) == 1 and (ours.label_column or OWN) == (theirs.label_column or OWN)


def _trains_readout(given: dict[str, Any]) -> bool:
    """Tell what `Config.trains` does, from keys that cannot be checked before they have inherited the others."""
    if not any(key.startswith("privacy.") for key in given):
        return False
    clips = given.keys() & {"privacy.clipping", "privacy.clip_norm"}
    implied = "all" if clips or str(given.get("model.neuron", DEFAULT_NEURON)).lower() != DEFAULT_NEURON else "readout"
    return bool(given.get("privacy.trains", implied) == "readout")


def _for_fitting(own: Config, earlier: Config, origin: ConfigOrigin, fitted: bool) -> dict[str, float]:
    """Return the keys of [training] whose values differ for a trained model, unless the user has chosen them.

    A run's config.toml writes out every default, so a file has chosen only what differs from that.
    """
    rate, values = own.training.learning_rate, {}
    usual = PRIVATE["training"]["learning_rate"] if own.privacy else TrainingConfig().learning_rate
    if rate == usual or (rate == earlier.training.learning_rate and not fitted):  # it is for a fresh model
        values["learning_rate"] = LEARNING_RATE_SHARE * rate
    if not own.training.sparsity and origin.of("training.sparsity") != "--set":
        values["sparsity"] = earlier.training.sparsity
        if not own.training.activity_penalty and not own.privacy:
            values["activity_penalty"] = earlier.training.activity_penalty
    return {key: value for key, value in values.items() if origin.of(f"training.{key}") != "--set"}


def _settings(config: Config) -> dict[str, Any]:
    settings = flatten(config.model_dump(exclude_none=True))
    return settings | ({"data.encoder": config.encoder.kind} if config.encoder.columns else {})


def _input_kind(source: str) -> str:
    return {"signals": "sampled signals", "audio": "audio"}.get(source, "events or frames")
