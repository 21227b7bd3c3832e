"""`fedta`, with faults in its training: python unreliable_device.py 2=nan,3=hold join ...

A held round goes on once a file called go-ROUND exists.
"""

import sys
import time
from pathlib import Path

import torch

from fedta.cli import main
from fedta.remote import require_flower

require_flower("This script")

from fedta.remote.device.answers import Device  # noqa: E402

faults, honest = dict(entry.split("=") for entry in sys.argv.pop(1).split(",")), Device.work


def work(self, task, tensors):
    fault = faults.get(str(task.rounds + 1)) if task.kind == "train" else None
    if fault == "hold":
        print(f"Holding round {task.rounds + 1}", file=sys.stderr, flush=True)
        while not Path(f"go-{task.rounds + 1}").exists():
            time.sleep(0.1)
    reply = honest(self, task, tensors)
    wrong = {"nan": torch.full((3,), torch.nan), "shape": torch.zeros(4)}
    return (
        reply._replace(tensors=reply.tensors | {"parameters/readout.norm.shift": wrong[fault]})
        if fault in wrong
        else reply
    )


Device.work = work
main()
