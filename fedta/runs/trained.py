"""Opening a finished run's model in order to export it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fedta.config import Config
from fedta.runs.folder import CHANGEABLE, RunFolder
from fedta.runs.model import Model
from fedta.runs.model_file import load_model
from fedta_hardware import InputError


def open_spiking(folder: RunFolder, overrides: Mapping[str, Any] | None = None) -> Model:
    """Return the run's model, with [export], [chip] and the data's paths as its config.toml has them now."""
    folder.read_results()
    model = load_model(folder.model_file).model
    if not model.config.spiking:
        raise InputError(
            f"{folder.path} cannot be exported: {no_chip_form(model.config)}. Train a spiking neuron, such as loihi."
        )
    for key in overrides or {}:
        if key.split(".")[0] not in CHANGEABLE:
            raise InputError(f"--set {key}: after training, only the keys of [export] and [chip] can change")
    if not folder.config_file.is_file() and not overrides:
        return model
    current = folder.read_config(overrides)
    changes = {name: getattr(current, name) for name in CHANGEABLE}
    return replace(model, config=model.config.with_paths_of(current).model_copy(update=changes))


def model_for(folder: RunFolder, model: Model, resolution: float) -> Model:
    """Return the model with the statistics that were calibrated for this resolution, if there are any."""
    path = folder.calibrated_file(resolution)
    return replace(model, statistics=load_model(path).model.statistics) if path.is_file() else model


def check_resolution(config: Config, resolution: float) -> None:
    """Raise `InputError` unless the model can be exported at this resolution."""
    if not 0 < resolution <= 1e6 or config.step_ns(resolution) < 1:
        raise InputError(f"resolution {resolution:g}: it must be a positive multiple of data.dt, such as 2.5")


def no_chip_form(config: Config) -> str:
    """Return the message that says why a network without spikes cannot be exported."""
    return f"the {config.model.neuron} neuron sends no spikes, so it has no form on the chip"
