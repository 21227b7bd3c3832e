"""The patterns of data.files, which choose the recordings and name each one's person, label and sensor."""

import re
from pathlib import PureWindowsPath

FIELDS = ("person", "label", "sensor")
TOKEN = re.compile(r"\*\*/|\{[^{}/]*\}|\[!?[\w-]+\]|\*+|.", re.DOTALL)
MOST_WILDCARDS = 6  # in one name, since matching takes time that grows with their number


def inside_the_folder(name: str) -> str:
    """Return a relative path with forward slashes. Raise ValueError if it leads out of the data's folder."""
    name = name.replace("\\", "/").removeprefix("./")
    if not name or "\0" in name or PureWindowsPath(name).anchor or ".." in name.split("/"):
        raise ValueError("must be relative to data.path, and stay within that folder")
    return name


def compile_pattern(pattern: str, longest: bool = False) -> re.Pattern[str]:
    """Return the regular expression for a pattern. Raise ValueError if the pattern is not valid.

    Where a name can be split in several ways, a field takes as little as it can or, with `longest`, as much.
    """
    parts, seen, (field, star) = [], set(), ("+", "*?") if longest else ("+?", "*")
    if pattern.count("**") > 2 or any(len(re.findall(r"\*+|\{", name)) > MOST_WILDCARDS for name in pattern.split("/")):
        raise ValueError("has too many wildcards")
    for token in TOKEN.findall(inside_the_folder(pattern)):
        if token[1:-1] in FIELDS and token[0] == "{":
            parts.append(f"(?P={token[1:-1]})" if token in seen else f"(?P<{token[1:-1]}>[^/]{field})")
            seen.add(token)
        elif token[0] in "{}":
            raise ValueError("may have only {person}, {label} and {sensor} in braces")
        elif token[0] == "[" and len(token) > 1:
            parts.append(token.replace("[!", "[^/"))
        elif token == "**/":
            parts.append("(?:[^/]+/)*")
        else:
            parts.append(f"[^/]{star}" if token[0] == "*" else "[^/]" if token == "?" else re.escape(token))
    try:
        return re.compile("".join(parts), re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"has a {error.msg}") from None
