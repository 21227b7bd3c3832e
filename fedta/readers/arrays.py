"""Reading NumPy's files, which hold events or frames."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

import numpy as np

from fedta.readers.events import fields_of, from_arrays
from fedta.readers.recording import Recording
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions

DAMAGE = (OSError, ValueError, EOFError, BadZipFile, zlib.error, TokenError, NotImplementedError, SyntaxError)


def read(path: Path, options: ReadOptions) -> Recording:
    """Return the events of one structured array, of named arrays, or of one array whose columns the options name."""
    return from_arrays(_named_arrays(path, options.column_names), path, options)


def read_arrays(path: Path, names: tuple[str, ...] | None = None) -> dict[str, np.ndarray]:
    """Return those of the named arrays that a file holds, or all of them. An .npy file's one array is called x."""
    if path.is_dir() or (path.exists() and path.suffix.lower() in (".csv", ".tsv", ".h5", ".hdf5")):
        raise InputError(
            f'{path} is not an .npz file of frames. For recordings, set data.source to "events" or "signals".'
        )
    if not path.is_file():
        raise InputError(f"{path}: no such file. Frames are read from an .npz file.")
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return {"x": np.lib.format.read_array(file)}
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return {name: np.asarray(archive[name]) for name in names or archive.files if name in archive}
    except DAMAGE as error:
        raise InputError(f"{path} is damaged, or is no .npz file of plain arrays ({error})") from None


def _named_arrays(path: Path, names: Sequence[str] | None) -> dict[str, np.ndarray]:
    arrays = read_arrays(path)
    structured = [array for array in arrays.values() if array.dtype.names]
    if len(structured) == 1:
        return fields_of(structured[0])
    if not structured and len(arrays) != 1:
        return {name: np.ravel(array) for name, array in arrays.items()}
    rows = next(iter(arrays.values()))
    if structured or rows.ndim != 2:
        raise InputError(f"{path} needs one array with the fields t and x, as Tonic's have; or arrays of those names")
    if not names or len(set(names)) not in rows.shape:
        raise InputError(
            f"{path} holds an array of the shape {list(rows.shape)} without names. If each row is an event, name "
            'each of its columns in data.column_names, such as ["x", "y", "t_us", "p"].'
        )
    return dict(zip(names, rows.T if rows.shape[1] == len(names) else rows, strict=True))
