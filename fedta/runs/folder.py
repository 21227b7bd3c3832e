"""The run folder: where each file is, and how a run claims the folder or resumes in it."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import file_digest
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedta.config import Config
from fedta.config.load import flatten, read_config_table
from fedta.config.reading import PER_COLUMN
from fedta.config.recipes import is_unused
from fedta.config.render import render_config
from fedta.config.schema import PATHS
from fedta.config.sections import ExportConfig
from fedta.readers.column_patterns import stand_for
from fedta.runs.migrate import stored_config, upgraded
from fedta.runs.results import FORMAT, Results
from fedta.support.locks import locked
from fedta.support.own_files import FINGERPRINTS, MODEL
from fedta.support.system import command_line
from fedta.support.units import plain
from fedta_export.atomic import remove_unfinished, write_text
from fedta_hardware import InputError

log = logging.getLogger(__name__)

CHANGEABLE = ("export", "chip")  # the sections of the config that can change after training
SUBFOLDERS = ("export", "privacy", "rasters", "calibrated")


class RunFolder:
    """The folder that holds all of one run's files. docs/formats.md describes them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "config.toml"  # with every default filled in
        self.model_file = path / "model.safetensors"  # the float model after the last finished round
        self.start_file = path / "start.safetensors"  # the first model of a run that starts from an earlier one
        self.checkpoint_file = path / "checkpoint.safetensors"  # only until training finishes
        self.training_data_file = path / "fingerprints.npz"  # a private run keeps it only while it trains
        self.results_file = path / "results.json"  # once training has finished
        self.report_file = path / "report.html"

    def export_file(self, resolution: float, suffix: str = "net") -> Path:
        """Return the path of the netx file, or of another export, for this resolution."""
        return self.path / "export" / f"r{plain(resolution)}.{suffix}"

    def continuous_file(self, resolution: float) -> Path:
        """Return the path of the netx file that runs without resets at this resolution."""
        return self.path / "export" / f"r{plain(resolution)}-continuous.net"

    def c_folder(self, resolution: float) -> Path:
        """Return the path of the C export for this resolution, whether that is continuous or not."""
        return self.path / "export" / f"r{plain(resolution)}-c"

    def raster_file(self, resolution: float) -> Path:
        """Return the path of one sample's spikes at this resolution, which the report draws."""
        return self.path / "rasters" / f"r{plain(resolution)}.npz"

    def calibrated_file(self, resolution: float) -> Path:
        """Return the path of the model whose statistics were calibrated for this resolution."""
        return self.path / "calibrated" / f"r{plain(resolution)}.safetensors"

    def ledger_file(self, client: int) -> Path:
        """Return the path of a client's privacy ledger."""
        return self.path / "privacy" / f"client-{client}.json"

    def has_begun(self) -> bool:
        """Tell whether a run has begun here. A config.toml alone may also be one that the user keeps here."""
        return self.config_file.is_file() and (MODEL.matches(self.model_file) or self._wrote_config())

    def _wrote_config(self) -> bool:
        """Tell a run's config.toml from a user's own: only a run's leaves no setting to a default."""
        written, config = flatten(upgraded(read_config_table(self.config_file))), self.read_config()
        filled = config.for_duration(config.data.dt).model_dump(exclude_none=True, exclude={"clients"})
        return written.keys() >= flatten(filled).keys()

    def check_free(self) -> None:
        """Raise `InputError` if a new run here would replace any file."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, and a run needs a folder. Choose another --out.")
        if self.config_file.is_file() and not self.has_begun():
            raise InputError(f"a run in {self.path} would replace your config.toml there. Choose another --out.")
        files = self.model_file, self.results_file, self.config_file, self.checkpoint_file, self.report_file
        for path in (*files, *(self.path / name for name in SUBFOLDERS)):
            if not (path.exists() or path.is_symlink()):
                continue
            if self.config_file.is_file() or MODEL.matches(self.checkpoint_file):
                raise InputError(
                    f"{self.path} already holds a run ({path.name}). Choose another --out, or add --resume."
                )
            raise InputError(f"a run in {self.path} would replace your {path.name} there. Choose another --out.")
        # A run that was stopped before it began may have left these two.
        MODEL.check_replaceable(self.start_file)
        FINGERPRINTS.check_replaceable(self.training_data_file)

    def resumed_config(self, given: Config) -> Config:
        """Return the config that this run goes on with: its own, with the data where `given` says that they are now."""
        began = self.read_config()
        self.check_same(given, began)
        return began.with_paths_of(given) if any(given.data_paths) else began

    def check_same(self, given: Config, began: Config, exclude: Any = PATHS) -> None:
        """Refuse to resume if the user set a key to another value than the run began with. Unset keys keep theirs."""
        changed = _changed_keys(began, given, exclude)
        for key, (stored, asked) in changed.items():
            if not (self.results_file.is_file() and key.split(".")[0] in CHANGEABLE):
                raise InputError(
                    f"cannot resume {self.path}: it began with {key} = {stored!r}, not {asked!r}. "
                    f"Give its own config, {self.config_file}, or choose another --out."
                )
        if changed:
            log.warning("%s keeps its own [export] and [chip]. Change them with `fedta export --set`.", self.path)

    def follow_data(self, config: Config) -> None:
        """Note in the run's config.toml where the data are now, if they have moved."""
        stored = self.read_config()
        if stored.data_paths != config.data_paths:
            self.write_config(stored.with_paths_of(config))

    @contextmanager
    def held(self, wait: bool = False) -> Iterator[None]:
        """Keep other processes from writing here, and clear away the files that a kill left half written.

        If another process is at work, `wait` for it or else refuse.
        """
        refusal = f"another process is at work in {self.path}. Stop it, or choose another --out."
        with locked(self.path, None if wait else refusal):
            for folder in (".", *SUBFOLDERS):
                remove_unfinished(self.path / folder)
            yield

    def read_config(self, overrides: Mapping[str, Any] | None = None) -> Config:
        """Read the run's config.toml, with these dotted keys changed."""
        return stored_config(read_config_table(self.config_file), str(self.config_file), overrides)

    def export_settings(self) -> ExportConfig:
        """Read the [export] section of the run's config.toml. A folder without one has the defaults."""
        return self.read_config().export if self.config_file.is_file() else ExportConfig()

    def write_config(self, config: Config) -> None:
        """Write the run's config.toml."""
        write_text(self.config_file, render_config(config))

    def write_results(self, results: Results) -> None:
        """Write the run's results.json."""
        write_text(self.results_file, json.dumps(results.model_dump(), indent=1, allow_nan=False) + "\n")

    def read_results(self) -> Results:
        """Read the run's results.json. Raise `InputError` if it is missing, damaged or of a newer format."""
        if not self.results_file.is_file():
            if self.config_file.is_file():
                served = any(client.path is None for client in self.read_config().clients)
                command = "serve" if served else "train"
                raise InputError(
                    f"{self.path} has no results.json, so its training has not finished. Go on with: "
                    + command_line("fedta", command, self.config_file, "--out", self.path, "--resume")
                )
            raise InputError(f"{self.path} is not a run folder: it has no results.json")
        try:
            stored = json.loads(self.results_file.read_text(encoding="utf-8-sig"))
            if stored["format"] <= FORMAT:
                return Results.model_validate(stored)
        except ValidationError as error:
            key, cause = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
            raise InputError(f"{self.results_file} is damaged ({key}: {cause})") from None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.results_file} is damaged ({type(error).__name__}: {error})") from None
        raise InputError(f"{self.results_file} has a newer format than {FORMAT}. Upgrade fedta.")


def _changed_keys(began: Config, given: Config, exclude: Any) -> dict[str, tuple[Any, Any]]:
    """Return each key that the user set to another value than the run began with, and both values."""
    stored = flatten(began.model_dump(exclude_none=True, exclude=exclude))
    asked = flatten(given.model_dump(exclude_unset=True, exclude_none=True, exclude=exclude))
    if not given.privacy:  # as when ε came from --set. With [privacy], such keys have been dropped already
        asked = {key: value for key, value in asked.items() if not is_unused(began, key)}
    if len(asked.get("data.columns", ())) < len(signals := began.data.columns or []):  # it stores what patterns fit
        asked |= {"data.columns": signals} if stand_for(asked.get("data.columns", ()), signals) else {}
    for key in (f"data.{name}" for name in (*PER_COLUMN, "units")):
        if len(asked.get(key, ())) == 1:  # a run stores one for each column
            asked[key] *= len(began.data.columns or [None])
    for client, found in zip(asked.get("clients", ()), stored.get("clients", ()), strict=False):
        if found.get("test_only"):  # which the run may have found from the data
            client.setdefault("test_only", True)
    if given.data.path and "clients" in stored:
        asked["clients"] = []
    return {key: (stored.get(key), value) for key, value in asked.items() if value != stored.get(key)}


def file_hash(path: Path) -> str:
    """Return a file's SHA-256, as `sha256sum` prints it."""
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def default_folder(config_name: str, resume: bool) -> Path:
    """Return the first of runs/NAME, runs/NAME-2, … that is free or, to resume, the last that is taken."""
    previous = first = Path("runs") / Path(config_name).stem
    for number in count(1):
        path = first if number == 1 else first.with_name(f"{first.name}-{number}")
        if not path.exists():
            break
        previous = path
    return previous if resume else path
