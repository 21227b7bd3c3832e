"""How a file is read. An export stores what its user stated, so that later data are read as the training data were."""

from dataclasses import dataclass, replace
from typing import Any

NO_COLUMN = "none"  # as the time column, or as one of the `GROUPING`: the table has none
GROUPING = ("person_column", "trial_column", "channel_column")  # the columns that say where a row belongs
STATED = ("skip_lines", "header", "time_column", "column_names", "time_unit", "rate_hz", "sheet", "units", *GROUPING)


@dataclass(frozen=True)
class ReadOptions:
    """What a reader must know that the file itself does not say."""

    # What the user has stated, under the same names as in a config. The reader guesses whatever is None.
    skip_lines: int | None = None
    header: bool | None = None
    time_column: str | None = None
    column_names: tuple[str, ...] | None = None
    time_unit: str | None = None  # for times whose header gives none
    rate_hz: float | None = None  # of signals without a usable clock
    person_column: str | None = None
    trial_column: str | None = None  # with `NO_COLUMN`, a clock that goes back begins no trial either
    channel_column: str | None = None  # of a table that has a row for each channel and time
    sheet: str | None = None  # of a workbook
    units: tuple[str, ...] | None = None  # of the signals, to which a file that states others is converted

    # What the file is read for. The loader fills these in.
    kind: str = "events"  # or "signals" or "audio"
    label_column: str | None = None
    labelled_elsewhere: bool = False  # by intervals, so a column that is called a label needs no warning
    columns: tuple[str, ...] = ()  # the signals that the user or a network names. None of them is a clock
    classes: tuple[str, ...] = ()  # likewise named. They settle whether a label such as NULL is a class
    dt_ns: int = 10_000_000  # the time step, in which a recording's length is limited
    cuts: bool = True  # the recording will be cut into samples, and so may be far longer than one
    private: bool = False  # then no value may decide how the others are read
    private_hop_ns: int | None = None  # of private windows. Time zero is a multiple of it, so no event moves them
    scoring: bool = False  # the file is given to a trained network, and may lack labels
    timeline: bool = False  # every window is cut, so a recording's trials stay together and keep their clock
    one_sensor: bool = False  # the file is one of a recording's several, and another may have the labels
    assumed_rate: bool = False  # `rate_hz` is only a default, so a clock may differ from it without a warning

    def stated(self) -> dict[str, Any]:
        """Return the settings that the user has stated."""
        return {key: getattr(self, key) for key in STATED if getattr(self, key) is not None}

    def over(self, defaults: "ReadOptions") -> "ReadOptions":
        """Return `defaults`, with what is stated here in place of their own."""
        return replace(defaults, **self.stated())


GUESSED = ReadOptions()
