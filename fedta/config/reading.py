"""The settings that say how data are read: checking them, and converting them to and from a `Reading`."""

from math import prod
from typing import TYPE_CHECKING

from fedta.config.recipes import AnyConfig
from fedta.config.sections import ClientConfig, DataConfig
from fedta.data import NEEDS_PATH, RECORDED, STILL_IMAGES, Reading
from fedta.readers.limits import MAX_CHANNELS, MAX_STEPS
from fedta.support.units import format_duration
from fedta_hardware.inputs import (
    GAIN_CONTROLLED,
    IMAGE_ENCODERS,
    SIGNAL_ENCODERS,
    AudioEncoder,
    DeltaEncoder,
    Selection,
    ValueEncoder,
)
from fedta_hardware.read_options import ReadOptions

if TYPE_CHECKING:
    from fedta.config.schema import Config

PER_COLUMN = ("threshold", "offset", "scale")  # each is one number, or one for each column


def check_encoder(config: AnyConfig) -> AnyConfig:
    """Refuse settings that do not suit the source's encoder, and give each column its own threshold or scale."""
    data = config.data
    suited = SIGNAL_ENCODERS if data.source == "signals" else IMAGE_ENCODERS if data.source in STILL_IMAGES else ()
    if data.encoder and data.encoder not in suited:
        kind = "signals" if data.encoder in SIGNAL_ENCODERS else f"still images ({', '.join(STILL_IMAGES)})"
        raise ValueError(f'data.encoder = "{data.encoder}" is for {kind}, not {data.source}')
    if data.source != "signals" and (data.columns or data.rate_hz or any(getattr(data, key) for key in PER_COLUMN)):
        raise ValueError('data.columns, threshold, offset, scale and rate_hz are for source = "signals"')
    for key in PER_COLUMN:
        if (values := getattr(data, key)) and len(values) not in (1, len(data.columns or ())):
            raise ValueError(f"data.{key} must be one number, or one for each of data.columns")
        if values and data.columns and len(values) == 1:
            values *= len(data.columns)
        if values and config.signal_encoder != (needed := "delta" if key == "threshold" else "value"):
            raise ValueError(f'data.{key} is for encoder = "{needed}", and not "{config.signal_encoder}"')
    if prod(data.shape or ()) > MAX_CHANNELS:
        raise ValueError(f"data.shape is over the limit of {MAX_CHANNELS:,} channels")
    return config


def check_selection(config: AnyConfig) -> AnyConfig:
    """Refuse settings that contradict each other on how recordings are labelled and cut."""
    data, steps = config.data, [config.step_ns(resolution) for resolution in config.resolutions]
    given = [key for key in ("files", "label_column", "intervals", "window", "hop") if getattr(data, key)]
    if given and data.source not in RECORDED and not config.clients:
        raise ValueError(f"data.{given[0]} needs data.source to be one of {', '.join(RECORDED)}, not {data.source}")
    if data.test_people and data.source not in NEEDS_PATH and not config.clients:
        raise ValueError(f"data.test_people is for your own files, and {data.source} has its own test split")
    in_names = any("{label}" in (files or "") for files in (data.files, *(client.files for client in config.clients)))
    if sum(map(bool, (in_names, data.label_column, data.intervals))) > 1:
        raise ValueError("labels come from one of {label} in data.files, data.label_column and data.intervals")
    if data.label_column and data.source == "audio":
        raise ValueError("audio has no columns, so give its labels with data.intervals and not data.label_column")
    if data.label_column and data.label_column in (data.columns or ()):
        raise ValueError(f"{data.label_column} is data.label_column, so leave it out of data.columns")
    if data.hop and not data.window:
        raise ValueError("data.hop is the time from one window to the next, so it needs data.window")
    if data.window and data.duration:
        raise ValueError("data.window sets the length of every sample, so leave data.duration unset")
    if data.window and data.window < max(steps):
        raise ValueError(f"data.window must be at least the longest time step, which is {format_duration(max(steps))}")
    for key in ("duration", "window"):
        if (getattr(data, key) or 0) > MAX_STEPS * min(steps):
            raise ValueError(f"data.{key} is over the limit of {MAX_STEPS:,} steps of {format_duration(min(steps))}")
    return config


def reading_of(config: "Config", client: ClientConfig | None) -> Reading:
    """Return how to read the run's data or, with `client`, that client's data."""
    data, local, encoder = config.data, client or config.data, config.signal_encoder
    columns, rate_hz = tuple(data.columns or ()), local.rate_hz or data.rate_hz
    thresholds, offsets, scales = (tuple(getattr(data, key) or ()) for key in PER_COLUMN)
    steady = None if data.steady is None else tuple(data.steady)
    gravity = data.gravity
    if config.privacy and not config.isolates_samples:  # a run from before 1.2 must not find these in private values
        steady, gravity = columns, 0.0
    people = tuple(data.test_people) if data.test_people else None
    audio = GAIN_CONTROLLED if data.gain_control else AudioEncoder()
    return Reading(
        dt_ns=(client.data_dt or client.dt) if client else data.dt,
        encoder=None if encoder else data.encoder,
        shape=tuple(data.shape) if data.shape else None,
        time_unit=local.time_unit or data.time_unit,
        delta=DeltaEncoder(columns, thresholds, rate_hz, steady, gravity) if encoder == "delta" else None,
        table=_table_settings(local).over(_table_settings(data)),
        private=config.isolates_samples,
        values=ValueEncoder(columns, offsets, scales, rate_hz, steady, gravity) if encoder == "value" else None,
        audio=audio if data.source == "audio" else None,
        selection=Selection(
            local.files or data.files, data.label_column, data.intervals, data.window, data.hop, people
        ),
        role="run" if client is None else "tester" if client.test_only else "client",
        classes=tuple(data.classes or ()),
        validation_folder=data.validation_from == "auto" and config.validation > 0 and not config.privacy,
    )


def store_encoder(data: DataConfig, encoder: DeltaEncoder | ValueEncoder) -> None:
    """Write what is known of an encoder's columns, and its thresholds or its offsets and scales, into the section."""
    data.columns, data.gravity = list(encoder.columns), encoder.gravity
    data.steady = None if encoder.steady is None else list(encoder.steady)
    if isinstance(encoder, DeltaEncoder):
        data.threshold = list(encoder.thresholds)
    else:
        data.offset, data.scale = list(encoder.offsets), list(encoder.scales)


def _table_settings(section: DataConfig | ClientConfig) -> ReadOptions:
    names = tuple(section.column_names) if section.column_names else None
    return ReadOptions(section.skip_lines, section.header, section.time_column, names)
