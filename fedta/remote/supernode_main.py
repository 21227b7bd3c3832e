"""Flower's SuperNode, as a process that ends with the one that started it."""

import os
import signal
import sys
from threading import Thread


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent has gone, even if it was killed
    signal.raise_signal(signal.SIGTERM)  # on which it signs off, so that the server knows at once


if __name__ == "__main__":
    from flwr.supernode.cli import flower_supernode

    Thread(target=_end_with_parent, daemon=True).start()
    try:
        flower_supernode()
    finally:
        os._exit(0)  # having lost its server, it would be kept alive by its own HTTP thread
