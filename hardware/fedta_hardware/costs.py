"""Energy per operation, from published models. None of it is our measurement of a chip."""

from dataclasses import dataclass

PICOJOULE = 1e-12

# 45 nm CMOS: Horowitz, "Computing's energy problem", ISSCC 2014, as the FedTA paper uses it.
MULTIPLY_JOULES = 3.1 * PICOJOULE
ADD_JOULES = 0.1 * PICOJOULE
MAC_JOULES = MULTIPLY_JOULES + ADD_JOULES


@dataclass(frozen=True)
class CostTable:
    """Joules for each kind of event. A neuron's update is active in a step in which it fires."""

    synaptic_operation: float = 0.0
    multiplication: float = 0.0  # on top of a synaptic operation whose message carries a value
    state_update: float = 0.0
    active_update: float = 0.0
    inactive_update: float = 0.0
    message: float = 0.0


CMOS_45NM = CostTable(synaptic_operation=ADD_JOULES, multiplication=MULTIPLY_JOULES, state_update=MAC_JOULES)

# Loihi 1 before silicon: Davies et al., IEEE Micro 2018, table 2.
LOIHI = CostTable(
    synaptic_operation=23.6 * PICOJOULE,
    active_update=81 * PICOJOULE,
    inactive_update=52 * PICOJOULE,
    message=1.7 * PICOJOULE,
)
