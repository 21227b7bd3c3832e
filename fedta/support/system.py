"""What differs between operating systems: the encoding of text files, the quoting of commands, and the C allocator."""

import codecs
import ctypes
import platform
import shlex
import subprocess
import sys
from pathlib import Path

from fedta_hardware import InputError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # options of glibc's mallopt


def read_text(path: Path, errors: str = "strict") -> str:
    """Read a text file in UTF-8 or UTF-16. PowerShell and Excel write UTF-16, and Notepad may add a byte-order mark."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig", errors)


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
