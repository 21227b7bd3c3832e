"""The privacy paper's bound on how a gradient grows with the time steps, and the clipping norm that it gives."""

import torch

from fedta.model.network import Network
from fedta_hardware import InputError

THRESHOLD = 1.0


def stability(leak: float, surrogate_height: float) -> float:
    """Return `β = max(τ, |τ − V_th·C_surr|)`, the most by which one time step multiplies a voltage's gradient."""
    return max(leak, abs(leak - THRESHOLD * surrogate_height))


def growth(beta: float, steps: int) -> float:
    """Return `(1 − βᵀ)/(1 − β)`, the bound of Theorem 1 for `T` time steps."""
    return (1 - beta**steps) / (1 - beta)


@torch.no_grad()
def stability_of(network: Network, height: float) -> tuple[float, float]:
    """Return the largest `β` in a network, and the decay `τ` that gives it. It reads no data, so it costs no ε."""
    return max((stability(leak, height), leak) for layer in network.layers for leak in layer.neuron.decay().tolist())


def amplification(network: Network, height: float, steps: int) -> float:
    """Return `C*/C_naive` (equation 5), the factor by which temporal clipping widens the clipping norm."""
    beta, leak = stability_of(network, height)
    if beta >= 1:
        raise InputError(
            f"the temporal bound needs β < 1, and β = max(τ, |τ − V_th·C_surr|) = {beta:.4g} for τ = {leak:.4g} "
            f"and C_surr = {height:g}, so the gradient can grow without limit. "
            'Change model.time_constant or model.surrogate_height, or set privacy.clipping = "naive".'
        )
    return height * growth(beta, steps)
