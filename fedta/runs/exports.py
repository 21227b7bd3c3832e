"""Making sure that a run's netx file is the one that its results describe."""

from pathlib import Path

from fedta.runs.folder import RunFolder, file_hash
from fedta.runs.results import Results
from fedta.support.system import command_line
from fedta.support.units import plain
from fedta_hardware import InputError


def checked_export(folder: RunFolder, results: Results, resolution: float) -> Path:
    """Return the path of this resolution's netx file. Raise `InputError` if it is missing, or not the run's own."""
    path, entry = folder.export_file(resolution), results.entry_at(resolution)
    if not path.is_file():
        fault = "does not exist"
    elif entry is None or entry.fit is None:
        fault = "is not on record in this run"
    elif entry.sha256 not in (None, file_hash(path)):  # the oldest results have no hash
        fault = "has changed since it was exported"
    else:
        return path
    command = command_line("fedta", "export", folder.path, "--resolution", str(plain(resolution)))
    raise InputError(f"{path} {fault}. Write it with: {command}")
