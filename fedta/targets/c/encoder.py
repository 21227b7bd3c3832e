"""What the C of an encoder must offer, and the table of the encoders that have some.

To add one, write a module with a function `part(encoder, device)`, and add a line to `PARTS`. The code of an encoder of
signals or audio defines these, where the state starts as zero bytes:

    void NAME_encoder_push(NAME_state *state, const int32_t *row)    a row, as the `scaling` turns it into integers
    int  NAME_encoder_take(NAME_state *state, int8_t *step)          1 for each time step that is complete, and then 0
    void NAME_encoder_finish(NAME_state *state, int whole)           `take` then gives the last steps
    void NAME_encoder_init(NAME_state *state)

`take` is called until it returns 0 before the next push. A `whole` recording ends as a file does in `fedta simulate`,
with its last partial step, and any other as in `fedta.Stream`.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fedta.encoders.base import Encoder
from fedta.encoders.scaling import Scaling
from fedta_export.c import Part
from fedta_hardware import Encoding, InputError

RUNTIME = Path(__file__).parent / "runtime"
CLOCK_HEADER = RUNTIME / "fedta_clock.h"
SAMPLES_HEADER = RUNTIME / "fedta_samples.h"

PARTS = {
    "events": "fedta.targets.c.events:part",
    "value": "fedta.targets.c.value:part",
    "bands": "fedta.targets.c.bands:part",
    "rhythm": "fedta.targets.c.bands:part",
    "log-mel": "fedta.targets.c.log_mel:part",
    "delta": "fedta.targets.c.delta:part",
    "direct": "fedta.targets.c.images:part",
    "rate": "fedta.targets.c.images:part",
    "latency": "fedta.targets.c.images:part",
}


class Clock(NamedTuple):
    """The times of evenly spaced rows, which are as in files and in `fedta.Stream`. See fedta_clock.h."""

    period_ns: Fraction

    @classmethod
    def at(cls, rate_hz: float) -> Self:
        """Return the clock for a rate, which is read as the simple fraction that it stands for, such as 51.2."""
        return cls((10**9 / Fraction(rate_hz).limit_denominator(10**7)).limit_denominator(1 << 29))

    @property
    def arguments(self) -> str:
        """The period, as the last three arguments of `fedta_next_period` and `fedta_last_period`."""
        parts = self.period_ns.denominator
        pairs, rest = divmod(self.period_ns.numerator, 2 * parts)
        return f"{2 * pairs}, {rest}, {parts}"


@dataclass(frozen=True)
class Device:
    """What an encoder's C is written for."""

    name: str  # with which all its identifiers begin
    encoding: Encoding
    rate_hz: float | None = None  # of signals and audio

    @property
    def clock(self) -> Clock:
        """The times of the rows."""
        assert self.rate_hz
        return Clock.at(self.rate_hz)

    @property
    def time_type(self) -> str:
        """The C type that holds a time step and a period together, in nanoseconds."""
        return "int32_t" if self.encoding.dt_ns + self.clock.period_ns + 2 < 2**31 else "int64_t"


@dataclass(frozen=True)
class EncoderPart:
    """An encoder's share of the C. Its members of the state begin with `enc_`."""

    part: Part
    # That of `step`. With None, `take` has no such argument, and counts by `NAME_add(state, channel, count)` instead.
    step_type: str | None = "int8_t"
    scaling: Scaling | None = None  # of signals and audio
    declarations: str = ""  # of the public functions that any other encoder defines
    finds_points: bool = False  # then `take` returns 2 for a step with which the window around a point ends


def encoder_part(encoder: Encoder, device: Device) -> EncoderPart:
    """Return an encoder's C, or raise an `InputError` if it has none."""
    if encoder.kind not in PARTS:
        raise InputError(f'the encoder "{encoder.kind}" has no C. Those that have are {", ".join(PARTS)}.')
    found: EncoderPart = resolve_name(PARTS[encoder.kind])(encoder, device)
    return found


def render(template: str, **values: Any) -> str:
    """Fill in one of the templates."""
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    return Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
