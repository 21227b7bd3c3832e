"""The training time to 90% on the digits at r = 1, beside a peer: python benchmarks/time_to_accuracy.py digits.npz

Both train the reference run's network on one machine, with the same receptive fields, delays, batches, augmentation,
loss, optimiser and schedule. Each takes the learning rate that validates best after one epoch. The schedule is then
made longer, starting afresh each time, until the float network reaches 90% on the test set. Only that last training
counts, without compiling.
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from common import CHANNELS, CLASSES, hardware
from rivals import PEERS, Layered
from torch import nn

from fedta.config import load_config
from fedta.config.specs import training_spec
from fedta.data.augment import augment
from fedta.data.batches import FrameSamples
from fedta.kernels.axon.reference import axon
from fedta.model.global_model import CPU
from fedta.model.synapses import Staggered, receptive_fields
from fedta.runs.model import Model
from fedta.support.seeds import seeded
from fedta.support.system import keep_freed_memory
from fedta.support.threads import one_torch_thread
from fedta.training.optimizer import trapezoid
from fedta.training.trainer import LABEL_SMOOTHING, Trainer
from fedta_sim import Frames

CONFIG = Path(__file__).parent.parent / "examples/digits.toml"
TARGET, RATES, EPOCHS = 0.9, (0.01, 0.02, 0.04, 0.08), (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


class Ours:
    """fedta's default neuron, which trains at this resolution and is adapted to r = 1."""

    def __init__(self, config, resolution):
        self.model = Model.initial(config, (CHANNELS,), tuple(map(str, range(CLASSES))), 0)
        self.trainer = Trainer(self.model.network_at(config.step_ns(resolution)).train(), training_spec(config))

    @one_torch_thread()
    def step(self, batch, progress):
        self.trainer.step(batch, progress)

    def scorer(self):
        state, trained_ns = self.trainer.network.snapshot(), self.trainer.network.dt_ns
        network = self.model.network_at(dt_ns := self.model.config.step_ns(1))
        network.load(self.model.adapt(state, trained_ns, dt_ns), dt_ns)
        return lambda batch: network(batch.counts, batch.lengths).logits


class Delays(nn.Module):
    def __init__(self, size, longest):
        super().__init__()
        self.steps = torch.rand(size) * longest

    def forward(self, spikes):
        return axon(spikes.transpose(0, 1), self.steps, 0).transpose(0, 1)


class Peer:
    """A peer's neurons in the same network. It trains at r = 1, as it cannot change its time step."""

    def __init__(self, config, name):
        hidden, self.spec, self.dt_ns = config.model.hidden, training_spec(config), config.data.dt
        self.network = Layered([CHANNELS, *hidden, CLASSES], *PEERS[name].args, dropout=config.model.dropout)
        self.network.neurons[0] = nn.Sequential(
            self.network.neurons[0], Delays(hidden[0], config.model.max_delay / self.dt_ns)
        )
        self.input = Staggered(CHANNELS, 1, config.model.channel_delay)
        self.input.dt_ns, self.fields = self.dt_ns, receptive_fields(CHANNELS, hidden[0], config.model.receptive_field)
        self.keep_fields()
        for block in self.network.blocks[:-1]:
            nn.init.constant_(block[1].weight, 2)  # as fedta's norms start, so that enough neurons fire
        settings = self.spec.optimizer
        betas, decay = (0.9, settings.beta2), settings.weight_decay
        self.optimizer = torch.optim.AdamW(self.network.parameters(), betas=betas, weight_decay=decay, fused=True)

    def keep_fields(self):
        self.network.blocks[0][0].weight.data *= self.fields.T

    def logits(self, counts):
        return self.network(self.input.arriving(counts).transpose(0, 1).contiguous())

    def step(self, batch, progress):
        self.optimizer.param_groups[0]["lr"] = self.spec.optimizer.learning_rate * trapezoid(progress)
        counts = augment(batch, self.spec.augment, (CHANNELS,), self.dt_ns).counts
        nn.functional.cross_entropy(self.logits(counts), batch.labels, label_smoothing=LABEL_SMOOTHING).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.keep_fields()

    def scorer(self):
        self.network.eval()
        return lambda batch: self.logits(batch.counts)


def attempt(kind, choice, rate, epochs, train, held_out, seed):
    """Train afresh, and return the seconds that it took and the accuracy."""
    config = load_config(CONFIG, {"training.learning_rate": rate, "seed": seed}).for_duration(10**9)
    size = config.training.batch_size
    with seeded(CPU, seed, "race"):
        rival, steps, started = kind(config, choice), epochs * train.steps_per_epoch(size), perf_counter()
        for step, batch in enumerate(batch for _ in range(epochs) for batch in train.shuffled(size)):
            rival.step(batch, step / steps)
    seconds, logits = perf_counter() - started, rival.scorer()
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):  # another batch size would slow the compiled cell
        hits = sum(int((logits(batch).argmax(1) == batch.labels).sum()) for batch in held_out.in_order(size))
    return seconds, hits / len(held_out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", default="Norse, compiled", choices=PEERS.keys() - {"SLAYER"})
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=600, help="give up after a training of this many seconds")
    options = parser.parse_args()
    keep_freed_memory()
    arrays = dict(np.load(options.data))
    order = np.random.default_rng(0).permutation(len(arrays["y_train"]))
    size = load_config(CONFIG).training.batch_size
    held, kept = np.split(order, [len(order) - len(order) * 9 // 10 // size * size])  # whole batches compile once

    def samples(split, chosen, resolution=1):
        frames = Frames.from_dense(arrays[f"x_{split}"][chosen]).coarsen(resolution)
        return FrameSamples(frames, arrays[f"y_{split}"][chosen].astype(int), CPU)

    validation, test = samples("train", held), samples("test", slice(None))
    print(hardware(CPU))
    for name, (resolution, *rival) in {
        "fedta at r = 4": (4, Ours, 4),
        "fedta at r = 1": (1, Ours, 1),
        options.peer: (1, Peer, options.peer),
    }.items():
        train = samples("train", kept, resolution)
        rate = max(RATES, key=lambda rate: attempt(*rival, rate, 1, train, validation, options.seed)[1])
        for epochs in EPOCHS:
            seconds, accuracy = attempt(*rival, rate, epochs, train, test, options.seed)
            print(f"{name}, learning rate {rate}: {accuracy:.1%} after {epochs} epochs, {seconds:.2f} s", flush=True)
            if accuracy >= TARGET or seconds > options.limit:
                break


if __name__ == "__main__":
    main()
