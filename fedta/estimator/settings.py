"""Turning the estimator's parameters into a config, with defaults that suit the size of the arrays."""

import re
from collections.abc import Mapping, Sequence
from math import ceil, inf, isclose
from numbers import Real
from typing import Any

import numpy as np

from fedta.config import Config
from fedta.config.load import flatten, validate, with_overrides
from fedta.encoders import DEFAULT_ENCODERS, ENCODERS, encoder_class
from fedta.encoders.bands import BandsEncoder
from fedta.encoders.base import Encoder
from fedta.encoders.choice import is_surveyed
from fedta.encoders.layout import hop_of, is_sampled_fast
from fedta.estimator.inputs import Arrays, are_counts, check_axes
from fedta.runs.trained import no_chip_form
from fedta.support.units import format_duration, parse_length
from fedta_hardware import InputError
from fedta_sim.frames import Indices

COUNTS = "counts"  # as the encoder: X is the network's input as it stands
VALUES = DEFAULT_ENCODERS["signals"]
# The key that each parameter sets.
KEYS = {
    "rate_hz": "data.rate_hz",
    "dt": "data.dt",
    "encoder": "data.encoder",
    "columns": "data.columns",
    "scale": "data.scale",
    "classes": "data.classes",
    "resolutions": "federation.resolutions",
    "seed": "seed",
    "epsilon": "privacy.epsilon",
    "energy": "export.energy",
    "size": "export.size",
    "hidden": "model.hidden",
    "rounds": "federation.rounds",
    "epochs": "federation.local_epochs",
}
ALSO_IN_SETTINGS = (
    "hidden",
    "rounds",
    "epochs",
    "scale",
    "energy",
    "size",
)  # the others are needed before there is a config
FOR_FILES = re.compile(
    r"clients|data\.(source|path|files|(label|person|trial|channel)_column|intervals|window|test_people)"
    r"|data\.(labels|leave_out|before)"
    r"|federation\.(split|people)"
)

DEFAULT_STEP_NS = 10_000_000
MOST_STEPS = 200  # of a sample, unless dt asks for more
FINEST_STEP = 1 / 20  # of the time between two rows. A finer one suggests a wrong unit
HIDDEN = [128, 128]
UNORDERED_CHANNELS = {"augment.channel_jitter": 0.0, "augment.channel_stretch": 0.0}  # unlike a cochlea's
SAMPLES_A_ROUND = 10_000  # that the default epochs show, within these bounds
MOST_EPOCHS = 10
VALIDATES_FROM = 200  # samples, of which a tenth suffice to scale the confidence
LEAST_TO_SHARE = 10  # samples that each client must have for some to be held out


def choose_encoder(parameters: Mapping[str, Any], samples: Arrays) -> str | None:
    """Return the encoder that was asked for, or else `COUNTS` if X is that. With None, training chooses one."""
    if parameters["encoder"] is not None:
        kinds = [*(kind for kind in ENCODERS if encoder_class(kind).takes == "signals"), COUNTS]
        if parameters["encoder"] not in kinds:
            raise InputError(f"encoder must be one of {', '.join(kinds)}, and is {parameters['encoder']!r}")
        return str(parameters["encoder"])
    if parameters["scale"] is not None or "data.scale" in _settings(parameters):
        return VALUES
    if parameters["epsilon"] is not None:  # private values decide nothing
        return COUNTS if all(sample.dtype == bool for sample in samples) else None
    return COUNTS if are_counts(samples) else None


def check_public(parameters: Mapping[str, Any], encoder: str | None, samples: Arrays) -> None:
    """Ask, in one message, for all that a private fit would otherwise take from the data without noise."""
    settings, needs = _settings(parameters), []
    if parameters["classes"] is None:
        needs.append("classes=[...], all the labels that may occur")
    if encoder == COUNTS and len(set(map(len, samples))) > 1 and "data.duration" not in settings:
        needs.append('settings={"data.duration": "1s"}, the length to which all samples are cut or padded')
    if needs:
        raise InputError(
            f"with epsilon, nothing may be taken from the data without noise. Give {'; and '.join(needs)}."
        )


def time_steps(parameters: Mapping[str, Any], samples: Arrays) -> tuple[float, int]:
    """Return the rate of the rows, and the time step of resolution 1. Either follows from the other if it is unset."""
    rate_hz, dt = parameters["rate_hz"], parameters["dt"]
    dt_ns = None if dt is None else _duration_ns("dt", dt)
    if rate_hz is None:
        return 1e9 / (dt_ns or DEFAULT_STEP_NS), dt_ns or DEFAULT_STEP_NS
    rate_hz = checked_rate(rate_hz)
    if dt_ns is None:
        duration = _settings(parameters).get("data.duration")
        rows = _duration_ns("data.duration", duration) * rate_hz / 1e9 if duration else np.median([*map(len, samples)])
        return rate_hz, int(1e9 * ceil(rows / MOST_STEPS) / rate_hz)
    if dt_ns < FINEST_STEP * 1e9 / rate_hz:
        raise InputError(
            f"at rate_hz={rate_hz:g} a row of X lasts {1 / rate_hz:g} s, which is far longer than dt={dt!r}. "
            "Check both: rate_hz counts the rows in a second."
        )
    return rate_hz, dt_ns


def checked_rate(rate_hz: Any) -> float:
    """Return `rate_hz` as a float, or refuse it."""
    if isinstance(rate_hz, bool) or not isinstance(rate_hz, Real) or not 1e-6 <= float(rate_hz) <= 1e9:
        raise InputError(f"rate_hz must be a positive number, the rows of X in a second, and is {rate_hz!r}")
    return float(rate_hz)


def rows_in_step(rate_hz: float, dt_ns: int) -> int:
    """Return how many rows of spike counts make one time step. They can be added up, but not split."""
    rows = dt_ns * rate_hz / 1e9
    if not isclose(rows, round(rows), rel_tol=1e-3):
        raise InputError(
            f"spike counts cannot be split, and a time step of {format_duration(dt_ns)} holds {rows:.4g} rows at "
            f"rate_hz={rate_hz:g}. Choose a dt and a resolution that give a whole number."
        )
    return round(rows)


def config_of(
    parameters: Mapping[str, Any], samples: Arrays, classes: Sequence[str], clients: Indices
) -> tuple[Config, float, int]:
    """Return the config that trains on these samples, with the rate of their rows and the step of resolution 1."""
    encoder, private = choose_encoder(parameters, samples), parameters["epsilon"] is not None
    if private:
        check_public(parameters, encoder, samples)
    elif not any(sample.any() for sample in samples):
        raise InputError("X holds only zeros, so there is nothing to learn")
    check_axes(samples, parameters["columns"], encoder == COUNTS, parameters["encoder"] == COUNTS)
    (rate_hz, dt_ns), settings = time_steps(parameters, samples), _settings(parameters)
    resolutions = checked_resolutions(parameters["resolutions"])
    longest_ns = round(max(map(len, samples)) * 1e9 / rate_hz)
    if longest_ns < max(resolutions) * dt_ns:
        raise InputError(
            f"at rate_hz={rate_hz:g} the longest sample lasts {longest_ns / 1e9:.4g} s, which is less than one time "
            f"step of {max(resolutions) * dt_ns / 1e9:.4g} s. Check rate_hz, dt and resolutions."
        )

    keys = {KEYS[name]: parameters[name] for name in ("epsilon", *ALSO_IN_SETTINGS) if parameters[name] is not None}
    keys["seed"] = parameters["seed"]
    keys |= {"data.classes": classes, "federation.split": "person", "federation.people": client_names(clients)}
    if isinstance(parameters["hidden"], Real):
        keys["model.hidden"] = [parameters["hidden"]]
    defaults = {} if private else _defaults_for(np.bincount(clients))  # the number of private samples is a secret
    if encoder == COUNTS:
        rows = rows_in_step(rate_hz, dt_ns)  # a config's resolutions count the rows of frames
        keys |= {"data.source": "frames", "data.dt": format_duration(dt_ns // rows)}
        keys |= {"federation.resolutions": [rows * resolution for resolution in resolutions]}
        defaults |= UNORDERED_CHANNELS
    else:
        names = parameters["columns"] or [f"x{number}" for number in range(samples[0].shape[1])]
        keys |= {"data.source": "signals", "data.columns": names, "data.rate_hz": rate_hz}
        keys |= {"data.encoder": encoder} if encoder else {}
        keys |= {"data.dt": format_duration(dt_ns), "federation.resolutions": resolutions}
        if len(set(map(len, samples))) == 1 and "data.duration" not in settings:
            keys["data.window"] = format_duration(longest_ns)  # so that an export cuts a stream into such samples
    if settings.get("privacy.unit") == "person" and not clients.any():
        raise InputError('privacy.unit = "person" needs each sample\'s person: give several as clients, to fit')
    if private:  # a client may as well be a site or a kind of device
        defaults["privacy.unit"] = "sample"
    return _validated(defaults | settings | keys), rate_hz, dt_ns


def step_for_bands(parameters: Mapping[str, Any], config: Config, found: Encoder) -> str | None:
    """Return the dt that suits bands, if X needs them and no dt is given. A step for each row would waste time."""
    if parameters["dt"] is not None:
        return None
    if isinstance(found, BandsEncoder) and found.hop_ms:
        return format_duration(max(round(found.hop_ms * 1e6), config.data.dt))
    step = hop_of(config.data.dt / 1e9, (config.data.window or config.data.duration or inf) / 1e9)
    if is_surveyed(found) and (isinstance(found, BandsEncoder) or is_sampled_fast(config.data.rate_hz or 0, step)):
        return format_duration(round(step * 1e9))  # a private fit will choose them
    return None


def client_names(clients: Indices) -> list[str]:
    """Return the name of each client, in the order of their numbers."""
    return [f"client {number}" for number in range(clients.max() + 1)]


def checked_resolutions(given: Any) -> list[float]:
    """Return one resolution, or several, as a list of positive numbers."""
    resolutions = np.ravel(given)
    if (
        resolutions.dtype.kind not in "iuf"
        or not len(resolutions)
        or not ((resolutions > 0) & (resolutions <= 1e6)).all()
    ):
        raise InputError(f"a resolution is a positive multiple of dt, such as 1 or 2, and not {given!r}")
    return list(resolutions.tolist())


def _defaults_for(sizes: Indices) -> dict[str, Any]:
    """Return the defaults for clients with these many samples. Few samples get more epochs, and all of them train."""
    validates = sizes.sum() >= VALIDATES_FROM and sizes.min() >= LEAST_TO_SHARE
    return {
        "model.hidden": HIDDEN,
        "federation.local_epochs": min(ceil(SAMPLES_A_ROUND / sizes.sum()), MOST_EPOCHS),
        "data.validation": 0.1 if validates else 0.0,
    }


def _settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with dotted keys, and refuse those that a parameter sets or that describe files."""
    if not isinstance(parameters["settings"], Mapping | None):
        raise InputError('settings must be a dictionary, such as {"training.batch_size": 64}')
    settings = flatten(parameters["settings"] or {})
    for name, key in KEYS.items():
        if key in settings and (name not in ALSO_IN_SETTINGS or parameters[name] is not None):
            raise InputError(f"settings has {key}, which the parameter {name} sets. Give only that.")
    if for_files := [key for key in settings if FOR_FILES.fullmatch(key)]:
        raise InputError(f"settings has {for_files[0]}, which is for files. X, y and clients take its place.")
    return settings


def _duration_ns(name: str, text: Any) -> int:
    try:
        return parse_length(text)
    except ValueError as error:
        raise InputError(f"{name} is {text!r}: it {error}") from None


def _validated(keys: Mapping[str, Any]) -> Config:
    """Check the keys as a config. A message names the parameter that sets a key, where there is one."""
    table = with_overrides({}, {key: _plain(value) for key, value in keys.items()})
    try:
        config = validate(Config, table, "SpikingClassifier")
    except InputError as error:
        message = str(error)
        for name, key in KEYS.items():
            message = re.sub(rf"\b{re.escape(key)}\b", name, message)
        raise InputError(message) from None
    if not config.spiking:
        raise InputError(f"SpikingClassifier predicts with the integer network, and {no_chip_form(config)}")
    return config


def _plain(value: Any) -> Any:
    """Convert the NumPy values that a search over parameters may give to Python's own."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
