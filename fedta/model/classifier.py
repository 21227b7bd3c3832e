"""The float network as the Python API hands it to users."""

import torch
from torch import Tensor, nn

from fedta.kernels.moments.reference import step_mask
from fedta.model.network import Network
from fedta_hardware import InputError


class Classifier(nn.Module):
    """A trained network behind a plain interface, which checks its input and returns only the logits."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._network = network

    def forward(self, counts: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return logits [batch, class] for counts [batch, time, ...].

        `lengths` [batch] gives each sample's number of time steps, and later steps are ignored as padding.
        """
        channels = self._network.layers[0].synapses.inputs
        if counts.ndim < 3 or counts.shape[2:].numel() != channels:
            raise InputError(
                f"counts must be [batch, time, ...] with {channels} channels, and are {list(counts.shape)}"
            )
        counts, steps = counts.flatten(2).float(), counts.shape[1]
        lengths = torch.full((len(counts),), steps) if lengths is None else lengths.clamp(1, steps)
        lengths = lengths.to(counts.device, torch.int64)
        recorded = step_mask(lengths, steps)
        logits: Tensor = self._network((counts * recorded[..., None]).contiguous(), lengths).logits
        return logits
