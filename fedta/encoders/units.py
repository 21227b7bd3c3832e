"""Telling that a recording's signals are in another unit than the training data's.

A small signal proves nothing, since it may be rest. So there are two tests: gravity, which an accelerometer always
feels, and signals that swing far beyond the encoder's range.
"""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fedta_hardware.inputs import LEVELS, TOP_LEVEL

if TYPE_CHECKING:
    from fedta.encoders.signals import SignalEncoder

PIECE_NS = 500_000_000  # of a recording, which is judged at once
GRAVITY = {"g": 1.0, "m/s²": 9.80665, "ft/s²": 32.174, "mg": 1000.0}
NO_GRAVITY = "If they are no accelerometer, train with data.gravity = 0."
RAW_GRAVITY = 60  # at least, in a converter's counts
OTHER_UNIT = 3  # the factor from which gravity is in another unit
SAME_GRAVITY = 1.25  # the factor within which all classes feel it alike, and within which it names a unit
FEWEST_PIECES = 3  # that can show a signal to be too large. One knock must not
ACCELEROMETER = re.compile(r"acc|^a[ _]?[xyz]\b|^[xyz][ _]?a$", re.IGNORECASE)
UNNAMED = re.compile(r"[xyz]|((column|channel)[ _]?)?\d+", re.IGNORECASE)  # which may be an accelerometer's axis
GYROSCOPE = re.compile(r"gyr|rot|ang|^[gw][ _]?[xyz]\b", re.IGNORECASE)


def axis_triples(columns: Sequence[str]) -> list[tuple[int, ...]]:
    """Return each three columns whose names differ only in an x, a y and a z, such as ax, ay and az."""
    places = {name.lower(): place for place, name in enumerate(columns)}
    renamed = ([name[:n] + axis + name[n + 1 :] for axis in "xyz"] for name in places for n in range(len(name)))
    triples: list[tuple[int, ...]] = []
    for names in renamed:
        triple = tuple(places[name] for name in names if name in places)
        if len(triple) == 3 and not any(set(triple) & set(other) for other in triples):
            triples.append(triple)
    return triples


def accelerometer(columns: Sequence[str]) -> list[int]:
    """Return three columns that are named as an accelerometer's or, failing that, are not named as anything else."""
    triples = axis_triples(columns) or ([(0, 1, 2)] if len(columns) % 3 == 0 else [])
    named = [triple for triple in triples if is_named(columns, triple)]
    unnamed = [triple for triple in triples if all(UNNAMED.fullmatch(columns[axis]) for axis in triple)]
    return list(next(iter(named + unnamed), ()))


def is_named(columns: Sequence[str], axes: Sequence[int]) -> bool:
    """Tell whether the names of these columns say that they are an accelerometer's."""
    return bool(axes) and all(ACCELEROMETER.search(columns[axis]) for axis in axes)


def pieces(times_ns: np.ndarray, most: int = 64) -> list[slice]:
    """Return the rows of some pieces of a recording, from its start to its end."""
    firsts = np.linspace(0, len(times_ns), min(most, int(np.ptp(times_ns)) // PIECE_NS + 1), endpoint=False).astype(int)
    return list(map(slice, firsts, np.searchsorted(times_ns, times_ns[firsts] + PIECE_NS)))


def felt_gravity(axes: np.ndarray) -> float:
    """Return the length of the constant part of three axes [axis, row], or 0 if it is not most of them."""
    known = axes[:, np.isfinite(axes).all(axis=0)]
    if not known.size:
        return 0.0
    with np.errstate(over="ignore"):
        constant = float(np.linalg.norm(known.mean(axis=1)))
        return constant if 0.7 * np.linalg.norm(known) / np.sqrt(known.shape[1]) < constant else 0.0


def found_gravity(columns: Sequence[str], felt: Mapping[str, Sequence[float]]) -> float:
    """Return gravity in the training data's unit, given what the pieces of each class felt, or 0 if they hold none.

    Where the columns' names say nothing, a level that follows the class is a signal, and no gravity.
    """
    gravity = _median([size for sizes in felt.values() for size in sizes])
    if is_named(columns, accelerometer(columns)):
        is_gravity = gravity >= RAW_GRAVITY or bool(unit_of(gravity))
    else:
        by_class = [_median([size for size in sizes if size]) for sizes in felt.values()]
        is_gravity = bool(unit_of(gravity)) and max(by_class) < SAME_GRAVITY * min(by_class)
    return float(f"{gravity:.2g}") if is_gravity else 0.0


def _median(sizes: Sequence[float]) -> float:
    return float(np.quantile(sizes, 0.5, method="lower")) if sizes else 0.0


def unit_of(gravity: float) -> str | None:
    """Return the name of the unit in which gravity has about this size."""
    return next((name for name, size in GRAVITY.items() if 1 / SAME_GRAVITY < gravity / size < SAME_GRAVITY), None)


def in_unit(gravity: float) -> str:
    """Return words for the unit in which gravity has this size, such as "in g"."""
    return f"in {unit_of(gravity) or f'a unit in which gravity is {gravity:.4g}'}"


def factor_between(found: float, wanted: float) -> float:
    """Return what turns one size of gravity into another. It is exact where both units have names."""
    return GRAVITY.get(unit_of(wanted) or "", wanted) / GRAVITY.get(unit_of(found) or "", found)


class UnitCheck:
    """Takes pieces of one recording, and finds fault with it if enough of them so far are in another unit."""

    def __init__(self, encoder: "SignalEncoder") -> None:
        self._encoder, self._axes, self._gravity = encoder, accelerometer(encoder.columns), encoder.gravity
        self._offsets, self._scales = encoder.usual()
        self._named = is_named(encoder.columns, self._axes)
        if self._gravity is None and self._named:  # offsets show gravity, if they are its size
            size = float(np.linalg.norm(self._offsets[self._axes]))
            self._gravity = size if unit_of(size) in ("g", "m/s²") else None
        self._pieces = self._same_gravity = self._other_gravity = self._too_large = 0
        self._gravity_fault = self._size_fault = ""

    def add(self, values: np.ndarray) -> None:
        """Take the next piece [column, row], in which values that are known to be wrong are NaN."""
        self._pieces += 1
        felt = felt_gravity(values[self._axes]) if self._gravity else 0
        if self._gravity and felt:  # brisk movement hides it
            self._judge_gravity(felt, self._gravity)
        if fault := self._judge_size(values):
            self._too_large, self._size_fault = self._too_large + 1, fault

    def include(self, other: "UnitCheck") -> None:
        """Count another recording's pieces too. Short recordings are evidence only together."""
        self._pieces, self._too_large = self._pieces + other._pieces, self._too_large + other._too_large
        self._size_fault = self._size_fault or other._size_fault

    def fault(self) -> str | None:
        """Return what is wrong and what to do about it, or None."""
        if self._other_gravity > max(self._same_gravity, self._pieces / 4):
            return self._gravity_fault
        # At rest a signal is small in any unit, so fewer pieces suffice.
        return self._size_fault if self._too_large >= max(self._pieces / 3, FEWEST_PIECES) else None

    def _judge_gravity(self, felt: float, wanted: float) -> None:
        if 1 / OTHER_UNIT <= felt / wanted <= OTHER_UNIT:
            self._same_gravity += 1
        elif unit_of(felt) or (self._named and felt > min(wanted, RAW_GRAVITY)):  # a small size may be free fall
            names = ", ".join(self._encoder.columns[axis] for axis in self._axes)
            self._other_gravity += 1
            self._gravity_fault = (
                f"{names} are {in_unit(felt)}, but the training data are {in_unit(wanted)}. "
                f"Multiply them by {factor_between(felt, wanted):.4g}. {NO_GRAVITY}"
            )

    def _judge_size(self, values: np.ndarray) -> str | None:
        encoder = self._encoder
        if encoder.scaled_by != "signals":
            return None
        with np.errstate(over="ignore"):
            scales = (values - self._offsets[:, None]) / self._scales[:, None]
        clipped = np.mean(np.abs(scales) > TOP_LEVEL / LEVELS, axis=1) > 0.5
        for column in np.flatnonzero(clipped):
            known = scales[column, np.isfinite(scales[column])]
            changing = known[1:][np.diff(known) != 0]
            if len(changing) < max(len(known) / 2, 2):
                continue
            # A signal may have another baseline, as a barometer does. In another unit, it also swings widely.
            if np.ptp(np.quantile(changing, [0.25, 0.75])) > 4:
                name, factor = encoder.columns[column], np.median(np.abs(changing))
                example = ", as with deg/s for rad/s" if GYROSCOPE.search(name) else ""
                return (
                    f"{name} lies about {float(f'{factor:.2g}'):g} times as far from its offset of "
                    f"{self._offsets[column]:g} as its scale of {self._scales[column]:g}, and so is clipped. It "
                    f"seems to be in another unit{example}. Convert it, or train with a data.offset and a data.scale "
                    "that suit it."
                )
        return None
