"""Aggregators, which make the next global model from sums over the clients.

To add one, write a subclass of `base.Aggregator` in a module of its own, and add a line to `AGGREGATORS`. The config
key `federation.aggregator` then takes its name, in one process and under `fedta serve`. So does `FedTA`, the
Flower strategy.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedta.federation.aggregators.base import Aggregator

# Classes are named and not imported, so that a config is checked without loading torch.
AGGREGATORS = {
    "fedavg": "fedta.federation.aggregators.fedavg:FedAvg",
    "fedexp": "fedta.federation.aggregators.fedexp:FedExP",
}


def make_aggregator(name: str) -> "Aggregator":
    """Return the aggregator of this name."""
    aggregator: Aggregator = resolve_name(AGGREGATORS[name])()
    return aggregator
