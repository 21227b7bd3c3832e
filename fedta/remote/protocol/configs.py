"""Converting a run's config between its forms on the server, on the wire and on a device."""

from collections.abc import Sequence
from typing import Any

from fedta.config import Config
from fedta.config.load import validate
from fedta.config.sections import ClientConfig
from fedta.config.stored import to_stored_table, with_added_keys

# These keys split one data set among simulated clients, and mean nothing to a device.
SIMULATED = {"resolutions", "split", "people", "clients_each", "shard_sizes", "dirichlet", "only_client"}
NOT_SHARED = {"data": {"path"}, "clients": True, "federation": SIMULATED}


def shared_table(config: Config) -> dict[str, Any]:
    """Return the part of a config that is sent to devices. It has no paths and no clients' names."""
    return to_stored_table(config, NOT_SHARED)


def with_clients(table: dict[str, Any], clients: Sequence[ClientConfig]) -> Config:
    """Build a config from a shared table and these clients."""
    tables = [client.model_dump(exclude_none=True) for client in clients]
    return validate(Config, with_added_keys(table) | {"clients": tables}, "the server's config")


def device_config(table: dict[str, Any], client: ClientConfig, budget: tuple[float, float] | None) -> Config:
    """Return the config of a federation that has only this device.

    A `budget` of ε and δ replaces the server's. It also turns off repeatable noise and validation, with which the
    server could undo the privacy.
    """
    config = with_clients(table, [client])
    table = shared_table(config)
    table["federation"]["server_resolution"] = config.client_resolutions[0]
    if budget:
        table["privacy"] |= {"epsilon": budget[0], "delta": budget[1], "repeatable": False}
        table["data"]["validation"] = 0.0
    return with_clients(table, [client])
