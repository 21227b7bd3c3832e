"""Reading signals from MATLAB's files, both those up to version 7 and those of version 7.3, which are HDF5."""

import re
from contextlib import suppress
from math import prod
from pathlib import Path

from fedta.readers.damage import decoding
from fedta.readers.limits import check_values
from fedta.readers.recording import Recording
from fedta.readers.variables import from_variables
from fedta_hardware.errors import import_extra
from fedta_hardware.read_options import ReadOptions

NO_VARIABLE = re.compile("[_#]|None$")  # the file's own records, and what SciPy calls an object

pymatreader = import_extra("pymatreader", "signals", "reading .mat files")


def read(path: Path, options: ReadOptions) -> list[Recording]:
    """Return the signals among a file's variables."""
    with decoding(path, "a MATLAB file"):
        check_values(path, path.stat().st_size / 8)
        with suppress(TypeError):  # SciPy cannot list a file that holds an object, such as a string, but reads the rest
            check_values(path, sum(prod(shape) for _, shape, kind in pymatreader.whosmat(path) if kind != "sparse"))
        stored = pymatreader.read_mat(path)
    return from_variables(path, {name: stored[name] for name in sorted(stored) if not NO_VARIABLE.match(name)}, options)
