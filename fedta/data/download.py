"""Finding a public data set's folder, and downloading it where there is none."""

import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from fedta_hardware import InputError
from fedta_hardware.extras import import_extra
from fedta_sim.cache import cache_folder

log = logging.getLogger(__name__)


def from_tonic(name: str, root: Path) -> None:
    for train in (True, False):
        _dataset(name)(str(root), train=train)


def from_tonic_whole(name: str, root: Path) -> None:
    """For a data set without splits."""
    _dataset(name)(str(root))


def _dataset(name: str) -> Any:
    return getattr(import_extra("tonic.datasets", "datasets", f"Downloading {name}"), name)


def from_urls(urls: Sequence[str], name: str, root: Path) -> None:
    """Archives are unpacked. The readers check what the files hold."""
    (root / name).mkdir()
    for url in urls:
        file = root / name / url.rpartition("/")[2]
        with urlopen(url, timeout=60) as response, file.open("wb") as target:
            shutil.copyfileobj(response, target)
            if target.tell() != int(response.headers.get("Content-Length", target.tell())):
                raise OSError(f"{url} broke off")
        if file.name.endswith(".tar.gz"):
            shutil.unpack_archive(file, file.parent, filter="data")
            file.unlink()


def find_or_download(
    path: Path | None, name: str, holds_data: Callable[[Path], bool], download: Callable[[str, Path], None] = from_tonic
) -> Path:
    """The folder with the data set called `name`: `path` itself, or `path/name`."""
    root = path or cache_folder() / "datasets"
    for folder in (root, root / name):
        if holds_data(folder):
            return folder
    if root.is_file():
        raise InputError(f"{root} is a file, and {name} is read from a folder. Unpack it first.")
    if (root / name).is_dir() and any((root / name).iterdir()):
        raise InputError(f"{root / name} does not hold {name} unpacked. Unpack it, or remove it to download.")
    log.info("Downloading %s into %s", name, root / name)
    try:
        root.mkdir(parents=True, exist_ok=True)
        # A failed download leaves files that would later pass for the data.
        with (
            tempfile.TemporaryDirectory(dir=root, prefix=".download-") as staging,
            redirect_stdout(sys.stderr),
        ):
            download(name, Path(staging))
            (Path(staging) / name).rename(root / name)
    except (OSError, RuntimeError, HTTPException) as error:
        raise InputError(
            f"{name} is not in {root}, and could not be downloaded ({error}). Set data.path to an unpacked copy."
        ) from None
    return root / name
