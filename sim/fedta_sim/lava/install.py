"""Finding Lava, or installing it on first use. Its own pins rule it out as a declared dependency."""

import logging
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from fedta_hardware.errors import InputError, RunError
from fedta_sim.system import cache_folder

log = logging.getLogger(__name__)

VERSIONS = "lava-nc 0.10.0 and lava-dl 0.6.0"
FOLDER = "lava-nc-0.10.0-dl-0.6.0"
INSTALL_SECONDS = 900


class LavaUnavailableError(RunError):
    """Lava is not installed, and installing it failed."""


def find_lava() -> Path | None:
    """Return the folder to add to the import path for Lava, installing it there on first use.

    Return None where Lava can already be imported, as on a Loihi host.
    """
    if _importable():
        return None
    folder = cache_folder() / FOLDER
    if not folder.is_dir():
        log.info("Installing %s into %s (76 MB, once)", VERSIONS, folder)
        try:
            _install(folder)
        except (OSError, subprocess.SubprocessError) as error:
            lines = (getattr(error, "stderr", None) or str(error)).strip().splitlines()
            cause = next((line for line in lines if line.startswith("ERROR")), lines[-1])
            raise LavaUnavailableError(
                f"{VERSIONS} could not be installed into {folder}: {cause}. It needs pip to reach a "
                "package index once; or copy that folder from another machine."
            ) from None
    return folder


def has_lava() -> bool:
    """Return whether Lava can be used without installing it first."""
    return _importable() or (cache_folder() / FOLDER).is_dir()


def describe_lava() -> str:
    """Name the versions of the Lava that a check would use, without installing or importing it."""
    if not has_lava():
        return f"not installed; the first check installs {VERSIONS}"
    path = sys.path if _importable() else [str(cache_folder() / FOLDER)]
    found = {name: next(iter(distributions(name=name, path=path)), None) for name in ("lava-nc", "lava-dl")}
    return " and ".join(f"{name} {package.version if package else '(unknown)'}" for name, package in found.items())


def require_chip_extension() -> None:
    """Raise an `InputError` unless Intel's extension of Lava, which drives the chip, is installed."""
    if not _importable(("proc/embedded_io",)):
        raise InputError(
            "--backend loihi needs a Loihi 2 host with Intel's extension of Lava (lava.proc.embedded_io), which "
            "members of the Intel Neuromorphic Research Community get. Without it, use --backend lava."
        )


def _importable(parts: tuple[str, ...] = ("magma/core", "lib/dl/netx")) -> bool:
    # Asking for a submodule's spec would import its parents, which has side effects in Lava.
    spec = find_spec("lava")
    roots = [Path(root) for root in spec.submodule_search_locations or ()] if spec else []
    return all(any((root / part).is_dir() for root in roots) for part in parts)


def _install(folder: Path) -> None:
    """Install Lava with pip, so that `folder` appears either complete or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".lava-") as staging:
        target = Path(staging) / FOLDER
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-input", "--retries", "2"]
        options = ["--no-deps", "--ignore-requires-python", "--require-hashes", "--target", str(target)]
        command = [*pip, *options, "--requirement", str(Path(__file__).with_name("requirements.txt"))]
        subprocess.run(command, check=True, capture_output=True, errors="replace", timeout=INSTALL_SECONDS)
        # The wheels bring 110 MB in a top-level package of this name, which would shadow the user's.
        shutil.rmtree(target / "tests", ignore_errors=True)
        try:
            target.rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another process finished first
                raise
