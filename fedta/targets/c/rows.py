"""The public functions that take a row of signals or a sample of audio, in each type that drivers give."""

from dataclasses import replace

from fedta.targets.c.encoder import SAMPLES_HEADER, Device, EncoderPart, render
from fedta_export.c import Part, Table

FUNCTIONS = {  # each with the type that it takes
    "signals": {"push": "float", "push_double": "double", "push_int": "int32_t"},
    "audio": {"push": "int16_t", "push_float": "float", "push_double": "double"},
}


def with_rows(encoder: EncoderPart, device: Device, takes: str, places: list[int]) -> EncoderPart:
    """Return an encoder of signals or audio with the functions that turn raw samples into its whole numbers.

    `places` says where a row holds each of the encoder's columns.
    """
    scaling, name = encoder.scaling, device.name
    assert scaling is not None
    tables = [Table.of(f"{name}_row_shifts", scaling.shifts)]
    if not scaling.wide:
        tables.append(Table.of(f"{name}_row_offsets", scaling.offsets))
    permuted = places != sorted(places)
    if permuted:
        tables.append(Table.of(f"{name}_row_places", places))
    values = {"name": name, "NAME": name.upper(), "functions": FUNCTIONS[takes], "audio": takes == "audio"}
    rows = Part(
        tables=tuple(tables),
        code=render("rows.c.j2", **values, wide=scaling.wide, columns=len(scaling.shifts), permuted=permuted),
        headers=(SAMPLES_HEADER,),
    )
    declarations = render("rows.h.j2", **values, rate_hz=f"{device.rate_hz:.15g}")
    return replace(encoder, part=encoder.part + rows, declarations=declarations)
