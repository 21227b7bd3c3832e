"""The base class of a config's sections, and the validated types of their settings."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationInfo
from pydantic.fields import FieldInfo

from fedta.support.units import (
    as_setting,
    format_duration,
    format_energy,
    format_size,
    parse_duration,
    parse_energy,
    parse_length,
    parse_size,
    plain,
    unit_named,
)

# The keys that are `stored_only`. Users are not shown them, and a run's config.toml lacks their earlier values.
STORED_ONLY = ("data.validation_from", "privacy.isolate_samples")


class Section(BaseModel):
    """A table of settings. It is strict, so `true` is never read as 1 and a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True)


def section_of(field: FieldInfo) -> type[Section] | None:
    """Return the section class of a field that holds a section, an optional one or a list of them, or else None."""
    kinds = get_args(field.annotation) or (field.annotation,)
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)


def one_of(names: Iterable[str]) -> Any:
    """Return a validator that accepts only these names. It reads `names` each time, so later additions count."""

    def check(value: str) -> str:
        value = value if value in names else value.lower()
        if value not in names:
            raise ValueError(f"must be one of {', '.join(names)}")
        return value

    return AfterValidator(check)


def stored_only(today: object) -> Any:
    """Return a validator for a key that lets a stored run go on as it began. Any other config must have `today`."""

    def check(value: object, info: ValidationInfo) -> object:
        if value != today and not (info.context or {}).get("stored"):
            raise ValueError("is only for runs that began before fedta 1.2, which need not set it. Leave it unset")
        return value

    return AfterValidator(check)


def _printable(name: str) -> str:
    if not (re.sub("[\u200c\u200d]", "", name).isprintable() and name == name.strip() and 0 < len(name) <= 64):
        raise ValueError("must be 1 to 64 printable characters, with no space at either end")
    return name


def _on_both_axes(value: object) -> object:
    return value if isinstance(value, list) else [value, value]


def _limit(parse: Callable[[object], float]) -> Any:
    """Return a validator for a limit that "none" lifts, since TOML has no way to unset a key."""
    return BeforeValidator(lambda text: None if str(text).lower() == "none" else parse(text))


def _as_typed(written: Callable[[float], str]) -> Any:
    return PlainSerializer(lambda value: as_setting(written(value)), when_used="unless-none")


EnergyLimit = Annotated[float | None, _limit(parse_energy), _as_typed(format_energy)]
SizeLimit = Annotated[int | None, _limit(parse_size), _as_typed(format_size)]
Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
PositiveDuration = Annotated[int, BeforeValidator(parse_length), PlainSerializer(format_duration)]
Name = Annotated[str, AfterValidator(_printable)]
TimeUnit = Annotated[Literal["s", "ms", "us", "ns"], BeforeValidator(lambda name: unit_named(str(name)) or name)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
Resolution = Annotated[float, Field(gt=0, le=1e6), AfterValidator(plain), PlainSerializer(plain)]
Pair = Annotated[list[Count], BeforeValidator(_on_both_axes), Field(min_length=2, max_length=2)]
Margins = Annotated[
    list[Annotated[int, Field(ge=0)]], BeforeValidator(_on_both_axes), Field(min_length=2, max_length=2)
]
