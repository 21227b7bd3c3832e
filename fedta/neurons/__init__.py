"""Neuron models. A new one is a subclass of `base.Neuron` in a module of its own, and a line in `NEURONS`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from fedta.neurons.base import Neuron

RULES = ("none", "euler", "integral", "delta")
DIRECT, DELTA = ("integral", "euler", "none"), ("delta", "none")


class NeuronEntry(NamedTuple):
    """What a config is checked against, without importing torch."""

    location: "str | type[Neuron]"  # ours are "module:class"
    rules: tuple[str, ...]  # of adaptation; the first is the default
    # What an unset key of the config means. The paper's neurons keep to the paper.
    readout: Literal["rate", "leaky"] = "leaky"
    decay: Literal["layer", "neuron"] = "neuron"
    delays: bool = False
    coarser_views: float = 0.0
    spiking: bool = True


NEURONS = {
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
