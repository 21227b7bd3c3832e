"""Writing a file so that a reader finds the old one or the new one, and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import sleep
from uuid import uuid4

UNFINISHED = ".unfinished-"
RETRY_SECONDS = (0.01, 0.05, 0.2, 0.5, 1.0)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{UNFINISHED}{uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        rename(temporary, path)
        _sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically. Libraries write into memory first, as some fail badly on a full disk."""
    try:
        with replacing(path) as temporary:
            temporary.write_bytes(content)
    except OSError as error:
        name = path.name.split(".", 2)[2] if path.name.startswith(UNFINISHED) else path.name
        cause = f"{error.strerror or error}. What it held before is kept."
        raise type(error)(f"{path.with_name(name)} cannot be written: {cause}") from None


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically, with its line endings as given."""
    write_bytes(path, text.encode("utf-8"))


def remove_unfinished(folder: Path) -> None:
    """Delete the temporary files that interrupted writes left. No other process may be writing to `folder`."""
    for path in folder.glob(f"{UNFINISHED}{'[0-9a-f]' * 8}.*"):
        path.unlink(missing_ok=True)


def rename(source: Path, target: Path) -> None:
    """Rename, retrying for a while: Windows refuses while a reader or a virus scanner has either one open."""
    for seconds in RETRY_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        sleep(seconds)
    source.replace(target)


def _sync(folder: Path) -> None:
    """Flush a folder to disk where the system can, so that a new name in it survives a power cut."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
