"""The encoders of still images in C. Each is its table of the events that a pixel's value sends at each time step."""

from math import prod

import numpy as np

from fedta.data.images import Images
from fedta.encoders.images import ImageEncoder
from fedta.targets.c.encoder import Device, EncoderPart, render
from fedta_export.c import Part, Table
from fedta_hardware import Encoding


def event_table(encoder: ImageEncoder, encoding: Encoding) -> np.ndarray:
    """Return the events [time step, pixel value] of an image, at the network's time step."""
    images = Images(np.zeros((0, 0), np.uint8), encoding.source_dt_ns or encoding.dt_ns, encoder)
    return images.table(encoding.dt_ns, encoding.duration_ns)


def part(encoder: ImageEncoder, device: Device) -> EncoderPart:
    """Return the encoder's C. Time steps that send the same share a row of the table."""
    rows, row_of_step = np.unique(event_table(encoder, device.encoding), axis=0, return_inverse=True)
    tables = Table.of(f"{device.name}_events", rows), Table.of(f"{device.name}_row_of_step", row_of_step)
    values = {"name": device.name, "steps": row_of_step.size, "pixels": prod(device.encoding.shape)}
    code = render("images.c.j2", **values, count_type=tables[0].type)
    return EncoderPart(Part(tables=tables, code=code), None, declarations=render("images.h.j2", **values))
