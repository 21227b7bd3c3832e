"""Made-up sensor signals: smooth noise of many speeds and sizes, around an offset for each sample and column."""

import numpy as np
import scipy  # it imports `signal` on first use
import torch
from torch import Tensor

from fedta_hardware.inputs import LEVELS, TOP_LEVEL

SAMPLES = 128  # in one batch
TIME_CONSTANTS = 0.01, 0.3  # the shortest and the longest, as shares of a sample
SIZE, OFFSET = 0.6, 0.5  # the usual ones, in standard deviations
SAMPLE_SPREAD, COLUMN_SPREAD = 0.6, 0.3  # of the size's logarithm
EVENTS = 4  # that the delta encoder sends for a change of one standard deviation


def frames(shape: tuple[int, ...], steps: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Return a batch [sample, step, channel] and its lengths: levels, or for a shape of (2, columns) delta events."""
    values = np.stack([_sample(shape[-1], steps, random) for _ in range(SAMPLES)])
    if len(shape) == 2:
        moves = np.diff(np.rint(EVENTS * values), axis=1)
        encoded = np.concatenate([-moves, moves], axis=2).clip(min=0)
    else:
        encoded = np.rint(LEVELS * values[:, 1:]).clip(-TOP_LEVEL, TOP_LEVEL)
    return torch.tensor(encoded, dtype=torch.float32), torch.full((SAMPLES,), steps)


def _sample(columns: int, steps: int, random: np.random.Generator) -> np.ndarray:
    """Return values [step, column], with one step before the sample's start."""
    decay = np.exp(-1 / (steps * np.exp(random.uniform(*np.log(TIME_CONSTANTS)))))
    noise = scipy.signal.lfilter([1], np.poly([decay, decay]), random.normal(size=(4 * steps, columns)), axis=0)
    sizes = SIZE * np.exp(random.normal(0, SAMPLE_SPREAD) + random.normal(0, COLUMN_SPREAD, columns))
    return np.asarray(sizes * noise[-steps - 1 :] / noise.std() + random.normal(0, OFFSET, columns))
