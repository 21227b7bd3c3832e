"""Converting a run's config between its forms on the server, on the wire and on a device."""

from collections.abc import Sequence
from typing import Any

from fedta.config import Config
from fedta.config.load import Table, validate
from fedta.config.sections import ClientConfig
from fedta.encoders.choice import is_surveyed
from fedta.readers.column_patterns import stand_for
from fedta.runs.migrate import stored_config
from fedta_hardware import InputError

# These keys split one data set among simulated clients, and mean nothing to a device.
SIMULATED = {"resolutions", "split", "people", "clients_each", "shard_sizes", "dirichlet", "only_client"}
NOT_SHARED: dict[str, Any] = {"data": {"path"}, "clients": True, "federation": SIMULATED}
# The keys of [data] that treat finished samples one by one, so that a server learns nothing by varying them.
FOR_EACH_SAMPLE = ("source", "dt", "duration", "encoder")
# The keys of [data] that make the network's input, on which a device's own config must agree with the server's.
INPUT_KEYS = ("source", "window", "before", "duration", "shape", "columns", "threshold", "scale", "offset")
# Those that a private run estimates, where they are unset. Each treats the samples one by one, whatever its value.
ESTIMATED = ("duration", "threshold", "scale", "offset")


def shared_table(config: Config) -> Table:
    """Return the part of a config that is sent to devices. It has no paths and no clients' names."""
    table = config.model_dump(exclude_none=True, exclude=NOT_SHARED)
    if config.trains:  # which follows from the keys that are unset, and a table states all
        table["privacy"]["trains"] = config.trains
        table["privacy"]["unit"] = config.unit
    return table


def with_clients(table: Table, clients: Sequence[ClientConfig]) -> Config:
    """Build a config from a shared table and these clients."""
    tables = [client.model_dump(exclude_none=True) for client in clients]
    return stored_config(table | {"clients": tables}, "the server's config")


def device_config(table: Table, client: ClientConfig, budget: tuple[float, float] | None, own: Config | None) -> Config:
    """Return the config of a federation that has only this device.

    A `budget` of ε and δ replaces the server's, and turns off all with which the server could undo the privacy. The
    data are then read by the device's `own` config or, without one, as finished samples. A server that chose the
    files, labels or windows could count any part of the data, and decide what ε protects.
    """
    asked = with_clients(table, [client])
    table = shared_table(asked)
    table["federation"]["server_resolution"] = asked.client_resolutions[0]
    if budget:
        table["privacy"] |= {"epsilon": budget[0], "delta": budget[1], "repeatable": False, "isolate_samples": True}
        if own:
            table["data"] = shared_table(own)["data"] | _left_to_the_run(own, table["data"])
            _check_same_input(with_clients(table, [client]), asked)
            if own.privacy and own.privacy.unit not in (None, asked.unit):
                raise InputError(f"privacy.unit is {own.unit!r} in its own config, and {asked.unit!r} in the server's")
        else:
            table["data"] = {key: value for key, value in table["data"].items() if key in FOR_EACH_SAMPLE}
        table["data"]["validation"] = 0.0
    return with_clients(table, [client])


def own_config(table: Table, client: ClientConfig, budget: tuple[float, float], origin: str) -> Config:
    """Check the [data] section and the privacy.unit of a device with its own budget. `origin` names their config."""
    sections = {name: table.get(name, {}) for name in ("data", "privacy", "federation")}
    for name, section in sections.items():
        if not isinstance(section, dict):
            raise InputError(f"{origin}: {name} must be a section, [{name}]")
    data = {key: value for key, value in sections["data"].items() if key not in ("path", "validation")}
    privacy: Table = {"epsilon": budget[0], "delta": budget[1], "unit": sections["privacy"].get("unit")}
    if sections["federation"].get("split") == "person" and sections["privacy"].get("trains") != "all":
        privacy["unit"] = privacy["unit"] or "person"
    clients = [client.model_dump(exclude_none=True)]
    return validate(Config, {"data": data, "privacy": privacy, "clients": clients}, origin)


def _left_to_the_run(own: Config, asked: Table) -> Table:
    """Return the keys of the server's [data] that a device with its own config takes over."""
    keys = [key for key in ESTIMATED if getattr(own.data, key) is None]
    if not own.encoder.missing:  # so an unset offset means none
        keys = [key for key in keys if key == "duration"]
    elif is_surveyed(own.encoder):  # whichever bands the server asks for, they treat the samples one by one
        keys += ["encoder_settings"] if own.data.encoder else ["encoder_settings", "encoder"]
    if own.data.window:
        keys = [key for key in keys if key != "duration"]
    if not own.data.units:  # a conversion treats the samples one by one too
        keys.append("units")
    return {key: asked[key] for key in ("dt", *keys) if key in asked}


def _check_same_input(own: Config, asked: Config) -> None:
    """Refuse a server whose network expects another input than the device's own config makes."""
    ours, theirs = _input_settings(own), _input_settings(asked)
    for key, value in ours.items():
        if key in ("columns", "shape") and theirs[key] == "unset":  # the server has yet to learn it from the devices
            continue
        if key == "columns" and len(value) > len(theirs[key]) and stand_for(theirs[key], value):  # it has patterns
            continue
        if value != theirs[key]:
            raise InputError(f"data.{key} is {value!r} in its own config, and {theirs[key]!r} in the server's")


def _input_settings(config: Config) -> dict[str, Any]:
    data, encoder = config.data.model_dump(), config.encoder
    settings = encoder.stored().settings  # in which a default is filled in
    data |= {key: settings[field] for key, field in encoder.keys.items()} | {"encoder": encoder.kind}
    return {key: data[key] or "unset" for key in (*INPUT_KEYS, "encoder", "encoder_settings")}
