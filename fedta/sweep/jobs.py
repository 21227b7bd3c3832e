"""What must be trained for a cell. Cells that differ only in how they are scored share a run."""

import json
import re
from dataclasses import dataclass
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from fedta.config import Config
from fedta.config.schema import PATHS
from fedta.config.sections import ExportConfig
from fedta.runs.folder import RunFolder
from fedta.sweep.spec import Cell

FORMAT = 1
DATA_FILE = re.compile(r"(?i)(\.([ct]sv|txt|h5|hdf5|bin|np[yz]|aedat4?|es|raw|dat)|ubyte(\.gz)?|_batch(_\d)?)$")


@dataclass(frozen=True, eq=False)
class Job:
    """One run, and one way of scoring it."""

    training: Config
    adaptation: str
    export: ExportConfig
    resolution: float
    metric: str

    @property
    def run_name(self) -> str:
        settings = self.training.model_dump(exclude_defaults=True, exclude=PATHS)
        return _digest([settings, *(_contents(path, bool(self.training.privacy)) for path in self.training.data_paths)])

    def folder(self, out: Path) -> RunFolder:
        return RunFolder(out / "runs" / self.run_name)

    def score_file(self, out: Path) -> Path:
        variant = _digest([self.adaptation, self.export.model_dump(exclude_defaults=True)])
        return self.folder(out).path / "scores" / f"{self.metric}-r{self.resolution}-{variant}.json"

    def failure_file(self, out: Path) -> Path:
        return self.folder(out).path / "failure.txt"

    def read_score(self, out: Path) -> dict[str, Any] | None:
        """None where it is yet to be measured, which also mends a damaged file."""
        try:
            score: dict[str, Any] = json.loads(self.score_file(out).read_bytes())
            return score if score["format"] == FORMAT else None
        except (OSError, ValueError, KeyError, TypeError):
            return None


def jobs_of(cell: Cell) -> list[Job]:
    """The cell's accuracy is the mean over these. Only the baseline `alone` has more than one."""
    config, resolution = cell.config, cell.resolution
    trainings = [config]
    if cell.baseline == "pooled":
        single: dict[str, Any] = {"clients_each": 1, "shard_sizes": None, "dirichlet": None, "only_client": None}
        trainings = [_changed(config, resolutions=[resolution], server_resolution=None, **single)]
    elif cell.baseline == "alone":
        resolutions = config.client_resolutions
        clients = [client for client, own in enumerate(resolutions) if own == resolution] or range(len(resolutions))
        trainings = [_changed(config, only_client=client, server_resolution=resolutions[client]) for client in clients]
    return [Job(_shared(training), config.adaptation, config.export, resolution, cell.metric) for training in trainings]


def _shared(config: Config) -> Config:
    """The plainest config that trains the same model."""
    rule, server = config.adaptation, config.server_resolution
    if config.federation.adapt_when == "end":
        rule = "none"
    if rule in ("none", "delta"):  # a shift of Δ_log commutes with averaging, so the server's step changes nothing
        server = _changed(config, server_resolution=None).server_resolution
    if {*config.federation.resolutions, server} == {1}:
        rule = "none"
    shared = _changed(config, adaptation=rule, adapt_when="round", server_resolution=server)
    return shared if config.quantization_aware else _without_export(shared)


def _without_export(config: Config) -> Config:
    training = config.training.model_copy(update={"quantization_aware": None})
    return config.model_copy(update={"export": ExportConfig(), "training": training})


def _changed(config: Config, **federation: Any) -> Config:
    return config.model_copy(update={"federation": config.federation.model_copy(update=federation)})


def _contents(path: str | None, private: bool) -> object:
    """Stands for the data wherever they lie, so that moving them keeps the runs and changing them does not."""
    if path is None or not Path(path).exists():
        return None
    status = Path(path).stat()
    if private:  # a hash would confirm a guess at one sample
        return Path(path).name, max(part.stat().st_mtime_ns for part in (Path(path), *Path(path).rglob("[!.]*")))
    return _read_contents(Path(path), status.st_size, status.st_mtime_ns)


@cache
def _read_contents(path: Path, *stamp: int) -> object:
    if path.is_dir():
        files = (file for file in path.rglob("[!.]*") if DATA_FILE.search(file.name) and file.is_file())
        return _digest(sorted((file.relative_to(path).as_posix(), file.stat().st_size) for file in files))
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
