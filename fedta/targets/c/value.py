"""The encoder "value" in C."""

import numpy as np

from fedta.encoders.means import LEVEL_BITS, time_shift
from fedta.encoders.value import ValueEncoder
from fedta.targets.c.encoder import CLOCK_HEADER, RUNTIME, SAMPLES_HEADER, Device, EncoderPart, render
from fedta_export.c import Field, Part, Table

RECIPROCAL_BITS = 48  # after the point, as `fedta_quick_level` takes them


def part(encoder: ValueEncoder, device: Device) -> EncoderPart:
    """Return the encoder's C, which sums the area under each signal as its rows come."""
    columns, dt_ns, clock = len(encoder.columns), device.encoding.dt_ns, device.clock
    aligned = clock.period_ns.denominator == 1 and dt_ns % clock.period_ns == 0  # then each step ends with a row
    fields = [
        Field("enc_time", device.time_type, comment="of the last row"),
        Field("enc_span", device.time_type, comment="between the last two rows"),
        Field("enc_phase", "uint32_t"),
        Field("enc_ticks", "int32_t", comment="the time up to which the areas are summed"),
        Field("enc_left", "int32_t", columns, "the signals at enc_ticks"),
        Field("enc_area", "int64_t", columns, "twice the area under each signal"),
        Field("enc_begun", "uint8_t"),
        Field("enc_ended", "uint8_t", comment="whether a partial step counts"),
    ]
    if not aligned:
        fields += [
            Field("enc_before", "int32_t", columns, "the row before the end of the step"),
            Field("enc_row", "int32_t", columns, "the row after it"),
        ]
    shift = time_shift(dt_ns)
    ticks = -(-dt_ns >> shift)
    dropped = ticks.bit_length()  # from an area, which then has 32 bits
    reciprocals = np.rint(2.0 ** (RECIPROCAL_BITS + dropped) / (encoder.level_sizes * ticks >> (LEVEL_BITS - 1)))
    quick = reciprocals.max() < 2**31  # but where an offset is so large that a level has few bits
    tables = [Table.of(f"{device.name}_level_sizes", encoder.level_sizes)]
    if quick:
        tables.append(Table.of(f"{device.name}_reciprocals", reciprocals, "int32_t"))
    code = render(
        "value.c.j2",
        name=device.name,
        columns=columns,
        dt_ns=dt_ns,
        clock=clock,
        aligned=aligned,
        time_type=device.time_type,
        time_shift=shift,
        quick=quick,
        dropped=dropped,
    )
    headers = CLOCK_HEADER, SAMPLES_HEADER, RUNTIME / "fedta_value.h"
    return EncoderPart(Part(tuple(fields), tuple(tables), code, headers), scaling=encoder.scaling)
