"""The runs that a sweep's cells need. Cells that differ only in how they are scored share a run."""

import json
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from fedta.config import Config
from fedta.config.inherit import INPUT
from fedta.config.load import flatten
from fedta.config.schema import PATHS
from fedta.config.sections import ExportConfig
from fedta.data.cache import cached_values, file_stamp
from fedta.runs.folder import CHANGEABLE, RunFolder, file_hash
from fedta.runs.migrate import FIRST_DEFAULTS, predates
from fedta.runs.results import Cost
from fedta.support.version import VERSION
from fedta.sweep.spec import Cell
from fedta_hardware import InputError

# Any other file in a data folder may be read by some source. These are notes, configs and what fedta writes.
NOT_DATA = {".md", ".toml", ".py", ".json", ".html", ".safetensors", ".net", ".nir", ".lock", ".log"}
HOUR_NS = 3600 * 10**9
FOUND = PATHS | {"clients": {"__all__": {"path", "test_only"}}}  # a run may fill these in
PLANNED = ("export.weight_bits", "training.activity_penalty", "training.quantization_aware")  # by a budget, if unset


class Measurement(Cost):
    """A job's score file: its accuracy, and the cost of training its run."""

    format: Literal[1]
    accuracy: float
    notes: list[str] = Field(default_factory=list)


@dataclass(frozen=True, eq=False)
class ScoringJob:
    """One run, and one way of scoring it."""

    training: Config
    adaptation: str
    export: ExportConfig
    resolution: float
    metric: str

    @property
    def run_name(self) -> str:
        """Return a digest of the run's data, and of its settings that differ from the defaults or `FIRST_DEFAULTS`."""
        config, private = self.training, bool(self.training.privacy)
        settings = config.model_dump(exclude_defaults=True, exclude=PATHS)
        if config.trains == "all":  # which was the only way, before that key existed
            settings["privacy"].pop("trains", None)
        if private:  # it never weighs its classes, and its name is from before that key existed
            settings.get("training", {}).pop("class_weights", None)
        if config.export.has_budget:  # a default that is stated keeps the budget from choosing
            settings["planned"] = _planned(config)
        filled = flatten(config.for_duration(0).model_dump())
        for dotted, original in FIRST_DEFAULTS.items():
            (section, key), value = dotted.split("."), filled[dotted]
            changed = settings.pop(section, {}) | {key: value}
            if value == original:
                del changed[key]
            settings |= {section: changed} if changed else {}
        return _digest([settings, *(data_fingerprint(path, private) for path in self.training.data_paths)])

    def folder(self, out: Path) -> RunFolder:
        """Return the run's folder within the sweep's folder `out`."""
        return RunFolder(out / "runs" / self.run_name)

    def score_file(self, out: Path) -> Path:
        """Return the path of the job's `Measurement`. A quantized score depends on the export's defaults too."""
        variant = _digest([self.adaptation, self.export.model_dump(exclude_defaults=self.metric != "quantized")])
        return self.folder(out).path / "scores" / f"{self.metric}-r{self.resolution}-{variant}.json"

    def failure_file(self, out: Path) -> Path:
        """Return the path of the file that says why the run last failed."""
        return self.folder(out).path / "failure.txt"

    def read_score(self, out: Path) -> Measurement | None:
        """Return the stored score, or None if it is missing or damaged and must be measured."""
        try:
            return Measurement.model_validate_json(self.score_file(out).read_bytes())
        except (OSError, ValueError):
            return None

    def changed_default(self, out: Path) -> str | None:
        """Say which setting the stored run has that this job would not choose now, if there is one.

        A run's name leaves out the defaults, so the name stays the same when one of them changes.
        """
        try:
            return self._other_setting(self.folder(out).read_config())
        except InputError:  # the run has not begun, or training will report the damage
            return None

    def repeats(self, earlier: Config) -> bool:
        """Tell whether an earlier run had this job's settings, and data of the same names."""
        ours, theirs = ([Path(path or "").name for path in config.data_paths] for config in (self.training, earlier))
        return ours == theirs and not self._other_setting(earlier)

    def _other_setting(self, earlier: Config) -> str | None:
        stored = flatten(earlier.model_dump(exclude=FOUND))
        for key, value in _fixed_settings(self.training).items():
            if stored.get(key) != value and not predates(key, stored.get(key)):
                return f"{key} = {stored.get(key)!r}, which is now {value!r}"
        return None

    def other_version(self, out: Path) -> str | None:
        """Return the version of fedta that finished the stored run, if it is not this one."""
        try:
            version = self.folder(out).read_results().environment.fedta
        except InputError:  # the run has not finished, or training will report the damage
            return None
        return None if version == VERSION else version

    def is_outdated(self, out: Path) -> bool:
        """Say whether the stored run's scores may not be used.

        A new version alone does not outdate a private run, since training it again would spend its budget again.
        """
        return bool(self.changed_default(out) or (not self.training.privacy and self.other_version(out)))


def jobs_of(cell: Cell) -> list[ScoringJob]:
    """Return the jobs whose mean accuracy is the cell's. Only the baseline `alone` has more than one."""
    config, resolution = cell.config, cell.resolution
    trainings = [config]
    if cell.baseline == "pooled":
        single: dict[str, Any] = {"clients_each": 1, "shard_sizes": None, "dirichlet": None, "only_client": None}
        single |= {"split": "even", "people": None}
        trainings = [config.changed("federation", resolutions=[resolution], server_resolution=None, **single)]
    elif cell.baseline == "alone":
        resolutions = config.client_resolutions
        clients = [client for client, r in enumerate(resolutions) if r == resolution] or range(len(resolutions))
        trainings = [
            config.changed("federation", only_client=client, server_resolution=resolutions[client])
            for client in clients
        ]
    return [
        ScoringJob(_shared(training), config.adaptation, config.export, resolution, cell.metric)
        for training in trainings
    ]


def _shared(config: Config) -> Config:
    """Return the plainest config that trains the same model, so that such cells get the same run."""
    if config.export.has_budget:  # pruning depends on every export
        return config
    rule, server = config.adaptation, config.server_resolution
    if config.federation.adapt_when == "end":
        rule = "none"
    if rule in ("none", "delta"):  # a shift of Δ_log commutes with averaging, so the server's step changes nothing
        server = config.changed("federation", server_resolution=None).server_resolution
    own_views = config.norm == "shared" and config.coarser_views  # which are adapted, even with one resolution
    if {*config.federation.resolutions, server} == {1} and not own_views:
        rule = "none"
    shared = config.changed("federation", adaptation=rule, adapt_when="round", server_resolution=server)
    return shared if config.quantization_aware else _without_export(shared)


def _without_export(config: Config) -> Config:
    return config.changed("training", quantization_aware=None).model_copy(update={"export": ExportConfig()})


def _planned(config: Config) -> list[str]:
    """Return the keys whose values the run's budget chooses."""
    stated = flatten(config.model_dump(exclude_unset=True, exclude_none=True))
    return [key for key in PLANNED if config.export.has_budget and key not in stated]


def _fixed_settings(config: Config) -> dict[str, Any]:
    """Return the settings that decide training, with their defaults, except those that are found from the data."""
    short, long = (flatten(config.for_duration(ns).model_dump(exclude=FOUND)) for ns in (0, HOUR_NS))
    # A private run stores the network that it built, and what it estimated of its input.
    designed = ("conv", "hidden", "time_constant", "max_delay", "input_delay")
    found = [f"model.{key}" for key in designed if config.trains == "readout"]
    stated = flatten(config.model_dump(exclude_unset=True, exclude_none=True))
    found.append("training.class_weights")  # stated ones have longer keys
    found += _planned(config)
    found += [key for key in (*INPUT, "data.validation", "privacy.unclear") if config.privacy and key not in stated]
    return {
        key: value
        for key, value in short.items()
        if value == long[key]
        and key not in found
        and not (value is None and key.startswith(("data.", "federation.people", "federation.align_statistics")))
        and (key.split(".")[0] not in CHANGEABLE or (key.startswith("export.") and config.quantization_aware))
    }


@cache
def data_fingerprint(name: str | None, private: bool) -> object:
    """Return a value that changes when the data are edited, and stays the same when they are moved.

    It is computed once for each sweep, which clears this cache when it starts.
    """
    if name is None or not Path(name).exists():
        return None
    path = Path(name)
    if private:  # a hash of the contents would let someone confirm a guess at one sample
        return path.name, max(part.stat().st_mtime_ns for part in (path, *path.rglob("[!.]*")))
    if not path.is_dir():
        return file_hash(path)
    files = sorted(file for file in path.rglob("[!.]*") if file.suffix not in NOT_DATA and file.is_file())
    hashes = cached_values(  # a public data set takes long to read
        "\n".join(["hashes", str(path), *map(file_stamp, files)]),
        lambda: {"all": _digest({file.relative_to(path).as_posix(): file_hash(file) for file in files})},
    )
    return hashes["all"]


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
