"""fedta's neurons and adaptation rules, for use in any PyTorch model. docs/python.md has examples."""

from typing import TypeVar

import torch
from torch import nn

from fedta.kernels.lif.reference import spike
from fedta.neurons import NEURONS, RULES, NeuronEntry
from fedta.neurons.adaptation import delta, euler, integral
from fedta.neurons.base import Neuron
from fedta.neurons.lif import DeltaLif, StandardLif
from fedta.neurons.loihi import Loihi
from fedta.neurons.reset_free import ResetFree
from fedta.neurons.ssm import DeltaSsm, StandardSsm
from fedta_hardware import InputError

__all__ = [
    "DeltaLif",
    "DeltaSsm",
    "Loihi",
    "Neuron",
    "ResetFree",
    "StandardLif",
    "StandardSsm",
    "adapt",
    "delta",
    "euler",
    "integral",
    "register_neuron",
    "spike",
]

Model = TypeVar("Model", bound=nn.Module)


@torch.no_grad()
def adapt(model: Model, ratio: float, rule: str | None = None) -> Model:
    """Adapt every neuron in `model`, in place, to a time step `ratio` times as long, and return the model.

    Without `rule`, each neuron uses its default rule.
    """
    if not 0 < ratio < float("inf"):
        raise InputError(f"the ratio of two steps must be a positive number, and is {ratio}")
    neurons = [module for module in model.modules() if isinstance(module, Neuron)]
    for neuron in neurons:
        if rule not in (None, *neuron.rules):
            raise InputError(f"{type(neuron).__name__} has the rules {', '.join(neuron.rules)}, and not {rule}")
    for neuron in neurons:
        if (chosen_rule := rule or neuron.rules[0]) != "none":
            neuron.load_state_dict(neuron.adapt(neuron.state_dict(), chosen_rule, ratio))
    return model


def register_neuron(name: str, neuron: type[Neuron], *, spiking: bool = True) -> None:
    """Let a config choose this class as `model.neuron`, in this process. Only a spiking neuron is exported."""
    if name in NEURONS and isinstance(NEURONS[name].location, str):
        raise InputError(f"{name} is one of fedta's own neurons. Choose another name.")
    if not (neuron.rules and set(neuron.rules) <= set(RULES)):
        raise InputError(f"{neuron.__name__}.rules must be some of {', '.join(RULES)}")
    if spiking and neuron.decay is Neuron.decay:
        raise InputError(f"{neuron.__name__} needs a method decay() to be exported. Or pass spiking=False.")
    NEURONS[name] = NeuronEntry(neuron, tuple(dict.fromkeys((*neuron.rules, "none"))), "rate", "layer", spiking=spiking)
