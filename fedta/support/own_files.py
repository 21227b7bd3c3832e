"""Telling fedta's own files from a user's, so that a command can be repeated and yet never replaces anything else.

Each kind of file is known by its contents, which still works after a folder has moved to another machine.
"""

import re
from io import BytesIO
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fedta_export.atomic import write_bytes
from fedta_hardware.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_MARK = "Drawn by fedta"
ARRAY_MARK = b" # fedta\n"  # ends the header of an .npy file, which is a Python expression


class FileKind(NamedTuple):
    """A kind of file that fedta writes, and a pattern that only such a file contains."""

    name: str
    pattern: bytes

    def matches(self, path: Path) -> bool:
        """Tell whether `path` is a file of this kind."""
        if not (path.is_file() and path.stat().st_size):
            return False
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            return bool(re.search(self.pattern, content))

    def check_replaceable(self, path: Path) -> None:
        """Raise `InputError` unless `path` is free, an empty file or a file of this kind. Call it before the work."""
        if file := next(filter(Path.is_file, path.parents), None):
            raise InputError(f"{path} cannot be written, as {file} is a file. Choose another path.")
        if path.is_dir():
            raise InputError(f"{path} is a folder, and a file is to be written there. Choose another path.")
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise InputError(f"{path} is a link or a device, which fedta does not replace. Choose another path.")
        if path.exists() and path.stat().st_size and not self.matches(path):
            raise InputError(f"{path} exists and is no {self.name}, so it is kept. Move it, or choose another path.")


TIMELINE = FileKind("timeline", rb"\Astart_seconds,end_seconds,label,confidence\n")
OUTPUT_TABLE = FileKind("table from --output", rb"\Asample,step(,output_\d+)+\r?\n")
OUTPUT_ARRAY = FileKind("array from --output", rb"(?s)\A\x93NUMPY.{4}\{[^\n]*" + re.escape(ARRAY_MARK))
PICTURE = FileKind("picture from fedta", PICTURE_MARK.encode())
TAF_TABLE = FileKind("table from `fedta taf`", rb"\Asteps,snn_norm,ann_norm,taf,bound,private\r?\n")
SWEEP_CSV = FileKind("table from a sweep", rb"\A[^\n]*seed,status,accuracy,[^\n]*,runs,error")
SWEEP_MARKDOWN = FileKind("table from a sweep", rb"\A[\w ]+ accuracy in %, (one seed|mean [^\n]+ seeds)\.\n\n\|")
# A stored sweep's plot may have no mark. It is then known as Matplotlib's, at 130 dpi, beside the sweep's table.
UNMARKED_PLOT = FileKind("plot", rb"(?s)\A\x89PNG.{,60}Matplotlib.{,80}pHYs\0\0\x13\xfe")
REPORT = FileKind("report from fedta", rb"\A\s*<!doctype html>(.*\n){1,20}<title>.*: fedta report</title>")
EXPORT = FileKind("export from fedta", rb"(?s)\A\x89HDF.*?fedta_format")
MODEL = FileKind("model from fedta", rb'(?s)\A.{8}\{"__metadata__":\{"fedta":')
RASTER = FileKind("raster from fedta", rb"(?s)\APK.*?spikes_0\.npy")
FINGERPRINTS = FileKind("record of a run's samples", rb"(?s)\APK.{28}format\.npy.*?classes\.npy")


def save_picture(figure: "Figure", path: Path, dpi: int) -> None:
    """Write a figure atomically as PNG, SVG or PDF, with the mark by which `PICTURE` knows it."""
    content = BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=dpi, metadata={"Creator": PICTURE_MARK})
    write_bytes(path, content.getvalue())
