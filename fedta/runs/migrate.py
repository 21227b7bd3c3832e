"""Reading the runs that earlier releases stored, so that they open, resume and give the same networks.

Settings are brought up to date here. A record that an earlier release did not write cannot be made up, and is None:

- 1.0.0: a model file's checksum and temperature; in results.json the verdict, the effective samples and the hashes
  of the netx files, for want of which the verdict is "unproven"; and fingerprints.npz.
- 1.1.0: the marks and people in fingerprints.npz. `recorded_or_found` takes what that file lacks from the data.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from fedta.config.load import ConfigOrigin, Table, validate, with_overrides
from fedta.config.schema import Config
from fedta.data.spelling import caseless

# Each key that release 1.0.0 lacks, with the value that behaves as that release did. A run stores all its other
# keys, so a default may change freely, but a new key needs a line here.
ADDED_KEYS: dict[str, Any] = {
    "federation.aggregator": "fedavg",
    **dict.fromkeys(("data.skip_lines", "data.header", "data.time_column", "data.column_names")),
    **dict.fromkeys(("data.files", "data.label_column", "data.intervals", "data.window", "data.hop")),
    **dict.fromkeys(("data.test_people", "data.offset", "data.scale", "federation.people")),
    **dict.fromkeys(("federation.align_statistics", "federation.refit_readout")),
    **dict.fromkeys(("data.steady", "data.gravity", "data.encoder_settings")),
    **dict.fromkeys(("model.input_mean", "model.input_limits", "model.input_limits_dt", "privacy.unclear")),
    **dict.fromkeys(("data.before", "data.labels", "data.leave_out")),
    "model.input_delay": None,
    "model.receptive_field": 1.0,
    "model.channel_delay": "0ms",
    **dict.fromkeys(("export.flash_bytes", "export.ram_bytes", "export.instructions_per_second")),
    **dict.fromkeys(("export.energy", "export.size")),
    **dict.fromkeys(("data.sheet", "data.units")),
    **dict.fromkeys(("data.person_column", "data.trial_column", "data.channel_column"), "none"),
    "federation.split": "even",
    "data.validation_from": "share",
    "training.sparsity": 0.0,
    "training.label_smoothing": None,
    "training.class_weights": {},
    "augment.rotation": 0.0,
    "augment.swap_waves": None,
    "data.check_signals": False,
    "data.gain_control": False,
    "data.integer_audio": False,
    "data.integer_signals": False,
    "augment.upper_bands": 0.0,
    "augment.pauses": 0.0,
    "training.freeze_statistics": None,
    "privacy.isolate_samples": False,
    "privacy.trains": "all",
    "privacy.unit": "sample",
    "federation.secure_aggregation": False,
}
# The defaults of release 1.0.0 that have changed since. A sweep names its runs by how they differ from these, since a
# private run under a new name would spend its budget again.
FIRST_DEFAULTS = {"model.neuron": "loihi", "federation.norm": "per-resolution", "federation.aggregator": "fedavg"}


def stored_config(table: Table, name: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Check the config that a run of any release stored, with these dotted keys changed. Messages call it `name`."""
    origin = ConfigOrigin(name, upgraded(table), overrides or {}, stored=True)
    return validate(Config, with_overrides(origin.own, origin.overrides) if overrides else origin.own, origin)


def upgraded(table: Table) -> Table:
    """Return a stored run's table, with each key that it lacks set to behave as in the release that wrote it."""
    table = deepcopy(table)
    for key, original in ADDED_KEYS.items():
        section, name = key.split(".")
        # A section that is absent altogether, as [privacy] may be, stays so.
        if original is not None and isinstance(table.get(section), dict):
            table[section].setdefault(name, original)
    with suppress(AttributeError, KeyError, TypeError):  # `validate` names what is wrong with a damaged table
        if _implied_delta(table):
            table["data"].setdefault("encoder", "delta")
    return table


def _implied_delta(table: Table) -> bool:
    """Tell whether a run on signals has a setting for events, which selected the delta encoder until release 1.1.0."""
    data = table["data"]
    if data["source"] != "signals" or "scale" in data:
        return False
    has_frames = any(client.get("path", "").lower().endswith(".npz") for client in table.get("clients", ()))
    return bool(has_frames or len(data.get("shape", ())) > 1 or table["augment"]["noise_hz"])


def predates(key: str, value: Any) -> bool:
    """Tell whether a stored run may have this value only because its release lacked the key."""
    return key in ADDED_KEYS and value == ADDED_KEYS[key]


def with_twin_classes(config: Config, classes: Sequence[str]) -> Config:
    """Return a stored run's config with its classes listed if two differ only in case, so that they stay apart."""
    if config.data.classes or len(set(map(caseless, classes))) == len(classes):
        return config
    return config.changed("data", classes=list(classes))
