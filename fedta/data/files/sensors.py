"""Recognising, by their paths, the files in which several sensors recorded one trial."""

import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile, with_sensor
from fedta.data.patterns import compile_pattern
from fedta.readers.notes import listed
from fedta.readers.tables.headers import name_key

log = logging.getLogger(__name__)

QUANTITY = (
    "(?:(?:linear|total|user|wrist)[ _-]?(?=acc))?(?:acc|accel|acceleration|accelerometer|gyr|gyro|gyroscope|mag|magn"
    "|magnetometer|gravity|barometer|ecg|ekg|eda|gsr|eeg|emg|eog|ppg|bvp|vibration)(?:[ _-]?uncalibrated)?"
)
# These may also be names of classes or conditions, and so count only beside one of the above.
PERHAPS_QUANTITY = (
    "orientation|rotation|quaternion|compass|magnetic[ _-]?field|location|gps|light|proximity|pressure|temp|temperature"
    "|hr|heart[ _-]?rate|resp|respiration|force|current|voltage|microphone|pedometer|battery"
)
QUANTITIES = re.compile(f"(?<![a-z])(?:{QUANTITY}|{PERHAPS_QUANTITY})(?![a-z])")
PLACES = re.compile(
    "(?<![a-z])(?:(?:left|right|smart)[ _-]?)?(?:phone|watch|wrist|forearm|arm|chest|waist|hip|thigh|shin|ankle|foot"
    "|pocket|sp|sw|imu[ _-]?[0-9]?)(?![a-z])"
)
ABOUT_A_TRIAL = ("metadata", "annotation", "studymetadata")  # as a phone's logger writes beside its sensors' files


def without_place(path: str) -> str:
    """Return what the files of one trial share, whose paths differ only in where the sensor was worn."""
    return PLACES.sub("*", path.lower())


def with_sensors_joined(root: Path, files: Sequence[RecordingFile], reading: Reading) -> list[RecordingFile]:
    """Make one recording of the files whose paths differ only in {sensor}, or in the quantity that they name."""
    if root.is_file():
        return [_with_neighbours(files[0], reading)] if reading.role == "scoring" else list(files)
    trials = defaultdict[Hashable, list[RecordingFile]](list)
    for file in _without_notes(files):
        trials[file.key if file.sensors else QUANTITIES.sub("*", file.name.lower()), file.label, file.person].append(
            file
        )
    named = [_named(members) for members in trials.values()]
    known = {name for members in named for file in members for name in file.sensors}
    joined = []
    for members in named:
        if members[0].sensors:
            joined.append(_joined(members))
        else:  # a trial that lacks the other sensors must have the same names for its columns
            joined += [file._replace(sensors=_known_sensor(file.path, known)) for file in members]
    if len(known) > 1:
        log.info("%s: each trial's files are joined by time. Its sensors are %s.", root, listed(sorted(known)))
    return joined


def _named(files: list[RecordingFile]) -> list[RecordingFile]:
    """Give each file of a trial the words that tell it from the others as its sensor, if they name quantities."""
    if files[0].sensors or len(files) == 1:
        return files
    words = [QUANTITIES.findall(file.name.lower()) for file in files]
    differing = [len(set(column)) > 1 for column in zip(*words, strict=True)]
    names = [" ".join(dict.fromkeys(w for w, differs in zip(own, differing, strict=True) if differs)) for own in words]
    if len(set(names)) < len(names) or not any(re.search(QUANTITY, name) for name in names):
        return files
    return [file._replace(sensors={name: file.path}) for file, name in zip(files, names, strict=True)]


def _known_sensor(path: Path, known: set[str]) -> dict[str, Path]:
    return {word: path for word in QUANTITIES.findall(str(path).lower())[-1:] if word in known}


def _joined(files: Sequence[RecordingFile]) -> RecordingFile:
    sensors = dict(sorted(pair for file in files for pair in file.sensors.items()))
    intervals = next((file.intervals for file in files if file.intervals), files[0].intervals)
    return files[0]._replace(sensors=sensors, intervals=intervals)


def _without_notes(files: Sequence[RecordingFile]) -> list[RecordingFile]:
    """Leave out what Sensor Logger and phyphox write about a trial, in a folder whose files are called as sensors."""
    trials = {file.path.parent for file in files if re.fullmatch(QUANTITY, file.path.stem.lower())}

    def is_note(path: Path) -> bool:
        in_meta = path.parent.name == "meta" and path.parent.parent in trials
        return in_meta or (path.parent in trials and path.stem.lower() in ABOUT_A_TRIAL)

    return [file for file in files if not is_note(file.path)]


def _with_neighbours(file: RecordingFile, reading: Reading) -> RecordingFile:
    """Return a lone file with those beside it that hold its trial's other sensors, as far as the network needs them."""
    pattern, path = (reading.selection.files or "").rpartition("/")[2], file.path
    beside = [file._replace(name=str(other)) for other in sorted(path.parent.glob(f"*{path.suffix}"))]
    if "{sensor}" in pattern:
        matches = [(other, compile_pattern(pattern).fullmatch(other.path.name)) for other in beside]
        beside = [with_sensor(other, match) for other, match in matches if match]
        trial = [other for other in beside if any(one.path == path and one.key == other.key for one in beside)]
    else:
        own = QUANTITIES.sub("*", path.name.lower())
        trial = _named([other for other in beside if QUANTITIES.sub("*", other.path.name.lower()) == own] or [file])
    starts = {name_key(column)[:3] for column in reading.encoder.columns}
    used = {name for other in trial for name in other.sensors if any(s.startswith(name_key(name)[:3]) for s in starts)}
    return file._replace(sensors=_joined(trial).sensors) if used else file
