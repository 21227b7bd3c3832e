"""Neuron models. A new one is a subclass of `base.Neuron` in a module of its own, and a line in `NEURONS`."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fedta.neurons.base import Neuron


class NeuronEntry(NamedTuple):
    """What a config is checked against, without importing torch."""

    location: str  # "module:class"
    rules: tuple[str, ...]  # of adaptation; the first is the default


NEURONS = {
    "loihi": NeuronEntry("fedta.neurons.loihi:Loihi", ("delta", "none")),
}


def neuron_class(name: str) -> "type[Neuron]":
    module, attribute = NEURONS[name].location.split(":")
    found: type[Neuron] = getattr(import_module(module), attribute)
    return found
