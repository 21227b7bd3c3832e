"""Flower's SuperNode, as a process that ends with the one that started it."""

import os
import signal

from fedta_sim.system import when_input_closes

if __name__ == "__main__":
    from flwr.supernode.cli import flower_supernode

    when_input_closes(lambda: signal.raise_signal(signal.SIGTERM))  # it signs off, so that the server knows at once
    try:
        flower_supernode()
    finally:
        os._exit(0)  # having lost its server, it would be kept alive by its own HTTP thread
