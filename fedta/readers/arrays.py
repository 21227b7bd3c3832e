"""Reading NumPy's files."""

import zlib
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

import numpy as np

from fedta_hardware import InputError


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
    except (
        OSError,
        ValueError,
        EOFError,
        BadZipFile,
        zlib.error,
        TokenError,
        NotImplementedError,
        SyntaxError,
    ) as error:
        raise InputError(f"{path} is damaged, or is no .npz file of plain arrays ({error})") from None
