"""Real Lava, in a process of its own."""

from fedta_sim.lava.install import LavaUnavailableError
from fedta_sim.lava.process import LavaError
from fedta_sim.lava.runner import run_lava

__all__ = ["LavaError", "LavaUnavailableError", "run_lava"]
