"""The chip that networks are exported for: its number formats, its limits and its energy costs.

The command line imports this module before it prints its help, so it must not import NumPy.
"""

from dataclasses import dataclass
from typing import NamedTuple

PICOJOULE = 1e-12


class Formats(NamedTuple):
    """The chip's fixed-point formats, as Lava declares them. It is a tuple so that Numba reads it as constants."""

    decay_bits: int = 12
    decay_one: int = 1 << decay_bits  # a decay of this much forgets everything in one time step
    state_shift: int = 6  # weights, biases and thresholds are shifted left by this much into a neuron's state
    state_limit: int = 1 << 23
    max_threshold: int = (1 << 17) - 1
    max_bias: int = (1 << 12) - 1
    max_synaptic_input: int = (1 << 15) - 1
    delay_bits: int = 6
    max_delay_steps: int = 62
    weight_bits: int = 8  # with the sign; the weights are the even numbers in the range below
    min_weight: int = -256
    max_weight: int = 254
    graded_message_bits: int = 16


FORMATS = Formats()


@dataclass(frozen=True)
class CostTable:
    """The joules that each kind of event takes, by a published model. None of them is our measurement of a chip."""

    source: str
    synaptic_operation: float = 0.0
    multiplication: float = 0.0  # on top of a synaptic operation whose message carries a value
    state_update: float = 0.0
    active_update: float = 0.0  # a neuron's update in a time step in which it fires
    inactive_update: float = 0.0
    message: float = 0.0
    hop_east_west: float = 0.0
    hop_north_south: float = 0.0


@dataclass(frozen=True)
class Target:
    """A chip to place a network on, check it against and price it for. The defaults describe Loihi 2.

    Intel does not publish every limit, so those of a core are cautious guesses, which a config's `[chip]` replaces.
    Quantizing and simulating always use the default `FORMATS`, because they must give the same integers as Lava.
    """

    chips: int = 1
    cores: int = 120  # on one chip, as Lava's mapper uses them

    # The limits of one core.
    neurons: int = 4096
    synapse_bytes: int = 50_000
    axons: int = 16_000  # distinct inputs
    populations: int = 4

    # The mesh that carries messages between cores (Davies et al. 2018).
    cores_per_tile: int = 4
    tiles_north_south: int = 4

    formats: Formats = FORMATS
    costs: CostTable = CostTable(  # Intel has published no table for Loihi 2
        "Loihi 1 before silicon: Davies et al., IEEE Micro 2018, table 2",
        synaptic_operation=23.6 * PICOJOULE,  # which that table gives as a minimum
        active_update=81 * PICOJOULE,
        inactive_update=52 * PICOJOULE,
        message=1.7 * PICOJOULE,
        hop_east_west=3.0 * PICOJOULE,
        hop_north_south=4.0 * PICOJOULE,
    )


LOIHI_2 = Target()
