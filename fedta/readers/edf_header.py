"""The few fields of an EDF header that must be known before the file is opened, and that edfio does not give."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

SUFFIXES = (".edf", ".bdf")
ANNOTATIONS = (b"EDF Annotations", b"BDF Annotations")


class Header(NamedTuple):
    """How a file is laid out."""

    is_bdf: bool
    start: bytes  # the date and the time, as they are written
    size: int  # in bytes
    records: int
    samples: list[int]  # of each signal, in one data record
    annotations: list[bool]  # marks the signals that hold annotations

    @property
    def sample_bytes(self) -> int:
        """The size of one sample."""
        return 3 if self.is_bdf else 2


def header_of(path: Path) -> Header:
    """Read a file's header. Raise ValueError if it has none."""
    with path.open("rb") as file:
        main = file.read(256)
        if len(main) < 256 or main[:8].strip(b" \0") not in (b"0", b"\xffBIOSEMI") or (count := int(main[252:])) < 1:
            raise ValueError("it does not begin with a whole header")
        if len(fields := file.read(256 * count)) < 256 * count:
            raise ValueError("it ends within its header")
    samples = [int(fields[216 * count + 8 * place :][:8]) for place in range(count)]
    annotations = [fields[16 * place : 16 * place + 16].strip() in ANNOTATIONS for place in range(count)]
    return Header(main[0] == 0xFF, main[168:184], 256 * (count + 1), int(main[236:244]), samples, annotations)


def annotation_files(folder: Path) -> dict[Path, bytes]:
    """Return a folder's files that hold annotations and no signal, each with its start."""
    return _annotation_files(folder, folder.resolve(), folder.stat().st_mtime_ns)


@lru_cache(maxsize=8)  # each recording of a folder asks. The last two arguments only tell that the folder is the same
def _annotation_files(folder: Path, place: Path, changed_ns: int) -> dict[Path, bytes]:
    found = {}
    for path in sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES):
        with suppress(ValueError, OSError):  # such a file is refused when it is read
            if all((header := header_of(path)).annotations):
                found[path] = header.start
    return found
