"""Running an integer network: our simulator and Lava, event counts, and energy from counts."""

from fedta_sim.frames import Frames
from fedta_sim.simulator import Simulator, SimulatorState
from fedta_sim.trace import Trace

__all__ = ["Frames", "Simulator", "SimulatorState", "Trace"]
