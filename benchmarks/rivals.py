"""One training step in fedta and in its peers, all in float32 with fused AdamW.

Each peer gets the layout that is fastest for it: one product for all steps of a layer, then its neurons. Only fedta
augments its batch, and only fedta and SLAYER have delays.
"""

from functools import partial
from itertools import pairwise
from math import prod

import torch
from torch import nn

from fedta.config import load_config
from fedta.config.specs import network_spec, training_spec
from fedta.data.batches import Batch
from fedta.interop.slayer import import_slayer
from fedta.model.network import Network
from fedta.support.threads import one_torch_thread
from fedta.training.trainer import Trainer

TAU_STEPS, DROPOUT = 2.5, 0.1
CAMERA = (2, 128, 128)


def fedta(sizes, device, neuron="reset-free"):
    settings = {"model.hidden": sizes[1:-1], "model.neuron": neuron, "model.dropout": DROPOUT}
    settings |= {"augment.time_mask": "150ms", "augment.channel_mask": 0.15}  # fixed, whatever the defaults are
    config, shape = (
        load_config("demo", settings).for_duration(10**9),
        CAMERA if sizes[0] == prod(CAMERA) else (sizes[0],),
    )
    trainer = Trainer(Network(network_spec(config, shape, sizes[-1])).to(device), training_spec(config))

    @one_torch_thread()  # as in a client's round
    def step(counts, labels):
        trainer.step(Batch(counts, torch.full_like(labels, counts.shape[1]), labels), 0.1)

    return lambda counts: counts, step


def _trained(model, device, order):
    """How to lay a batch out, which is not timed, and the step."""
    model, optimizers = model.to(device), []

    def step(counts, labels):
        nn.functional.cross_entropy(model(counts), labels).backward()
        if not optimizers:  # SLAYER's delays get their shape in the first pass
            optimizers.append(torch.optim.AdamW(model.parameters(), 1e-2, fused=True))
        optimizers[0].step()
        optimizers[0].zero_grad()

    return lambda counts: counts.to_dense().permute(order).contiguous(), step


class Layered(nn.Module):
    """Linear, batch norm, neurons [time, batch, neuron] and dropout; then fedta's readout."""

    def __init__(self, sizes, neurons, dropout=DROPOUT):
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(*pair, bias=False), nn.BatchNorm1d(pair[1])) for pair in pairwise(sizes)
        )
        self.neurons = nn.ModuleList(neurons() for _ in sizes[1:-1])

    def forward(self, x):
        for block, neurons in zip(self.blocks, self.neurons, strict=False):
            x = self.dropout(neurons(block(x.flatten(0, 1)).unflatten(0, x.shape[:2])))
        return self.blocks[-1](x.mean(0))


def layered(neurons, sizes, device):
    return _trained(Layered(sizes, neurons), device, (1, 0, 2))


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, voltage):
        ctx.save_for_backward(voltage)
        return (voltage > 1).float()

    @staticmethod
    def backward(ctx, grad):
        return grad * ((ctx.saved_tensors[0] - 1).abs() <= 0.5)


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_rate = nn.Parameter(-torch.tensor(TAU_STEPS).log())

    def forward(self, drive):
        alpha, rest, spikes = torch.exp(-self.log_rate.exp()), 0, []
        for step in ((1 - alpha) * drive).unbind(0):
            voltage = alpha * rest + step
            spikes.append(Spike.apply(voltage))
            rest = voltage * (1 - spikes[-1].detach())
        return torch.stack(spikes)


class SpikingJelly(nn.Module):
    """In its multi-step mode it picks its own back end: torch on a CPU, and CUDA or Triton on a GPU."""

    def __init__(self):
        from spikingjelly.activation_based import neuron, surrogate

        super().__init__()
        self.node = neuron.ParametricLIFNode(
            TAU_STEPS, surrogate_function=surrogate.ATan(), detach_reset=True, step_mode="m"
        )

    def forward(self, drive):
        self.node.reset()
        return self.node(drive)


class Stepped(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, drive):
        state, spikes = self.start(drive[0]), []
        for step in drive.unbind(0):
            spike, state = self.cell(step, state)
            spikes.append(spike)
        return torch.stack(spikes)


class SnnTorch(Stepped):
    def __init__(self):
        import snntorch

        # Its input has no gain of 1 − β, so the threshold takes that part.
        super().__init__(snntorch.Leaky(1 - 1 / TAU_STEPS, TAU_STEPS, learn_beta=True, reset_mechanism="zero"))

    def start(self, step):
        return torch.zeros_like(step)


class Norse(Stepped):
    """Its time constant is not trained."""

    def __init__(self, compiled=False):
        import norse.torch as norse

        cell = norse.LIFBoxCell(norse.LIFBoxParameters(tau_mem_inv=torch.tensor(1000 / TAU_STEPS)))
        super().__init__(torch.compile(cell) if compiled else cell)

    def start(self, step):
        import norse.torch as norse

        return norse.LIFBoxFeedForwardState(torch.zeros_like(step, requires_grad=True))


class MeanOverTime(nn.Module):
    def forward(self, voltage):
        return voltage.mean(-1)


def slayer(sizes, device):
    """As in its tutorials: weight norm and no batch norm. It also has a current stage, and quantizes."""
    library = import_slayer()
    neuron = {"threshold": 1.25, "current_decay": 0.25, "voltage_decay": 1 / TAU_STEPS, "requires_grad": True}
    hidden = [
        library.block.cuba.Dense(
            neuron | {"dropout": library.neuron.Dropout(DROPOUT)}, *pair, weight_norm=True, delay=index < len(sizes) - 3
        )
        for index, pair in enumerate(pairwise(sizes[:-1]))
    ]
    model = nn.Sequential(*hidden, library.block.cuba.Affine(neuron, *sizes[-2:]), MeanOverTime())
    return _trained(model, device, (0, 2, 1))


def dense_products(sizes, device):
    """No rival: only the hidden layers' matrix products, forward and back, as dense arithmetic."""
    model = nn.Sequential(*(nn.Linear(*pair, bias=False) for pair in pairwise(sizes[:-1]))).to(device)

    def step(counts, _):
        drive = model(counts)
        torch.autograd.grad(drive, list(model.parameters()), drive.detach())

    return lambda counts: counts.to_dense(), step


PEERS = {
    "SpikingJelly": partial(layered, SpikingJelly),
    "snnTorch": partial(layered, SnnTorch),
    "Norse": partial(layered, Norse),
    "Norse, compiled": partial(layered, partial(Norse, compiled=True)),
    "SLAYER": slayer,
    "plain loop": partial(layered, Plain),
}
RIVALS = {
    "fedta": fedta,
    "fedta, loihi": partial(fedta, neuron="loihi"),
    "fedta, SSM": partial(fedta, neuron="delta-ssm"),
    **PEERS,
    "dense products": dense_products,
}
