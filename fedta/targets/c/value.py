"""The encoder "value" in C."""

from fedta.encoders.means import LEVEL_BITS, time_shift
from fedta.encoders.value import ValueEncoder
from fedta.targets.c.encoder import CLOCK_HEADER, RUNTIME, Device, EncoderPart, render
from fedta_export.c import Field, Part, Table

DIVISOR_BITS = 23  # that the first estimate of a level keeps


def part(encoder: ValueEncoder, device: Device) -> EncoderPart:
    """Return the encoder's C, which sums the area under each signal as its rows come."""
    columns, dt_ns, clock = len(encoder.columns), device.encoding.dt_ns, device.clock
    shift, time_type = time_shift(dt_ns), device.time_type
    largest_divisor = int(encoder.level_sizes.max()) * ((dt_ns >> shift) + 1) >> (LEVEL_BITS - 1)
    fields = (
        Field("enc_time", time_type, comment="of the last row"),
        Field("enc_span", time_type, comment="since the row before it, and 0 until there is a row"),
        Field("enc_phase", "uint32_t"),
        Field("enc_ticks", "int32_t", comment="the time up to which the areas are summed"),
        Field("enc_left", "int32_t", columns, "the signals at that time"),
        Field("enc_area", "int64_t", columns, "twice the area under them"),
        Field("enc_row", "int32_t", columns),
        Field("enc_before", "int32_t", columns, "the row before it"),
        Field("enc_ended", "uint8_t", comment="whether a partial step counts"),
    )
    code = render(
        "value.c.j2",
        name=device.name,
        columns=columns,
        dt_ns=dt_ns,
        clock=clock,
        aligned=clock.period_ns.denominator == 1 and dt_ns % clock.period_ns == 0,
        time_type=time_type,
        time_shift=shift,
        level_bits=LEVEL_BITS,
        dropped=max(largest_divisor.bit_length() - DIVISOR_BITS, 0),
    )
    sizes = Table.of(f"{device.name}_level_sizes", encoder.level_sizes)
    return EncoderPart(Part(fields, (sizes,), code, (CLOCK_HEADER, RUNTIME / "fedta_value.h")), scaling=encoder.scaling)
