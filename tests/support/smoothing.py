"""A new encoder, as its author would write it: it has a setting, a fit and a state."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from fedta.encoders.means import rounded, step_means
from fedta.encoders.signals import SignalEncoder, Summary

LOCATION = f"{__name__}:Smoothing"


@dataclass(frozen=True)
class Smoothing(SignalEncoder):
    """Sends each signal's running mean, in sixteenths of its largest value in training."""

    kind, graded, per_column = "smoothing", True, ("peaks",)

    memory: float = 0.5
    peaks: tuple[float, ...] = ()

    @property
    def shape(self):
        return (len(self.columns),)

    @property
    def missing(self):
        return None if self.peaks else "data.encoder_settings.peaks"

    def summarise(self, excerpts):
        values = np.hstack([one.values[:, one.in_samples] for one in excerpts])
        return Summary(replace(self, peaks=tuple(np.nanmax(np.abs(values), axis=1).tolist())))

    def usual(self):
        return np.zeros(len(self.peaks)), np.array(self.peaks)

    def start(self, rate_hz):
        return np.zeros((1, len(self.columns)))

    def push(self, state, chunk):
        if not len(chunk.values):
            return state, chunk
        smooth, state = lfilter([1 - self.memory], [1, -self.memory], chunk.values, axis=0, zi=state)
        return state, chunk._replace(values=smooth)

    def steps(self, output, edges_ns, channels):
        return rounded(16 * step_means(output.times_ns, output.values, edges_ns, False) / self.peaks)
