"""When a C export answers, and the code that passes the encoder's time steps to the network for that."""

from math import gcd
from typing import Literal, NamedTuple

from fedta.data.stream_windows import window_and_hop
from fedta.encoders.base import Encoder
from fedta.encoders.images import ImageEncoder
from fedta.targets.c.encoder import EncoderPart, render
from fedta.targets.c.images import event_table
from fedta_export.c import Field, Part, narrowest_type
from fedta_hardware import InputError, IntegerNetwork

COUNT_TYPE = "uint16_t"  # of the events in a ring, as in a chip's messages
LARGEST_RING = 1 << 24  # values


class Schedule(NamedTuple):
    """When a network answers: after each window, at the end of each recording, or at points."""

    mode: Literal["windows", "continuous", "recordings", "points"]
    dt_ns: int
    window_ns: int | None = None
    hop_ns: int | None = None
    duration_ns: int | None = None  # to which a recording is cut or filled

    @property
    def steps(self) -> int | None:
        """The time steps of a window or of a recording, if they are fixed."""
        if self.window_ns:
            return self.window_ns // self.dt_ns
        return self.duration_ns and -(-self.duration_ns // self.dt_ns)

    @property
    def overlaps(self) -> bool:
        """Whether a time step may belong to several answers, for each of which the network runs from rest."""
        if self.mode == "windows":
            assert self.hop_ns and self.steps
            return self.hop_ns // self.dt_ns < self.steps
        return self.mode == "points"


def schedule_of(network: IntegerNetwork, encoder: Encoder, window_ns: int | None, hop_ns: int | None) -> Schedule:
    """Return when to answer: as in training, unless a window or a hop is given. Then it is as in `fedta.Stream`."""
    encoding, stated = network.encoding, bool(window_ns or hop_ns)
    selection, continuous = encoding.selection, network.output.continuous
    if stated and (encoder.takes == "images" or not encoding.dt_ns):
        raise InputError("a window or a hop needs a network that takes a sensor's samples, and records its time step")
    if isinstance(encoder, ImageEncoder):  # an image is a window
        window_ns = hop_ns = len(event_table(encoder, encoding)) * encoding.dt_ns
    elif selection.only_at_points and not (stated or continuous):
        return Schedule("points", encoding.dt_ns, selection.window_ns)
    elif stated or selection.cuts or (continuous and encoding.dt_ns):
        window_ns, hop_ns = window_and_hop(encoding, window_ns, hop_ns)
    else:
        return Schedule("recordings", encoding.dt_ns, duration_ns=encoding.duration_ns if encoding.dt_ns else None)
    return Schedule("continuous" if continuous else "windows", encoding.dt_ns, window_ns, hop_ns)


def joined_by_windows(network: IntegerNetwork, name: str, schedule: Schedule, encoder: EncoderPart) -> Part:
    """Return the encoder's C amid that of the windows, which calls the network's."""
    steps, channels = schedule.steps, network.inputs
    fields = [
        Field("win_scores", "int32_t", len(network.classes), "of the last answer"),
        Field("win_status", "uint8_t"),
    ]
    hop_steps = hop_rest = parts = slots = 0
    if schedule.hop_ns:
        unit = gcd(schedule.hop_ns, schedule.dt_ns)
        parts = schedule.dt_ns // unit
        hop_steps, hop_rest = divmod(schedule.hop_ns // unit, parts)
        longest = max(steps or 0, hop_steps + 1)
        fields.append(Field("win_until", narrowest_type(0, longest), comment="time steps until the next window ends"))
        if hop_rest:
            fields.append(Field("win_phase", narrowest_type(0, 2 * parts), comment="of a window, in parts of a step"))
    elif schedule.mode == "recordings":
        fields.append(Field("win_steps", narrowest_type(0, steps or 1), comment="of the recording, up to a limit"))
    if schedule.overlaps:
        assert steps
        slots = steps - hop_steps + 1
        if slots * channels > LARGEST_RING:
            raise InputError(
                f"overlapping windows of {steps:,} time steps of {channels:,} channels are too large to keep in a "
                "microcontroller. Export with --continuous, or with a hop as long as the window."
            )
        fields += [
            Field("win_ring", encoder.step_type or COUNT_TYPE, slots * channels, "the overlap, and the next step"),
            Field("win_slot", narrowest_type(0, slots), comment="of the next step, in the ring"),
            Field("win_run", narrowest_type(0, steps), comment="the window's steps that the network has run"),
        ]
    elif encoder.step_type:
        fields.append(Field("win_step", encoder.step_type, channels))
    values = {
        "name": name,
        "NAME": name.upper(),
        "mode": schedule.mode,
        "steps": steps,
        "slots": slots,
        "dense": encoder.step_type is not None,
        "step_type": encoder.step_type or COUNT_TYPE,
        "finds_points": encoder.finds_points,
        "hop_steps": hop_steps,
        "hop_rest": hop_rest,
        "parts": parts,
    }
    before, after = (render(template, **values) for template in ("steps.c.j2", "answers.c.j2"))
    return Part(tuple(fields), code=before) + encoder.part + Part(code=after)
