"""One folder an operation: `reference.py` defines it in plain PyTorch, `cpu.py` and `gpu.py` make it fast.

Sequences have the shape [batch, time, neuron].
"""
