"""One folder an operation: `reference.py` defines it in plain PyTorch, `cpu.py` and `gpu.py` make it fast.

Sequences have the shape [batch, time, neuron].

Numba's cache watches only a kernel's own file. After changing code that kernels in other files call, such as
`lanes.py`, delete the `__pycache__` folders here.
"""
