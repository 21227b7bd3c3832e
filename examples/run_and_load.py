"""Train from Python, and use the result: python examples/run_and_load.py RECORDINGS/door RUN"""

import sys
from pathlib import Path

import torch

import fedta

data, out = map(Path, sys.argv[1:])
config = {
    "data": {"source": "events", "path": data},
    "model": {"hidden": [32, 32]},
    "federation": {"resolutions": [1, 2.5], "rounds": 6, "local_epochs": 5},
}
fedta.run(config, out, export=False)

run = fedta.load(out)
print("For a device at 40 ms:", run.export(4).name)
print("out/0.csv is:", run.predict(data / "test/out/0.csv", 4))
for entry in run.results["resolutions"]:
    print(f"r = {entry['resolution']}: {entry['accuracy']['float']:.1%}")

counts = torch.zeros(1, 80, 8)  # [batch, time, channel], at 10 ms
counts[0, torch.arange(80), torch.arange(80) // 10] = 1
print("From sensor 0 to sensor 7:", run.classes[run.network(1)(counts).argmax()])
