"""A helper process ends with the one that started it, on every system, by watching a pipe as its standard input."""

import os
from collections.abc import Callable
from threading import Thread


def when_input_closes(action: Callable[[], object]) -> None:
    """Call `action` on a thread once the parent has closed our standard input, which happens even if it is killed."""
    # On Windows, a read that waits on standard input itself blocks the loading of libraries.
    lifeline = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        action()

    Thread(target=watch, daemon=True).start()
