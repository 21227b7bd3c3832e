"""Put a file of Triton launches through Triton's own binder and compiler, for an H100. This needs no GPU.

It catches what the interpreter lets pass, and prints each kernel's registers and spilled bytes as JSON.
"""

import json
import re
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget


def argument(described):
    if not isinstance(described, list):
        return described
    dtype, misalignment = getattr(torch, described[0].removeprefix("torch.")), described[1]
    return torch.empty(32, dtype=dtype)[misalignment // dtype.itemsize :]


def resources(cubin):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cubin").write_bytes(cubin)
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", Path(folder, "kernel.cubin")]
        usage = re.search(r"REG:(\d+) STACK:(\d+)", subprocess.check_output(command, text=True))
    return {"registers": int(usage[1]), "spilled_bytes": int(usage[2])}


if __name__ == "__main__":
    h100 = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(h100)
    compiled = {}
    for module, name, arguments in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")):
        kernel = getattr(import_module(module), name).warmup(*map(argument, arguments), grid=(1,))
        if kernel.hash not in compiled:
            compiled[kernel.hash] = {"kernel": f"{module}.{name}"} | resources(kernel.asm["cubin"])
    print(json.dumps(list(compiled.values())))
