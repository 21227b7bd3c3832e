"""Writing a config as commented TOML."""

from collections.abc import Iterator
from typing import Any

import tomlkit
from pydantic import BaseModel

from fedta.config.fields import section_of
from fedta.config.schema import Config


def render_config(config: Config) -> str:
    """Return a config as TOML, with each key's description as a comment and each unset key commented out."""
    return "\n".join(_lines(config)) + "\n"


def _lines(section: BaseModel) -> Iterator[str]:
    values = section.model_dump(exclude_none=True)
    for name, field in type(section).model_fields.items():
        if isinstance(child := getattr(section, name), BaseModel):
            yield from ("", f"[{name}]", *_lines(child))
        elif name == "clients" and child:
            for client in child:
                yield from ("", f"[[{name}]]", *_lines(client))
        elif isinstance(section, Config) and (absent := section_of(field)):
            yield from ("", f"# [[{name}]]" if name == "clients" else f"# [{name}]")
            if name == "privacy":
                yield "# It changes other defaults, so begin anew with: fedta init PRESET --set privacy.epsilon=15"
            for key, setting in absent.model_fields.items():
                yield from (f"# {setting.description}", f"# {key} =")
        else:
            yield f"# {field.description}"
            yield f"# {name} =" if child is None else f"{name} = {toml_value(values[name])}"


def toml_value(value: Any) -> str:
    """Return a value as inline TOML. By default, tomlkit would give each table in a list a header."""
    if not isinstance(value, list):
        return str(tomlkit.item(value).as_string())
    array = tomlkit.array()
    array.extend(value)
    return array.as_string()
