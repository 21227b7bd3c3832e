"""A disk cache of binned recordings, so that a data set's events are parsed once for each time step."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from scipy import sparse

from fedta.support.version import VERSION
from fedta_export.atomic import replacing, write_text
from fedta_sim.frames import Frames
from fedta_sim.system import cache_folder

log = logging.getLogger(__name__)

FORMAT = 2


def file_stamp(path: Path) -> str:
    """Return a text for cache keys that changes whenever the file does: its path, size and time of change."""
    status = path.stat()
    return f"{path.absolute()}:{status.st_size}:{status.st_mtime_ns}"


def cached_frames(key: str, make: Callable[[], Frames]) -> Frames:
    """Return the frames stored under this key. If they are missing or damaged, call `make` and store its result."""
    path = _entry(key, "npz")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            rows = sparse.csr_array(
                (stored["counts"].astype(np.int32), stored["channels"].astype(np.int32), stored["starts"]),
                shape=tuple(stored["shape"]),
            )
            return Frames.from_rows(rows, stored["lengths"])
    except (OSError, ValueError, KeyError, EOFError, BadZipFile, NotImplementedError):
        frames = make()
    rows = frames.counts
    arrays = {"counts": _narrow(rows.data), "channels": _narrow(rows.indices), "starts": rows.indptr}
    try:
        with replacing(path) as temporary:
            np.savez(temporary, shape=rows.shape, lengths=frames.lengths, **arrays)
    except OSError as error:
        log.warning("Frames are not cached, as %s cannot be written: %s", path.parent, error.strerror)
    return frames


def cached_values(key: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the JSON values stored under this key, or else call `make` and store its result."""
    path = _entry(key, "json")
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_bytes()))
    values = make()
    with suppress(OSError):
        write_text(path, json.dumps(values))
    return values


def _entry(key: str, suffix: str) -> Path:
    digest = sha256((VERSION + key).encode(errors="backslashreplace")).hexdigest()
    return cache_folder() / f"frames-{FORMAT}" / f"{digest[:32]}.{suffix}"


def _narrow(values: np.ndarray) -> np.ndarray:
    """Convert non-negative integers to the smallest type that holds them."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))
