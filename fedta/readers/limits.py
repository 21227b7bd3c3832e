"""Limits far above real use, so that a wrong unit or a damaged file is refused before it takes the memory."""

from fedta.support.units import UNITS_NS, format_duration
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

MAX_STEPS = 50_000  # of one sample
MAX_CUT_STEPS = 50_000_000  # of a recording that is cut into samples
MAX_WINDOWS = 10_000_000
MAX_LABELS = 1000  # in one label column
MAX_CHANNELS = 1 << 22
MAX_TOTAL_STEPS = 500_000_000
MAX_TOTAL_EVENTS = 4_000_000_000
MAX_RECORDING_EVENTS = 50_000_000  # that delta modulation makes
MAX_TEXT_BYTES = 2 << 30  # of one file
MAX_VALUES = 1 << 28  # of one binary file of signals
MAX_WEIGHTS = 500_000_000
ROUND_STEPS_NS = [digit * 10**power for power in range(13) for digit in (1, 2, 5)]


def check_steps(duration_ns: float, dt_ns: int, where: object, unit: str | None = None, most: int = MAX_STEPS) -> None:
    """Refuse a recording with too many time steps. If its time `unit` is in doubt, suggest one that would fit."""
    steps, size = duration_ns / dt_ns, UNITS_NS[unit or "ns"]
    if steps <= most and duration_ns < 2**62:
        return
    hint = "Cut it into shorter recordings"
    if most == MAX_STEPS:
        hint += " with data.window, or with --timeline for a trained network"
    longer = next((step for step in ROUND_STEPS_NS if duration_ns / step <= most), None)
    hint += f', or set data.dt = "{format_duration(longer)}" or longer; with [[clients]], their dt.' if longer else "."
    fitting = (name for name, own in UNITS_NS.items() if own < size and steps * own / size <= MAX_STEPS / 10)
    if smaller := next(fitting, None):
        hint = f'If its times are in {smaller} and not in {unit}, set data.time_unit = "{smaller}". If not: {hint}'
    raise InputError(
        f"{where} lasts {duration_ns / 1e9:.4g} s, which is {steps:,.0f} steps of {format_duration(dt_ns)}, "
        f"and the limit is {most:,}. {hint}"
    )


def check_length(duration_ns: float, options: ReadOptions, where: object, unit: str | None = None) -> None:
    """Refuse a file that is too long to be read with these options."""
    check_steps(duration_ns, options.dt_ns, where, unit, MAX_CUT_STEPS if options.cuts else MAX_STEPS)


def check_values(where: object, values: float) -> None:
    """Refuse a file of signals with so many values that it would take the memory."""
    if values > MAX_VALUES:
        raise InputError(
            f"{where} holds {values:,.0f} values, and the limit for one file is {MAX_VALUES:,}. Split it, or save "
            "fewer channels."
        )


def check_size(where: object, channels: int = 0, events: int = 0, steps: int = 0) -> None:
    """Refuse data with too many channels, events or time steps. `where` names the data in the message."""
    for size, limit, what in (
        (channels, MAX_CHANNELS, "channels"),
        (events, MAX_TOTAL_EVENTS, "events in all"),
        (steps, MAX_TOTAL_STEPS, "steps in all"),
    ):
        if size > limit:
            raise InputError(f"with {where} there are {size:,} {what}, and the limit is {limit:,}")
