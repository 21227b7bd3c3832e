"""The targets of an export. Nothing here imports torch.

To add one, write a subclass of `base.ExportTarget` in a module of its own, and add a line to `TARGETS`.
`fedta export --target` then takes its name.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fedta_hardware import InputError

if TYPE_CHECKING:
    from fedta.targets.base import ExportTarget

# Targets are named and not imported, so that `--help` is quick.
TARGETS = {
    "netx": "fedta.targets.netx:NETX",
    "c": "fedta.targets.c.target:C_FOLDER",
    "nir": "fedta.targets.nir:NIR",
    "nir-snntorch": "fedta.targets.nir:NIR_FOR_SNNTORCH",
}


def target_named(name: str) -> "ExportTarget":
    """Return the target of this name, or raise an `InputError` that lists them."""
    if name not in TARGETS:
        raise InputError(f"target must be one of {', '.join(TARGETS)}, and is {name!r}")
    target: ExportTarget = resolve_name(TARGETS[name])
    return target
