"""Recognising, by their paths, the files in which several sensors recorded one trial."""

import re
from collections.abc import Iterable
from pathlib import Path

from fedta_hardware import InputError

QUANTITIES = re.compile(
    "(?<![a-z])(?:acc|accel|acceleration|accelerometer|gyr|gyro|gyroscope|mag|magn|magnetometer|gravity|barometer"
    "|ecg|eda|eeg|emg|ppg|bvp)(?![a-z])"
)
PLACES = re.compile(
    "(?<![a-z])(?:(?:left|right|smart)[ _-]?)?(?:phone|watch|wrist|forearm|arm|chest|waist|hip|thigh|shin|ankle|foot"
    "|pocket|sp|sw|imu[ _-]?[0-9]?)(?![a-z])"
)


def without_place(path: str) -> str:
    """Return what the files of one trial share, whose paths differ only in where the sensor was worn."""
    return PLACES.sub("*", path.lower())


def refuse_several_quantities(files: Iterable[tuple[Path, str | None, str | None]]) -> None:
    """Refuse files, each with its label and person, whose paths differ only in the quantity that they name."""
    first: dict[tuple[str | None, ...], Path] = {}
    for path, label, person in files:
        name = str(path).lower()
        other = first.setdefault((QUANTITIES.sub("*", name), label, person), path)
        if str(other).lower() != name:
            raise InputError(
                f"{other} and {path} hold two sensors of one trial, which would be read as two recordings of the same "
                "signals. Join them into one table, or choose one sensor's files with data.files."
            )
