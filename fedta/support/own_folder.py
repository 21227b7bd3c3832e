"""A folder that fedta writes whole, and in which users then build, add and edit files.

Its manifest holds a hash of each file that fedta wrote, and so tells those from the user's.
"""

import json
import shutil
from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from fedta_export.atomic import UNFINISHED, rename, write_text
from fedta_hardware.errors import InputError

FORMAT = 1
MANIFEST = "fedta.json"


class OwnFolder(NamedTuple):
    """The folder at `path`. `products` are the files that its build makes, which go when their sources do."""

    path: Path
    products: Collection[str] = ()

    def check_replaceable(self, names: Collection[str] = ()) -> None:
        """Raise `InputError` if writing files of these names here would lose anything that the user made."""
        path = self.path
        if file := next(filter(Path.is_file, (path, *path.parents)), None):
            raise InputError(f"the folder {path} cannot be written, as {file} is a file. Choose another path.")
        if path.is_symlink():
            raise InputError(f"{path} is a link, which fedta does not replace. Choose another path.")
        if not (path.is_dir() and any(path.iterdir())):
            return
        written = self._manifest()
        if written is None:
            raise InputError(f"{path} exists and is no export from fedta, so it is kept. Move it, or rename it.")
        for name in sorted({*written, *names}):
            file = path / name
            for parent in file.parents[: name.count("/")]:
                if parent.is_symlink() or parent.is_file():
                    raise InputError(f"{parent} is not the folder that fedta wrote, so it is kept. Move it.")
            if (file.exists() or file.is_symlink()) and _hash_of(file) != written.get(name):
                fault = "was edited" if name in written else "is not from fedta"
                raise InputError(f"{file} {fault}, and an export would replace it. Rename it to keep it, or delete it.")

    def write(self, files: Mapping[str, str]) -> None:
        """Replace fedta's files with these, all at once, and keep any others.

        The new folder is made under a hidden name, and then changes places with the old one.
        """
        path = self.path.resolve() if self.path.name in ("", "..") else self.path
        staged, old = (path.with_name(f"{UNFINISHED}{which}.{path.name}") for which in ("new", "old"))
        if old.is_dir() and not path.exists():  # an export was killed between its two renames
            rename(old, path)
        self.check_replaceable(files)
        _remove(staged, old)
        try:
            if path.is_dir():
                shutil.copytree(path, staged, symlinks=True)
                for name in (*(self._manifest() or ()), *self.products):
                    if not (staged / name).is_dir():
                        (staged / name).unlink(missing_ok=True)
            for name, text in files.items():
                write_text(staged / name, text)
            hashes = {name: _hash(text.encode()) for name, text in sorted(files.items())}
            write_text(staged / MANIFEST, json.dumps({"format": FORMAT, "files": hashes}, indent=1) + "\n")
            if path.is_dir():
                rename(path, old)
            rename(staged, path)
        finally:
            if old.is_dir() and not path.exists():
                rename(old, path)
            _remove(staged, old)

    def hash_of(self, subfolder: str) -> str | None:
        """Hash the files that fedta wrote in a subfolder, as they are now. Return None if this is no such folder."""
        written = self._manifest()
        if written is None:
            return None
        names = sorted(name for name in written if name.startswith(f"{subfolder}/"))
        return _hash(json.dumps([(name, _hash_of(self.path / name)) for name in names]).encode())

    def _manifest(self) -> dict[str, str] | None:
        try:
            stored = json.loads((self.path / MANIFEST).read_bytes())
            is_newer, files = stored["format"] > FORMAT, dict(stored["files"])
        except (OSError, ValueError, KeyError, TypeError):
            return None
        if is_newer:
            raise InputError(f"{self.path} has a newer format than {FORMAT}. Upgrade fedta.")
        inside = all(not Path(name).anchor and ".." not in Path(name).parts for name in files)
        return files if inside else None


def _hash(content: bytes) -> str:
    """Line endings do not count, since git may change them."""
    return sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _hash_of(file: Path) -> str:
    return _hash(file.read_bytes()) if file.is_file() and not file.is_symlink() else ""


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
