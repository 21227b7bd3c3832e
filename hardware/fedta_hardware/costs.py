"""Energy per operation, from published models. None of it is our measurement of a chip."""

from dataclasses import dataclass, fields

from fedta_hardware.errors import InputError

PICOJOULE = 1e-12
MULTIPLY_JOULES = 3.1 * PICOJOULE
ADD_JOULES = 0.1 * PICOJOULE
MAC_JOULES = MULTIPLY_JOULES + ADD_JOULES


@dataclass(frozen=True)
class CostTable:
    """Joules for each kind of event. A neuron's update is active in a step in which it fires."""

    source: str
    synaptic_operation: float = 0.0
    multiplication: float = 0.0  # on top of a synaptic operation whose message carries a value
    state_update: float = 0.0
    active_update: float = 0.0
    inactive_update: float = 0.0
    message: float = 0.0
    hop_east_west: float = 0.0
    hop_north_south: float = 0.0


CMOS_45NM = CostTable(
    "45 nm CMOS: Horowitz, ISSCC 2014, as the FedTA paper uses it",
    synaptic_operation=ADD_JOULES,
    multiplication=MULTIPLY_JOULES,
    state_update=MAC_JOULES,
)

LOIHI = CostTable(
    "Loihi 1 before silicon: Davies et al., IEEE Micro 2018, table 2",
    synaptic_operation=23.6 * PICOJOULE,
    active_update=81 * PICOJOULE,
    inactive_update=52 * PICOJOULE,
    message=1.7 * PICOJOULE,
    hop_east_west=3.0 * PICOJOULE,
    hop_north_south=4.0 * PICOJOULE,
)


def costs_from_table(table: dict[str, object], origin: str) -> CostTable:
    """From `source`, and keys such as `message_pj`. What is left out costs nothing."""
    keys = [f"{field.name}_pj" for field in fields(CostTable)[1:]]
    joules = {}
    for key, value in table.items():
        if key == "source":
            continue
        if key not in keys:
            raise InputError(f"{origin}: unknown key {key}. The keys are source, {', '.join(keys)}.")
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < float("inf"):
            raise InputError(f"{origin}: {key} is {value!r}, and must be a number of picojoules, 0 or more")
        joules[key.removesuffix("_pj")] = value * PICOJOULE
    if not joules:
        raise InputError(f"{origin} gives no cost. The keys are source, {', '.join(keys)}.")
    return CostTable(str(table.get("source", origin)), **joules)
