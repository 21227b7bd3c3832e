"""The structs that describe a layer to the runtime. Their members are constants, which the compiler builds in."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fedta_export.c.part import BASE_HEADER, RUNTIME, Field, Part, Table, narrowest_type

TABLE_TYPES = {f"{name}_t": f"FEDTA_{name.upper()}" for name in ("uint8", "int8", "uint16", "int16", "int32")}
INCLUDES = {  # of each header of the runtime, besides the base
    "conv": ("table",),
    "cuba": ("spikes", "table"),
    "dense": (),
    "ring": ("spikes",),
    "sparse": ("table",),
}


def words_for(bits: int) -> int:
    """Return the 32-bit words that hold this many bits."""
    return -(-bits // 32)


@dataclass(eq=False)
class Record:
    """A `fedta_KIND` of the runtime, with the tables and the members of the state to which it points."""

    kind: str
    name: str  # of the export
    owner: str  # such as "layer0"
    members: dict[str, int | str] = field(default_factory=dict)  # as C expressions
    fields: list[Field] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    @property
    def part(self) -> Part:
        """Its tables, fields and headers."""
        headers = (RUNTIME / f"fedta_{kind}.h" for kind in (*INCLUDES[self.kind], self.kind))
        return Part(tuple(self.fields), tuple(self.tables), headers=(BASE_HEADER, *headers))

    def add_state(self, member: str, type: str, length: int | None = None) -> None:
        """Point a member to a new field of the state."""
        self.point_to(member, Field(f"net_{self.owner}_{member}", type, length))

    def point_to(self, member: str, target: Field) -> None:
        """Point a member to a field of the state, which other records may share."""
        self.fields.append(target)
        self.members[member] = f"state->{target.name}" if target.length else f"&state->{target.name}"

    def add_table(self, member: str, values: ArrayLike) -> None:
        """Make a member a `fedta_table` of these values. If all are the same, it takes no flash."""
        low, high = int(np.min(values)), int(np.max(values))
        if low == high:
            self.members[member] = f"{{FEDTA_SAME, NULL, {low}}}"
            return
        type = narrowest_type(low, high)
        table = Table.of(f"{self.name}_{self.owner}_{member}", values, type if type in TABLE_TYPES else "int32_t")
        self.tables.append(table)
        self.members[member] = f"{{{TABLE_TYPES[table.type]}, {table.name}, 0}}"
