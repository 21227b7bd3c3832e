"""What differs between operating systems: the encoding of text files, the quoting of commands, and the C allocator."""

import ctypes
import math
import platform
import shlex
import subprocess
import sys
from pathlib import Path

import charset_normalizer

from fedta_hardware import InputError

ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # any bytes fit the last
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # options of glibc's mallopt


def read_text(path: Path) -> str:
    """Read a text file in the first of `ENCODINGS` that fits its bytes, without its byte-order mark."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    # The text's looks must not count: among digits, the detector would take the UTF-8 of Δt for Windows' Î”t.
    matches = charset_normalizer.from_bytes(
        raw, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=ENCODINGS, preemptive_behaviour=False
    )
    return str(matches.best())


def command_line(*words: object) -> str:
    """Quote a command for the user to paste. On Windows, cmd.exe does not know single quotes."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)([str(word) for word in words])


def keep_freed_memory() -> None:
    """Tell glibc to keep freed memory for reuse, which makes training faster.

    Every training step frees and allocates the same large arrays, and the kernel would clear them each time. The
    setting holds for the whole process, so the command line calls this and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 1 << 30)
