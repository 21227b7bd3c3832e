"""What other projects make of an integer network: NeuroBench's operations, and SANA-FE's energy."""

from collections import Counter

import numpy as np
import torch

from fedta.interop.slayer import slayer_blocks
from fedta_hardware.target import LOIHI_2


def slayer_input(network, frames):
    """Return samples of one length as SLAYER takes them, [batch, ..., time]."""
    return torch.from_numpy(frames.padded(np.float32)).movedim(1, -1).unflatten(1, network.encoding.shape).contiguous()


def neurobench_operations(network, frames):
    """Count synaptic operations with NeuroBench's hooks on SLAYER, so that none of our simulator takes part."""
    from neurobench.metrics.workload import SynapticOperations
    from neurobench.models import TorchModel

    model, counts = TorchModel(slayer_blocks(network)), slayer_input(network, frames)
    for synapses in model.connection_layers():
        synapses.pre_hook_fx = (
            None  # the weights are on the grid, and it would clip the ones that NeuroBench counts with
        )
    model.register_hooks()
    with torch.no_grad():
        found = SynapticOperations()(model, model(counts), (counts,))
    return found["Effective_ACs"] + found["Effective_MACs"]


def sanafe_joules(network, placement, sample):
    """SANA-FE's energy by kind for one sample [step, channel], with its own neurons on our placement.

    Its delays end at 5 steps, so it runs one layer at a time, each fed with the delayed spikes that it gave for
    the layer before. Its input neurons send one spike a step and cost nothing, so a count takes several.
    """
    joules, senders = Counter(), np.arange(network.inputs) % LOIHI_2.cores_per_tile
    for layer, cores in zip(network.layers, placement.cores, strict=True):
        if layer.delay is not None:
            source = np.arange(len(sample))[:, None] - layer.delay[0]
            sample = np.take_along_axis(sample, source.clip(0), axis=0) * (source >= 0)
        found, sample = _sanafe_layer(layer, senders, cores, sample)
        energy = found["energy"]
        joules.update(
            total=energy["total"], synapse=energy["synapse"], neuron=energy["soma"], message=energy["network"]
        )
        senders = cores
    return joules


def _sanafe_layer(layer, sender_cores, cores, sample):
    import sanafe

    architecture, snn, used = sanafe.load_loihi(), sanafe.Network(), Counter()

    def core(number):
        return architecture.tiles[number // LOIHI_2.cores_per_tile].cores[number % LOIHI_2.cores_per_tile]

    channels = np.repeat(np.arange(layer.inputs), sample.max(axis=0))
    levels = np.arange(len(channels)) - np.searchsorted(channels, channels)
    inputs = snn.create_neuron_group("in", len(channels))
    for neuron, channel, level in zip(inputs, channels, levels, strict=True):
        number = sender_cores[channel]
        spikes = (sample[:, channel] > level).astype(int).tolist()
        neuron.set_attributes(soma_hw_name=f"loihi_inputs[{used[number]}]", model_attributes={"spikes": spikes})
        neuron.map_to_core(core(number))
        used[number] += 1

    neurons = snn.create_neuron_group("out", layer.outputs, log_spikes=True)
    fields = layer.parameters.tolist()
    for neuron, number, current, voltage, threshold, bias in zip(neurons, cores, *fields, strict=True):
        decays = {"input_decay": 1 - current / 4096, "leak_decay": 1 - voltage / 4096}
        attributes = {"threshold": float(threshold), "bias": float(bias), "reset": 0.0, "reset_mode": "hard", **decays}
        neuron.set_attributes(soma_hw_name="loihi_lif", model_attributes=attributes)
        neuron.map_to_core(core(number))
    synapses = layer.synapses[channels].tocoo()
    pairs = list(zip(synapses.row.tolist(), synapses.col.tolist(), strict=True))
    inputs.connect_neurons_sparse(neurons, {"weight": synapses.data.astype(float).tolist()}, pairs)

    chip = sanafe.SpikingChip(architecture)
    chip.load(snn)
    found = chip.sim(len(sample) + 1, timing_model="simple", processing_threads=1, spike_trace=True)
    fired = np.zeros((len(sample) + 1, layer.outputs), int)
    for step, addresses in enumerate(found["spike_trace"]):
        fired[step, [address.neuron_offset for address in addresses if address.group_name == "out"]] = 1
    return found, fired[1:]  # a connection takes one step
