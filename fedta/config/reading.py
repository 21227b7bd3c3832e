"""The settings that say how data are read: checking them, and converting them to and from a `Reading`."""

from dataclasses import replace
from math import prod
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fedta.config.recipes import AnyConfig
from fedta.config.sections import ClientConfig, DataConfig
from fedta.data import NEEDS_PATH, RECORDED, STILL_IMAGES, Reading
from fedta.data.renaming import Renaming
from fedta.encoders import DEFAULT_ENCODERS, ENCODERS, encoder_class
from fedta.encoders.base import Encoder
from fedta.readers.limits import MAX_CHANNELS, MAX_STEPS
from fedta.support.units import format_duration
from fedta_hardware.inputs import Selection
from fedta_hardware.read_options import GROUPING, STATED, ReadOptions

if TYPE_CHECKING:
    from fedta.config.schema import Config

PER_COLUMN = ("threshold", "offset", "scale")  # each is one number, or one for each column
TAKES = {"images": f"still images ({', '.join(STILL_IMAGES)})", "events": "events or frames"}


def class_of_encoder(data: DataConfig) -> type[Encoder]:
    """Return the kind of encoder that the section names or, without one, that suits its source."""
    if data.source == "signals" and data.threshold:
        return encoder_class(data.encoder or "delta")
    if data.source == "audio" and data.encoder == "bands":
        return encoder_class("log-mel")  # which is the case of it for sound
    if data.source == "signals" and not (data.encoder or data.scale or data.offset or data.shape):
        return resolve_name("fedta.encoders.choice:Undecided")
    return encoder_class(data.encoder or DEFAULT_ENCODERS[_takes(data)])


def encoder_of(data: DataConfig) -> Encoder:
    """Return the encoder with the settings that the section has."""
    kind = class_of_encoder(data)
    settings = {field: getattr(data, key) for key, field in kind.keys.items() if getattr(data, key) is not None}
    return kind.from_settings(settings | (data.encoder_settings or {}))


def store_encoder(data: DataConfig, encoder: Encoder) -> None:
    """Write a fitted encoder into the section, so that `encoder_of` returns it."""
    settings = encoder.stored().settings
    if encoder.takes == "signals" and not encoder.missing and type(encoder) is not class_of_encoder(data):
        data.encoder = encoder.kind  # the data have chosen it
    for key, field in encoder.keys.items():
        if key not in PER_COLUMN or settings[field]:  # a private run has its columns before their scales
            setattr(data, key, settings[field])
    stated = encoder_of(data).stored().settings
    found = {field: value for field, value in settings.items() if value != stated[field]}
    data.encoder_settings = (data.encoder_settings or {}) | found or None


def check_encoder(config: AnyConfig) -> AnyConfig:
    """Refuse settings that do not suit the source's encoder, and give each column its own threshold or scale."""
    data, kind = config.data, config.encoder_class
    if kind.takes != _takes(data):
        raise ValueError(f'data.encoder = "{kind.kind}" is for {TAKES.get(kind.takes, kind.takes)}, not {data.source}')
    if data.source != "signals" and (data.columns or data.rate_hz or any(getattr(data, key) for key in PER_COLUMN)):
        raise ValueError('data.columns, threshold, offset, scale and rate_hz are for source = "signals"')
    for key in PER_COLUMN:
        values = getattr(data, key)
        if values and len(values) not in (1, len(data.columns or ())):
            raise ValueError(f"data.{key} must be one number, or one for each of data.columns")
        if values and data.columns and len(values) == 1:
            values *= len(data.columns)
        if values and key not in kind.keys:
            needed = next(name for name in ENCODERS if key in encoder_class(name).keys)
            raise ValueError(f'data.{key} is for encoder = "{needed}", and not "{kind.kind}"')
    encoder_of(data)  # which refuses impossible settings
    if prod(data.shape or ()) > MAX_CHANNELS:
        raise ValueError(f"data.shape is over the limit of {MAX_CHANNELS:,} channels")
    return config


def check_selection(config: AnyConfig) -> AnyConfig:
    """Refuse settings that contradict each other on how recordings are labelled and cut."""
    data, steps = config.data, [config.step_ns(resolution) for resolution in config.resolutions]
    keys = ("files", "label_column", "intervals", "labels", "leave_out", "window", "hop", "before")
    given = [key for key in keys if getattr(data, key) is not None]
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
    check_labels(_selection(data, data.files), in_names)
    if data.window and data.duration:
        raise ValueError("data.window sets the length of every sample, so leave data.duration unset")
    if data.window and data.window < max(steps):
        raise ValueError(f"data.window must be at least the longest time step, which is {format_duration(max(steps))}")
    for key in ("duration", "window"):
        if (getattr(data, key) or 0) > MAX_STEPS * min(steps):
            raise ValueError(f"data.{key} is over the limit of {MAX_STEPS:,} steps of {format_duration(min(steps))}")
    return config


def check_labels(selection: Selection, in_names: bool) -> None:
    """Refuse labels that are named twice, and windows around events that cannot be placed."""
    Renaming(selection).check()
    before_ns, window_ns = selection.before_ns, selection.window_ns
    for given, what in ((before_ns is not None, "data.before"), (selection.background, '"" in data.labels')):
        if given and not window_ns:
            raise ValueError(f'{what} needs data.window, such as window = "1s"')
        if given and in_names:
            raise ValueError(f"{what} is for labels within a recording, so leave {{label}} out of data.files")
    if before_ns and window_ns and before_ns > window_ns:
        raise ValueError("data.before is the part of a window that comes before its point, so data.window must hold it")
    if selection.only_at_points and selection.hop_ns:
        raise ValueError(
            "data.before places a window at each point, so leave data.hop unset. For windows between the points too, "
            'give that time a class, as in labels = { normal = [""] }'
        )


def reading_of(config: "Config", client: ClientConfig | None) -> Reading:
    """Return how to read the run's data or, with `client`, that client's data."""
    data, local = config.data, client or config.data
    steps_ns = [config.step_ns(resolution) for resolution in config.federation.resolutions]
    return Reading(
        dt_ns=(client.data_dt or client.dt) if client else data.dt,
        encoder=config.encoder,
        shape=tuple(data.shape) if data.shape else None,
        options=_options(local).over(_options(data)),
        private=config.isolates_samples,
        protects_people=config.unit == "person",
        selection=_selection(data, local.files or data.files),
        role="run" if client is None else "tester" if client.test_only else "client",
        classes=tuple(data.classes or ()),
        check_signals=data.check_signals,
        steps_ns=(client.dt, client.dt) if client else (min(steps_ns), max(steps_ns)),
        validation_folder=data.validation_from == "auto" and config.validation > 0 and not config.privacy,
    ).narrowed()


def _selection(data: DataConfig, files: str | None) -> Selection:
    selection = Selection(
        files=files,
        label_column=data.label_column,
        intervals=data.intervals,
        window_ns=data.window,
        hop_ns=data.hop,
        test_people=tuple(data.test_people) if data.test_people else None,
        before_ns=data.before,
        labels=tuple((name, tuple(labels)) for name, labels in (data.labels or {}).items()),
        leave_out=tuple(data.leave_out or ()),
    )
    if selection.background and data.window and not data.hop:  # so that even a brief event has a window of its own
        return replace(selection, hop_ns=data.window // 2)
    return selection


def _takes(data: DataConfig) -> str:
    """Return what the source gives to an encoder."""
    if data.source in STILL_IMAGES:
        return "images"
    return data.source if data.source in RECORDED else "events"


def _options(section: DataConfig | ClientConfig) -> ReadOptions:
    stated: dict[str, Any] = {key: getattr(section, key, None) for key in STATED}  # a client has the run's units
    stated |= {key: None for key in GROUPING if stated[key] == "auto"}
    stated |= {key: tuple(stated[key] or ()) or None for key in ("column_names", "units")}
    return ReadOptions(**stated)
