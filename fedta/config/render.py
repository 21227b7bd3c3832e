"""Writing a config as commented TOML."""

from collections.abc import Iterator

import tomlkit
from pydantic import BaseModel

from fedta.config.schema import Config


def render_config(config: Config) -> str:
    return "\n".join(_lines(config)) + "\n"


def _lines(section: BaseModel) -> Iterator[str]:
    values = section.model_dump()
    for name, field in type(section).model_fields.items():
        if isinstance(child := getattr(section, name), BaseModel):
            yield from ("", f"[{name}]", *_lines(child))
        else:
            yield f"# {field.description}"
            yield f"# {name} =" if child is None else tomlkit.dumps({name: values[name]}).strip()
