"""A federation across machines, over Flower's SuperLink and its Fleet API. docs/federation.md describes it."""

import logging
import os

from fedta_hardware.errors import import_extra

# With these, Flower contacts no host that the user did not name.
STAY_HOME = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}
# Flower sends arrays in pieces, and a cut link loses the piece in flight. With its own 5 MiB, that is most often all.
SMALL_PIECES = {"FLWR_PRIVATE_MAX_ARRAY_CHUNK_SIZE": str(64 << 10)}


def require_flower(purpose: str) -> None:
    """Check that Flower is installed, and turn off its telemetry, update checks and logging.

    Call it before importing anything that uses Flower, which reads its environment variables as it loads.
    """
    os.environ.update(STAY_HOME | SMALL_PIECES)
    for module in ("flwr.app", "psutil"):
        import_extra(module, "flower", purpose)
    logging.getLogger("flwr").disabled = True  # fedta logs the same events, with the clients' names
