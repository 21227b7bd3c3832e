"""The texts of a C export's folder src/: the public header, the source, and those headers of the runtime it needs."""

import re
import string
from dataclasses import dataclass, replace
from typing import Literal

from fedta.encoders import restored
from fedta.encoders.base import Encoder
from fedta.encoders.delta import DeltaEncoder
from fedta.encoders.signals import SignalEncoder
from fedta.encoders.value import ValueEncoder
from fedta.support.units import format_duration
from fedta.targets.c.encoder import Device, encoder_part, render
from fedta.targets.c.events import frames_per_step, sensor_of
from fedta.targets.c.rows import with_rows
from fedta.targets.c.windows import Schedule, joined_by_windows, schedule_of
from fedta_export.c import BASE_HEADER, network_part
from fedta_hardware import InputError, IntegerNetwork

Takes = Literal["signals", "audio", "events", "frames", "images"]

RATES_HZ = {"signals": (1e-6, 1e8), "audio": (1000, 768_000)}
PLAIN = frozenset((string.ascii_letters + string.digits + " _-+.,:;()[]<>=!#%&'|").encode())
LONGEST_LITERAL = 4095  # bytes that C99 promises for a string


@dataclass(frozen=True, eq=False)
class CSources:
    """A network with its encoder in C, and what its users must know."""

    name: str
    rate_hz: float | None  # of signals and audio
    files: dict[str, str]  # by their names
    network: IntegerNetwork  # with the encoder that computes in Python what the C does
    takes: Takes  # an export of "events" takes frames too, if a whole number of them makes a time step
    columns: tuple[str, ...]  # in the order of a row
    places: list[int]  # in a row, of each of the encoder's columns
    row_size: int
    schedule: Schedule
    finds_points: bool  # whether it answers by itself, if the schedule is "points"
    state_bytes: int
    table_bytes: int  # with the names


def c_sources(
    network: IntegerNetwork, name: str, rate_hz: float | None, window_ns: int | None = None, hop_ns: int | None = None
) -> CSources:
    """Return the C of a network, whose identifiers begin with `name`. Raise an `InputError` if there can be none.

    Signals and audio need their rate. A window or a hop replaces that of training, as in `fedta.Stream`.
    """
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) or re.match("fedta(_|$)", name.lower()):
        raise InputError(f"a C export's name must be an identifier that does not begin with fedta, and is {name!r}")
    encoder = _in_integers(restored(network.encoding.encoder, "the network"))
    network = replace(network, encoding=replace(network.encoding, encoder=encoder.stored()))
    takes, encoding = _takes(encoder, network), network.encoding
    _check_rate(encoder, rate_hz)
    schedule, device = schedule_of(network, encoder, window_ns, hop_ns), Device(name, encoding, rate_hz)
    front = encoder_part(encoder, device)
    order = encoding.column_order or encoder.columns
    if sorted(order) != sorted(encoder.columns):
        raise InputError("the network is damaged: its order of columns does not match its encoder. Export it again.")
    places = [order.index(column) for column in encoder.columns]
    if takes in RATES_HZ:
        front = with_rows(front, device, takes, places)
    part = network_part(network, name) + joined_by_windows(network, name, schedule, front)
    headers = tuple(dict.fromkeys((BASE_HEADER, *part.headers)))
    row_size = {"signals": len(encoder.columns), "audio": 1}.get(takes, network.inputs)
    classes, columns = ([_encoded(text) for text in texts] for texts in (network.classes, order))
    names = {"name": name, "NAME": name.upper(), "columns": columns}
    header = render(
        "public.h.j2",
        **names,
        takes=takes,
        push={"events": "push_event", "frames": "push_frame"}.get(takes, "push"),
        schedule=schedule,
        finds_points=front.finds_points,
        after_point_ms=f"{((schedule.window_ns or 0) - (encoding.selection.before_ns or 0)) / 1e6:.15g}",
        duration=format_duration,
        classes=len(classes),
        row_size=row_size,
        channels=network.inputs,
        members=part.members,
        declarations=front.declarations,
    )
    source = render("public.c.j2", **names, classes=classes, headers=headers, part=part, literal=literal)
    files = {f"{name}.h": header, f"{name}.c": source} | {path.name: path.read_text("utf-8") for path in headers}
    name_bytes = sum(len(text) + 5 for text in classes + columns) + 4 * len(classes)  # with pointers of 32 bits
    return CSources(
        name,
        rate_hz if takes in RATES_HZ else None,
        files,
        network,
        takes,
        order,
        places,
        row_size,
        schedule,
        front.finds_points,
        part.ram_bytes,
        part.flash_bytes + name_bytes,
    )


def literal(text: bytes) -> str:
    """Return C for a string of these bytes. All but plain ones are octal, which no compiler can read otherwise."""
    if len(text) > LONGEST_LITERAL:
        return "(const char[]){" + "".join(f"'\\{byte:03o}', " for byte in text) + "0}"
    return '"' + "".join(chr(byte) if byte in PLAIN else f"\\{byte:03o}" for byte in text) + '"'


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _in_integers(encoder: Encoder) -> Encoder:
    """Return the encoder without floats. One that has them differs only where a level is all but a tie."""
    return replace(encoder, integer=True) if isinstance(encoder, ValueEncoder | DeltaEncoder) else encoder


def _takes(encoder: Encoder, network: IntegerNetwork) -> Takes:
    encoding = network.encoding
    if encoder.takes != "events":
        if not encoding.dt_ns:
            raise InputError(f'the network does not record its time step, which the encoder "{encoder.kind}" needs')
        return encoder.takes
    if not (sensor_of(encoding) or frames_per_step(encoding)):
        raise InputError(f"an input of the shape {list(encoding.shape)} is frames, and no whole number makes a step")
    return "events" if sensor_of(encoding) else "frames"


def _check_rate(encoder: Encoder, rate_hz: float | None) -> None:
    if encoder.takes not in RATES_HZ:
        return
    lowest, highest = RATES_HZ[encoder.takes]
    if rate_hz is None:
        raise InputError("the C needs the device's sample rate. Give it with --rate-hz, such as --rate-hz 100.")
    if not lowest <= rate_hz <= highest:
        raise InputError(f"a sample rate of {rate_hz:g} Hz is impossible for {encoder.takes}")
    if isinstance(encoder, SignalEncoder) and (objection := encoder.rate_objection([rate_hz] * len(encoder.columns))):
        raise InputError(objection)
