"""Still images as recordings. An encoder is a table of the events that each pixel value sends at each step."""

from dataclasses import dataclass, replace

import numpy as np

from fedta.support.units import whole_factor
from fedta_hardware.inputs import IMAGE_ENCODERS
from fedta_sim.frames import Frames, Indices

DEFAULT_STEPS = 8
DIRECT_LEVELS = 15  # events that a white pixel sends at each step
CHUNK = 256  # images that are dense at once


def encoding_table(encoder: str, steps: int) -> Indices:
    """Return the event counts [time step, pixel value] of an encoder. None is random, so a device can do the same."""
    brightness, step = np.arange(256) / 255, np.arange(steps + 1)[:, None]
    sent_before = {
        "direct": step * np.rint(DIRECT_LEVELS * brightness),
        "rate": np.floor(step * brightness + 0.5),  # single spikes, evenly spaced
        "latency": (step > np.floor((1 - brightness) * steps)) & (brightness > 0),  # one spike, early if bright
    }[encoder]
    return np.diff(sent_before.astype(int), axis=0).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Images:
    """Still images, which an encoder turns into frames at the time step `dt_ns`."""

    pixels: np.ndarray  # uint8 [image, pixel]
    dt_ns: int
    encoder: str = IMAGE_ENCODERS[0]

    def select(self, indices: Indices) -> "Images":
        """Return the images at these indices."""
        return replace(self, pixels=self.pixels[indices])

    def table(self, dt_ns: int, duration_ns: int | None) -> Indices:
        """Return the encoder's table at this time step. An image is shown for the whole duration, so nothing is cut."""
        steps = DEFAULT_STEPS if duration_ns is None else -(-duration_ns // self.dt_ns)
        starts = np.arange(0, steps, whole_factor(dt_ns, self.dt_ns))
        return np.add.reduceat(encoding_table(self.encoder, steps), starts)

    def frames(self, dt_ns: int, duration_ns: int | None) -> Frames:
        """Return the events of all images."""
        table, pixels = self.table(dt_ns, duration_ns).astype(np.int32), self.pixels
        parts = (table[:, pixels[start : start + CHUNK]].swapaxes(0, 1) for start in range(0, len(pixels), CHUNK))
        return Frames.concatenate([Frames.from_dense(part) for part in parts])
