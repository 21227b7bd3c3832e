"""NumPy arrays that are a network's input as they stand, with a row for each time step."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np
from scipy import sparse

from fedta.data import Reading
from fedta.data.binning import from_frames, from_spans
from fedta.data.cutting import cut_windows
from fedta.data.dataset import Dataset
from fedta.data.windows import NO_LABEL, Windows
from fedta.readers.arrays import read_arrays
from fedta.readers.limits import MAX_STEPS, check_size
from fedta.support.units import format_duration, whole_factor
from fedta_hardware import InputError
from fedta_hardware.target import FORMATS
from fedta_sim.frames import Frames

MAX_COUNT = (1 << FORMATS.graded_message_bits) - 1
EVENT_COLUMNS = 4  # a table with no more columns than this may be a list of events
PIECE = 256  # samples are checked at once, which bounds the temporaries


def open_array(
    path: Path, reading: Reading, shape: tuple[int, ...] | None, names: Sequence[str], unless: Sequence[str] = ()
) -> Dataset | None:
    """Open an array [step, ...] or [sample, step, ...] as test samples without labels.

    `shape` is that of the network's input, if it is known. Of an .npz file, the first of the `names` is used. A single
    sample is cut into windows if the reading asks for every window. Return None if the path holds events or anything
    else, or one of the arrays `unless`.
    """
    if path.suffix.lower() not in (".npy", ".npz") or not path.is_file() or reading.options.column_names:
        return None
    arrays = read_arrays(path, (*names, *unless, "t"))
    name = next((name for name in names if name in arrays), None)
    if name is None or arrays.keys() & {*unless, "t"} or _may_be_events(arrays[name], reading):
        return None
    if _holds_signals(arrays[name], reading):
        return None
    counts, where = _as_samples(arrays[name], shape), f"{path}: {name}" if len(arrays) > 1 else str(path)
    if reading.every_window and len(counts) == 1:
        test = _every_window(counts[0], where, reading)
    else:
        test = from_frames(to_frames(counts, where, reading), np.full(len(counts), NO_LABEL), reading.dt_ns)
    return Dataset(str(path), counts.shape[2:], (), None, test)


def to_frames(counts: np.ndarray, name: str, reading: Reading) -> Frames:
    """Convert `counts` [sample, time step, ...] to frames, and refuse values that are not event counts.

    If the `reading` has an input scale, any numbers are taken, times that scale and rounded.
    """
    if counts.ndim < 3 or not counts.size:
        raise InputError(f"{name} has the shape {list(counts.shape)}, and needs [sample, step, channel, ...]")
    check_size(name, prod(counts.shape[2:]), steps=prod(counts.shape[:2]))
    if counts.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {counts.dtype.name}, and needs numbers")
    if counts.shape[1] > MAX_STEPS:
        raise InputError(f"{name} has {counts.shape[1]:,} steps, and the limit is {MAX_STEPS:,}")
    parts, scale = [], reading.encoder.factor
    hint = "" if scale else "; it needs event counts"
    if reading.encoder.columns and not scale:
        hint = f". Give signals as tables, with the columns {', '.join(reading.encoder.columns)} as their header"
    elif reading.role == "scoring" and not scale:
        hint += ", or --input-scale for a network from another tool"
    for start in range(0, len(counts), PIECE):
        part = counts[start : start + PIECE]
        faults = {"NaN or infinity": ~np.isfinite(part)} if part.dtype.kind == "f" else {}
        if scale:
            with np.errstate(over="ignore"):
                part = np.rint(part.astype(np.float64) * scale)
            faults["a value that is beyond 16 bits after --input-scale"] = np.abs(part) > MAX_COUNT // 2
        else:
            if part.dtype.kind == "f":
                faults["a fraction"], part = part != np.rint(part), part.astype(np.float32)
            faults |= {"a negative number": part < 0, f"a count over {MAX_COUNT}": part > MAX_COUNT}
        for what, wrong in faults.items():
            if wrong.any():
                sample, step = np.argwhere(wrong)[0][:2]
                raise InputError(f"{name} holds {what} in sample {start + sample}, step {step}{hint}")
        parts.append(Frames.from_dense(part))
    return Frames.concatenate(parts)


def _may_be_events(values: np.ndarray, reading: Reading) -> bool:
    """Tell whether an array has named fields, or so few columns that they may be an event's time and place."""
    if values.dtype.names:
        return True
    if reading.encoder.factor or (reading.every_window and values.shape[1:] == reading.shape):
        return False
    return values.ndim < 3 and values.shape[-1:] <= (EVENT_COLUMNS,)


def _holds_signals(values: np.ndarray, reading: Reading) -> bool:
    """Tell whether an array is a recording for a network of signals to encode, and not the frames that it takes."""
    columns = reading.encoder.columns
    if not columns or reading.encoder.factor or values.ndim > 2:
        return False
    trained_on_arrays = any(name.startswith("column ") for name in columns)
    is_whole = values.dtype.kind != "f" or bool((values % 1 == 0).all())
    return trained_on_arrays or not is_whole or values.shape[1:] not in (reading.shape, (prod(reading.shape or ()),))


def _as_samples(values: np.ndarray, shape: tuple[int, ...] | None) -> np.ndarray:
    """Return the array as [sample, step, ...]. A step is the last axes that have the `shape`, or else its size."""
    shape = shape or values.shape[-3:]  # an image
    endings = [values.shape[leading:] for leading in (1, 2, 0)]
    steps = [step for step in (shape, (prod(shape),), *endings) if step in endings and prod(step) == prod(shape)]
    step = steps[0] if steps else values.shape[-len(shape) :]  # which the caller will refuse
    leading = values.shape[: values.ndim - len(step)]
    return values.reshape(prod(leading[:-1]), prod(leading[-1:]), *step or (1,))


def _every_window(counts: np.ndarray, name: str, reading: Reading) -> Windows:
    """Cut one recording's frames [step, ...] into the reading's windows."""
    window_ns, whole = reading.selection.window_ns, np.array([[0, len(counts) * reading.dt_ns]])
    assert window_ns is not None
    spans = cut_windows(whole, np.array([NO_LABEL]), whole, window_ns, reading.selection.hop_ns or window_ns)
    if not len(spans):
        raise InputError(f"{name} is shorter than a window of {format_duration(window_ns)}")
    pieces = np.array_split(counts, -(-len(counts) // MAX_STEPS))
    rows = Frames.concatenate([to_frames(piece[None], name, reading) for piece in pieces]).counts

    def binned(start_ns: int, end_ns: int, dt_ns: int) -> sparse.csr_array:
        span = rows[start_ns // reading.dt_ns : -(-end_ns // reading.dt_ns)]
        return Frames.from_rows(span, span.shape[:1]).coarsen(whole_factor(dt_ns, reading.dt_ns)).counts

    return from_spans(spans, lambda _: binned, window_ns)
