"""`lif_scan` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor

HARD_RESET, SOFT_RESET, NO_SPIKES = 0, 1, 2


def spike(voltage: Tensor, height: float = 1) -> Tensor:
    """Return 1 where `v > 1`, else 0. Its surrogate gradient is a boxcar: `height` where `|v − 1| ≤ 0.5`."""
    near = (voltage - 1).abs() <= 0.5
    return torch.add((voltage > 1).to(voltage.dtype), (voltage - voltage.detach()) * near, alpha=height)


def leaky_input(alpha: Tensor, scale: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gain and the bias with which `lif_scan` takes in `(1 − α)·(scale·drive + shift)`."""
    return (1 - alpha) * scale, (1 - alpha) * shift


def lif_scan(drive: Tensor, alpha: Tensor, gain: Tensor, bias: Tensor, mode: int) -> Tensor:
    """Run `v[t] = α·r[t−1] + gain·drive[t] + bias` from rest, with spikes `s[t] = v[t] > 1`, in one of three modes.

    HARD_RESET  `r = v·(1 − s)`, with no gradient through the reset. Returns `s`.
    SOFT_RESET  `r = v − s`. Returns `s`.
    NO_SPIKES   `r = v`. Returns `v`.

    `drive` and the result are [batch, time, neuron], and the rest [neuron].
    """
    rest = torch.zeros_like(drive[:, 0])
    outputs = []
    for step in drive.unbind(1):
        voltage = alpha * rest + (gain * step + bias)
        if mode == NO_SPIKES:
            output = rest = voltage
        else:
            output = spike(voltage)
            rest = voltage * (1 - output.detach()) if mode == HARD_RESET else voltage - output
        outputs.append(output)
    return torch.stack(outputs, dim=1)
