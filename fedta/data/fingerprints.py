"""A 64-bit hash of each sample's contents, by which samples are recognised whatever their files are called."""

from collections.abc import Iterable
from hashlib import blake2b, shake_128

import numpy as np

from fedta_sim.frames import Binned

# A sample with fewer changes from step to step, and fewer values in them, could equal another by chance.
FEW_CHANGES, FEW_VALUES = 8, 64


def of_frames(frames: Binned) -> np.ndarray:
    """Return each sample's fingerprint. Time steps are hashed first, since overlapping windows share them."""
    steps = step_hashes(frames)
    starts, ends, filled = frames.starts, frames.starts + frames.lengths, np.diff(frames.counts.indptr)
    changes = np.diff(steps, prepend=0) != 0
    changes_so_far, values_so_far = np.cumsum(changes), np.cumsum(changes * filled)
    distinctive = changes_so_far[ends - 1] - changes_so_far[starts] >= FEW_CHANGES
    distinctive |= filled[starts] + values_so_far[ends - 1] - values_so_far[starts] >= FEW_VALUES
    return _hashed((steps[start:end] for start, end in zip(starts, ends, strict=True)), distinctive)


def step_hashes(frames: Binned) -> np.ndarray:
    """Return a hash of each row of the frames."""
    factors = np.frombuffer(shake_128(b"fedta").digest(8 * frames.channels), "<i4").reshape(-1, 2)
    return np.ascontiguousarray(frames.counts @ factors, "<i4").view("<i8")[:, 0]


def of_images(pixels: np.ndarray) -> np.ndarray:
    """Return the fingerprint of each image [image, pixel]."""
    return _hashed(pixels, np.count_nonzero(pixels, axis=1) >= FEW_CHANGES)


def are_distinctive(fingerprints: np.ndarray) -> np.ndarray:
    """Mark the samples that hold so much that an equal one must be a copy. Silence, for one, does not."""
    return np.asarray(fingerprints & 1, bool)


def _hashed(samples: Iterable[np.ndarray], distinctive: np.ndarray) -> np.ndarray:
    digests = b"".join(blake2b(sample.tobytes(), digest_size=8).digest() for sample in samples)
    return np.asarray(np.frombuffer(digests, "<i8") & ~1 | distinctive)
