"""Keeping two processes out of one folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fedta_hardware import InputError

log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path, refusal: str | None, wait_seconds: float = 0) -> Iterator[None]:
    """Create the folder and hold its lock for the block.

    If another process still holds it after `wait_seconds`, raise InputError with the text `refusal` or, without one,
    say so and wait on. The system releases the lock when a process is killed.
    """
    lock = FileLock(folder / ".fedta.lock", timeout=wait_seconds)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        if refusal:
            raise InputError(refusal) from None
        log.info("Waiting for another process that is at work in %s.", folder)
        lock.acquire(timeout=-1)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another folder.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
