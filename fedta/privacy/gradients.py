"""Each sample's gradient of the weights, and their clipped sum (Abadi et al. 2016)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from fedta.data.batches import Batch
from fedta.kernels.fused_layer import Arrived
from fedta.kernels.linear import Received
from fedta.kernels.linear.rows import Rows
from fedta.kernels.per_sample import SampleGradients, per_sample
from fedta.model.layers import Block
from fedta.model.network import Network
from fedta.model.roles import Role
from fedta_hardware import Geometry

# A gradient is a product of two factors. If one were larger than this, the other's square could underflow, and the
# gradient would seem shorter than it is.
LARGEST = 1e10
Values = TypeVar("Values", Tensor, Received)


def sample_gradients(network: Network, batch: Batch, first: int = 0) -> list[SampleGradients]:
    """Return each sample's gradient, for each block that has learned weights. `first` is as in `Network.forward`."""
    assert not network.spec.batch_norm  # it would make each sample's gradient depend on the others
    with _only_first_weight(network):
        logits, _, flows = network(batch.counts, batch.lengths, first)
        blocks = zip(network.blocks[first:], flows, strict=True)
        learning = [(block, _listed(received), drive) for block, (received, drive) in blocks if block.synapses.learns]
        loss = cross_entropy(logits, batch.labels, reduction="sum")
        grads = torch.autograd.grad(loss, [drive for _, _, drive in learning])

    factors = [(block, received, grad) for (block, received, _), grad in zip(learning, grads, strict=True)]
    # A gradient that overflows counts as zero. Clipping cannot bound NaN, which would reveal its sample.
    usable = torch.stack([_in_range(part, grad) for _, received, grad in factors for part in (received, grad)]).all(0)
    if not usable.all():
        factors = [(block, _zeroed(sent, grad, usable), _zeroed(grad, grad, usable)) for block, sent, grad in factors]
    return [_of_block(*factor) for factor in factors]


def gradient_norms(gradients: list[SampleGradients]) -> Tensor:
    """Return the norm [batch] of each sample's gradient, over all blocks together."""
    return torch.stack([gradient.squares for gradient in gradients]).sum(0).sqrt()


def clipped_sum(network: Network, batch: Batch, limit: float, first: int = 0) -> list[Tensor]:
    """Clip each sample's gradient to the norm `limit`, over all blocks together, and return each block's sum."""
    gradients = sample_gradients(network, batch, first)
    factors = (limit / gradient_norms(gradients).clamp(min=limit)).nan_to_num(0)  # a norm may overflow too
    return [gradient.weighted_sum(factors) for gradient in gradients]


@contextmanager
def _only_first_weight(network: Network) -> Iterator[None]:
    """Let only the first weight require a gradient. Autograd then reaches every drive, and skips the others' sums."""
    first, before = (
        next(iter(network.parameters_of(Role.WEIGHT).values())),
        [p.requires_grad for p in network.parameters()],
    )
    for parameter in network.parameters():
        parameter.requires_grad_(parameter is first)
    try:
        yield
    finally:
        for parameter, required in zip(network.parameters(), before, strict=True):
            parameter.requires_grad_(required)


def _listed(received: Arrived) -> Received:
    return received if isinstance(received, Tensor) else received.listed()


def _in_range(values: Received, grad: Tensor) -> Tensor:
    """Mark the samples whose values are all finite and under `LARGEST`. `grad` gives the samples and time steps."""
    usable = torch.ones(len(grad), dtype=torch.bool, device=grad.device)
    if not isinstance(values, Tensor):
        in_range = np.abs(values.values) < LARGEST
        if not in_range.all():
            usable[_owners(values, grad)[~in_range]] = False
        return usable
    if values.is_sparse:  # only counts of events are sparse
        return usable
    rows = values.detach().flatten(1)
    return (rows.amax(1) < LARGEST) & (rows.amin(1) > -LARGEST)


def _zeroed(values: Values, grad: Tensor, usable: Tensor) -> Values:
    """Return the values with zeros for each sample that is not usable. A factor of zero would leave ∞ · 0."""
    if isinstance(values, Tensor):
        return values if values.is_sparse else values.detach().where(usable[:, None, None], 0)
    return values._replace(values=np.where(usable.numpy()[_owners(values, grad)], values.values, 0))


def _owners(events: Rows, grad: Tensor) -> np.ndarray:
    """Return the sample that each listed event belongs to."""
    return np.repeat(np.arange(len(grad)), np.diff(events.starts[:: grad.shape[1]]))


def _of_block(block: Block, received: Received, grad: Tensor) -> SampleGradients:
    synapses, scale = block.synapses, block.input_scale
    if synapses.geometry is None:
        squares, weighted_sum = per_sample(grad, received, synapses.inputs)
    else:
        assert isinstance(received, Tensor)
        squares, weighted_sum = _of_conv(synapses.geometry, received, grad)
    return SampleGradients(squares * scale**2, lambda factors: weighted_sum(factors * scale))


def _of_conv(geometry: Geometry, received: Tensor, grad: Tensor) -> SampleGradients:
    """Compute a convolution's per-sample gradients explicitly, which is cheap because a kernel is small."""
    (size, steps, _), (pad_y, pad_x) = grad.shape, geometry.padding
    images = pad(received.detach().to_dense().unflatten(2, geometry.input_shape), (pad_x, pad_x, pad_y, pad_y))
    for axis, kernel, stride in zip((3, 4), geometry.kernel, geometry.stride, strict=True):
        images = images.unfold(axis, kernel, stride)
    patches = images.permute(0, 2, 5, 6, 1, 3, 4).flatten(4).flatten(1, 3)  # [batch, tap, step·place]
    outputs = grad.reshape(size, steps, geometry.channels, -1).transpose(1, 2).flatten(2)
    gradients = (patches @ outputs.mT).unflatten(1, geometry.weight_shape[1:])
    return SampleGradients(gradients.square().flatten(1).sum(1), lambda factors: torch.tensordot(factors, gradients, 1))
