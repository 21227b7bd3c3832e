"""The encoders of still images. Each is a table of the events that a pixel's value sends at each time step."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import override

from fedta.encoders.base import Encoder

DIRECT_LEVELS = 15  # events that a white pixel sends at each step


@dataclass(frozen=True)
class ImageEncoder(Encoder):
    """An image has no time of its own, and so is no stream. No encoder is random, so a device can do the same."""

    takes = "images"

    def table(self, steps: int) -> np.ndarray:
        """Return the event counts [time step, pixel value] while an image is shown for so many steps."""
        sent = self.sent_before(np.arange(steps + 1)[:, None], steps, np.arange(256) / 255)
        return np.diff(sent.astype(np.int64), axis=0)

    def sent_before(self, step: np.ndarray, steps: int, brightness: np.ndarray) -> np.ndarray:
        """Return how many events a pixel has sent before a step. Its brightness is from 0 to 1."""
        raise NotImplementedError


class DirectEncoder(ImageEncoder):
    """A pixel sends its brightness at every step."""

    kind = "direct"

    @override
    def sent_before(self, step: np.ndarray, steps: int, brightness: np.ndarray) -> np.ndarray:
        return np.asarray(step * np.rint(DIRECT_LEVELS * brightness))


class RateEncoder(ImageEncoder):
    """A pixel sends single spikes, evenly spaced."""

    kind = "rate"

    @override
    def sent_before(self, step: np.ndarray, steps: int, brightness: np.ndarray) -> np.ndarray:
        return np.asarray(np.floor(step * brightness + 0.5))


class LatencyEncoder(ImageEncoder):
    """A pixel sends one spike, early if it is bright."""

    kind = "latency"

    @override
    def sent_before(self, step: np.ndarray, steps: int, brightness: np.ndarray) -> np.ndarray:
        return np.asarray((step > np.floor((1 - brightness) * steps)) & (brightness > 0))
