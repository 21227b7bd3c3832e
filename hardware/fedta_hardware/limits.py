"""What a chip holds. Intel does not publish all of it, so the figures for a core are cautious guesses."""

from dataclasses import dataclass

CORES_A_TILE, TILES_NORTH_SOUTH = 4, 4  # Loihi's mesh (Davies et al. 2018)


@dataclass(frozen=True)
class ChipLimits:
    chips: int = 1
    cores: int = 128  # on a chip
    # The rest are for one core.
    neurons: int = 4096
    synapse_bytes: int = 50_000
    axons: int = 16_000  # distinct inputs
    populations: int = 4


LOIHI_2 = ChipLimits()
