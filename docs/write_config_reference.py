"""Write config.md from the schema. A test fails when the two differ."""

from pathlib import Path

from fedta.config import Config
from fedta.config.fields import section_of
from fedta.config.render import toml_value

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """\
# Config reference

`make docs` writes this page from the schema.

A config is a TOML file or a preset's name, and `fedta init PRESET` prints one with these comments. `--set` takes a
dotted key and a TOML value, as in `--set federation.rounds=5`. A duration is text with a unit: `"2.5ms"`, or `h`,
`min`, `s`, `us`, `ns`. An unknown key is refused. `[privacy]` and `[[clients]]` are optional, and the first
[changes some defaults](privacy.md#a-private-model).
"""


def table(section):
    yield from ("", "| Key | Default | Meaning |", "|---|---|---|")
    defaults = section.model_construct().model_dump()
    for name, field in section.model_fields.items():
        if section is not Config or not section_of(field):
            value = defaults.get(name)
            default = "Required" if field.is_required() else "Unset" if value is None else f"`{toml_value(value)}`"
            yield f"| `{name}` | {default} | {field.description} |"


def page():
    lines = list(table(Config))
    for name, field in Config.model_fields.items():
        if section := section_of(field):
            lines += ["", f"## `[[{name}]]`" if name == "clients" else f"## `[{name}]`", *table(section)]
    return INTRODUCTION + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
