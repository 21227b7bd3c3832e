"""From a netx file to a folder of C, and its entry in the results. It imports no torch."""

import logging
from dataclasses import asdict
from pathlib import Path

from fedta.data.windows import Windows
from fedta.runs.folder import file_hash
from fedta.runs.results import CEntry
from fedta.stages.given_data import TestData, open_given
from fedta.support.own_folder import OwnFolder
from fedta.support.units import plain
from fedta.targets.base import DeviceOptions
from fedta.targets.c.project import title_of
from fedta.targets.c.sources import CSources
from fedta.targets.c.target import C_FOLDER
from fedta_export import read_netx

log = logging.getLogger(__name__)


def export_beside(file: Path, device: DeviceOptions, data: TestData | None) -> CEntry:
    """Write the C of FILE.net to the folder FILE-c, after checking it on these data or else on synthetic input."""
    target, path = C_FOLDER.for_device(device), file.with_name(f"{file.stem}-c")
    sources = target.sources(read_netx(file), title_of(file))
    target.check(path)
    entry = written_entry(sources, file, path, data and open_given(file, data).test, None, device)
    log.info("Wrote %s", path)
    return entry


def written_entry(
    sources: CSources, file: Path, path: Path, test: Windows | None, resolution: float | None, device: DeviceOptions
) -> CEntry:
    """Check the C of the netx file `file`, write it to `path`, and return all that is known of it."""
    figures, continuous = C_FOLDER.export(sources, path, test), sources.network.output.continuous
    options = ["--resolution", str(plain(resolution))] if resolution else []
    if continuous:
        options.append("--continuous")
    about = {
        "resolution": resolution and plain(resolution),
        "continuous": continuous,
        "folder": path.name,
        "name": sources.name,
        "columns": sources.columns,
        "options": options + device.arguments,
        "sha256": OwnFolder(path).hash_of("src"),
        "network_sha256": file_hash(file),
    }
    return CEntry.model_validate(asdict(figures) | about)
