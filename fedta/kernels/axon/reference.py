"""The definition that the fast kernel is tested against."""

import torch
from torch import Tensor


def axon(output: Tensor, delay: Tensor | None, dropout: float) -> Tensor:
    """`sent[t] = output[t − delay]` after dropout. `output` is [batch, time, neuron], `delay` whole steps."""
    if dropout:
        output = torch.nn.functional.dropout(output, dropout)
    if delay is None:
        return output
    source = torch.arange(output.shape[1], device=output.device)[:, None] - delay
    return output.gather(1, source.clamp(min=0).expand_as(output)) * (source >= 0)
