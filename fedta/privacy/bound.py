"""The privacy paper's bound on how a gradient grows with the steps, and the clipping norm that follows from it."""

import torch

from fedta.model.network import Network
from fedta_hardware import InputError

THRESHOLD = 1.0


def stability(leak: float, surrogate_height: float) -> float:
    """`β = max(τ, |τ − V_th·C_surr|)`: the most that one step multiplies a voltage's gradient by."""
    return max(leak, abs(leak - THRESHOLD * surrogate_height))


def growth(beta: float, steps: int) -> float:
    """`(1 − βᵀ)/(1 − β)`, the bound of Theorem 1."""
    return (1 - beta**steps) / (1 - beta)


@torch.no_grad()
def stability_of(network: Network) -> tuple[float, float]:
    """The largest `β` of any layer, and the leak that has it. It reads nothing but the model."""
    height = network.config.model.surrogate_height
    return max((stability(leak, height), leak) for layer in network.layers for leak in layer.neuron.decay().tolist())


def amplification(network: Network, steps: int) -> float:
    """`C*/C_naive` of equation 5."""
    (beta, leak), height = stability_of(network), network.config.model.surrogate_height
    if beta >= 1:
        raise InputError(
            f"the temporal bound needs β < 1, and β = max(τ, |τ − V_th·C_surr|) = {beta:.4g} for τ = {leak:.4g} "
            f"and C_surr = {height:g}, so the gradient can grow without limit. "
            'Change model.time_constant or model.surrogate_height, or set privacy.clipping = "naive".'
        )
    return height * growth(beta, steps)


def clip_norm(network: Network, steps: int) -> float:
    """For samples of this many steps, at the network's own step."""
    config = network.config
    assert config.privacy is not None
    return config.privacy.clip_norm * (amplification(network, steps) if config.clipping == "temporal" else 1)
