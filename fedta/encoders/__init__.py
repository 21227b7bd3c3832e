"""Encoders, which turn a recording into a network's input.

To add one, write a subclass of `base.Encoder`, or for sensors of `signals.SignalEncoder`, in a module of its own, and
add a line to `ENCODERS`. The config key `data.encoder` then takes its name, and it works on files, in exports, in
`fedta.Stream` and on devices. tests/support/smoothing.py is a short example.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fedta_hardware import InputError
from fedta_hardware.inputs import StoredEncoder

if TYPE_CHECKING:
    from fedta.encoders.base import Encoder

# Classes are named and not imported, so that a config loads only the one that it uses.
ENCODERS = {
    "events": "fedta.encoders.events:EventEncoder",
    "value": "fedta.encoders.value:ValueEncoder",
    "bands": "fedta.encoders.bands:BandsEncoder",
    "rhythm": "fedta.encoders.rhythm:RhythmEncoder",
    "delta": "fedta.encoders.delta:DeltaEncoder",
    "log-mel": "fedta.encoders.log_mel:LogMelEncoder",
    "direct": "fedta.encoders.images:DirectEncoder",
    "rate": "fedta.encoders.images:RateEncoder",
    "latency": "fedta.encoders.images:LatencyEncoder",
}
DEFAULT_ENCODERS = {"events": "events", "signals": "value", "audio": "log-mel", "images": "direct"}  # by what they take


def encoder_class(kind: str) -> "type[Encoder]":
    """Return the class of the encoder with this name."""
    if kind not in ENCODERS:
        raise InputError(f'the encoder "{kind}" is none of {", ".join(ENCODERS)}')
    found: type[Encoder] = resolve_name(ENCODERS[kind])
    return found


def restored(stored: StoredEncoder, where: object) -> "Encoder":
    """Return the fitted encoder that an export or a device describes. `where` names that in an error."""
    try:
        encoder = encoder_class(stored.kind).from_settings(stored.settings)
        encoder.check_fitted()
    except ValueError as error:
        raise InputError(f"{where} is damaged or is from a newer release: {error}. Export it again.") from None
    return encoder
