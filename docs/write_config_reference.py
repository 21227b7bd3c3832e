"""Write config.md from the schema. A test fails when the two differ."""

from pathlib import Path

from fedta.config import Config
from fedta.config.fields import STORED_ONLY, section_of
from fedta.config.render import COMMON_KEYS, FRAME_KEYS, SOURCE_KEYS, section_header, toml_value

PAGE = Path(__file__).with_name("config.md")
INTRODUCTION = """\
# Config reference

`make docs` writes this page from the schema.

A config is a TOML file or a preset's name, and `fedta init PRESET` prints one with the common keys that suit its
source. With `--all` it prints every key, as a run's `config.toml` has them. `--set` takes a
dotted key and a TOML value, as in `--set federation.rounds=5`. A duration is text with a unit: `"2.5ms"`, or `h`,
`min`, `s`, `us`, `ns`. An unknown key is refused. `[privacy]` and `[[clients]]` are optional, and the first
[changes some defaults](privacy.md#a-private-model).
"""


def rows(section, prefix=""):
    """Return the default and the meaning of each key that users can set, by its dotted name."""
    found, defaults = {}, section.model_construct().model_dump()
    for name, field in section.model_fields.items():
        if section is Config and section_of(field):
            found |= rows(section_of(field), f"{name}.")
        elif prefix + name not in STORED_ONLY:
            value = defaults.get(name)
            default = "Required" if field.is_required() else "Unset" if value is None else f"`{toml_value(value)}`"
            found[prefix + name] = f"{default} | {field.description}"
    return found


def page():
    common = {*COMMON_KEYS, *FRAME_KEYS}.union(*SOURCE_KEYS.values())
    tables = {"Common keys": []}
    for key, row in rows(Config).items():
        section, _, name = key.rpartition(".")
        if key in common:
            tables["Common keys"].append(f"| `{key}` | {row} |")
        elif section:  # `format` has one value
            tables.setdefault(f"More keys of `{section_header(section)}`", []).append(f"| `{name}` | {row} |")
    lines = []
    for title, table in tables.items():
        lines += ["", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *table]
    return INTRODUCTION + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
