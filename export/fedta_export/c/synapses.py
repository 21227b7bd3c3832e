"""Laying out a layer's weights for the runtime: as a conv, or else packed or sparsely, whichever is smaller."""

import numpy as np
from scipy import sparse

from fedta_export.c.part import Field, Table
from fedta_export.c.record import Record
from fedta_hardware import Geometry
from fedta_hardware.neurons.base import Integers

BLOCK = 16  # the neurons whose sums fedta_dense.h keeps in registers
LARGEST_HALF = (1 << 15) - 1  # of a 16-bit sum, and of a source in the queue
LARGEST_PACKED = 256  # the size of a weight, so that a full queue of spikes keeps every sum in 16 bits
SMALL_LAYER = 1024  # weights
SHORT_QUEUE, LONG_QUEUE = 16, 64  # a longer one takes more RAM, and unpacks its sums less often


def matrix_synapses(name: str, owner: str, weight: Integers, has_values: bool) -> Record:
    """Return the synapses for weights [out, in], in the layout with the least flash.

    The exception is a small layer for a sensor's values. Those are seldom silent, so it takes the quickest layout.
    """
    outputs, inputs = weight.shape
    if inputs <= LARGEST_HALF and np.ptp(weight) < 256 and np.abs(weight).max() <= LARGEST_PACKED:
        if has_values and weight.size <= SMALL_LAYER:
            return _packed(name, owner, weight, 16)
        whole = _packed(name, owner, weight, next(bits for bits in (2, 4, 8) if np.ptp(weight) < 1 << bits))
    else:  # the ninth bit of a network that SLAYER did not quantize, or very many inputs
        whole = conv_synapses(name, owner, weight[..., None, None], Geometry((inputs, 1, 1), outputs, (1, 1)))
    pruned = sparse_synapses(name, owner, sparse.csr_array(weight.T))
    return min(whole, pruned, key=lambda record: record.part.flash_bytes)


def delayed_synapses(name: str, owner: str, weight: Integers, delay: Integers) -> Record:
    """Return synapses that each have their own delay. Their sources are the inputs of each age, [delay, in]."""
    (outputs, inputs), (target, source) = weight.shape, np.nonzero(weight)
    places = delay[target, source].astype(np.int64) * inputs + source, target
    shape = (int(delay.max()) + 1) * inputs, outputs
    return sparse_synapses(name, owner, sparse.csr_array((weight[target, source], places), shape=shape))


def sparse_synapses(name: str, owner: str, matrix: sparse.csr_array) -> Record:
    """Return the synapses of a matrix [source, out]."""
    record = Record("sparse", name, owner)
    record.add_table("starts", matrix.indptr)
    record.add_table("targets", matrix.indices if matrix.nnz else 0)
    record.add_table("weights", matrix.data if matrix.nnz else 0)
    return record


def conv_synapses(name: str, owner: str, weight: Integers, geometry: Geometry) -> Record:
    """Return the synapses of a conv or pool layer, with all that one input channel reaches side by side."""
    record = Record("conv", name, owner)
    sizes = geometry.input_shape[1:], geometry.shape[1:], geometry.kernel
    axes = zip(*sizes, geometry.stride, geometry.padding, geometry.dilation, strict=True)
    for axis, numbers in zip("yx", axes, strict=True):
        record.members[axis] = "{" + ", ".join(map(str, numbers)) + "}"
    by_group = weight.reshape(geometry.groups, -1, *weight.shape[1:])
    record.members |= {"group_inputs": by_group.shape[2], "group_outputs": by_group.shape[1]}
    record.add_table("weights", np.moveaxis(by_group, 1, -1))
    return record


def _packed(name: str, owner: str, weight: Integers, bits: int) -> Record:
    """Return dense synapses with weights of 2, 4, 8 or 16 bits, as fedta_dense.h describes them."""
    (outputs, inputs), lowest = weight.shape, 0 if bits == 16 else int(weight.min())
    stored = weight.T.astype(np.int64) - lowest
    blocks = [_block_words(stored[:, first : first + BLOCK], bits).ravel() for first in range(0, outputs, BLOCK)]
    table = Table.of(f"{name}_{owner}_weights", np.concatenate(blocks), "uint32_t")
    capacity = SHORT_QUEUE if inputs <= LONG_QUEUE else LONG_QUEUE

    record = Record("dense", name, owner, tables=[table])
    record.members |= {"sources": inputs, "outputs": outputs, "bits": bits, "lowest": lowest, "weights": table.name}
    record.members |= {"most_load": LARGEST_HALF // max(int(np.abs(weight).max()), 1), "capacity": capacity}
    record.point_to("queue", Field("net_queue", "int16_t", 2 * capacity + 1))
    record.point_to("queued", Field("net_queued", "uint32_t"))
    record.point_to("load", Field("net_load", "uint32_t"))
    return record


def _block_words(stored: np.ndarray, bits: int) -> np.ndarray:
    """Return one block's weights [in, neuron] as words [in, word]. Each of a quad's four neurons has its own byte."""
    quads = -(-stored.shape[1] // 4)
    words = np.zeros((len(stored), -(-quads * bits // 8)), np.int64)
    for neuron, weights in enumerate(stored.T):
        word, offset = divmod(neuron // 4 * bits, 8)
        words[:, word] += weights << (8 * (neuron % 4) + offset)
        if bits == 16 and neuron % 2:
            words[:, word + 1] += weights << (8 * (neuron % 4 - 1))
    return words.astype(np.uint32)
