"""The neuron models, and the table from which a config chooses one.

To add one, subclass `base.Neuron` in a new module and add a line to `NEURONS`.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from fedta.neurons.base import Neuron

RULES = ("none", "euler", "integral", "delta")
DIRECT = ("integral", "euler", "none")  # the rules for a neuron whose decay is trained directly
DELTA = ("delta", "none")  # the rules for a neuron that has a `log_step`


class NeuronEntry(NamedTuple):
    """A neuron's rules and defaults, kept apart from its class so that checking a config does not import torch."""

    location: "str | type[Neuron]"  # a built-in neuron gives "module:class"
    rules: tuple[str, ...]  # the adaptation rules that it supports; the first is the default
    # Defaults for the config's unset keys. The FedTA paper's neurons take the paper's values.
    readout: Literal["rate", "leaky"] = "leaky"
    decay: Literal["layer", "neuron"] = "neuron"
    delays: bool = False
    coarser_views: float = 0.0
    spiking: bool = True
    norm: Literal["per-resolution", "shared"] = "per-resolution"
    time_constant_percent: int = 2  # of a typical recording


DEFAULT_NEURON = "reset-free"
NEURONS = {
    "reset-free": NeuronEntry(
        "fedta.neurons.reset_free:ResetFree",
        DELTA,
        "rate",
        "layer",
        delays=True,
        coarser_views=0.4,
        norm="shared",
        time_constant_percent=4,
    ),
    "loihi": NeuronEntry("fedta.neurons.loihi:Loihi", DELTA, "rate", "layer", delays=True, coarser_views=0.4),
    "lif": NeuronEntry("fedta.neurons.lif:StandardLif", DIRECT),
    "delta-lif": NeuronEntry("fedta.neurons.lif:DeltaLif", DELTA),
    "dp-lif": NeuronEntry("fedta.neurons.dp_lif:DpLif", DELTA, "rate", "layer"),
    "ssm": NeuronEntry("fedta.neurons.ssm:StandardSsm", DIRECT, spiking=False),
    "delta-ssm": NeuronEntry("fedta.neurons.ssm:DeltaSsm", DELTA, spiking=False),
}


def neuron_class(name: str) -> "type[Neuron]":
    """Return the class of the neuron of this name."""
    location = NEURONS[name].location
    found: type[Neuron] = resolve_name(location) if isinstance(location, str) else location
    return found
