"""`rotate` in plain PyTorch: the definition that its faster forms are tested against."""

import torch
from torch import Tensor

from fedta.kernels.moments.reference import step_mask


def rotate(
    counts: Tensor, lengths: Tensor, axes: Tensor, angles: Tensor, columns: Tensor, offsets: Tensor, units: Tensor
) -> Tensor:
    """Turn each sample clockwise by its angle [batch], about its axis [batch, 3] of any length. It has no gradient.

    `columns` lists the sensors' channels, three for each. A channel's count stands for `count·unit + offset`.
    """
    axis, angle = torch.nn.functional.normalize(axes[:, None], dim=2), angles[:, None, None]
    cross = torch.linalg.cross(torch.eye(3, device=counts.device)[None], axis)
    turn = angle.sin() * cross + (1 - angle.cos()) * cross @ cross  # Rodrigues's matrix, less the identity
    levels = counts.index_select(2, columns)
    vectors = (levels * units + offsets).view(len(counts), -1, 3)  # with the offsets, since gravity turns too
    change = (vectors @ turn).view_as(levels) / units * step_mask(lengths, counts.shape[1])[..., None]
    return counts.index_copy(2, columns, levels + change)
