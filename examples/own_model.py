"""Our neurons in a plain PyTorch model, which is then moved to a step four times as long."""

import torch
from torch import nn

from fedta.nn import ResetFree, adapt

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 32), ResetFree(dt_seconds=0.005, voltage_seconds=0.1), nn.Linear(32, 2))
optimizer = torch.optim.Adam(model.parameters(), 0.02)


def samples(steps):
    """Half a second of two inputs. The class is the one that is on, for 0.2 s."""
    labels, on = torch.randint(2, (64,)), (torch.arange(steps) < 0.4 * steps)[:, None]
    return 6.0 * nn.functional.one_hot(labels)[:, None] * on + torch.randn(64, steps, 2), labels


for _ in range(60):
    inputs, labels = samples(100)
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs).mean(1), labels).backward()
    optimizer.step()

for dt, ratio in ((0.005, 1), (0.02, 4)):
    adapt(model, ratio)
    inputs, labels = samples(round(0.5 / dt))
    accuracy = (model(inputs).mean(1).argmax(1) == labels).float().mean()
    time_constant = -dt / model[1].decay().log().item()
    print(f"At {1000 * dt:g} ms: {accuracy:.0%} right, with a time constant of {1000 * time_constant:.1f} ms")
