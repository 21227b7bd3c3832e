"""`axon` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from fedta.support.seeds import thread_generator


def dropout_draws(output: Tensor, held: bool) -> Tensor:
    """Draw a number from 0 to 1 for each value or, if `held`, for each sample and neuron. The lowest are dropped."""
    batch, steps, size = output.shape
    return torch.rand(batch, 1 if held else steps, size, device=output.device, generator=thread_generator())


def axon(output: Tensor, delay: Tensor | None, dropout: float, held: bool = False) -> Tensor:
    """Return `sent[t] = output[t − round(delay)]` after dropout. `output` is [batch, time, neuron], `delay` in steps.

    If dropout is `held`, it silences a neuron for a whole sample, and so does not depend on the time step.
    The delay's gradient takes `d sent[t] / d delay` to be `(sent[t−1] − sent[t+1]) / 2`.
    """
    if dropout:
        output = output.where(dropout_draws(output, held) >= dropout, 0) / (1 - dropout)
    if delay is None:
        return output
    source = torch.arange(output.shape[1], device=output.device)[:, None] - delay.detach().round().long()
    sent = output.gather(1, source.clamp(min=0).expand_as(output)) * (source >= 0)
    if not (delay.requires_grad and torch.is_grad_enabled()):
        return sent
    padded = pad(sent.detach(), (0, 0, 1, 1))
    return sent + (delay - delay.detach()) * (padded[:, :-2] - padded[:, 2:]) / 2
