"""The connections between layers."""

import torch
from torch import Tensor, nn

from fedta.kernels.linear import linear


class Dense(nn.Module):
    """The weight is [in, out], so that an event reads one run of memory."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.inputs, self.outputs, self.connections = inputs, outputs, inputs * outputs
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))

    def forward(self, received: Tensor) -> Tensor:
        drive: Tensor = linear(received, self.weight)
        return drive
