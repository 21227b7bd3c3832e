"""Saying why a binary file cannot be read: it is empty, cut off, or not what its name says."""

import re
import warnings
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polars.exceptions import PanicException

from fedta_hardware import InputError

LFS_POINTER = b"version https://git-lfs"
TEXT, ZIPS = (".hea", ".labels"), (".xlsx", ".npz")  # formats that have no signature of their own
# How a file begins, what it then is, and the suffix under which it is read.
SIGNATURES = (
    (rb"0 {7}", "an EDF file", ".edf"),
    (rb"\xffBIOSEMI", "a BDF file", ".bdf"),
    (rb"MATLAB \d", "a MATLAB file", ".mat"),
    (rb"PAR1", "a Parquet file", ".parquet"),
    (rb"\x93NUMPY", "a NumPy array", ".npy"),
    (rb"(RIFF|RF64)....WAVE", "a WAV file", ".wav"),
    (rb"PK\x03\x04.*(\[Content_Types\]|xl/|_rels/|docProps/)", "an Excel workbook", ".xlsx"),
    (rb"\xd0\xcf\x11\xe0", "an old or encrypted Excel workbook. Save it as .xlsx, without a password", None),
    (rb"PK\x03\x04|\x1f\x8b", "a packed archive. Unpack it", None),
    (rb"\x89HDF", "an HDF5 file. Export it as Parquet or CSV", None),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is never opened, since it can run code. Save plain numbers", None),
    (rb"(?i)\s*<(!doctype html|html)", "a web page. Download it again", None),
    (rb'\s*\{\s*"', "JSON", ".json"),
    (rb"[^\0-\x08\x0e-\x19]+\Z", "text, perhaps a table", ".csv"),
)


def check_not_pointer(path: Path) -> None:
    """Refuse what Git LFS leaves in the place of a file that it has not fetched."""
    if head_of(path, len(LFS_POINTER)) == LFS_POINTER:
        raise InputError(f"{path} is a Git LFS pointer, and not the file itself. Fetch that with: git lfs pull")


def check_not_binary(path: Path) -> None:
    """Refuse a file that would be read as a text table of signals, if it can be said what it is instead."""
    head = head_of(path)
    if not re.search(rb"[\0-\x08]", head.rstrip(b"\0")) or head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return
    what, suffix = _recognised(head)
    if not what and path.suffix.lower() == ".dat" and len(set(head) & set(range(9))) > 2:  # UTF-16 has zeros
        what = f"perhaps a WFDB signal file. That needs its header {path.stem}.hea beside it, or in data.files"
    if what and suffix != ".json":
        raise InputError(f"{path} is a binary file, and not a text table, but {what}.")


def head_of(path: Path, size: int = 4096) -> bytes:
    """Return a file's first bytes."""
    with path.open("rb") as file:
        return file.read(size)


def cut_off(path: Path, share: float) -> InputError:
    """Return the error for a file that holds only this share of what its header states."""
    return InputError(f"{path} is cut off: it holds {min(share, 0.999):.1%} of the data that it states. Copy it again.")


def unreadable(path: Path, expected: str, cause: object) -> InputError:
    """Return the error for a file that could not be read as `expected`, with what it is instead if that shows."""
    head = head_of(path)
    if not head:
        return InputError(f"{path} is empty. Copy it again, or remove it.")
    (what, suffix), own = _recognised(head), path.suffix.lower()
    may_be_right = suffix == own or (suffix in (".csv", ".json") and own in TEXT) or (own in ZIPS and head[:2] == b"PK")
    may_be_right |= own == ".json" and b'"payload"' in head
    if what and not may_be_right and len(head) >= 16:
        return InputError(f"{path} is not {expected}, but {what}.")
    detail = str(cause).partition("\n")[0].rstrip(".")[:200] or type(cause).__name__
    return InputError(f"{path} is cut off or damaged, or is not {expected} ({detail}). Copy or export it again.")


def _recognised(head: bytes) -> tuple[str | None, str | None]:
    """Return what a file that begins so is and what to do with it, and the suffix under which it is read."""
    for start, what, suffix in SIGNATURES:
        if re.match(start, head, re.DOTALL):
            return f"{what}. Give it the suffix {suffix}" if suffix else what, suffix
    return None, None


@contextmanager
def decoding(path: Path, expected: str) -> Iterator[None]:
    """Turn whatever a library raises on this file into one message. Damaged bytes can cause any exception."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, PermissionError):
        raise
    except (Exception, PanicException) as error:
        raise unreadable(path, expected, error) from None
