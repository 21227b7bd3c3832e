"""The encoder "delta" in C."""

from fedta.encoders.delta import DeltaEncoder
from fedta.targets.c.encoder import CLOCK_HEADER, RUNTIME, Device, EncoderPart, render
from fedta_export.c import Field, Part, Table


def part(encoder: DeltaEncoder, device: Device) -> EncoderPart:
    """Return the encoder's C, which counts the thresholds between each two rows."""
    columns = len(encoder.columns)
    fields = (
        Field("enc_time", "int64_t", comment="of the last row"),
        Field("enc_span", "int64_t", comment="between the last two rows, and 0 until there is a row"),
        Field("enc_phase", "uint32_t"),
        Field("enc_first", "int64_t", columns, "the first samples, from which heights are counted"),
        Field("enc_from", "int64_t", columns, "the heights of the last two rows"),
        Field("enc_to", "int64_t", columns),
        Field("enc_level", "int64_t", columns, "the heights of the last events"),
    )
    gains = Table.of(f"{device.name}_gains", encoder.gains)
    code = render("delta.c.j2", name=device.name, columns=columns, dt_ns=device.encoding.dt_ns, clock=device.clock)
    return EncoderPart(Part(fields, (gains,), code, (CLOCK_HEADER, RUNTIME / "fedta_delta.h")), None, encoder.scaling)
