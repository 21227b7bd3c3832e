"""Finding a public data set's folder, and downloading it where there is none."""

import logging
import shutil
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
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
            _unpack(file)
            file.unlink()


def _unpack(file: Path) -> None:
    """Write an archive's plain files beside it, and nothing else. Python has a filter for this only from 3.11.4 on."""
    folder = file.parent.resolve()
    try:
        with tarfile.open(file) as archive:
            for member in archive:
                path = (folder / member.name).resolve()
                if not path.is_relative_to(folder):
                    raise OSError(f"{file.name} would write outside its folder, to {member.name}")
                if member.isfile() and (content := archive.extractfile(member)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with content, path.open("wb") as target:
                        shutil.copyfileobj(content, target)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise OSError(f"{file.name} is damaged: {str(error).splitlines()[0]}") from None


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
            with suppress(FileNotFoundError):
                (root / name).rmdir()  # Windows renames nothing onto a folder, even an empty one
            (Path(staging) / name).rename(root / name)
    except (OSError, RuntimeError, HTTPException) as error:
        raise InputError(
            f"{name} is not in {root}, and could not be downloaded ({error}). Set data.path to an unpacked copy."
        ) from None
    return root / name
