"""The one config, as the server, the wire and a device each have it."""

from collections.abc import Sequence
from typing import Any

from fedta.config import Config
from fedta.config.load import validate
from fedta.config.sections import ClientConfig
from fedta.config.stored import to_stored_table, with_added_keys

# They deal one data set out to simulated clients.
SIMULATED = {"resolutions", "clients_each", "shard_sizes", "dirichlet", "only_client"}
NOT_SHARED = {"data": {"path"}, "clients": True, "federation": SIMULATED}


def shared_table(config: Config) -> dict[str, Any]:
    """What devices are told. It has no paths, and no client's name."""
    return to_stored_table(config, NOT_SHARED)


def with_clients(table: dict[str, Any], clients: Sequence[ClientConfig]) -> Config:
    tables = [client.model_dump(exclude_none=True) for client in clients]
    return validate(Config, with_added_keys(table) | {"clients": tables}, "the server's config")


def device_config(table: dict[str, Any], own: ClientConfig, budget: tuple[float, float] | None) -> Config:
    """A federation of this device alone. Its own `budget` replaces the server's, and so does real noise."""
    config = with_clients(table, [own])
    table = shared_table(config)
    table["federation"]["server_resolution"] = config.client_resolutions[0]
    if budget:
        table["privacy"] |= {"epsilon": budget[0], "delta": budget[1], "repeatable": False}
        table["data"]["validation"] = 0.0
    return with_clients(table, [own])
