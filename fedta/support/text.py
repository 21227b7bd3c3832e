"""Text files as editors save them, and commands as shells read them."""

import codecs
import shlex
import subprocess
import sys
from pathlib import Path

from fedta_hardware import InputError


def read_text(path: Path, errors: str = "strict") -> str:
    """PowerShell and Excel write UTF-16, and Notepad may add a byte-order mark."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig", errors)


def command_line(*words: object) -> str:
    """Quote a command for the user to paste. On Windows, cmd.exe does not know single quotes."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)([str(word) for word in words])
