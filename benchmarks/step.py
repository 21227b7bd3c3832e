"""One training step (140-512-512-20, batch 64, 100 steps), beside a plain PyTorch loop."""

import argparse
from pathlib import Path

import numpy as np
import torch
from common import CHANNELS, CLASSES, HIDDEN, STEPS, frames, hardware, in_turns
from torch import nn

from fedta.config import load_config
from fedta.data.batches import Batch
from fedta.federation.trainer import Trainer
from fedta.memory import keep_freed_memory
from fedta.model.network import Network
from fedta.pipeline.prepare import choose_device

BATCH = 64


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, voltage):
        ctx.save_for_backward(voltage)
        return (voltage > 1).float()

    @staticmethod
    def backward(ctx, grad):
        return grad * ((ctx.saved_tensors[0] - 1).abs() <= 0.5)


class PlainLoop(nn.Module):
    """The same network, with one product for all steps and a Python loop for the neurons. It has no delays."""

    def __init__(self):
        super().__init__()
        sizes = [CHANNELS, *HIDDEN, CLASSES]
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(sizes[n], sizes[n + 1], bias=False), nn.BatchNorm1d(sizes[n + 1])) for n in range(3)
        )
        self.log_rate = nn.Parameter(torch.full((2,), -np.log(17)))

    def forward(self, x):
        for block, alpha in zip(self.blocks[:-1], torch.exp(-self.log_rate.exp()), strict=True):
            drive = (1 - alpha) * block(x.flatten(0, 1)).unflatten(0, x.shape[:2])
            rest, spikes = 0, []
            for step in drive.unbind(0):
                voltage = alpha * rest + step
                spikes.append(Spike.apply(voltage))
                rest = voltage * (1 - spikes[-1].detach())
            x = nn.functional.dropout(torch.stack(spikes), 0.1)
        return self.blocks[-1](x.mean(0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz file of frames; by default, synthetic counts")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--repeats", type=int, default=30)
    options = parser.parse_args()

    keep_freed_memory()  # as the command line does; the plain loop gains from it too
    torch.manual_seed(0)
    device = choose_device(options.device)
    counts, labels = (torch.from_numpy(array).to(device) for array in frames(options.data, BATCH))
    batch = Batch(counts.float(), torch.full_like(labels, STEPS), labels)
    config = load_config("demo", {"model.hidden": HIDDEN}).for_duration(10**9)
    trainer = Trainer(Network(config, (CHANNELS,), CLASSES).to(device), config, (CHANNELS,))
    plain, time_first = PlainLoop().to(device), batch.counts.transpose(0, 1).contiguous()
    optimizer = torch.optim.AdamW(plain.parameters(), 1e-2, fused=True)

    def plain_step():
        nn.functional.cross_entropy(plain(time_first), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    seconds = in_turns({"fedta": lambda: trainer.step(batch, 0), "plain loop": plain_step}, options.repeats)
    print(f"{hardware(device)}; {options.data.name if options.data else 'synthetic'} frames")
    for name, times in seconds.items():
        low, median, high = np.percentile(times * 1e3, [25, 50, 75])
        print(f"{name:>10}: {median:.1f} ms a step (quartiles {low:.1f} to {high:.1f})")
    print(f"fedta is {np.median(seconds['plain loop']) / np.median(seconds['fedta']):.2f} times as fast")


if __name__ == "__main__":
    main()
