"""The windows in which a network answers along a recording: in a timeline, in a stream and in C."""

import logging

from fedta.data.event_windows import FOR_A_STREAM, ONLY_AT_POINTS
from fedta.support.units import format_duration
from fedta_hardware import Encoding, InputError

log = logging.getLogger(__name__)


def window_and_hop(encoding: Encoding, window_ns: int | None, hop_ns: int | None) -> tuple[int, int]:
    """Return the given window and hop or else those of training. Whole recordings give their usual length."""
    trained = encoding.selection
    if not (length_ns := window_ns or trained.window_ns or encoding.duration_ns or encoding.typical_ns):
        raise InputError("the netx file does not record how long its samples are. Give a window, such as --window 1s.")
    if length_ns < encoding.dt_ns:
        window, step = format_duration(length_ns), format_duration(encoding.dt_ns)
        raise InputError(f"a window of {window} is shorter than the network's time step of {step}")
    if trained.only_at_points and not hop_ns:
        raise InputError(f"the network {ONLY_AT_POINTS} {FOR_A_STREAM}")
    if trained.only_at_points:
        log.warning(
            "The network knows only windows around points. Use only the answers for windows that are so placed."
        )
    usual_ns = (trained.hop_ns or trained.window_ns) if length_ns == trained.window_ns else None
    return length_ns, hop_ns or usual_ns or max(length_ns // 2, encoding.dt_ns)
