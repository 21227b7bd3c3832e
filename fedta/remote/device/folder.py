"""A device's run folder, which belongs to one run of one server."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedta.runs.folder import RunFolder
from fedta_export.atomic import write_text
from fedta_hardware import InputError

FORMAT = 1


class DeviceFolder(RunFolder):
    @classmethod
    def of(cls, run: str, name: str, out: Path | None) -> "DeviceFolder":
        """The same command finds the same folder again."""
        folder = cls(out or Path("runs") / f"{re.sub(r'[^0-9A-Za-z_-]', '_', name)}-{run[:8]}")
        try:
            ours = json.loads(folder.run_file.read_bytes()) == _claim(run, name)
        except (OSError, ValueError):
            ours = False
        if not ours and folder.path.exists() and (folder.path.is_file() or any(folder.path.glob("[!.]*"))):
            raise InputError(f"{folder.path} is not empty, and is not from this run. Choose another --out.")
        return folder

    @property
    def run_file(self) -> Path:
        return self.path / "device.json"

    @property
    def round_file(self) -> Path:
        return self.path / "round.safetensors"

    @contextmanager
    def claimed(self, run: str, name: str) -> Iterator[None]:
        with self.held():
            write_text(self.run_file, json.dumps(_claim(run, name)) + "\n")
            yield


def _claim(run: str, name: str) -> dict[str, int | str]:
    return {"format": FORMAT, "run": run, "name": name}
