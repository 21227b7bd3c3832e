"""Reading a config from a file or a preset, with `--set` on top."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from fedta.config.fields import section_of
from fedta.config.schema import Config
from fedta.config.sections import ChipConfig
from fedta.data import is_source
from fedta.support.system import read_text
from fedta_hardware import InputError
from fedta_hardware.target import Target

PRESETS = Path(__file__).parent.parent / "presets"
# Common mistakes in TOML: a pattern for the faulty line, and the advice to give.
TOML_HINTS = {
    "[“”„‘’]": 'Use straight quotes: "text"',
    r"\\": "Write a path with / or in single quotes",
    r"=\s*\d+,\d": "Write a decimal point: 0.5",
    r"=\s*(True|False|TRUE|FALSE)": "Write true or false in lower case",
    r"=\s*[\d.]*\s*[^\W\d]": 'Text needs quotes: "10ms"',
}
Table = dict[str, Any]
Schema = TypeVar("Schema", bound=BaseModel)


@dataclass(frozen=True)
class ConfigOrigin:
    """Where a config's values come from, so that a message can blame the file or `--set`, whichever is at fault."""

    name: str
    own: Table = field(default_factory=dict)  # the table before `overrides`
    overrides: Mapping[str, Any] = field(default_factory=dict)
    stored: bool = False  # whether a run wrote it, and not a user

    def __str__(self) -> str:
        return self.name

    def of(self, key: str) -> str:
        """Return what gave this dotted key its value."""
        return "--set" if any(f"{key}.".startswith(f"{name}.") for name in self.overrides) else self.name

    def blame(self, problem: Mapping[str, Any], schema: type[BaseModel]) -> str:
        """Return what causes a problem. One that concerns several keys is `--set`'s if it goes away without that."""
        if not self.overrides or self.of(_key(problem)) != self.name:
            return self.of(_key(problem))
        try:
            schema.model_validate(self.own, context={"stored": self.stored})
        except ValidationError as error:
            if any((own["loc"], own["msg"]) == (problem["loc"], problem["msg"]) for own in error.errors()):
                return self.name
            if not problem["loc"]:  # the file's other problems may have hidden this one
                return f"{self.name} with --set"
        return "--set"


def load_config(config: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Config:
    """Read and check the config in a TOML file, a preset or nested dictionaries.

    `overrides` maps dotted keys to values. A relative data path among them starts at the working directory.
    """
    return validate(Config, *config_table(config, overrides))


def config_table(
    config: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | None
) -> tuple[Table, ConfigOrigin]:
    """Return a file, a preset or nested dictionaries as an unchecked table, and what messages call it."""
    if isinstance(config, Mapping):
        origin = ConfigOrigin("the config", _as_toml(config), overrides or {})
    else:
        origin = ConfigOrigin(str(config), read_config_table(config), overrides or {})
    return with_overrides(origin.own, origin.overrides), origin


def load_chip_limits(path: Path | None) -> Target:
    """Read the chip's limits from a TOML file's [chip] section, or from a file that holds only those keys."""
    table = read_toml(path) if path else {}
    return validate(ChipConfig, table.get("chip", table), str(path)).limits()


def read_config_table(name: str | Path, folder: Path = Path()) -> Table:
    """Read a config file or a preset without checking it, and make its data paths absolute."""
    path = find_toml(name, PRESETS, folder)
    return _with_absolute_paths(read_toml(path), path.parent)


def find_toml(name: str | Path, presets: Path, folder: Path = Path()) -> Path:
    """Return the file of this name in `folder` or, if there is none, the preset of this name."""
    if (folder / name).is_file():
        return folder / name
    names = sorted(preset.stem for preset in presets.glob("*.toml"))
    if str(name) in names:
        return presets / f"{name}.toml"
    raise InputError(f"{name} is neither a file nor a preset. The presets are {', '.join(names)}.")


def read_toml(path: Path) -> Table:
    """Parse a TOML file. If it is invalid, raise an `InputError` with advice for common mistakes."""
    text = re.sub("\r\n?", "\n", read_text(path))
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_toml_hint(text, str(error))}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is not valid TOML") from None


def parse_overrides(assignments: Iterable[str]) -> Table:
    """Parse the `KEY=VALUE` pairs of `--set`. A value that is not valid TOML is taken as a string."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as federation.rounds=5")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def with_overrides(table: Table, overrides: Mapping[str, Any], folder: Path = Path()) -> Table:
    """Return a copy of `table` with the dotted keys set. A relative data path starts at `folder`."""
    table = deepcopy(table)
    for key, value in overrides.items():
        *sections, name = key.split(".")
        target = table
        for section in sections:
            target = target.setdefault(section, {})
            if not isinstance(target, dict):
                raise InputError(f"{key} cannot be set: {section} is a value, not a section")
        target[name] = _as_toml(value)
    return _with_absolute_paths(table, folder)


def flatten(table: Mapping[str, Any], prefix: str = "") -> Table:
    """Turn nested tables into one table with dotted keys."""
    flat: Table = {}
    for key, value in table.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def validate(schema: type[Schema], table: Table, origin: str | ConfigOrigin) -> Schema:
    """Check a table against a schema. On failure, raise an `InputError` that names every problem and its origin."""
    origin = ConfigOrigin(origin) if isinstance(origin, str) else origin
    try:
        return schema.model_validate(table, context={"stored": origin.stored})
    except ValidationError as error:
        found: dict[str, list[str]] = {}
        for problem in error.errors():
            found.setdefault(origin.blame(problem, schema), []).append(_describe(problem, schema))
        raise InputError("; ".join(f"{source}: {'; '.join(texts)}" for source, texts in found.items())) from None


def anchored_path(text: str, folder: Path, public: bool = True) -> str:
    """Return the absolute form of a path that is relative to `folder`.

    With `public`, the name of a public data set is returned unchanged, unless a file has that name.
    """
    if "\0" in text:
        raise InputError(f"{text!r} is not a valid path: it contains a null character")
    path = folder / os.path.expanduser(text)  # noqa: PTH111, as Path.expanduser fails for an unknown user
    return text if public and is_source(text) and not path.exists() else str(path.resolve())


def _as_toml(value: Any) -> Any:
    """Convert the `Path`s and tuples of a Python caller to TOML's strings and lists."""
    if isinstance(value, Mapping):
        return {key: _as_toml(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_toml(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _toml_hint(text: str, error: str) -> str:
    place = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    return next((f". {hint}" for pattern, hint in TOML_HINTS.items() if re.search(pattern, line)), "")


def _with_absolute_paths(table: Table, folder: Path) -> Table:
    data, clients = table.get("data"), table.get("clients")
    for part in [data, *(clients if isinstance(clients, list) else ())]:
        if isinstance(part, dict) and isinstance(part.get("path"), str) and part["path"]:
            part["path"] = anchored_path(part["path"], folder, public=part is not data)
    return table


def _key(problem: Mapping[str, Any]) -> str:
    return ".".join(part for part in problem["loc"] if isinstance(part, str))


def _describe(problem: Mapping[str, Any], schema: type[BaseModel]) -> str:
    key = _key(problem)
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key}{_suggestion(key, known_keys(schema))}"
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "model_type":
        return f"{key} must be a section, [{key}]"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{key} is {problem['input']!r}: {reason[0].lower()}{reason[1:]}" if key else reason


def _suggestion(key: str, known: Sequence[str]) -> str:
    misplaced = [name for name in known if name.split(".")[-1] == key.split(".")[-1].lower()]
    close = misplaced or get_close_matches(key.lower(), known, n=1, cutoff=0.75)
    return f" (did you mean {close[0]}?)" if close else " (`fedta init demo --all` prints every key)"


def known_keys(schema: type[BaseModel]) -> list[str]:
    """Return the dotted name of every key and section in a schema."""
    keys = list(schema.model_fields)
    for name, declared in schema.model_fields.items():
        if section := section_of(declared):
            keys += [f"{name}.{key}" for key in known_keys(section)]
    return keys
