"""What each part of a C export contributes to it: members of the state, constant tables, code and runtime headers."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

TYPES = {f"{kind}{bits}_t": np.dtype(f"{kind}{bits}") for bits in (8, 16, 32, 64) for kind in ("uint", "int")}
RUNTIME = Path(__file__).parent / "runtime"
BASE_HEADER = RUNTIME / "fedta_base.h"


def narrowest_type(low: int, high: int) -> str:
    """Return the name of the smallest C type that holds all integers from `low` to `high`."""
    for name, dtype in TYPES.items():
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return name
    raise ValueError(f"no C type holds {low} and {high}")


@dataclass(frozen=True)
class Field:
    """A member of the state struct: one integer, or an array of `length`."""

    name: str
    type: str
    length: int | None = None
    comment: str = ""

    @property
    def item_bytes(self) -> int:
        """The size of one element. A struct that is sorted by this, largest first, has no padding inside."""
        return TYPES[self.type].itemsize

    @property
    def bytes(self) -> int:
        """The size of the member."""
        return self.item_bytes * (self.length or 1)

    @property
    def declaration(self) -> str:
        """The member's line in the struct."""
        size = "" if self.length is None else f"[{self.length}]"
        comment = f" /* {self.comment} */" if self.comment else ""
        return f"{self.type} {self.name}{size};{comment}"


@dataclass(frozen=True, eq=False)
class Table:
    """A constant array, which stays in flash."""

    name: str
    type: str
    values: np.ndarray

    @classmethod
    def of(cls, name: str, values: ArrayLike, type: str | None = None) -> Self:
        """Return the flattened `values` as a table of this C type, or else of the narrowest that holds them."""
        flat = np.ravel(values)
        if not flat.size:
            flat = np.zeros(1, int)  # C has no empty arrays
        type = type or narrowest_type(int(flat.min()), int(flat.max()))
        stored = flat.astype(TYPES[type])
        if not np.array_equal(stored, flat):
            raise ValueError(f"{type} does not hold the values of {name}")
        return cls(name, type, stored)

    @property
    def bytes(self) -> int:
        """The size of the array."""
        return self.values.nbytes

    @property
    def definition(self) -> str:
        """The array's definition in C."""
        numbers = ", ".join(map(str, self.values.tolist()))
        lines = textwrap.fill(numbers, 120, initial_indent="    ", subsequent_indent="    ")
        return f"static const {self.type} {self.name}[{self.values.size}] = {{\n{lines}\n}};"


@dataclass(frozen=True, eq=False)
class Part:
    """A share of the generated C. Parts are joined with `+`, each after those whose functions it calls."""

    fields: tuple[Field, ...] = ()
    tables: tuple[Table, ...] = ()
    code: str = ""  # follows the headers and all tables
    headers: tuple[Path, ...] = ()  # of the runtime, with those that they include

    def __add__(self, other: "Part") -> "Part":
        return Part(
            self.fields + other.fields,
            self.tables + other.tables,
            "\n\n".join(code.strip("\n") for code in (self.code, other.code) if code),
            tuple(dict.fromkeys(self.headers + other.headers)),
        )

    @property
    def members(self) -> list[Field]:
        """The fields in the order of the struct: the widest first, then the shortest, as near ones are cheapest."""
        return sorted(self.fields, key=lambda field: (-field.item_bytes, field.bytes))

    @property
    def flash_bytes(self) -> int:
        """The size of the tables. That of the code depends on the compiler."""
        return sum(table.bytes for table in self.tables)

    @property
    def ram_bytes(self) -> int:
        """The size of a struct of `members`, with the padding at its end."""
        alignment = max((field.item_bytes for field in self.fields), default=1)
        return -(-sum(field.bytes for field in self.fields) // alignment) * alignment
