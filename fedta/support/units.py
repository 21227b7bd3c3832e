"""Durations, energies and sizes as users write them and as numbers, and resolutions as time steps."""

import re
from collections.abc import Mapping
from decimal import ROUND_CEILING, Context, Decimal

from fedta_hardware import InputError
from fedta_hardware.inputs import TIME_UNITS

NUMBER = r"[0-9]+(?:\.[0-9]*|,(?![0-9]{3}\D)[0-9]+)?|\.[0-9]+"  # a comma may be the decimal point
UNITS_NS = dict(zip(TIME_UNITS, (10**9, 10**6, 10**3, 1), strict=True))
LONG_UNITS_NS = {"h": 3600 * 10**9, "min": 60 * 10**9}
UNIT_WORDS = {
    "s": ("s", "sec", "secs", "second", "seconds"),
    "ms": ("ms", "msec", "millis", "millisecond", "milliseconds"),
    "us": ("us", "usec", "micros", "microsecond", "microseconds"),
    "ns": ("ns", "nsec", "nanos", "nanosecond", "nanoseconds"),
}
ENERGY_UNITS = {unit: Decimal(10) ** (-3 * place) for place, unit in enumerate(("J", "mJ", "µJ", "nJ", "pJ"))}
SIZE_UNITS = {"MB": Decimal(10**6), "kB": Decimal(1000), "B": Decimal(1)}
OTHER_SIZE_UNITS = {"MiB": Decimal(1 << 20), "KiB": Decimal(1 << 10), "bytes": Decimal(1)}


def unit_named(word: str) -> str | None:
    """Return the time unit for which a word such as `seconds` or `µs` stands, or None."""
    word = re.sub("[µμ]", "u", word.strip().lower())
    return next((unit for unit, words in UNIT_WORDS.items() if word in words), None)


def parse_duration(text: object) -> int:
    """Return a duration such as `"2.5ms"` in nanoseconds. Raise ValueError if it is not one."""
    match = re.fullmatch(rf"\s*({NUMBER})\s*(\D+?)\s*", str(text).lower())
    size = match and (LONG_UNITS_NS | UNITS_NS).get(unit_named(match[2]) or match[2])
    if not (match and size):
        *units, last = *LONG_UNITS_NS, *UNITS_NS
        raise ValueError(f'must be a duration with a unit ({", ".join(units)} or {last}), such as "10ms"')
    nanoseconds = round(Decimal(match[1].replace(",", ".")) * size)
    if nanoseconds >= 2**62:
        raise ValueError("is too long a duration")
    return nanoseconds


def parse_length(text: object) -> int:
    """Do as `parse_duration`, for a duration that cannot be zero."""
    nanoseconds = parse_duration(text)
    if not nanoseconds:
        raise ValueError("must be longer than zero")
    return nanoseconds


def format_duration(nanoseconds: int) -> str:
    """Write a duration exactly, in the largest unit that keeps the number at 1 or more."""
    unit = next((name for name, size in UNITS_NS.items() if nanoseconds >= size), "ms")
    return f"{(Decimal(nanoseconds) / UNITS_NS[unit]).normalize():f}{unit}"


def parse_energy(text: object) -> float:
    """Return an energy such as `"20uJ"` in joules. Raise ValueError if it is not one."""
    if not (joules := _quantity(text, ENERGY_UNITS)):
        raise ValueError('must be an energy above zero with a unit (J, mJ, uJ, nJ or pJ), such as "20uJ"')
    return float(joules)


def parse_size(text: object) -> int:
    """Return a size such as `"50kB"`, or a plain number of bytes, in bytes. Raise ValueError if it is neither."""
    size = _quantity(f"{text}B" if type(text) in (int, float) else text, SIZE_UNITS | OTHER_SIZE_UNITS)
    if not size or size < 1:
        raise ValueError('must be a size of a byte or more (B, kB, KiB, MB or MiB), such as "50kB"')
    return int(size)


def format_energy(joules: float) -> str:
    """Write an energy exactly, in the largest unit that keeps the number at 1 or more."""
    return _in_units(joules, ENERGY_UNITS)


def format_size(size: float) -> str:
    """Write a number of bytes as `format_energy` writes an energy."""
    return _in_units(size, SIZE_UNITS)


def as_setting(quantity: str) -> str:
    """Return a formatted energy or size as it is easiest to type, such as `20uJ`."""
    return quantity.replace(" ", "").replace("µ", "u")


def rounded_up(value: float) -> float:
    """Round up to three digits, so that a figure which exceeds a limit never reads as within it."""
    return float(Context(3, ROUND_CEILING).create_decimal(str(value)))


def _quantity(text: object, units: Mapping[str, Decimal]) -> Decimal | None:
    """Return a number times its unit. Case does not matter, and µ may be written as u."""

    def spelled(words: str) -> str:
        return re.sub("[µμ]", "u", words.lower())

    match = re.fullmatch(rf"\s*({NUMBER})(e[+-]?[0-9]{{1,2}})?\s*(\D+?)\s*", spelled(str(text)))
    size = match and {spelled(unit): size for unit, size in units.items()}.get(match[3])
    return Decimal(match[1].replace(",", ".") + (match[2] or "")) * size if match and size else None


def _in_units(value: float, units: Mapping[str, Decimal]) -> str:
    exact = Decimal(str(value))
    unit = next((name for name, size in units.items() if exact >= size), [*units][-1])
    return f"{(exact / units[unit]).normalize():f} {unit}"


def step_ns(resolution: float, source_dt_ns: int) -> int:
    """Return the time step of a resolution, which is a multiple of the source's time step."""
    return round(resolution * source_dt_ns)


def resolution_of(dt_ns: int, source_dt_ns: int) -> float:
    """Return the resolution of a time step, with no more digits than `step_ns` needs to give that step again."""
    roundings = (round(dt_ns / source_dt_ns, digits) for digits in range(20))
    return plain(next((r for r in roundings if step_ns(r, source_dt_ns) == dt_ns), dt_ns / source_dt_ns))


def plain(resolution: float) -> float:
    """Return a whole resolution as an integer, 2.0 as 2, so that it has one spelling in file names and results."""
    return int(resolution) if resolution == int(resolution) else resolution


def whole_factor(dt_ns: int, frames_dt_ns: int) -> int:
    """Return how many frames make one time step of `dt_ns`. Raise InputError if that is not a whole number."""
    if dt_ns % frames_dt_ns:
        raise InputError(
            f"frames of {format_duration(frames_dt_ns)} cannot be split into steps of "
            f"{format_duration(dt_ns)}. Use events, or frames whose step divides that one."
        )
    return dt_ns // frames_dt_ns
