"""The first model of a run. Where only the readout trains, its hidden layers are a design's or an earlier run's."""

import logging
from dataclasses import replace

import torch

from fedta.config import Config
from fedta.config.inherit import STRUCTURE
from fedta.config.sections import ModelConfig
from fedta.config.specs import network_spec
from fedta.model.fixed import design_for
from fedta.model.global_model import CPU, initial_network
from fedta.model.standardise import standardise
from fedta.runs.model import Model
from fedta.support.seeds import seeded
from fedta_hardware import InputError

log = logging.getLogger(__name__)

DURATIONS = ("time_constant", "max_delay", "input_delay")


def first_model(
    config: Config, shape: tuple[int, ...], classes: tuple[str, ...], longest_ns: int, typical_ns: int | None = None
) -> Model:
    """Return the model before the first round. Its config describes the network that was really built."""
    if config.trains != "readout":
        if config.model.input_delay:  # the first layer would keep its random weights
            raise InputError("model.input_delay belongs to a private run's fixed layers, so leave it unset")
        return Model.initial(config, shape, classes, longest_ns, typical_ns)
    design = design_for(shape, config.data.source != "signals")
    duration_ns = config.data.window or config.data.duration or typical_ns or longest_ns
    config = _with_settings(config, design.settings(shape, duration_ns, config.data.dt, config.encoder.graded))
    network = initial_network(network_spec(config.changed("model", input_rms=1.0), shape, len(classes)), config.seed)
    # Its scales are for standardised input, and a design may read the real size.
    network.spec = network_spec(config, shape, len(classes))
    with torch.no_grad(), seeded(CPU, config.seed, "fixed layers"):
        design.fill(network)
    standardise(network)
    model = Model.initial(config, shape, classes, longest_ns, typical_ns, network)
    return replace(model, parameters=model.adapt(network.snapshot(), config.data.dt, model.dt_ns))


def with_structure_of(config: Config, earlier: Config) -> Config:
    """Return the config of a run that trains a new readout behind the frozen hidden layers of an earlier one."""
    keys = (*STRUCTURE, "time_constant", "current_time_constant", "surrogate_height")
    model = {key: getattr(earlier.model, key) for key in keys} | {"readout": "rate"}
    model["max_delay"] = min(model["max_delay"] or 0, config.longest_delay_ns)
    config = config.changed("federation", adaptation=earlier.adaptation, norm=earlier.norm)
    return config.changed("model", **model).changed("training", freeze_statistics=earlier.batch_norm or None)


def log_unused(config: Config) -> None:
    """Name the stated settings that a run which trains only the readout has no use for."""
    if config.unused_keys:
        log.info(
            'Only the readout is trained, so these are not used: %s. For those, set privacy.trains = "all".',
            ", ".join(config.unused_keys),
        )


def _with_settings(config: Config, settings: dict[str, object]) -> Config:
    """Return the config with a design's keys of [model]. It gives durations in nanoseconds, or as a config does."""
    durations = {key: value for key, value in settings.items() if key in DURATIONS and isinstance(value, int)}
    checked = ModelConfig.model_validate({key: value for key, value in settings.items() if key not in durations})
    config = config.changed("model", **{key: getattr(checked, key) for key in settings} | durations)
    model, limit_ns = config.model, config.longest_delay_ns
    input_delay = model.input_delay and min(model.input_delay, limit_ns)
    return config.changed("model", max_delay=min(model.max_delay or 0, limit_ns), input_delay=input_delay)
