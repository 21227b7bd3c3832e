"""Writing a config as commented TOML: in full for a run's folder, or as a template for a user to edit."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import tomlkit

from fedta.config.fields import STORED_ONLY, Section, section_of
from fedta.config.recipes import dependent_keys, is_unused
from fedta.config.schema import Config

# The keys that most users choose, for any source and then for particular ones.
COMMON_KEYS = (
    *("seed", "data.source", "data.path", "data.dt", "model.neuron", "model.hidden"),
    *("federation.resolutions", "federation.split", "federation.rounds", "federation.local_epochs"),
    *("training.batch_size", "training.learning_rate"),
    *("export.energy", "export.size", "export.weight_bits"),
    *("privacy.epsilon", "clients.name", "clients.path", "clients.dt"),
)
CUTTING_KEYS = ("data.files", "data.window", "data.hop", "data.test_people")
SOURCE_KEYS = {
    "signals": (*CUTTING_KEYS, "data.label_column", "data.encoder", "data.columns", "data.rate_hz", "augment.rotation"),
    "events": (*CUTTING_KEYS, "data.intervals", "data.duration", "data.time_unit", "data.shape", "model.conv"),
    "audio": (*CUTTING_KEYS, "data.intervals", "data.duration"),
}
FRAME_KEYS = ("data.duration", "data.validation", "model.conv", "federation.clients_each")  # for all other sources

# How a key is written: as a setting, as a comment that leaves it to its default, or not at all.
Form = Literal["set", "comment", "omitted"]


def render_config(config: Config) -> str:
    """Return every key of a run's config as TOML, with its description as a comment."""

    def form(key: str, section: Section, name: str) -> Form:
        # The lack of such a key means its earlier value in a stored run, and today's in a new run from this file.
        is_earlier = key in STORED_ONLY and getattr(section, name) != type(section).model_fields[name].default
        return "omitted" if is_earlier else "set"

    return _render(config, form)


def render_template(config: Config, every_key: bool = False) -> str:
    """Return the keys that a config sets and those that most users choose, or `every_key`, as TOML to edit.

    A default that depends on other settings is only a comment, so that it still follows them after an edit.
    """
    common = (*COMMON_KEYS, *SOURCE_KEYS.get(config.data.source, FRAME_KEYS))

    def form(key: str, section: Section, name: str) -> Form:
        is_chosen = name in section.model_fields_set
        if key in STORED_ONLY or not (is_chosen or every_key or (key in common and not is_unused(config, key))):
            return "omitted"
        return "comment" if key in dependent_keys() and not is_chosen else "set"

    preamble = "# A key that is commented out has its default, which may depend on other keys.\n"
    if not every_key:
        preamble += "# These are the common keys. `fedta init PRESET --all` prints all of them.\n"
    return f"{preamble}\n{_render(config, form)}"


def section_header(name: str) -> str:
    """Return the line that begins a section in TOML."""
    return f"[[{name}]]" if name == "clients" else f"[{name}]"


def toml_value(value: Any) -> str:
    """Return a value as inline TOML. By default, tomlkit would give each table in a list a header."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    if not isinstance(value, list):
        return str(tomlkit.item(value).as_string())
    array = tomlkit.array()
    array.extend(value)
    return array.as_string()


def _render(config: Config, form: Callable[[str, Section, str], Form]) -> str:
    def key_lines(section: Section, prefix: str, is_absent: bool = False) -> Iterator[str]:
        values = section.model_dump(exclude_none=True)
        for name, field in type(section).model_fields.items():
            written = form(prefix + name, section, name)
            if written == "omitted" or (section is config and section_of(field)):
                continue
            yield f"# {field.description}"
            if name not in values:
                yield f"# {name} ="
            elif is_absent or written == "comment":
                yield f"# {name} = {toml_value(values[name])}"
            else:
                yield f"{name} = {toml_value(values[name])}"

    lines = list(key_lines(config, ""))
    for name, field in Config.model_fields.items():
        kind, value = section_of(field), getattr(config, name)
        if kind and not value:
            lines += ["", f"# {section_header(name)}", *key_lines(kind.model_construct(), f"{name}.", is_absent=True)]
        elif kind:
            for section in value if isinstance(value, list) else [value]:
                if keys := list(key_lines(section, f"{name}.")):
                    lines += ["", section_header(name), *keys]
    return "\n".join(lines) + "\n"
