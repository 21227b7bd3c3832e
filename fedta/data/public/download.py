"""Finding a public data set's folder, and downloading the data set where there is none."""

import logging
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from fedta.support.version import VERSION
from fedta_hardware import InputError
from fedta_sim.system import cache_folder

log = logging.getLogger(__name__)

# Without `identity`, a server may label a .gz file as compressed in transit, and it would arrive unpacked.
HEADERS = {"User-Agent": f"fedta/{VERSION}", "Accept-Encoding": "identity"}


class Download(NamedTuple):
    """One file of a public data set. It is unpacked if its name ends in .zip or .tar.gz."""

    name: str  # under which it is saved
    url: str
    checksum: str  # "md5:…" or "sha256:…"
    inner_archives: tuple[str, ...] = ()  # that it holds, and that are unpacked in turn


def find_or_download(
    path: Path | None, name: str, holds_data: Callable[[Path], bool], downloads: Sequence[Download]
) -> Path:
    """Return the folder with the data set called `name`: `path` itself, or `path/name`. No path means the cache.

    A folder for which `holds_data` is true is read as it is. Otherwise the files are downloaded and unpacked in a
    temporary folder, which is renamed only when all are complete, so that a part never passes for the whole.
    """
    root = path or cache_folder() / "datasets"
    target = root / name
    for folder in (root, target):
        if holds_data(folder):
            return folder
    if root.is_file():
        raise InputError(f"{root} is a file, and {name} is read from a folder. Unpack it first.")
    if target.is_dir() and any(target.iterdir()):
        raise InputError(f"{target} does not hold {name} unpacked. Unpack it, or remove it to download.")
    log.info("Downloading %s into %s", name, target)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root, prefix=".download-") as temporary:
            staging = Path(temporary) / name
            for download in downloads:
                _fetch(download, staging)
            with suppress(FileNotFoundError):
                target.rmdir()  # Windows renames nothing onto a folder, even an empty one
            staging.rename(target)
    except (OSError, ValueError) as error:  # pooch raises ValueError for a wrong checksum
        raise InputError(
            f"{name} is not in {root}, and could not be downloaded ({error}). Set data.path to an unpacked copy."
        ) from None
    return target


def _fetch(download: Download, folder: Path) -> None:
    """Download, verify and unpack one file. An archive is kept, since Tonic downloads again where it is missing."""
    import pooch

    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), chunk_size=1 << 16, timeout=60, headers=HEADERS)
    file = Path(pooch.retrieve(download.url, download.checksum, download.name, folder, downloader=downloader))
    file.chmod(folder.stat().st_mode & 0o666)  # pooch leaves it readable by its owner alone
    _unpack(file)
    for name in download.inner_archives:
        _unpack(folder / name)
        (folder / name).unlink()


def _unpack(file: Path) -> None:
    """Unpack an archive into the folder that it is in. Any other file is left alone."""
    try:
        if file.name.endswith(".tar.gz"):
            with tarfile.open(file) as tar:
                tar.extractall(file.parent, filter="data")  # it refuses what would lead out of the folder
        elif file.suffix == ".zip":
            with ZipFile(file) as archive:
                archive.extractall(file.parent)  # it makes no links, and drops `..` and roots from names
    except (tarfile.TarError, BadZipFile, EOFError, zlib.error) as error:
        raise OSError(f"{file.name} is damaged: {str(error).splitlines()[0]}") from None
