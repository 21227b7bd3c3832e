"""Finding a public data set's folder, and downloading it through Tonic where there is none."""

import logging
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from fedta_hardware import InputError
from fedta_hardware.extras import import_extra
from fedta_sim.cache import cache_folder

log = logging.getLogger(__name__)


def find_or_download(path: Path | None, name: str, holds_data: Callable[[Path], bool]) -> Path:
    """The folder with the data set that Tonic calls `name`: `path` itself, or `path/name`."""
    root = path or cache_folder() / "datasets"
    for folder in (root, root / name):
        if holds_data(folder):
            return folder
    if root.is_file():
        raise InputError(f"{root} is a file, and {name} is read from a folder. Unpack it first.")
    if (root / name).is_dir() and any((root / name).iterdir()):
        raise InputError(f"{root / name} does not hold {name} unpacked. Unpack it, or remove it to download.")
    dataset = getattr(import_extra("tonic.datasets", "datasets", f"Downloading {name}"), name)
    log.info("Downloading %s into %s", name, root / name)
    try:
        root.mkdir(parents=True, exist_ok=True)
        # A failed download leaves files that would later pass for the data.
        with (
            tempfile.TemporaryDirectory(dir=root, prefix=".download-") as staging,
            redirect_stdout(sys.stderr),
        ):
            for train in (True, False):
                dataset(staging, train=train)
            (Path(staging) / name).rename(root / name)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"{name} is not in {root}, and could not be downloaded ({error}). Set data.path to an unpacked copy."
        ) from None
    return root / name
