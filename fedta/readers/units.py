"""Converting signals between the units that files state, so that mV and µV, or g and m/s², give the same input."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from fedta.readers.notes import listed
from fedta.readers.recording import Recording
from fedta_hardware import InputError

G = 9.80665
PREFIXES = {"": 1.0, "k": 1e3, "h": 1e2, "c": 1e-2, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}


class Unit(NamedTuple):
    """What a unit measures, and how its values become SI: times `size`, plus `zero`."""

    quantity: str
    size: float = 1.0
    zero: float = 0.0


UNITS = {  # in lower case, since files write mV, mv and MV alike
    **dict.fromkeys(("v", "volt", "volts"), Unit("voltage")),
    **dict.fromkeys(("m/s2", "m/s/s", "ms-2", "m/sec2"), Unit("acceleration")),
    "g": Unit("acceleration", G),
    "ft/s2": Unit("acceleration", 0.3048),
    "m/s": Unit("speed"),
    "in/s": Unit("speed", 0.0254),
    "m": Unit("length"),
    "rad/s": Unit("angular speed"),
    **dict.fromkeys(("deg/s", "°/s", "dps", "deg/sec", "degrees/s"), Unit("angular speed", math.pi / 180)),
    "rpm": Unit("angular speed", math.pi / 30),
    "rad": Unit("angle"),
    **dict.fromkeys(("deg", "°", "degrees"), Unit("angle", math.pi / 180)),
    "t": Unit("magnetic field"),
    "gauss": Unit("magnetic field", 1e-4),
    "pa": Unit("pressure"),
    "bar": Unit("pressure", 1e5),
    "mmhg": Unit("pressure", 133.322387415),
    "cmh2o": Unit("pressure", 98.0665),
    "a": Unit("current"),
    "n": Unit("force"),
    "s": Unit("conductance"),
    "ohm": Unit("resistance"),
    "k": Unit("temperature"),
    **dict.fromkeys(("degc", "°c", "cel", "celsius"), Unit("temperature", 1.0, 273.15)),
    **dict.fromkeys(("degf", "°f"), Unit("temperature", 5 / 9, 459.67 * 5 / 9)),
}


def unit_called(name: str) -> Unit | None:
    """Return the unit that a file's text means, or None if that is unknown, as counts and `N/A` are."""
    text = re.sub(r"[\s^*()\[\]]", "", normalize("NFKC", name.replace("Âµ", "µ")).replace("μ", "u").replace("−", "-"))
    if text.startswith(("MPa", "MOhm")):  # the only ones in which M is mega
        return Unit(UNITS[text[1:].lower()].quantity, 1e6) if text[1:].lower() in UNITS else None
    text = text.lower().replace("micro", "u").replace("milli", "m")
    if text in ("na", "au", "nu"):  # "not available", and "arbitrary" or "normalised" units
        return None
    for prefix, factor in PREFIXES.items():
        if text.startswith(prefix) and (unit := UNITS.get(text[len(prefix) :])):
            return unit._replace(size=unit.size * factor)
    return None


def in_units(recording: Recording, names: Sequence[str], units: Sequence[str] | None) -> Recording:
    """Return a recording with these signals in these units. One for which either unit is unknown stays as it is."""
    if not (units and any(recording.units)) or recording.values is None or not recording.values.size:
        return recording
    if len(units) != len(names):
        raise InputError(f"data.units must be one unit, or one for each of the signals: {listed(list(names))}")
    factors, shifts = np.ones((len(recording.names), 1)), np.zeros((len(recording.names), 1))
    for name, column, wanted in zip(names, recording.columns_of(names), units, strict=True):
        stated = recording.units[column]
        own, other = unit_called(stated), unit_called(wanted)
        if not (own and other):
            continue
        if own.quantity != other.quantity:
            raise InputError(
                f"{recording.source} has {name} in {stated}, which cannot be converted to the {wanted} of the other "
                'data. Leave the file out or, if it states a wrong unit, set data.units = "" to convert nothing.'
            )
        factors[column], shifts[column] = own.size / other.size, (own.zero - other.zero) / other.size
    if (factors == 1).all() and not shifts.any():
        return recording
    return replace(recording, values=recording.values * factors + shifts, units=())
