"""An integer network as SLAYER's CUBA blocks."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedta_hardware import Cuba, InputError, IntegerNetwork, Layer
from fedta_hardware.target import FORMATS
from fedta_sim.lava.install import find_lava

READOUT_SCALE = 1 << 12  # the readout has no threshold to take a scale from; this keeps its weights small


def import_slayer() -> ModuleType:
    """Import SLAYER, installing Lava first if need be."""
    folder = find_lava()
    if folder and str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        return import_module("lava.lib.dl.slayer")
    except ImportError:  # its object detection wants torchvision and OpenCV, and nothing else does
        name = "lava.lib.dl.slayer.object_detection"
        for partly_imported in [module for module in sys.modules if module.startswith("lava.lib.dl.slayer")]:
            del sys.modules[partly_imported]
        sys.modules[name] = ModuleType(name)
        return import_module("lava.lib.dl.slayer")


def slayer_blocks(network: IntegerNetwork) -> nn.Sequential:
    """Return SLAYER blocks that give the same spikes as the network.

    Each layer must have one threshold, and a delay must be the same for all synapses from one neuron of a dense layer.
    """
    first = network.layers[0].delay
    if first is not None and (first != first[0]).any():
        raise InputError(
            "this private network has a delay for each synapse, which SLAYER lacks. "
            'Use fedta.to_norse, or train with privacy.trains = "all".'
        )
    slayer, blocks = import_slayer(), list[Any]()
    with torch.random.fork_rng([]):
        if first is not None:
            blocks.append(_delay(slayer, first[0]))
        for layer, following in zip(network.layers, [*network.layers[1:], None], strict=True):
            if (
                layer.geometry is None
                and len(network.encoding.shape) == 3
                and (not blocks or len(blocks[-1].shape) > 1)
            ):
                blocks.append(slayer.block.cuba.Flatten())
                blocks[-1].shape = [layer.inputs]
            blocks.append(_block(slayer, layer, last=following is None))
            if following is not None and following.delay is not None:
                # netx keeps a delay with the layer that receives, and SLAYER with the one that sends.
                blocks[-1].delay = _delay(slayer, following.delay[0])
    return nn.Sequential(*blocks)


def _delay(slayer: ModuleType, steps: np.ndarray) -> Any:
    """Return the module that delays each channel by its number of time steps."""
    module = slayer.axon.Delay(max_delay=FORMATS.max_delay_steps)
    module.delay.data, module.init = _tensor(steps), True
    return module


def _block(slayer: ModuleType, layer: Layer, last: bool) -> Any:
    """Return the block for one layer, without the delays of its output."""
    assert isinstance(layer.neuron, Cuba)  # quantizing makes no other kind
    threshold = int(np.max(layer.neuron.threshold))
    scale = READOUT_SCALE if last else 1 << (threshold.bit_length() - 1)  # a power of two keeps float32 exact
    norm = partial(slayer.neuron.norm.MeanOnlyBatchNorm, layer.shape[0])
    settings = {"threshold": threshold / scale, "current_decay": 1, "voltage_decay": 1, "scale": scale, "norm": norm}
    cuba, geometry = slayer.block.cuba, layer.geometry
    if last:
        block = cuba.Affine(settings, layer.inputs, layer.outputs)
    elif geometry is None:
        block = cuba.Dense(settings, layer.inputs, layer.outputs, delay_shift=False)
    else:
        sizes = geometry.kernel, geometry.stride, geometry.padding, geometry.dilation, geometry.groups
        block = cuba.Conv(settings, geometry.input_shape[0], geometry.channels, *sizes, delay_shift=False)
    block.synapse.weight.data = _tensor(layer.weight / scale).view_as(block.synapse.weight)

    neuron = block.neuron
    neuron.shape, neuron.num_neurons = torch.Size(layer.shape), layer.outputs
    for parameter, decay in ((neuron.current_decay, "iDecay"), (neuron.voltage_decay, "vDecay")):
        values = _tensor(layer.neuron.fields[decay]).flatten()
        parameter.data = values.view(-1, 1, 1) if geometry and len(values) > 1 else values
    # SLAYER's own margin is lost to rounding at a large threshold, and a tie would then fire.
    neuron.threshold_eps = 0.5 / neuron.s_scale
    # A frozen mean is SLAYER's only bias. Its usual hook would round it to a weight's eight bits.
    neuron.norm.running_mean, neuron.norm.update = _tensor(-layer.bias / scale), False
    neuron.norm.pre_hook_fx = partial(_quantize_bias, scale)
    return block


def _quantize_bias(scale: int, bias: Tensor, descale: bool = False) -> Tensor:
    """Round a bias to the chip's format, and let its gradient pass straight through."""
    error = (bias * scale).round().clamp(-FORMATS.max_bias, FORMATS.max_bias) / scale - bias
    return (bias + error.detach()) * (scale if descale else 1)


def _tensor(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)
