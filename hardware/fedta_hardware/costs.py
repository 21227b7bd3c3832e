"""Cost tables to compare the chip's own with: 45 nm CMOS, and those that users write."""

from dataclasses import fields

from fedta_hardware.errors import InputError
from fedta_hardware.target import LOIHI_2, PICOJOULE, CostTable

MULTIPLY_JOULES = 3.1 * PICOJOULE
ADD_JOULES = 0.1 * PICOJOULE
MAC_JOULES = MULTIPLY_JOULES + ADD_JOULES


CMOS_45NM = CostTable(
    "45 nm CMOS: Horowitz, ISSCC 2014, as the FedTA paper uses it",
    synaptic_operation=ADD_JOULES,
    multiplication=MULTIPLY_JOULES,
    state_update=MAC_JOULES,
)

LOIHI = LOIHI_2.costs


def costs_from_table(table: dict[str, object], origin: str) -> CostTable:
    """Build a cost table from a TOML table with `source` and keys such as `message_pj`.

    An event that is left out costs nothing. `origin` names the file in error messages.
    """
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
