"""How a file is read. An export stores this with the network."""

from dataclasses import dataclass, replace

NO_COLUMN = "none"  # as the time column: the table has none


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about the form of their tables. The reader guesses whatever is None."""

    skip_lines: int | None = None
    header: bool | None = None
    time_column: str | None = None
    column_names: tuple[str, ...] | None = None

    def over(self, defaults: "ReadOptions") -> "ReadOptions":
        """Return these settings, with each that is None taken from `defaults`."""
        return replace(defaults, **{key: value for key, value in vars(self).items() if value is not None})


GUESSED = ReadOptions()
