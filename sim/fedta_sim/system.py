"""What fedta needs from the operating system: a cache folder, and child processes that end with their parent."""

import os
from collections.abc import Callable
from pathlib import Path
from threading import Thread

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Return the folder for files that can be made again: `FEDTA_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("FEDTA_CACHE") or user_cache_path("fedta")).expanduser().absolute()


def when_input_closes(action: Callable[[], object]) -> None:
    """Call `action` on a thread once this process's standard input closes.

    A parent that passes a pipe as standard input closes it even by being killed, on every system.
    """
    # On Windows, a read that waits on standard input itself blocks the loading of libraries.
    lifeline = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        action()

    Thread(target=watch, daemon=True).start()
