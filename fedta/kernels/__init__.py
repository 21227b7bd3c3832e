"""The operations that take most of the training time, each in a folder of its own.

In a folder, `reference.py` defines the operation in plain PyTorch. `cpu.py` (numba) and `gpu.py` (Triton) compute the
same faster, and are tested against it. `__init__.py` exports a `dispatch.Operation`, which picks among them.

Sequences have the shape [batch, time, neuron]. A layer's "drive" is its synaptic input before batch norm. A sample is
padded from its entry of `lengths` to the end of the batch.

Numba's cache watches only the file that a kernel is in. After changing code that kernels in other files call, such as
`lanes.py`, delete the `__pycache__` folders here.
"""
