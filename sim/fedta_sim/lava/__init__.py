"""Running netx files in real Lava, which gets a process of its own."""

from fedta_sim.lava.install import LavaUnavailableError as LavaUnavailableError
from fedta_sim.lava.process import LavaError as LavaError
from fedta_sim.lava.runner import run_lava as run_lava
