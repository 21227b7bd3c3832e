"""Reading signals from NumPy's files: one array, or named arrays."""

from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np

from fedta.readers.damage import decoding, head_of
from fedta.readers.limits import check_values
from fedta.readers.recording import Recording
from fedta.readers.variables import from_variables
from fedta_hardware import InputError
from fedta_hardware.read_options import ReadOptions


def read(path: Path, options: ReadOptions) -> list[Recording]:
    """Return the signals among a file's arrays. Nothing is ever unpickled."""
    with decoding(path, "a NumPy file of plain arrays"):
        if path.suffix.lower() == ".npz" and is_zipfile(path):
            with ZipFile(path) as archive:
                check_values(path, sum(entry.file_size for entry in archive.infolist()) / 8)
            with np.load(path) as named:
                stored = dict(named)
        elif b"'|O'" in head_of(path).partition(b"\n")[0]:
            raise InputError(
                f"{path} holds pickled objects, which are never opened, since they can run code. Save numbers."
            )
        else:
            mapped = np.lib.format.open_memmap(path, mode="r")
            check_values(path, mapped.size)
            stored = {"": np.array(mapped)}
    return from_variables(path, stored, options)
