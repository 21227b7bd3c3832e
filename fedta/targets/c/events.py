"""The encoder "events" in C. A netx file does not say whether it was trained on events or on frames, so both go in."""

from math import prod

from fedta.encoders.events import EventEncoder
from fedta.readers.recording import GAP_NS
from fedta.targets.c.encoder import Device, EncoderPart, render
from fedta_export.c import Field, Part
from fedta_hardware import Encoding

LATEST_START_US = 10**7  # of the first event. A later one begins the recording, as in files


def sensor_of(encoding: Encoding) -> tuple[int, ...] | None:
    """Return the polarities, the height and the width of the sensor, or None if the input cannot be events."""
    if not encoding.dt_ns or len(encoding.shape) > 3:
        return None
    polarities, height, width = (1, 1, *encoding.shape)[-3:]
    if len(encoding.shape) == 2 and height == 2:  # a cochlea's channels, each with two polarities
        polarities, height = 2, 1
    return (polarities, height, width) if polarities <= 2 else None


def frames_per_step(encoding: Encoding) -> int | None:
    """Return how many of the source's frames make a time step, or None if no whole number does."""
    if not (encoding.dt_ns and encoding.source_dt_ns):
        return 1
    factor, rest = divmod(encoding.dt_ns, encoding.source_dt_ns)
    return None if rest else factor


def part(encoder: EventEncoder, device: Device) -> EncoderPart:
    """Return the encoder's C, which hands each count straight on, and so needs no memory for a time step."""
    encoding, sensor, factor = device.encoding, sensor_of(device.encoding), frames_per_step(device.encoding)
    dt_ns = encoding.dt_ns or 1
    fields = [
        Field("enc_time", "int64_t", comment="nanoseconds from the start of the present time step"),
        Field("enc_framed", "uint8_t", comment="whether the input is frames"),
    ]
    if sensor:
        fields += [
            Field("enc_clock_us", "uint64_t", comment="the latest time that was pushed"),
            Field("enc_waiting", "uint32_t", comment="one more than the channel of an event that is not yet counted"),
            Field("enc_begun", "uint8_t"),
        ]
    values = {
        "name": device.name,
        "NAME": device.name.upper(),
        "sensor": sensor,
        "frame_ns": factor and dt_ns // factor,
    }
    code = render(
        "events.c.j2",
        **values,
        dt_ns=dt_ns,
        channels=prod(encoding.shape),
        latest_start_us=LATEST_START_US,
        late_us=GAP_NS // 1000,
    )
    return EncoderPart(Part(tuple(fields), code=code), None, declarations=render("events.h.j2", **values))
