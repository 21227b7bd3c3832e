"""Storing and reading a run's config, so that it keeps its meaning when defaults change or keys are added."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fedta.config.load import ConfigOrigin, Table, flatten, read_config_table, validate, with_overrides
from fedta.config.reading import PER_COLUMN
from fedta.config.schema import PATHS, Config
from fedta.data.spelling import caseless

# Each key that release 1.0.0 lacks, with the value that behaves as that release did. A run stores all its other
# keys, so a default may change freely, but a new key needs a line here.
ADDED_KEYS: dict[str, Any] = {
    "federation.aggregator": "fedavg",
    **dict.fromkeys(("data.skip_lines", "data.header", "data.time_column", "data.column_names")),
    **dict.fromkeys(("data.files", "data.label_column", "data.intervals", "data.window", "data.hop")),
    **dict.fromkeys(("data.test_people", "data.offset", "data.scale", "federation.people")),
    **dict.fromkeys(("federation.align_statistics", "federation.refit_readout")),
    **dict.fromkeys(("data.steady", "data.gravity")),
    "federation.split": "even",
    "data.validation_from": "share",
    "training.sparsity": 0.0,
    "augment.rotation": 0.0,
    "data.gain_control": False,
    "augment.upper_bands": 0.0,
    "augment.pauses": 0.0,
    "training.freeze_statistics": None,
    "privacy.isolate_samples": False,
}


def to_stored_table(config: Config, exclude: Any = None) -> Table:
    """Return a config as plain values. An added key is left out where its absence means the same."""
    table = config.model_dump(exclude_none=True, exclude=exclude)
    for key, original in ADDED_KEYS.items():
        section, name = key.split(".")
        if original is not None and table.get(section, {}).get(name) == original:
            del table[section][name]
    return table


def with_added_keys(table: Table) -> Table:
    """Return a stored run's table, with each key that it lacks set to behave as in release 1.0.0."""
    completed = dict(table)
    for key, original in ADDED_KEYS.items():
        section, name = key.split(".")
        # A section that is absent altogether, as [privacy] may be, stays so.
        if original is not None and isinstance(completed.get(section), dict):
            completed[section] = {name: original} | completed[section]
    return completed


def with_twin_classes(config: Config, classes: Sequence[str]) -> Config:
    """Return a stored run's config with its classes listed if two differ only in case, so that they stay apart."""
    if config.data.classes or len(set(map(caseless, classes))) == len(classes):
        return config
    return config.model_copy(update={"data": config.data.model_copy(update={"classes": list(classes)})})


def load_stored_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a run's config.toml, with these dotted keys changed."""
    origin = ConfigOrigin(str(path), with_added_keys(read_config_table(path)), overrides or {})
    return validate(Config, with_overrides(origin.own, origin.overrides), origin)


def was_written_by_a_run(path: Path) -> bool:
    """Tell a run's config.toml from a user's own: only a run's leaves no setting to a default."""
    written, config = flatten(with_added_keys(read_config_table(path))), load_stored_config(path)
    filled = config.for_duration(config.data.dt).model_dump(exclude_none=True, exclude={"clients"})
    return written.keys() >= flatten(filled).keys()


def changed_keys(began: Config, given: Config, exclude: Any = PATHS) -> dict[str, tuple[Any, Any]]:
    """Return each key that the user set to another value than the run began with, and both values."""
    stored = flatten(began.model_dump(exclude_none=True, exclude=exclude))
    asked = flatten(given.model_dump(exclude_unset=True, exclude_none=True, exclude=exclude))
    for key in (f"data.{name}" for name in PER_COLUMN):
        if len(asked.get(key, ())) == 1:  # a run stores one for each column
            asked[key] *= len(began.data.columns or [None])
    for client, found in zip(asked.get("clients", ()), stored.get("clients", ()), strict=False):
        if found.get("test_only"):  # which the run may have found from the data
            client.setdefault("test_only", True)
    if given.data.path and "clients" in stored:
        asked["clients"] = []
    return {key: (stored.get(key), value) for key, value in asked.items() if value != stored.get(key)}
