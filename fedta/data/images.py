"""Still images as recordings."""

from dataclasses import dataclass, replace

import numpy as np

from fedta.encoders.images import ImageEncoder
from fedta.support.units import whole_factor
from fedta_sim.frames import Frames, Indices

DEFAULT_STEPS = 8
CHUNK = 256  # images that are dense at once


@dataclass(frozen=True, eq=False)
class Images:
    """Still images, which an encoder turns into frames at the time step `dt_ns`."""

    pixels: np.ndarray  # uint8 [image, pixel]
    dt_ns: int
    encoder: ImageEncoder

    def select(self, indices: Indices) -> "Images":
        """Return the images at these indices."""
        return replace(self, pixels=self.pixels[indices])

    def table(self, dt_ns: int, duration_ns: int | None) -> Indices:
        """Return the encoder's table at this time step. An image is shown for the whole duration, so nothing is cut."""
        steps = DEFAULT_STEPS if duration_ns is None else -(-duration_ns // self.dt_ns)
        starts = np.arange(0, steps, whole_factor(dt_ns, self.dt_ns))
        return np.add.reduceat(self.encoder.table(steps), starts)

    def frames(self, dt_ns: int, duration_ns: int | None) -> Frames:
        """Return the events of all images."""
        table, pixels = self.table(dt_ns, duration_ns).astype(np.int32), self.pixels
        parts = (table[:, pixels[start : start + CHUNK]].swapaxes(0, 1) for start in range(0, len(pixels), CHUNK))
        return Frames.concatenate([Frames.from_dense(part) for part in parts])
